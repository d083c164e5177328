"""Extends the visible colours a short way over the mesh, so that a plain colour meets them without a seam."""

import numpy as np

from toolkit.geometry.mesh import build_averaging_matrix
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.texture.texels import Texels

_STRIDE = 3  # texels
_RING_COUNT = 16
_DAMPING = 0.08  # local sample weight at which half of the correction applies
_OUTLIER_EDGES = (0.45, 0.2)  # sRGB distance, relative to the plain colour's length plus the offset below
_BLACK_OFFSET = 0.25


def compute_inlier_weights(colours: np.ndarray, expected: np.ndarray, tolerance: float = 1) -> np.ndarray:
    """Return weights [N] that fall from 1 to 0 as `colours` [N, 3] depart from `expected` [3] or [N, 3]."""
    residuals = colours - expected
    distances, lengths = (np.sqrt(np.einsum("...c,...c", each, each)) for each in (residuals, expected))
    return smoothstep(distances / tolerance / (lengths + _BLACK_OFFSET), *_OUTLIER_EDGES)


def extend_colours(
    texels: Texels, base: np.ndarray, colours: np.ndarray, weights: np.ndarray, tolerance: float = 1
) -> np.ndarray:
    """Return vertex colours [V, 3]: `base` [V, 3], corrected near the texels' `colours` [N, 3] with `weights` [N].

    `tolerance` scales the distance from `base` at which a colour is an outlier.
    """
    expected = texels.interpolate_values(base)
    weights = weights * compute_inlier_weights(colours, expected, tolerance)
    sums = diffuse_texel_values(texels, np.column_stack([*((colours - expected).T * weights), weights]), _RING_COUNT)
    return base + sums[:, :3] / (sums[:, 3:] + _DAMPING * np.log(_RING_COUNT))


def diffuse_texel_values(texels: Texels, values: np.ndarray, ring_count: int) -> np.ndarray:
    """Return [V, C]: the mean of the texels' `values` [N, C] at each vertex, plus 1 / k of that k rings away."""
    vertex_count = texels.triangles.max() + 1
    vertices = texels.triangles[texels.triangle[::_STRIDE], texels.barycentric[::_STRIDE].argmax(axis=1)]
    sums = np.column_stack([np.bincount(vertices, column, vertex_count) for column in values[::_STRIDE].T])
    diffused = sums = sums / np.bincount(vertices, minlength=vertex_count).clip(1)[:, None]
    average = build_averaging_matrix(texels.triangles, vertex_count)
    for ring in range(1, ring_count):
        diffused = average @ diffused
        sums = sums + diffused / ring
    return sums
