"""Registers a body model to the native body: first in SMPL's zero pose, where no limbs touch, then in the bind pose."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from exporters.meshes import compute_vertex_normals
from toolkit.body.rigs.layouts import FINGER_ROLES, Rig
from toolkit.body.skeleton import FINGERS, SIDES
from toolkit.body.smpl.fit import FitTargets, ModelParameters, evaluate_model, optimise_parameters

# Weights of the normal and the body part in the matching features, in metres. They keep adjacent limbs apart.
_NORMAL_WEIGHT = 0.015
_PART_WEIGHT = 0.02
_ROUND_COUNT = 4
_STEPS_PER_ROUND = 25
_POSE_STEPS = 60
_POINT_WEIGHT = 0.1
_JOINT_WEIGHT_DECAY = 0.2  # per round, because the two rigs' joint positions differ


def compute_features(vertices: np.ndarray, triangles: np.ndarray, weights: np.ndarray, rig: Rig) -> np.ndarray:
    """Return matching features [V, D]: position, normal, and which leg or finger the vertex belongs to."""
    parts = [[finger in role for finger in FINGERS] + [role.startswith("Left") and "Leg" in role] for role in rig.roles]
    return np.hstack(
        [vertices, _NORMAL_WEIGHT * compute_vertex_normals(vertices, triangles), _PART_WEIGHT * weights @ parts]
    )


def fit_shape(model: Any, rig: Rig, surface: np.ndarray, joints: np.ndarray) -> ModelParameters:
    """Fit the model to the native body in the zero pose, given its features `surface` [V, D] and `joints` [J, 3]."""
    zero_pose = np.tile(np.eye(3), (len(joints), 1, 1))
    fitted = ModelParameters(np.zeros(model.shapedirs.shape[-1]), zero_pose, 1.0, np.zeros(3))
    vertices, _ = evaluate_model(model, fitted)
    scale = np.ptp(surface[:, 1]) / np.ptp(vertices[:, 1])
    translation = _compute_box_centre(surface[:, :3]) - scale * _compute_box_centre(vertices)
    fitted = replace(fitted, scale=scale, translation=translation)

    for round_index in range(_ROUND_COUNT):
        joint_weights = _get_joint_weights(rig) * _JOINT_WEIGHT_DECAY**round_index
        model_indices, indices = _match_symmetrically(compute_model_features(model, rig, fitted), surface)
        points = surface[indices, :3]
        normals = surface[indices, 3:6] / _NORMAL_WEIGHT
        targets = FitTargets(model_indices, points, normals, _POINT_WEIGHT, joints, joint_weights, zero_pose)
        fitted = optimise_parameters(model, fitted, targets, step_count=_STEPS_PER_ROUND, fit_shape=True)
    return fitted


def fit_pose(model: Any, shaped: ModelParameters, points: np.ndarray, pose: np.ndarray) -> ModelParameters:
    """Fit the model's vertices to `points` [V, 3], starting from the local rotations `pose` [J, 3, 3]."""
    start = replace(shaped, pose=pose)
    start = replace(start, translation=start.translation + (points - evaluate_model(model, start)[0]).mean(axis=0))
    no_joints = np.zeros((len(pose), 3))
    targets = FitTargets(np.arange(len(points)), points, np.zeros_like(points), 1.0, no_joints, no_joints[:, 0], pose)
    return optimise_parameters(model, start, targets, step_count=_POSE_STEPS, fit_shape=False)


def compute_model_features(model: Any, rig: Rig, parameters: ModelParameters) -> np.ndarray:
    return compute_features(
        evaluate_model(model, parameters)[0], model.faces_tensor.numpy(), model.lbs_weights.numpy(), rig
    )


def _match_symmetrically(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return nearest-neighbour index pairs in both directions, which prevents the model from shrinking."""
    return (
        np.concatenate([np.arange(len(first)), KDTree(first).query(second)[1]]),
        np.concatenate([KDTree(second).query(first)[1], np.arange(len(second))]),
    )


def _get_joint_weights(rig: Rig) -> np.ndarray:
    """Rigs agree on the positions of hinge joints, but not of the spine, hips or clavicles."""
    hinges = {side + part for side in SIDES for part in ("ForeArm", "Hand", "Leg", "Foot")}
    return np.array([0.1 if role in hinges else 0.03 if role in FINGER_ROLES else 0.0 for role in rig.roles])


def _compute_box_centre(points: np.ndarray) -> np.ndarray:
    return (points.min(axis=0) + points.max(axis=0)) / 2
