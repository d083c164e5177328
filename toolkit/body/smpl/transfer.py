"""Transfers the joints and skin weights of a fitted body model to an avatar."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from exporters.asset import Asset, Skeleton, Skin
from exporters.skinning import INFLUENCE_COUNT, compute_skinning_matrices, select_top_influences, transform_points
from toolkit.body.rigs.convert import replace_rig
from toolkit.body.rigs.layouts import NATIVE_SUBSTITUTES, RIGS
from toolkit.body.rigs.rest_frames import get_joint_axes
from toolkit.body.skeleton import JOINT_INDEX, JOINT_NAMES, PARENTS, compute_forward_kinematics, pose_joints
from toolkit.body.smpl.model_file import load_body_model
from toolkit.errors import ToolkitError

MAX_FIT_ERROR = 0.025  # metres, the mean distance from the native body's vertices to the fitted model's
# Metres from the body: nearer cloth takes the model's weights, and farther cloth keeps the native ones.
_CLOTH_BLEND_RANGE = (0.03, 0.09)
_NEIGHBOUR_COUNT = 7


def transfer_body(
    asset: Asset, body_vertices: np.ndarray, body_triangles: np.ndarray, body_skin: Skin, kind: str, model_path: Path
) -> Asset:
    """Return `asset` on the joints and skin weights of the model in `model_path`; `kind` is smpl, smplh or smplx.

    `asset` has the native rig. The unclothed body, `body_vertices` [V, 3] and `body_triangles` [F, 3], is in its bind
    pose. The result has the model's joint axes, and the fitted parameters in `metadata["body_model"]`.
    Raises ToolkitError if the model is unreadable, or its fit error exceeds MAX_FIT_ERROR.
    """
    model = load_body_model(kind, model_path)
    from toolkit.body.smpl import fit, register  # these import torch, which is optional

    if asset.skeleton is None or asset.skeleton.names != JOINT_NAMES:
        raise ToolkitError(f"a {kind} body can only be fitted to an avatar on the 52-joint mixamo skeleton")
    rig = RIGS[kind]
    native = [JOINT_INDEX[NATIVE_SUBSTITUTES.get(role, role)] for role in rig.roles]
    joint_map = np.array([rig.find_target_joint(name) for name in JOINT_NAMES])
    bind_to_world = asset.skeleton.joint_to_world
    zero_to_world = pose_joints(bind_to_world, _to_local_rotations(get_joint_axes(RIGS["smplh"]).mT, PARENTS))
    zero_to_bind = bind_to_world @ np.linalg.inv(zero_to_world)

    def remap_weights(skin: Skin) -> np.ndarray:
        """Return native weights as a matrix [N, J] over the rig's joints."""
        return replace(skin, joints=joint_map[skin.joints]).to_dense(len(rig.roles))

    body = _invert_skinning(body_vertices, body_skin, zero_to_bind)
    body_weights = remap_weights(body_skin)
    surface = register.compute_features(body, body_triangles, body_weights, rig)
    shaped = register.fit_shape(model, rig, surface, zero_to_world[native, :3, 3])
    model_surface = register.compute_model_features(model, rig, shaped)
    error = float(KDTree(model_surface[:, :3]).query(body)[0].mean())
    if not error <= MAX_FIT_ERROR:
        raise ToolkitError(f"{model_path} does not fit: its mean error is {error:.3f} m; the limit is {MAX_FIT_ERROR}")

    # Skin the model's vertices into the bind pose with the native weights, and fit its pose to them.
    matrices = _build_interpolation(surface, model_surface)[0] @ compute_skinning_matrices(
        body_skin, zero_to_bind
    ).reshape(-1, 12)
    points = transform_points(matrices.reshape(-1, 3, 4), model_surface[:, :3])
    pose = _to_local_rotations(
        zero_to_bind[native, :3, :3] @ compute_forward_kinematics(shaped.pose, rig.parents), rig.parents
    )
    fitted = register.fit_pose(model, shaped, points, pose)
    joint_to_world = np.tile(np.eye(4), (len(native), 1, 1))
    joint_to_world[:, :3, :3] = compute_forward_kinematics(fitted.pose, rig.parents)
    joint_to_world[:, :3, 3] = fit.evaluate_model(model, fitted)[1]

    # Only the difference between the two rigs' weights passes to the avatar, so loose cloth keeps its weights.
    correction = _build_interpolation(model_surface, surface)[0] @ model.lbs_weights.numpy() - body_weights
    joint_positions = zero_to_world[:, :3, 3]
    body_limbs = _compute_limb_features(body, body_skin, joint_positions)

    def transfer_skin(positions: np.ndarray, skin: Skin) -> Skin:
        limbs = _compute_limb_features(_invert_skinning(positions, skin, zero_to_bind), skin, joint_positions)
        from_body, distance = _build_interpolation(body_limbs, limbs)
        blend_weights = np.interp(distance, _CLOTH_BLEND_RANGE, (1, 0)).astype(np.float32)
        return _truncate_weights(remap_weights(skin) + blend_weights[:, None] * (from_body @ correction))

    record = {
        "kind": kind,
        "betas": fitted.betas.tolist(),
        "pose": Rotation.from_matrix(fitted.pose).as_rotvec().ravel().tolist(),
        "scale": fitted.scale,
        "translation": fitted.translation.tolist(),
        "fit_error_metres": error,
    }
    rigged = replace_rig(asset, Skeleton(rig.joint_names, rig.parents, joint_to_world), transfer_skin)
    return replace(rigged, metadata=asset.metadata | {"body_model": record})


