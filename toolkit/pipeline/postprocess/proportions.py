"""`--shape`: scales each joint's part of a finished avatar, so that garments, hair, splats and the rig all follow."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from exporters.asset import Skeleton
from exporters.skinning import compute_skinning_matrices, pose_asset, transform_points
from toolkit.body.model import load_body
from toolkit.pipeline.postprocess.stage import PostprocessResult, RiggedAvatar

# For each control and joint: the logarithm of the scale at the value 1, along the T-pose's x, y and z axes.
_LOG_SCALES: dict[str, dict[str, tuple[float, float, float]]] = {
    "weight": {
        "Hips": (0.10, 0, 0.14),
        "Spine": (0.17, 0, 0.22),
        "Spine1": (0.14, 0, 0.18),
        "Spine2": (0.07, 0, 0.10),
        "Neck": (0.10, 0, 0.08),
        "Head": (0.02, 0, 0),
        "Shoulder": (0.04, 0.04, 0.08),
        "Arm": (0, 0.12, 0.12),
        "ForeArm": (0, 0.07, 0.07),
        "UpLeg": (0.12, 0, 0.14),
        "Leg": (0.07, 0, 0.07),
    },
    "muscle": {
        "Spine1": (0.04, 0, 0.04),
        "Spine2": (0.09, 0, 0.10),
        "Neck": (0.10, 0, 0.06),
        "Shoulder": (0.06, 0.04, 0.10),
        "Arm": (0, 0.15, 0.15),
        "ForeArm": (0, 0.10, 0.10),
        "UpLeg": (0.05, 0, 0.08),
        "Leg": (0.07, 0, 0.07),
    },
    "shoulder-width": {"Spine1": (0.03, 0, 0), "Spine2": (0.08, 0, 0), "Shoulder": (0.12, 0, 0)},
    "hip-width": {"Hips": (0.10, 0, 0), "Spine": (0.04, 0, 0), "UpLeg": (0.04, 0, 0)},
    "torso-length": {"Spine": (0, 0.1, 0), "Spine1": (0, 0.1, 0), "Spine2": (0, 0.05, 0)},
    "arm-length": {"Arm": (0.08, 0, 0), "ForeArm": (0.08, 0, 0)},
    "leg-length": {"UpLeg": (0, 0.08, 0), "Leg": (0, 0.08, 0)},
    "head-size": {"Head": (0.1, 0.1, 0.1), "Neck": (0.04, 0, 0.04)},
}


def apply_proportions(
    result: PostprocessResult, controls: Mapping[str, float], *, keep_height: bool
) -> PostprocessResult:
    """Return `result` reshaped by `controls`, where 0 changes nothing, with its soles on y = 0.

    With `keep_height`, it is scaled back to its original height.
    """
    skeleton = result.at_rest.asset.skeleton
    assert skeleton is not None and result.at_rest.asset.mesh is not None
    log_scales = np.zeros((len(skeleton.names), 3))
    for index, name in enumerate(skeleton.names):
        part = name.removeprefix("Left").removeprefix("Right")
        for control, value in controls.items():
            log_scales[index] += np.multiply(value, _LOG_SCALES[control].get(part, 0))

    def compute_heights(scales: np.ndarray) -> np.ndarray:
        mesh = result.at_rest.asset.mesh
        assert mesh is not None and mesh.skin is not None
        _, scaled = _scale_joints(skeleton, skeleton.joint_to_world, scales)
        matrices = compute_skinning_matrices(mesh.skin, scaled @ np.linalg.inv(skeleton.joint_to_world))
        return transform_points(matrices, mesh.positions)[:, 1]

    scales = np.exp(log_scales)
    if keep_height:
        scales *= np.ptp(result.at_rest.asset.mesh.positions[:, 1]) / np.ptp(compute_heights(scales))
    rigid, scaled = _scale_joints(skeleton, skeleton.joint_to_world, scales)
    for transforms in (rigid, scaled):
        transforms[:, 1, 3] -= compute_heights(scales).min()

    return replace(
        result,
        at_rest=_reshape_avatar(result.at_rest, rigid, scaled),
        build_matched=partial(_reshape_avatar, result.matched, rigid, scaled),
        photo_joint_to_world=_scale_joints(skeleton, result.photo_joint_to_world, scales)[0],
    )


def _reshape_avatar(avatar: RiggedAvatar, rigid: np.ndarray, scaled: np.ndarray) -> RiggedAvatar:
    """Skin `avatar` to the joint transforms `scaled` [J, 4, 4], and bind it at `rigid`."""
    skeleton = avatar.asset.skeleton
    assert skeleton is not None
    asset = replace(pose_asset(avatar.asset, scaled), skeleton=replace(skeleton, joint_to_world=rigid))
    matrices = compute_skinning_matrices(load_body().skin, scaled @ np.linalg.inv(skeleton.joint_to_world))
    return replace(avatar, asset=asset, body_vertices=transform_points(matrices, avatar.body_vertices))


def _scale_joints(skeleton: Skeleton, joint_to_world: np.ndarray, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Move each joint by its parent's `scales` [J, 3]. Returns transforms [J, 4, 4] without, then with, the scales."""
    rigid = joint_to_world.astype(float)
    for index, parent in enumerate(skeleton.parents):
        if parent >= 0:
            offset = np.linalg.solve(joint_to_world[parent], joint_to_world[index, :, 3])
            rigid[index, :, 3] = rigid[parent] @ (offset * np.append(scales[parent], 1))
    return rigid, rigid * np.pad(scales, ((0, 0), (0, 1)), constant_values=1)[:, None]
