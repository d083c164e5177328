"""Blends the parts' residual maps into one set of residuals on the draft's vertices and texels."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from toolkit.geometry.image import sample_linear
from toolkit.geometry.mesh import build_averaging_matrix
from toolkit.models.config import BIAS, CANDIDATE_WEIGHTS, COLOUR_RESIDUALS, GAIN, OFFSET
from toolkit.pipeline.diffusion.gaussians import MIN_VIEW_COVERAGE, project_to_views
from toolkit.pipeline.diffusion.residuals import Residuals, build_splat_to_vertex_matrix
from toolkit.pipeline.diffusion.scene import Scene
from toolkit.pipeline.diffusion.views import Views
from toolkit.pipeline.texture.texels import Texels

_FEATHER_RING_COUNT = 16  # about 4 cm
_MIN_PART_WEIGHT = 0.02  # so that an unselected part fills what the selected part's views miss
_ATLAS_SIZE = 384  # texels, about 6 mm apart
_PATCH_FILTER = np.array([1, 2, 2, 2, 1]) / 8  # removes the period of the networks' 4 px patches
_MIN_SAMPLED_WEIGHT = 0.15  # of the best view's; squared, a smaller weight is negligible


@dataclass(frozen=True)
class PartResiduals:
    views: Views
    maps: np.ndarray  # [K, C, H, W], the generator's for the target views
    splat_indices: np.ndarray  # the draft's splats that composition selected from this part


def blend_residuals(scene: Scene, parts: Sequence[PartResiduals]) -> Residuals:
    """Weight each view by how directly it shows the surface, and by its part's feathered composition mask."""
    part_grids, part_weights = zip(
        *(project_to_views(part.views, scene.vertices, scene.normals) for part in parts), strict=True
    )
    coverage = (np.max([each.sum(axis=0) for each in part_weights], axis=0) / MIN_VIEW_COVERAGE).clip(0, 1)
    weights = np.concatenate(
        [each * mask for each, mask in zip(part_weights, _feather_masks(scene, parts), strict=True)]
    )

    maps = np.concatenate([part.maps for part in parts])
    pixels = (np.concatenate(part_grids) + 1) * (maps.shape[-1] / 2)  # [views, V, 2]
    vertex_maps = (cv2.merge([*view_maps[OFFSET], *view_maps[CANDIDATE_WEIGHTS]]) for view_maps in maps)
    samples = list(map(sample_linear, vertex_maps, pixels))
    means = np.einsum("kv,kvc->vc", weights / weights.sum(axis=0).clip(1e-9), samples)

    texels = Texels.from_surface(scene.surface, _ATLAS_SIZE)
    residuals = _sample_texels(texels, maps[:, COLOUR_RESIDUALS], pixels, weights / weights.max(axis=0).clip(1e-9))
    residuals *= texels.interpolate_values(coverage[:, None])
    colours = cv2.resize(scene.colour_texture, (_ATLAS_SIZE,) * 2).reshape(-1, 3)
    colours = colours.compress(texels.covered.ravel(), axis=0) * np.float32(1 / 255)
    changes = colours * residuals[:, GAIN] + residuals[:, BIAS]
    return Residuals(means[:, 0] / scene.orbit.scale, coverage, texels, changes, coverage[:, None] * means[:, 1:])


def _feather_masks(scene: Scene, parts: Sequence[PartResiduals]) -> np.ndarray:
    """Return each part's weight at the vertices, [parts, V]."""
    draft = scene.draft
    selection = np.zeros((len(draft.splats), len(parts)), np.float32)
    for index, part in enumerate(parts):
        selection[part.splat_indices, index] = 1
    averaging = build_averaging_matrix(draft.surface.triangles, len(draft.surface.vertices))
    selection = build_splat_to_vertex_matrix(draft) @ selection
    for _ in range(_FEATHER_RING_COUNT):
        selection = averaging @ selection
    return (selection / selection.sum(axis=1, keepdims=True).clip(1e-3) + _MIN_PART_WEIGHT).T.astype(np.float32)


def _sample_texels(texels: Texels, maps: np.ndarray, pixels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weighted mean [T, 4] of `maps` [views, 4, H, W]. The vertices' `weights` are squared."""
    sums = np.zeros((len(texels.triangle), 4), np.float32)
    weight_sums = np.full(len(sums), 1e-9, np.float32)
    for view_maps, view_pixels, view_weights in zip(maps, pixels, weights, strict=True):
        indices = texels.find_indices(view_weights > _MIN_SAMPLED_WEIGHT)
        values = texels.interpolate_values(np.column_stack([view_pixels, view_weights]), indices)
        texel_weights = values[:, 2] ** 2
        image = cv2.sepFilter2D(cv2.merge(list(view_maps)), -1, _PATCH_FILTER, _PATCH_FILTER)
        samples = sample_linear(image, values[:, :2])
        sums[indices] = sums.take(indices, axis=0) + samples * texel_weights[:, None]
        weight_sums[indices] += texel_weights
    return sums / weight_sums[:, None]
