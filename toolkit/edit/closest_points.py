"""Closest points on a triangle mesh."""

import numpy as np
from scipy.spatial import KDTree

from exporters.asset import Mesh
from toolkit.splats.lattice import list_lattice_points

_INDEX_POINT_COUNT = 100_000  # in addition to the centroids, so that large triangles are found near their edges
_CANDIDATE_COUNT = 6


def find_closest_points(mesh: Mesh, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the triangle [N], barycentric coordinates [N, 3] and distance [N] of the surface nearest to points [N, 3].

    It is exact for a point over a triangle's interior, and approximate beyond the mesh's edges.
    """
    corners = mesh.positions[mesh.triangles]
    edges = (corners[:, 1:] - corners[:, :1]).astype(float)
    normals = np.cross(edges[:, 0], edges[:, 1])
    spacing = np.sqrt(np.linalg.norm(normals, axis=1).sum() / 2 / _INDEX_POINT_COUNT)
    triangle, barycentric, _ = list_lattice_points(project_along_normals(corners, normals) / spacing)
    samples = np.concatenate([corners.mean(axis=1), np.einsum("nc,nci->ni", barycentric, corners[triangle])])
    candidates = np.r_[np.arange(len(corners)), triangle][KDTree(samples).query(points, _CANDIDATE_COUNT)[1]]

    offsets = points[:, None] - corners[candidates, 0]
    weights = np.einsum("nki,nkij->nkj", offsets, np.linalg.pinv(edges).astype(np.float32)[candidates])
    weights = np.concatenate([1 - weights.sum(axis=2, keepdims=True), weights], axis=2).clip(0)
    weights /= weights.sum(axis=2, keepdims=True)
    distances = np.linalg.norm(np.einsum("nkc,nkci->nki", weights, corners[candidates]) - points[:, None], axis=2)
    best = np.arange(len(points)), distances.argmin(axis=1)
    return candidates[best], weights[best], distances[best]


def project_along_normals(corners: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Return triangles [F, 3, 3] as [F, 3, 2], without the coordinate axis nearest to their `normals` [F, 3]."""
    kept_axes = (np.abs(normals).argmax(axis=1)[:, None] + (1, 2)) % 3
    return np.take_along_axis(corners, kept_axes[:, None], axis=2).astype(float)
