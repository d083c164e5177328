"""Texture encoding and the default material. An image that was read is written back byte for byte."""

import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from exporters.asset import MAX_TEXTURE_SIDE, Asset, AssetError, Json, Mesh, TextureFile, check_limit
from exporters.harmonics import srgb_from_linear
from exporters.threads import run_concurrently

JPEG_QUALITIES = (95, 90, 85)  # of the base colour: the first that fits the budget, or else the last
JPEG_BUDGET_BYTES = 1_750_000  # per 2048 x 2048 texels or fewer
MAP_JPEG_QUALITY = 90  # for normals and roughness
DEFAULT_ROUGHNESS = 0.9  # without a roughness map
TRILINEAR_SAMPLER = {"magFilter": 9729, "minFilter": 9987}
# The key in `Mesh.material` of the values that differ for the triangles that `alpha_map` affects.
ALPHA_OVERRIDES = "alphaOverrides"
_DEFAULT_TEXTURE_INFO = {"index": {"sampler": TRILINEAR_SAMPLER, "source": {}}}
_DEFAULT_MATERIAL = {
    "name": "Body",
    "doubleSided": True,
    "pbrMetallicRoughness": {"baseColorTexture": _DEFAULT_TEXTURE_INFO, "metallicFactor": 0.0},
}


def resolve_material(mesh: Mesh) -> Json:
    """Return the mesh's material, or the default one, with the encoded base colour, normal and roughness images.

    The base colour image includes `mesh.alpha_map` only if the material's alphaMode is not OPAQUE.
    """
    source: Json = _DEFAULT_MATERIAL if mesh.material is None else mesh.material
    surface = dict(source.get("pbrMetallicRoughness", {}))
    # The base colour comes first in both dictionaries, so that it is a glb's first image.
    image = _encode_base_colour(mesh, source)
    if "baseColorTexture" in surface or image is not mesh.texture_file:  # else the pixel represents baseColorFactor
        if "baseColorTexture" not in surface:
            surface.pop("baseColorFactor", None)
        surface = {"baseColorTexture": set_image(surface.pop("baseColorTexture", None), image, "Albedo")} | surface
    material = {"pbrMetallicRoughness": surface} | source | {"pbrMetallicRoughness": surface}
    if mesh.material is None:
        surface["roughnessFactor"] = DEFAULT_ROUGHNESS
    if mesh.roughness_map is not None and "metallicRoughnessTexture" not in surface:
        surface["roughnessFactor"] = 1.0
    for owner, key, pixels, name in (
        (material, "normalTexture", mesh.normal_map, "Normal"),
        (surface, "metallicRoughnessTexture", mesh.roughness_map, "Roughness"),
    ):
        info = owner.pop(key, None)
        if pixels is not None:
            owner[key] = set_image(info, encode_map(mesh, pixels, quality=MAP_JPEG_QUALITY), name)
    return material


def encode_textures(mesh: Mesh) -> Mesh:
    """Return `mesh` with its images encoded as the writers encode them, so that several formats share the work."""
    maps = (mesh.normal_map, MAP_JPEG_QUALITY), (mesh.roughness_map, MAP_JPEG_QUALITY), (mesh.id_map, None)
    texture_file, *map_files = run_concurrently(
        partial(_encode_opaque_colour, mesh),
        *(partial(encode_map, mesh, pixels, quality=quality) for pixels, quality in maps if pixels is not None),
    )
    return replace(mesh, texture_file=texture_file, map_files=(*mesh.map_files, *map_files))


def set_image(texture_info: Json | None, image: TextureFile, default_name: str) -> Json:
    """Return a copy of an inlined glTF textureInfo, or a default one, that samples `image`."""
    info: Json = texture_info or _DEFAULT_TEXTURE_INFO
    source = {"name": default_name} | info["index"]["source"] | create_image(image)
    return info | {"index": info["index"] | {"source": source}}


def create_image(image: TextureFile) -> Json:
    """Return an inlined glTF image."""
    return {"mimeType": f"image/{image.kind}", "bufferView": image.data}


