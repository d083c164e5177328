"""Fits a body model's shape, scale and pose to points, through smplx's skinning."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from smplx.lbs import batch_rodrigues, lbs

_ROBUST_SCALE = 0.01  # metres: the unit of every residual, and the scale of the Charbonnier loss
_SHAPE_PRIOR = 2e-3
_POSE_PRIOR = 0.3


@dataclass(frozen=True)
class ModelParameters:
    """World vertices = scale * model(betas, pose) + translation."""

    betas: np.ndarray  # [B]
    pose: np.ndarray  # [J, 3, 3], local rotations
    scale: float
    translation: np.ndarray  # [3]


@dataclass(frozen=True)
class FitTargets:
    vertex_indices: np.ndarray  # [N], of the model's vertices
    points: np.ndarray  # [N, 3], their targets
    normals: np.ndarray  # [N, 3], of the target surface
    point_weight: float  # of the point-to-point term, relative to point-to-plane
    joints: np.ndarray  # [J, 3]
    joint_weights: np.ndarray  # [J]
    pose: np.ndarray  # [J, 3, 3], the mean of the pose prior


def evaluate_model(model: Any, parameters: ModelParameters) -> tuple[np.ndarray, np.ndarray]:
    """Return world vertices [V, 3] and joints [J, 3]."""
    vertices, joints = _skin_model(model, _to_tensor(parameters.betas), _to_tensor(parameters.pose))
    return (
        parameters.scale * vertices.numpy() + parameters.translation,
        parameters.scale * joints.double().numpy() + parameters.translation,
    )


def optimise_parameters(
    model: Any, start: ModelParameters, targets: FitTargets, *, step_count: int, fit_shape: bool
) -> ModelParameters:
    """Minimise the distance to `targets` with Adam. Shape and scale are fixed unless `fit_shape` is set."""
    points, normals, target_joints, joint_weights, prior_pose = map(
        _to_tensor, (targets.points, targets.normals, targets.joints, targets.joint_weights, targets.pose)
    )
    indices = torch.as_tensor(targets.vertex_indices)

    betas, log_scale, translation = map(_to_tensor, (start.betas, np.log(start.scale), start.translation))
    rotation_vectors = _to_tensor(Rotation.from_matrix(targets.pose.mT @ start.pose).as_rotvec())
    learning_rates = [(rotation_vectors, 0.01), (translation, 0.002)] + (
        [(betas, 0.15), (log_scale, 0.003)] if fit_shape else []
    )
    optimiser = torch.optim.Adam([{"params": [value.requires_grad_()], "lr": rate} for value, rate in learning_rates])
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, step_count)
    for _ in range(step_count):
        vertices, joints = _skin_model(model, betas, prior_pose @ batch_rodrigues(rotation_vectors))
        residuals = (log_scale.exp() * vertices[indices] + translation - points) / _ROBUST_SCALE
        squared = (residuals * normals).sum(1).square() + targets.point_weight * residuals.square().sum(1)
        joint_residuals = (log_scale.exp() * joints + translation - target_joints) / _ROBUST_SCALE
        loss = (
            (1 + squared).sqrt().mean()
            + joint_weights @ (1 + joint_residuals.square().sum(1)).sqrt()
            + _SHAPE_PRIOR * betas.square().sum()
            + _POSE_PRIOR * rotation_vectors.square().sum()
        )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    pose = targets.pose @ Rotation.from_rotvec(_to_array(rotation_vectors)).as_matrix()
    return ModelParameters(_to_array(betas), pose, float(np.exp(_to_array(log_scale))), _to_array(translation))


def _skin_model(model: Any, betas: torch.Tensor, pose: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    arrays = model.v_template, model.shapedirs, model.posedirs, model.J_regressor, model.parents, model.lbs_weights
    vertices, joints = lbs(betas[None], pose[None], *arrays, pose2rot=False)
    return vertices[0], joints[0]


def _to_tensor(array: np.ndarray) -> torch.Tensor:
    return torch.tensor(np.ascontiguousarray(array), dtype=torch.float32).reshape(np.shape(array))


def _to_array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().double().numpy()
