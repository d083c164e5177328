"""Untextured meshes from grids of points: sheets, ellipsoids, boxes and tubes."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from exporters.asset import Mesh
from exporters.vectors import normalise_vectors
from toolkit.body.skeleton import JOINT_INDEX
from toolkit.datasets.character import make_rigid_skin
from toolkit.datasets.clipping import recompute_normals

PLAIN_TEXTURE = np.full((1, 1, 3), 200, np.uint8)


def build_grid_mesh(grid: np.ndarray) -> Mesh:
    """Triangulate points [rows, columns, 3] whose rows go down and whose columns go anticlockwise from above."""
    rows, columns = grid.shape[:2]
    index = np.arange(rows * columns, dtype=np.int32).reshape(rows, columns)
    a, b, c, d = index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:]
    uvs = np.stack(np.meshgrid(np.linspace(0, 1, columns), np.linspace(0, 1, rows)), axis=2).astype(np.float32)
    positions = grid.reshape(-1, 3).astype(np.float32)
    triangles = np.stack([a, b, c, a, c, d], axis=2).reshape(-1, 3)
    return recompute_normals(Mesh(positions, positions, uvs.reshape(-1, 2), triangles, PLAIN_TEXTURE))


def build_rigid_mesh(grid: np.ndarray, joint_name: str) -> Mesh:
    """Triangulate a grid, and bind all of it to one joint."""
    return replace(build_grid_mesh(grid), skin=make_rigid_skin(JOINT_INDEX[joint_name], grid[..., 0].size))


def make_sphere_grid(row_count: int) -> np.ndarray:
    """Return points [row_count, 2 * row_count, 3] on the unit sphere."""
    polar = np.linspace(0.01, np.pi - 0.01, row_count)[:, None]
    azimuth = np.linspace(-np.pi, np.pi, 2 * row_count)
    x, y, z = np.broadcast_arrays(np.sin(polar) * np.sin(azimuth), np.cos(polar), np.sin(polar) * np.cos(azimuth))
    return np.stack([x, y, z], axis=2)


def make_box_grid(centre: ArrayLike, half_extent: ArrayLike, roundness: float = 0.25) -> np.ndarray:
    """Return a superellipsoid, from a box at `roundness` 0 to an ellipsoid at 1."""
    sphere = make_sphere_grid(14)
    return np.add(centre, np.sign(sphere) * abs(sphere) ** roundness * np.asarray(half_extent))


def make_tube_grid(path: ArrayLike, radii: ArrayLike) -> np.ndarray:
    """Sweep a circle of `radii` (one, or [N]) along a planar `path` [N, 3]."""
    points = np.asarray(path, float)
    tangents = normalise_vectors(np.gradient(points, axis=0))
    plane_normal = np.linalg.svd(tangents)[2][-1]
    angles = np.linspace(0, 2 * np.pi, 9)[:, None]
    offsets = np.cos(angles) * plane_normal + np.sin(angles) * np.cross(plane_normal, tangents)[:, None]
    return points[:, None] + np.reshape(radii, (-1, 1, 1)) * offsets
