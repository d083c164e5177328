"""Closes the mouth and the eye sockets, so that a photo's teeth and eyes project onto a visible surface."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from toolkit.geometry.camera import Camera
from toolkit.geometry.image import sample_nearest
from toolkit.geometry.mesh import build_adjacency_matrix
from toolkit.geometry.raster import rasterise_mesh

# On the mean body, in metres: each cavity's centre, its radius, and the height of its cap.
_CAVITIES = (
    ((0.0, 1.53, 0.09), 0.055, 0.0),
    ((0.031, 1.592, 0.117), 0.02, 0.004),
    ((-0.031, 1.592, 0.117), 0.02, 0.004),
)
_DEPTH_TOLERANCE = 0.004  # metres


def close_cavities(vertices: np.ndarray, triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Collapse each cavity of `vertices` [N, V, 3] to a point. Returns vertices, triangles and original indices."""
    mean = vertices.mean(axis=0)
    edges = build_adjacency_matrix(triangles, len(mean))
    camera = Camera.from_orbit((0, 1.56, 0.1), 2, 0, focal_px=10_000, width=1200, height=1200)
    pixels, depths = camera.project(mean)
    occluded = depths > sample_nearest(rasterise_mesh(mean, triangles, camera).depth, pixels) + _DEPTH_TOLERANCE
    vertices = vertices.copy()
    merged = np.arange(len(mean))
    for centre, radius, cap_height in _CAVITIES:
        cavity = _find_largest_component(edges, occluded & (np.linalg.norm(mean - centre, axis=1) < radius))
        cavity, border = _grow_to_simple_border(cavity | (edges @ cavity > 0) * (cap_height > 0), edges, triangles)
        merged[cavity] = cavity.argmax()
        vertices[:, cavity.argmax()] = vertices[:, border].mean(axis=1) + np.array([0, 0, cap_height])
    triangles = merged[triangles]
    source, renumbered = np.unique(triangles[(triangles != np.roll(triangles, 1, 1)).all(axis=1)], return_inverse=True)
    return vertices[:, source], renumbered.reshape(-1, 3), source


def _grow_to_simple_border(patch: np.ndarray, edges: sparse.csr_array, triangles: np.ndarray) -> tuple[np.ndarray, ...]:
    """Grow `patch` [V] until its border is one simple loop. Returns both masks."""
    while True:
        patch = ~_find_largest_component(edges, ~patch)
        border = (edges @ patch > 0) & ~patch
        loop_edges = np.bincount(triangles[patch[triangles].sum(axis=1) == 1].ravel(), minlength=len(patch))
        if (loop_edges[border] == 2).all():
            return patch, border
        patch |= border & (loop_edges != 2)


def _find_largest_component(edges: sparse.csr_array, mask: np.ndarray) -> np.ndarray:
    labels = connected_components(edges * mask * mask[:, None] > 0)[1]
    return labels == np.bincount(labels).argmax()
