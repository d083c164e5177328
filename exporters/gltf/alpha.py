"""Alpha without a PNG of the whole atlas: the triangles that have any become a second primitive, with a PNG crop."""

from dataclasses import replace

import numpy as np

from exporters.asset import Json, Mesh
from exporters.gltf.material import TRANSFORM_EXTENSION
from exporters.texture import (
    ALPHA_OVERRIDES,
    TRILINEAR_SAMPLER,
    decode_texture,
    encode_image,
    resolve_material,
    set_image,
)

IMAGE_NAME = "AlphaRegion"
MARGIN_TEXELS = 4  # around a triangle's bounds, for filtering
CLAMP_TO_EDGE = 33071
COLOUR_MASK = 0xFC  # six bits per channel, which makes the PNG about a third smaller
COLOUR_BIAS = 2  # centres the error of COLOUR_MASK


def split_by_alpha(mesh: Mesh) -> list[tuple[np.ndarray, Json]]:
    """Return the triangles and the material of each primitive."""
    material = resolve_material(mesh)
    overrides = {"name": f"{material.get('name', '')}Alpha", "alphaMode": "MASK"} | material.pop(ALPHA_OVERRIDES, {})
    if mesh.alpha_map is None or material.get("alphaMode", "OPAQUE") != "OPAQUE":
        return [(mesh.triangles, material)]
    size = np.array(mesh.alpha_map.shape[::-1])
    corners = mesh.uvs[mesh.triangles] * size
    lower = corners.min(axis=1).astype(int).clip(0, size)
    upper = (corners.max(axis=1).astype(int) + 1).clip(0, size)
    has_alpha = _count_in_boxes(mesh.alpha_map < 255, lower, upper) > 0
    if has_alpha.all() or mesh.uvs.min() < 0 or mesh.uvs.max() > 1:
        source = replace(mesh, material=material | overrides | {"name": material.get("name", "")})
        return [(mesh.triangles, resolve_material(source))]
    if not has_alpha.any():
        return [(mesh.triangles, material)]

    lower, upper = (lower - MARGIN_TEXELS).clip(0), (upper + MARGIN_TEXELS).clip(0, size)
    start, stop = lower[has_alpha].min(axis=0), upper[has_alpha].max(axis=0)
    is_sampled = np.zeros((stop - start)[::-1], bool)
    for left, top, right, bottom in np.hstack([lower - start, upper - start])[has_alpha].tolist():
        is_sampled[top:bottom, left:right] = True
    crop = slice(start[1], stop[1]), slice(start[0], stop[0])
    colours = (mesh.texture[crop] & COLOUR_MASK) + COLOUR_BIAS
    colours[~is_sampled] = colours[is_sampled].mean(axis=0)
    transform = {"offset": (-start / (stop - start)).tolist(), "scale": (size / (stop - start)).tolist()}
    sampler = TRILINEAR_SAMPLER | {"wrapS": CLAMP_TO_EDGE, "wrapT": CLAMP_TO_EDGE}
    info = {"index": {"sampler": sampler, "source": {}}, "extensions": {TRANSFORM_EXTENSION: transform}}
    info = set_image(info, encode_image(np.dstack([colours, mesh.alpha_map[crop]])), IMAGE_NAME)
    surface = material["pbrMetallicRoughness"] | {"baseColorTexture": info}
    alpha_material = material | overrides | {"pbrMetallicRoughness": surface}
    return [(mesh.triangles[~has_alpha], material), (mesh.triangles[has_alpha], alpha_material)]


def _count_in_boxes(mask: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Count the true pixels [N] of `mask` from `lower` to before `upper` [N, 2], which are (x, y)."""
    rows, columns = (np.flatnonzero(mask.any(axis=axis)) for axis in (1, 0))  # the summed-area table skips the rest
    table = np.pad(mask[rows][:, columns], ((1, 0), (1, 0))).cumsum(axis=0, dtype="i4").cumsum(axis=1, dtype="i4")
    left, right = np.searchsorted(columns, (lower[:, 0], upper[:, 0]))
    top, bottom = np.searchsorted(rows, (lower[:, 1], upper[:, 1]))
    return table[bottom, right] - table[bottom, left] - table[top, right] + table[top, left]


def is_alpha_material(material: Json) -> bool:
    """Return whether an inlined material is the second one of `split_by_alpha`."""
    info = material.get("pbrMetallicRoughness", {}).get("baseColorTexture", {})
    return TRANSFORM_EXTENSION in info.get("extensions", {}) and info["index"]["source"].get("name") == IMAGE_NAME


def merge_alpha_primitive(mesh: Mesh, triangles: np.ndarray, material: Json) -> Mesh:
    """Invert `split_by_alpha`: return `mesh` with the second primitive's `triangles`, and its alpha as `alpha_map`."""
    info = material["pbrMetallicRoughness"]["baseColorTexture"]
    transform = info["extensions"][TRANSFORM_EXTENSION]
    height, width = mesh.texture.shape[:2]
    alpha = decode_texture(info["index"]["source"]["bufferView"], "A").pixels
    # Sampled through the transform, since a tool may have resized either image.
    u, v = (
        (np.arange(count) + 0.5) / count * transform["scale"][axis] + transform["offset"][axis]
        for axis, count in enumerate((width, height))
    )
    columns, rows = np.flatnonzero((u >= 0) & (u < 1)), np.flatnonzero((v >= 0) & (v < 1))
    alpha_map = np.full((height, width), 255, np.uint8)
    alpha_map[np.ix_(rows, columns)] = alpha[(v[rows] * len(alpha)).astype(int)][
        :, (u[columns] * alpha.shape[1]).astype(int)
    ]
    overrides = {key: material[key] for key in ("name", "alphaMode", "alphaCutoff", "extras") if key in material}
    return replace(
        mesh,
        triangles=np.concatenate([mesh.triangles, triangles]),
        alpha_map=alpha_map,
        material=(mesh.material or {}) | {ALPHA_OVERRIDES: overrides},
    )
