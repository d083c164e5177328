"""Aligns a ground-truth surface to the fitted skeleton, so that a loss measures the draft's errors, not the pose's.

Each point moves along its view ray, so the input view stays exactly as photographed.
"""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from exporters.asset import Skin
from exporters.skinning import compute_skinning_matrices
from toolkit.body.skeleton import BODY_JOINT_COUNT, PARENTS
from toolkit.datasets.character import Character
from toolkit.geometry.camera import Camera
from toolkit.geometry.raster import rasterise_mesh
from toolkit.pipeline.diffusion.scene import Scene, compute_bone_weights, skin_points
from toolkit.pipeline.fit.silhouette import compute_limb_weights
from toolkit.pipeline.geometry.surface import SubmeshId
from toolkit.pipeline.preprocess.observation import Limb

_DEPTH_MAP_SIZE = 160  # pixels along the longer side
_CAUCHY_SCALE = 0.025  # metres; much larger residuals come from folds and occlusions, not from the pose
_REWEIGHTING_STEPS = 4
_MIN_PIXEL_WEIGHT = 0.02  # where the two surfaces show different limbs
# Priors, in units of one pixel's weight.
_PARENT_PRIOR = 0.5  # a bone shifts as its parent does
_TILT_PRIOR = 0.02
_MIN_HEAD_WEIGHT = 0.3


def align_to_fitted_skeleton(truth: Character, camera: Camera, source: Scene) -> Character:
    """Return `truth`, which `camera` photographed, skinned and in the fit's world space. Normals are unchanged."""
    fit = source.fit
    observation = source.observation
    pixels, depths = camera.project(truth.positions)
    pixels = (pixels - observation.crop_origin_xy) * observation.crop_scale
    draft_points = source.surface.pose_vertices(fit)
    true_depth = np.median(depths)
    fitted_depth = np.median(fit.camera.project(draft_points)[1])
    scale = (fitted_depth / fit.camera.focal_px) / (true_depth / (camera.focal_px * observation.crop_scale))
    depths = fitted_depth + scale * (depths - true_depth)

    skins = [part.skin for part in truth.parts if part.skin]
    for _ in range(1 if skins else 3):
        points = fit.camera.unproject(pixels, depths)
        if skins:
            skin = Skin(np.concatenate([s.joints for s in skins]), np.concatenate([s.weights for s in skins]))
        else:
            nearest = KDTree(draft_points).query(points)[1]
            skin = Skin(source.surface.skin.joints[nearest], source.surface.skin.weights[nearest])
        depths = depths + _solve_depth_offsets(points, truth.triangles, skin, draft_points, source)

    points = fit.camera.unproject(pixels, depths).astype(np.float32)
    ends = np.cumsum([len(part.positions) for part in truth.parts])[:-1]
    rows = zip(truth.parts, *(np.split(values, ends) for values in (points, skin.joints, skin.weights)), strict=True)
    return Character(tuple(replace(part, positions=xyz, skin=Skin(joints, w)) for part, xyz, joints, w in rows))


def repose_character(aligned: Character, source: Scene, target: Scene) -> Character:
    """Return `aligned` moved from the source's pose to the target's. Normals are unchanged, and so is the lighting."""
    parts = []
    for part in aligned.parts:
        assert part.skin is not None
        matrices = compute_skinning_matrices(part.skin, source.bind_to_posed)
        bind_points = np.linalg.solve(matrices[:, :, :3], (part.positions - matrices[:, :, 3])[..., None])[..., 0]
        parts.append(replace(part, positions=skin_points(bind_points, part.skin, target.bind_to_posed)))
    return Character(tuple(parts))


def remove_occluded_hair(aligned: Character, hair_parts: tuple[int, ...], source: Scene) -> Character:
    """Remove hair that hangs where the draft has none. The photo does not show it, so the networks could only blur."""
    surface = source.surface
    allows_hair = (surface.limb_weights[:, Limb.HEAD] > _MIN_HEAD_WEIGHT) | (surface.submesh_ids == SubmeshId.LONG_HAIR)
    tree = KDTree(surface.pose_vertices(source.fit))
    parts = list(aligned.parts)
    for index in hair_parts:
        part = parts[index]
        kept = allows_hair[tree.query(part.positions)[1]]
        parts[index] = replace(part, triangles=part.triangles[kept[part.triangles].all(axis=1)])
    return Character(tuple(parts))


def _solve_depth_offsets(
    points: np.ndarray, triangles: np.ndarray, skin: Skin, draft_points: np.ndarray, source: Scene
) -> np.ndarray:
    """Return metres of depth [V], from a shift and a tilt per bone that bring the visible side onto the draft's."""
    fit = source.fit
    surface = source.surface
    camera = fit.camera.scale_image(_DEPTH_MAP_SIZE / max(fit.camera.width, fit.camera.height))
    bone_weights = compute_bone_weights(skin)
    lever_arms = (points[:, None] - fit.joint_to_world[:BODY_JOINT_COUNT, :3, 3]) @ camera.world_to_camera[:2, :3].T
    basis = np.column_stack([bone_weights, bone_weights * lever_arms[..., 0], bone_weights * lever_arms[..., 1]])

    truth = rasterise_mesh(points, triangles, camera)
    draft = rasterise_mesh(draft_points, surface.triangles, camera)
    overlap = truth.covered & draft.covered
    rows = truth.interpolate_values(triangles, basis)[overlap]
    depth_errors = draft.depth[overlap] - truth.depth[overlap]
    true_limbs = truth.interpolate_values(triangles, compute_limb_weights(skin))
    draft_limbs = draft.interpolate_values(surface.triangles, surface.limb_weights)
    weights = limb_agreement = np.minimum(true_limbs, draft_limbs).sum(axis=2)[overlap] + _MIN_PIXEL_WEIGHT

    shifts = np.eye(BODY_JOINT_COUNT, basis.shape[1])
    differences = shifts[1:] - shifts[PARENTS[1:BODY_JOINT_COUNT]]
    prior = _PARENT_PRIOR * differences.T @ differences + np.diag(np.where(shifts.any(axis=0), 1e-6, _TILT_PRIOR))
    for _ in range(_REWEIGHTING_STEPS):
        solution = np.linalg.solve((rows.T * weights) @ rows + prior, rows.T @ (weights * depth_errors))
        weights = limb_agreement / (1 + ((rows @ solution - depth_errors) / _CAUCHY_SCALE) ** 2)
    return basis @ solution
