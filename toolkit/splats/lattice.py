"""Scan conversion without a depth test: every cell centre of a unit grid inside each 2D triangle."""

import numpy as np

_MIN_AREA = 1e-12  # square cells


def list_lattice_points(
    corners: np.ndarray, size: tuple[float, float] | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the triangle [N], barycentric coordinates [N, 3] and cell (x, y) [N, 2] of each covered cell centre.

    Args:
        corners: Triangles [F, 3, 2], in cells. They may overlap. A centre on a shared edge belongs to one triangle.
        size: If given, only cells from 0 to this (width, height) are listed.
    """
    to_cells = np.concatenate([corners.mT, np.ones((len(corners), 1, 3))], axis=1)
    triangles = np.flatnonzero(np.abs(np.linalg.det(to_cells)) > _MIN_AREA)
    to_barycentric = np.linalg.inv(to_cells[triangles])  # acts on (x, y, 1)

    def expand_intervals(lower: np.ndarray, upper: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
        bounds = np.ceil(np.array([lower, upper]) - 0.5)
        start, stop = (bounds.clip(0, size[axis]) if size else bounds).astype(np.int64)
        counts = (stop - start).clip(0)
        owners = np.arange(len(counts)).repeat(counts)
        return owners, np.arange(len(owners)) + (start + counts - counts.cumsum())[owners]

    row_triangles, y = expand_intervals(corners[triangles, :, 1].min(axis=1), corners[triangles, :, 1].max(axis=1), 1)
    # Along a row each barycentric coordinate is linear in x, and must not be negative.
    gradients = to_barycentric[row_triangles, :, 0]
    intercepts = to_barycentric[row_triangles, :, 1] * (y[:, None] + 0.5) + to_barycentric[row_triangles, :, 2]
    is_sloped = np.abs(gradients) > 1e-9 * np.abs(gradients).max(axis=1, keepdims=True)
    roots = (-intercepts / np.where(is_sloped, gradients, 1)).round(7)  # both sides of an edge get the same root
    lower = np.where(is_sloped & (gradients > 0), roots, -np.inf).max(axis=1)
    upper = np.where(is_sloped & (gradients < 0), roots, np.inf).min(axis=1)
    rows, x = expand_intervals(lower, upper, 0)
    barycentric = gradients[rows] * (x[:, None] + 0.5) + intercepts[rows]
    return triangles[row_triangles[rows]], barycentric.astype(np.float32), np.column_stack([x, y[rows]])
