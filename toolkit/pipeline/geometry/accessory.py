"""Small submeshes that are attached to the finished surface: hair cards, glasses, a hat's brim, a collar, soles."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from toolkit.pipeline.geometry import atlas
from toolkit.pipeline.geometry.grid_mesh import compute_ring_points, triangulate_grid
from toolkit.pipeline.geometry.surface import SubmeshId, Surface

# The atlas region of each accessory, and its columns and rows of tiles
_LAYOUTS = {
    SubmeshId.HAIR_CARDS: (atlas.HAIR_CARDS, 22, 10),
    SubmeshId.HAT_BRIM: (atlas.HAT_BRIM, 1, 1),
    SubmeshId.COLLAR: (atlas.COLLAR, 1, 1),
    SubmeshId.GLASSES: (atlas.GLASSES, 2, 3),
    SubmeshId.LENSES: (atlas.LENSES, 2, 1),
    SubmeshId.SOLES: (atlas.SOLES, 1, 2),
}
_PATCH_FILL = 0.88  # of a tile's width and height, so that filtering does not mix patches
_CONTOUR_WIDTH_M = 0.012
_CONTOUR_WIDTH_RAD = 0.14


@dataclass(frozen=True)
class Accessory:
    submesh_id: SubmeshId
    patches: np.ndarray  # [P, rows, columns, 3]; the outer side is the one from which rows run down and columns right
    supports: np.ndarray  # bool [V], the vertices of the surface that it may follow


def attach_accessory(rest: Surface, matched: Surface, accessory: Accessory) -> tuple[Surface, Surface]:
    """Append `accessory`, which was built on `rest`, to both shapes. Each vertex follows its nearest support."""
    patch_count, row_count, column_count = accessory.patches.shape[:3]
    vertices = accessory.patches.reshape(-1, 3)
    supports = np.flatnonzero(accessory.supports)
    anchors = supports[KDTree(rest.vertices[supports]).query(vertices)[1]]
    starts = row_count * column_count * np.arange(patch_count)
    triangles = (triangulate_grid(row_count, column_count) + starts[:, None, None]).reshape(-1, 3)

    region, tile_columns, tile_rows = _LAYOUTS[accessory.submesh_id]
    tiles = np.column_stack(np.divmod(np.arange(patch_count), tile_columns)[::-1])
    local = np.stack(np.meshgrid(np.linspace(-0.5, 0.5, column_count), np.linspace(-0.5, 0.5, row_count)), axis=-1)
    uvs = (tiles[:, None, None] + 0.5 + _PATCH_FILL * local) / (tile_columns, tile_rows)
    submesh = Surface(
        vertices=vertices,
        triangles=triangles,
        skin=rest.skin.select_points(anchors),
        submesh_ids=np.full(len(vertices), accessory.submesh_id),
        mirror_indices=np.arange(len(vertices)),
        is_hem=np.zeros(len(vertices), bool),
        uvs=uvs.reshape(-1, 2),
        uv_triangles=triangles,
        anchor_indices=anchors - len(rest.vertices),
    )
    combined = rest.append_submesh(submesh, region)
    displacements = (matched.vertices - rest.vertices)[combined.anchor_indices]
    return combined, replace(combined, vertices=combined.vertices + displacements)


def trace_level_curve(
    points: np.ndarray, values: np.ndarray, distances: np.ndarray, axis_z: float, angles: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions [C, 3] at which `distances` are zero, at `angles` [C] around a vertical axis.

    `points` [N, 3] sample a surface, and `distances` is [N] or [C, N]. `values` [N, K] are also returned there.
    """
    x, y, z = (points - (0, 0, axis_z)).T
    exponents = (1 - np.cos(angles[:, None] - np.arctan2(x, z))) / _CONTOUR_WIDTH_RAD**2
    exponents = exponents + (distances / _CONTOUR_WIDTH_M) ** 2 / 2
    weights = np.exp(exponents.min(axis=1, keepdims=True) - exponents)
    weights /= weights.sum(axis=1, keepdims=True)
    return compute_ring_points(weights @ y, weights @ np.hypot(x, z), angles, axis_z), weights @ values
