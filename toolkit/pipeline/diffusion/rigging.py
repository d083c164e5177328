"""Skins generated splats from the draft's surface, and merges them with the draft's splats that are kept."""

from dataclasses import fields, is_dataclass, replace
from typing import Any

import cv2
import numpy as np
from scipy.spatial import KDTree

from exporters.asset import Skin, Splats
from exporters.skinning import compute_skinning_matrices, transform_splats
from exporters.vectors import normalise_vectors
from toolkit.geometry.image import find_nearest_indices, sample_linear
from toolkit.models.arrays import Array, to_numpy
from toolkit.pipeline.diffusion.gaussians import compute_shortest_axes
from toolkit.pipeline.diffusion.orbit import AZIMUTHS
from toolkit.pipeline.diffusion.rendering import compute_salience
from toolkit.pipeline.diffusion.residuals import (
    Residuals,
    apply_residuals,
    build_splat_to_vertex_matrix,
    interpolate_at_splats,
)
from toolkit.pipeline.diffusion.scene import Scene
from toolkit.pipeline.texture import CoarseAvatar
from toolkit.pipeline.texture.candidates import Candidate
from toolkit.pipeline.texture.texels import Texels
from toolkit.splats.packed import unpack_gaussians

_NORMAL_WEIGHT = 0.02  # metres, so that a surface that faces the other way counts as 4 cm further away
_MAX_DISTANCE = 0.25  # metres from the draft
_COVERAGE_RADIUS = 0.025  # metres along the draft
_MIN_SOLID_OPACITY = 0.3
_OVERLAP = 0.3  # each set of splats is kept where its weight exceeds this, so that they leave no gap
_SALIENCE_SIZE = 256  # pixels
_ATLAS_SIZE = 512  # texels
_BLUR_SIGMA = 0.35  # in splat spacings


