"""Replaces an asset's albedo, on its mesh and its splats."""

import os
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from exporters.asset import MAX_TEXTURE_SIDE, Asset, Mesh, Splats
from toolkit.edit.closest_points import find_closest_points
from toolkit.edit.resampling import PREFILTER_SIGMA_CELLS, SIGMA_CELLS
from toolkit.errors import ToolkitError
from toolkit.geometry.raster import interpolate_attributes
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.preprocess.photo import read_photo
from toolkit.splats.materials import compute_uv_tangents, sample_albedo
from toolkit.splats.meshes import collect_meshes

_ASPECT_TOLERANCE = 0.01
# A build sharpens the splats against the photo. That detail fades out over this range of sRGB change in the albedo,
# or it would show through the new paint.
_DETAIL_FADE_RANGE = (0.03, 0.12)


def apply_albedo(asset: Asset, path: str | os.PathLike[str]) -> Asset:
    """Return `asset` with the image at `path` as its albedo, at every level of detail. Unpainted splats are unchanged.

    The image may have any size with the atlas's aspect ratio. Where it is transparent, the old albedo remains.

    Raises:
        ToolkitError: The asset has no mesh, or the image is unreadable or has another aspect ratio.
    """
    if (mesh := asset.mesh) is None:
        raise ToolkitError("--albedo is given, but the asset has no mesh, whose UVs would map it")
    photo = read_photo(Path(path))
    width, height = photo.image.size
    atlas_height, atlas_width = mesh.texture.shape[:2]
    if abs(width * atlas_height / (height * atlas_width) - 1) > _ASPECT_TOLERANCE or width > MAX_TEXTURE_SIDE:
        raise ToolkitError(
            f"--albedo {path} is {width} x {height}; expected the proportions of the atlas, "
            f"{atlas_width} x {atlas_height}, and at most {MAX_TEXTURE_SIDE} pixels a side"
        )
    texture = np.asarray(photo.to_srgb.apply(photo.image) if photo.to_srgb else photo.image.convert("RGB"))
    with Image.open(path) as image:
        if image.has_transparency_data:
            # Relative to the asset's own alpha, so that hair is repainted fully.
            old_alpha = 255 if mesh.alpha_map is None else _resize_map(mesh.alpha_map, image.size).clip(1)
            weights = (np.asarray(image.convert("RGBA"), np.float32)[..., 3] / old_alpha).clip(max=1)
            texture = cv2.blendLinear(texture, _resize_map(mesh.texture, image.size), weights, 1 - weights)
    if np.array_equal(texture, mesh.texture):
        return asset

    def repaint_mesh(level: Mesh, size: tuple[int, ...]) -> Mesh:
        alpha_map = level.alpha_map
        if alpha_map is not None and alpha_map.shape[::-1] != size:
            alpha_map = _resize_map(alpha_map, size)
        return replace(level, texture=_resize_map(texture, size), alpha_map=alpha_map)

    repainted = repaint_mesh(mesh, (width, height))
    props = collect_meshes(asset)[1:]
    lods = tuple(
        replace(
            lod,
            mesh=lod.mesh and repaint_mesh(lod.mesh, lod.mesh.texture.shape[1::-1]),
            splats=lod.splats and _repaint_splats(lod.splats, mesh, repainted, props),
        )
        for lod in asset.lods
    )
    splats = asset.splats and _repaint_splats(asset.splats, mesh, repainted, props)
    return replace(asset, mesh=repainted, splats=splats, lods=lods)


def _repaint_splats(splats: Splats, old_mesh: Mesh, new_mesh: Mesh, props: list[Mesh]) -> Splats:
    triangle, barycentric, distances = find_closest_points(old_mesh, splats.positions)
    is_on_body = np.ones(len(splats), bool)
    for prop in props:
        is_on_body &= distances <= find_closest_points(prop, splats.positions)[2]
    uvs = interpolate_attributes(old_mesh.triangles, old_mesh.uvs, triangle, barycentric)
    metres_per_uv = np.linalg.norm(compute_uv_tangents(old_mesh)[:, 0], axis=1)[triangle].clip(1e-6)
    blur_uv = PREFILTER_SIGMA_CELLS / SIGMA_CELLS * float(np.median(np.median(splats.scales, axis=1) / metres_per_uv))
    old_albedo = sample_albedo(old_mesh, uvs, blur_uv)
    change = sample_albedo(new_mesh, uvs, blur_uv) - old_albedo
    fade = smoothstep(np.abs(change).max(axis=1), *_DETAIL_FADE_RANGE)[:, None]
    colours = splats.colours + is_on_body[:, None] * (change - fade * (splats.colours - old_albedo))
    return replace(splats, colours=colours.clip(0, 1).astype(np.float32))


def _resize_map(image: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if size[0] < image.shape[1] else cv2.INTER_LINEAR)
