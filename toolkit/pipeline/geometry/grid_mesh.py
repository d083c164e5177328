"""Grid meshes around a vertical axis. Rows run downwards; angles run from the front (+Z) towards the left (+X)."""

import numpy as np

from exporters.skinning import compute_skinning_matrices, select_top_influences, transform_points
from toolkit.pipeline.fit import BodyFit
from toolkit.pipeline.geometry.surface import SubmeshId, Surface

_HULL_PLANE_COUNT = 48
_SLICE_HALF_HEIGHT_M = 0.022
_MIN_SLICE_POINTS = 12
_MIN_HULL_RADIUS_M = 0.005
_MIN_METRES_PER_U = 2.0  # bounds the texel density of a narrow grid
_PANEL_GAP = 0.01  # of a region's width


def compute_hull_radii(points: np.ndarray, heights: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Return distances [rows, columns] from the Y axis to the convex hull of the `points` [N, 3] near each height."""
    plane_angles = np.linspace(0, 2 * np.pi, _HULL_PLANE_COUNT, endpoint=False)
    extents = points[:, [0, 2]] @ np.array([np.sin(plane_angles), np.cos(plane_angles)])
    slices = (
        distances <= max(_SLICE_HALF_HEIGHT_M, np.partition(distances, _MIN_SLICE_POINTS)[_MIN_SLICE_POINTS])
        for distances in abs(points[:, 1] - heights[:, None])
    )
    support = np.array([extents[in_slice].max(axis=0) for in_slice in slices]).clip(_MIN_HULL_RADIUS_M)
    return (support[:, None] / np.cos(angles[:, None] - plane_angles).clip(1e-3)).min(axis=2)


def compute_ring_points(heights: np.ndarray, radii: np.ndarray, angles: np.ndarray, axis_z: float) -> np.ndarray:
    """Convert cylindrical coordinates, broadcast to [rows, columns], to points [rows, columns, 3]."""
    return np.stack(np.broadcast_arrays(radii * np.sin(angles), heights, radii * np.cos(angles) + axis_z), axis=-1)


def pose_grid(grid: np.ndarray, skin_weights: np.ndarray, fit: BodyFit) -> np.ndarray:
    """Return `grid` [rows, columns, 3] in the photo's pose, skinned with `skin_weights` [rows * columns, 52]."""
    matrices = compute_skinning_matrices(select_top_influences(skin_weights), fit.bind_to_posed)
    return transform_points(matrices, grid.reshape(-1, 3)).reshape(grid.shape)


def resample_to_hem(grid: np.ndarray, hem_heights: np.ndarray, row_count: int) -> np.ndarray:
    """Resample each column of `grid` [any, columns, 3] at `row_count` heights from its top to its hem height."""
    columns = []
    for column, hem_height in zip(grid.transpose(1, 0, 2), hem_heights, strict=True):
        heights = np.linspace(column[0, 1], hem_height, row_count)
        columns.append([np.interp(-heights, -column[:, 1], values) for values in column.T])
    return np.transpose(columns, (2, 0, 1))


def build_grid_mesh(grid: np.ndarray, skin_weights: np.ndarray, submesh_id: SubmeshId, *, closed: bool) -> Surface:
    """Triangulate and unwrap `grid` [rows, columns, 3], with `skin_weights` [rows * columns, 52].

    A `closed` grid is a tube whose first column is on the right side. It is unwrapped as a front and a back panel,
    side by side. The UVs are in 0..1.
    """
    row_count, column_count = grid.shape[:2]
    indices = np.arange(row_count * column_count).reshape(row_count, column_count)
    vertices = grid.reshape(-1, 3)
    if closed:
        middle = column_count // 2
        panels = [indices[:, : middle + 1], np.column_stack([indices[:, middle:], indices[:, 0]])]
        mirror_columns = (middle - np.arange(column_count)) % column_count
    else:
        panels = [indices]
        mirror_columns = np.arange(column_count)[::-1]
    panel_uvs = []
    for index, panel in enumerate(panels):
        row_lengths = np.linalg.norm(np.diff(vertices[panel], axis=1), axis=2).sum(axis=1)
        depths = np.append(0, np.linalg.norm(np.diff(vertices[panel], axis=0), axis=2).mean(axis=1).cumsum())
        widths = row_lengths / max(row_lengths.max() / (1 / len(panels) - _PANEL_GAP), _MIN_METRES_PER_U)
        u = (index + 0.5) / len(panels) + np.outer(widths, np.linspace(-0.5, 0.5, panel.shape[1]))
        panel_uvs.append(np.stack(np.broadcast_arrays(u, depths[:, None] / depths[-1]), axis=-1).reshape(-1, 2))
    panel_triangles = [triangulate_grid(*panel.shape) for panel in panels]
    triangles = [panel.ravel()[local] for panel, local in zip(panels, panel_triangles, strict=True)]
    uv_triangles = [local + index * len(panel_uvs[0]) for index, local in enumerate(panel_triangles)]
    return Surface(
        vertices=vertices,
        triangles=np.concatenate(triangles),
        skin=select_top_influences(skin_weights),
        submesh_ids=np.full(len(vertices), submesh_id),
        mirror_indices=indices[:, mirror_columns].ravel(),
        is_hem=indices.ravel() >= indices[-1, 0],
        uvs=np.concatenate(panel_uvs),
        uv_triangles=np.concatenate(uv_triangles),
        anchor_indices=indices.ravel(),
    )


def triangulate_grid(row_count: int, column_count: int) -> np.ndarray:
    """Return the triangles [F, 3] of a grid whose vertices are in row-major order."""
    top_left = np.arange(row_count * column_count).reshape(row_count, column_count)[:-1, :-1].reshape(-1, 1)
    return np.add(top_left, (0, column_count, 1, 1, column_count, column_count + 1)).reshape(-1, 3)