def match_to_draft(gaussians: Array, scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    """Return the index [N] of the draft's splat that matches each orbit-space Gaussian, and its distance in metres.

    Matching uses normals as well as positions, because the surfaces of adjacent limbs face opposite ways.
    """
    splats = unpack_gaussians(to_numpy(gaussians))
    axes = to_numpy(compute_shortest_axes(gaussians))
    cameras = [scene.orbit.create_camera("full", azimuth + 45, _SALIENCE_SIZE, 10) for azimuth in AZIMUTHS]
    cameras += [scene.orbit.create_camera("full", azimuth, _SALIENCE_SIZE) for azimuth in AZIMUTHS]
    view_directions = [
        compute_salience(gaussians, camera)[:, None] * normalise_vectors(camera.position - splats.positions)
        for camera in cameras
    ]
    outwards = normalise_vectors(np.sum(view_directions, axis=0))
    min_scales, median_scales, _ = np.sort(splats.scales, axis=1).T
    flatness = (1 - min_scales / median_scales.clip(1e-9))[:, None]
    normals = flatness * axes * np.sign(np.vecdot(axes, outwards))[:, None] + (1 - flatness) * outwards

    tree = KDTree(_compute_descriptors(scene, scene.splats.positions, scene.splat_normals))
    matches = tree.query(_compute_descriptors(scene, splats.positions, normals), workers=-1)[1]
    return matches, np.linalg.norm(splats.positions - scene.splats.positions[matches], axis=1) / scene.orbit.scale


def merge_generated_splats(scene: Scene, gaussians: Array, splat_count: int) -> CoarseAvatar:
    """Deform the draft onto the generated surface. Its splats stay where a photo shows them or none were generated."""
    matches, distances = match_to_draft(gaussians, scene)
    nearby = np.flatnonzero(distances < _MAX_DISTANCE)
    generated = unpack_gaussians(to_numpy(gaussians)[nearby])
    matches = matches[nearby]
    offsets, coverage, colour_changes = _compute_splat_residuals(scene, generated, matches)
    to_vertices = build_splat_to_vertex_matrix(scene.draft)
    vertex_coverage = to_vertices @ coverage
    vertex_offsets = to_vertices @ (coverage * offsets) / vertex_coverage.clip(1e-9)
    texels = Texels.from_surface(scene.surface, _ATLAS_SIZE)
    texel_changes = _resample_to_atlas(colour_changes, scene.draft.splat_points.uvs)[texels.covered]
    candidate_weights = np.zeros((len(vertex_offsets), len(Candidate)))
    residuals = Residuals(vertex_offsets, vertex_coverage, texels, texel_changes, candidate_weights)
    draft = apply_residuals(scene, residuals, splat_count)

    uncovered = interpolate_at_splats(draft, to_vertices @ (1 - coverage))
    kept = np.flatnonzero((uncovered[:, 0] > _OVERLAP) | (_sample_visibility(draft) > _OVERLAP))
    added = np.flatnonzero(_sample_visibility(scene.draft)[matches] < 1 - _OVERLAP)
    skin = scene.splats.skin
    assert skin is not None
    generated = _unpose_splats(generated, Skin(skin.joints[matches], skin.weights[matches]), scene)
    return replace(
        draft,
        splats=_concatenate_rows(draft.splats, kept, generated, added),
        matched_splats=_concatenate_rows(draft.matched_splats, kept, generated, added),
        splat_points=_concatenate_rows(draft.splat_points, kept, scene.draft.splat_points, matches[added]),
        splat_visibility=np.append(draft.splat_visibility[kept], np.zeros(len(added), np.float32)),
    )


def _compute_descriptors(scene: Scene, positions: np.ndarray, normals: np.ndarray) -> np.ndarray:
    return np.column_stack([positions, _NORMAL_WEIGHT * scene.orbit.scale * normals])


def _compute_splat_residuals(scene: Scene, generated: Splats, matches: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each draft splat's offset [N], coverage [N] and colour change [N, 3], from the nearest opaque match."""
    positions = scene.splats.positions
    solid = np.flatnonzero(generated.opacities > _MIN_SOLID_OPACITY)
    if not len(solid):
        return tuple(np.zeros((len(positions), *shape)) for shape in ((), (), (3,)))
    descriptors = _compute_descriptors(scene, positions, scene.splat_normals)
    distances, nearest = KDTree(descriptors[matches[solid]]).query(descriptors, workers=-1)
    nearest = solid[nearest]
    coverage = (distances < _COVERAGE_RADIUS * scene.orbit.scale).astype(np.float32)
    offsets = np.vecdot(generated.positions[nearest] - positions, scene.splat_normals) / scene.orbit.scale
    return offsets, coverage, coverage[:, None] * (generated.colours[nearest] - scene.splats.colours)


def _resample_to_atlas(values: np.ndarray, uvs: np.ndarray) -> np.ndarray:
    """Return an image of the `values` [N, 3] at scattered `uvs` [N, 2]."""
    size = _ATLAS_SIZE
    columns, rows = (uvs * size).astype(int).clip(0, size - 1).T
    has_value = np.zeros((size, size), bool)
    has_value[rows, columns] = True
    image = np.zeros((size, size, 3), np.float32)
    image[rows, columns] = values
    nearest = image[has_value].take(find_nearest_indices(has_value), axis=0)
    return cv2.GaussianBlur(nearest, (0, 0), _BLUR_SIGMA * size / np.sqrt(len(rows)))


def _sample_visibility(draft: CoarseAvatar) -> np.ndarray:
    return sample_linear(draft.visibility_map, draft.splat_points.uvs * draft.visibility_map.shape[1])[:, 1] / 255


def _unpose_splats(splats: Splats, skin: Skin, scene: Scene) -> Splats:
    """Invert the skinning exactly, so that the scene's pose restores the splats as they were generated."""
    matrices = compute_skinning_matrices(skin, scene.bind_to_orbit)
    inverses = np.linalg.inv(matrices[:, :, :3])
    return transform_splats(np.concatenate([inverses, -inverses @ matrices[:, :, 3:]], 2), replace(splats, skin=skin))


def _concatenate_rows(first: Any, first_rows: np.ndarray, second: Any, second_rows: np.ndarray) -> Any:
    """Concatenate the selected rows of two arrays, or of every array in two dataclasses of one type."""
    if isinstance(first, np.ndarray):
        return np.concatenate([first[first_rows], second[second_rows]])
    if not is_dataclass(first) or isinstance(first, type):
        return first
    names = (field.name for field in fields(first))
    columns = {n: _concatenate_rows(getattr(first, n), first_rows, getattr(second, n), second_rows) for n in names}
    return replace(first, **columns)
