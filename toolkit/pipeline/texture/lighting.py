"""Soft light that is the same all round, which gives form to the surfaces that no photo shows."""

import numpy as np

from exporters.meshes import compute_vertex_normals
from exporters.vectors import normalise_vectors
from toolkit.geometry.image import sample_nearest
from toolkit.geometry.mesh import build_averaging_matrix
from toolkit.geometry.raster import rasterise_projected
from toolkit.pipeline.geometry.regions import get_region_masks
from toolkit.pipeline.geometry.surface import Surface

# Shading is in log brightness.
_SKYLIGHT_SHADING = -0.08  # on surfaces that face down
_OCCLUSION_SHADING = -0.35  # on a surface that sees no sky
_OCCLUSION_RANGE = (-0.06, 0.55)  # about the typical occlusion
_TYPICAL_OCCLUSION = 0.08  # which the photo's colours include
_CAVITY_SHADING = -0.25
_CAVITY_DEPTH_M = 0.0015
_DIRECTION_COUNT = 12  # on one side; the mirror image gives the other
_SINE_OF_ELEVATION_RANGE = (-0.6, 0.95)
_PIXEL_M = 0.012
_MAP_SIZE_PX = 200
_DEPTH_BIAS_M = 0.01


def compute_ambient_shading(surface: Surface) -> tuple[np.ndarray, np.ndarray]:
    """Return log shading [V] for any material, and for concave skin: in the ears and between the fingers."""
    normals = compute_vertex_normals(surface.vertices, surface.triangles)
    average = build_averaging_matrix(surface.triangles, len(normals))
    occlusion = average @ (average @ _compute_occlusion(surface, normals))
    shading = _OCCLUSION_SHADING * (occlusion - _TYPICAL_OCCLUSION).clip(*_OCCLUSION_RANGE)
    shading -= _SKYLIGHT_SHADING * np.minimum(normals[:, 1], normals[:, 1] / 3)
    concavity = np.einsum("vi,vi->v", average @ (average @ surface.vertices) - surface.vertices, normals)
    cavities = _CAVITY_SHADING * (average @ (concavity / _CAVITY_DEPTH_M).clip(-0.25, 1))
    return shading, cavities * (1 - surface.pad_body_values(get_region_masks().face))


def _compute_occlusion(surface: Surface, normals: np.ndarray) -> np.ndarray:
    """Return the cosine-weighted fraction [V] of directions from which an orthographic depth map hides each vertex."""
    heights = np.linspace(*_SINE_OF_ELEVATION_RANGE, _DIRECTION_COUNT)
    azimuths = np.pi * (np.arange(_DIRECTION_COUNT) * (np.sqrt(5) - 1) / 2 % 1)
    radii = np.sqrt(1 - heights**2)
    vertices = surface.vertices - (surface.vertices.max(axis=0) + surface.vertices.min(axis=0)) / 2
    triangles = surface.base_triangles
    sums = np.zeros((2, len(vertices)))
    for direction in np.column_stack([radii * np.sin(azimuths), heights, radii * np.cos(azimuths)]):
        right = normalise_vectors(np.cross(direction, (0, 1, 0)))
        basis = np.column_stack([right / _PIXEL_M, np.cross(direction, right) / _PIXEL_M, -direction])
        points = vertices @ basis + (_MAP_SIZE_PX / 2, _MAP_SIZE_PX / 2, _MAP_SIZE_PX * _PIXEL_M)
        depth = rasterise_projected(points[:, :2], points[:, 2], triangles, _MAP_SIZE_PX, _MAP_SIZE_PX).depth
        probes = points + _PIXEL_M * normals @ basis
        cosines = (normals @ direction).clip(0)
        sums += cosines * (sample_nearest(depth, probes[:, :2]) < probes[:, 2] - _DEPTH_BIAS_M), cosines
    hidden, total = sums + sums[:, surface.mirror_indices]
    return hidden / total.clip(1e-3)