def encode_map(mesh: Mesh, pixels: np.ndarray, *, quality: int | None = None) -> TextureFile:
    """Return the file that one of the mesh's images was decoded from, or else `encode_image(pixels, quality)`."""
    files = filter(None, (mesh.texture_file, *mesh.map_files))
    return next((file for file in files if file.pixels is pixels), None) or encode_image(pixels, quality)


def encode_image(pixels: np.ndarray, quality: int | None = None) -> TextureFile:
    """Encode uint8 pixels as a JPEG of `quality`, or as a PNG if that is None."""
    stream = io.BytesIO()
    if quality is None:
        Image.fromarray(pixels).save(stream, "png")
    else:  # no chroma subsampling, so that colours do not bleed between charts
        Image.fromarray(pixels).save(stream, "jpeg", quality=quality, subsampling=0, optimize=True)
    return TextureFile(pixels, stream.getvalue(), "png" if quality is None else "jpeg")


def decode_texture(data: bytes, channel: str | None = None) -> TextureFile:
    """Decode a JPEG or PNG as RGB, or one `channel` of RGBA. Raises AssetError if it is unreadable or too large."""
    try:
        with Image.open(io.BytesIO(data), formats=("jpeg", "png")) as image:
            check_limit(max(image.size), MAX_TEXTURE_SIDE, "pixels along the texture")
            pixels = image.convert("RGB") if channel is None else image.convert("RGBA").getchannel(channel)
            return TextureFile(np.asarray(pixels), data, "png" if image.format == "PNG" else "jpeg")
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise AssetError("its texture is not a readable JPEG or PNG") from error


def attach_images(
    mesh: Mesh, images: Mapping[str, tuple[bytes, str | None]], decode: Callable[[bytes, str | None], TextureFile]
) -> Mesh:
    """Return `mesh` with `images`: by field name, the arguments of `decode`, which may cache `decode_texture`."""
    files = {field: decode(*arguments) for field, arguments in images.items()}
    pixels: dict = {field: file.pixels for field, file in files.items()}
    return replace(mesh, texture_file=files.pop("texture"), map_files=tuple(files.values()), **pixels)


def encode_solid_colour(linear_rgb: Sequence[float]) -> bytes:
    """Return a PNG of one pixel, which represents an untextured material."""
    return encode_image((srgb_from_linear(np.clip([[linear_rgb]], 0, 1)) * 255).round().astype(np.uint8)).data


def write_textures(asset: Asset, path: Path) -> None:
    """Write the base colour to NAME_albedo.png at `path`, and the other maps beside it as NAME_normal.png and so on."""
    if (mesh := asset.mesh) is None:
        raise AssetError("there is no mesh, so there are no textures")
    images = {path: mesh.texture}
    for name in ("alpha", "normal", "roughness", "id"):
        if (pixels := getattr(mesh, f"{name}_map")) is not None:
            images[path.with_stem(f"{path.stem.removesuffix('_albedo')}_{name}")] = pixels
    run_concurrently(
        *(partial(Image.fromarray(each).save, target, compress_level=1) for target, each in images.items())
    )


def _encode_opaque_colour(mesh: Mesh) -> TextureFile:
    budget = JPEG_BUDGET_BYTES * max(1, mesh.texture[..., 0].size / 2048**2)
    for quality in JPEG_QUALITIES:
        if len((image := encode_map(mesh, mesh.texture, quality=quality)).data) <= budget:
            break
    return image


def _encode_base_colour(mesh: Mesh, material: Json) -> TextureFile:
    if mesh.alpha_map is None or material.get("alphaMode", "OPAQUE") == "OPAQUE":
        return _encode_opaque_colour(mesh)
    if (
        (file := mesh.texture_file)
        and file.pixels is mesh.texture
        and encode_map(mesh, mesh.alpha_map).data == file.data
    ):
        return file
    return encode_image(np.dstack([mesh.texture, mesh.alpha_map]))