def _to_local_rotations(world: np.ndarray, parents: np.ndarray) -> np.ndarray:
    """Convert world rotations [J, 3, 3] to parent-relative ones."""
    return np.where(parents[:, None, None] < 0, world, world[parents].mT @ world)


def _invert_skinning(points: np.ndarray, skin: Skin, zero_to_bind: np.ndarray) -> np.ndarray:
    """Invert skinning, with damping where a fully flexed joint makes the skinning matrix singular."""
    matrices = compute_skinning_matrices(skin, zero_to_bind)
    linear = matrices[:, :, :3]
    estimate = transform_points(compute_skinning_matrices(skin, np.linalg.inv(zero_to_bind)), points)
    residuals = points - transform_points(matrices, estimate)
    return estimate + np.linalg.solve(linear.mT @ linear + 1e-3 * np.eye(3), linear.mT @ residuals[:, :, None])[:, :, 0]


def _truncate_weights(weights: np.ndarray) -> Skin:
    """Keep the four largest of `weights` [N, J], minus the fifth, so that the skin is continuous where two swap."""
    fifth = np.partition(weights, -INFLUENCE_COUNT - 1, axis=1)[:, -INFLUENCE_COUNT - 1].clip(0)
    return select_top_influences(weights - 0.999 * fifth[:, None])


def _compute_limb_features(points: np.ndarray, skin: Skin, joints: np.ndarray) -> np.ndarray:
    """Return matching features [N, 6]: position, and the weighted position of the influencing joints."""
    return np.hstack([points, 0.5 * np.einsum("nk,nkd->nd", skin.weights, joints[skin.joints])])


def _build_interpolation(sources: np.ndarray, queries: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
    """Return a matrix [Q, S] that blends each query's nearest sources, and the distance [Q] to the nearest.

    A source's weight reaches zero as it leaves the neighbourhood, so the result is continuous.
    """
    distances, indices = KDTree(sources).query(queries, _NEIGHBOUR_COUNT + 1, workers=-1)
    weights = (distances[:, -1:] - distances[:, :-1]) ** 2 + 1e-12
    weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    rows = weights.ravel(), indices[:, :-1].ravel(), np.arange(len(queries) + 1) * _NEIGHBOUR_COUNT
    return sparse.csr_array(rows, shape=(len(queries), len(sources))), distances[:, 0]
