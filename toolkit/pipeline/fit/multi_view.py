"""Fits several photos of one person together: they share a shape, and the joint angles on which they nearly agree."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import block_diag
from scipy.spatial.transform import Rotation

from exporters.vectors import normalise_vectors
from toolkit.body.skeleton import BODY_JOINT_COUNT
from toolkit.pipeline.fit.kinematics import POSE, SHAPE
from toolkit.pipeline.fit.least_squares import compute_cauchy_weights
from toolkit.pipeline.fit.solve import STEP_COUNT, BodyFit, FitProblem

_ROOT_ROTATION = slice(POSE.start, POSE.start + 3)
_JOINT_ANGLES = slice(_ROOT_ROTATION.stop, POSE.stop)
_SHAPE_STD = 0.01  # between two photos' coefficients
_ANGLE_STD = np.radians(1.5)  # between two photos of a held pose
_OUTLIER_ANGLES = np.radians(np.geomspace(45, 25, 10))  # for each step; a joint that differs by much more has moved
_MAX_HELD_POSE_ANGLE = np.radians(10)  # the median over the body's joints
_MAX_OVERLAP_LOSS = 0.015  # of `body_in_matte`: a larger loss means that the photos show different poses
_UP_PRIOR_WEIGHT = 0.2  # of the front photo's own up direction, relative to another photo's horizon


def fit_views(problems: Sequence[FitProblem], solutions: Sequence[np.ndarray]) -> list[BodyFit]:
    """Return a fit for each of `problems`, starting from their own `solutions` [P]. The first is the front photo.

    A side photo thereby gives the front one the body's thickness and, if the pose was held, its posture.
    """
    overlaps = [each.build_fit(row).scores["body_in_matte"] for each, row in zip(problems, solutions, strict=True)]
    has_same_pose = np.ones(len(problems), bool)
    while True:
        fits = _solve_jointly(problems, np.array(solutions), has_same_pose)
        losses = np.subtract(overlaps, [fit.scores["body_in_matte"] for fit in fits])
        if max(losses * has_same_pose) <= _MAX_OVERLAP_LOSS or not has_same_pose[1:].any():
            return fits
        has_same_pose[1:] &= losses[1:] <= _MAX_OVERLAP_LOSS if losses[0] <= _MAX_OVERLAP_LOSS else False


def _solve_jointly(problems: Sequence[FitProblem], parameters: np.ndarray, has_same_pose: np.ndarray) -> list[BodyFit]:
    """`parameters` is [V, P], and `has_same_pose` [V] selects the photos whose pose is coupled to the first's."""
    for step, outlier_angle in enumerate(_OUTLIER_ANGLES, STEP_COUNT - len(_OUTLIER_ANGLES)):
        equations = (each.build_normal_equations(row, step) for each, row in zip(problems, parameters, strict=True))
        hessians, gradients = zip(*equations, strict=True)
        coupling = _build_coupling_matrix(parameters, has_same_pose, outlier_angle)
        gradient = np.concatenate(gradients) + coupling @ parameters.ravel()
        parameters = parameters - np.linalg.solve(block_diag(*hessians) + coupling, gradient).reshape(parameters.shape)
    parameters[:, SHAPE] = parameters[0, SHAPE]
    front_fit = problems[0].build_fit(parameters[0], _estimate_up(problems[0], parameters[has_same_pose]))
    return [front_fit, *(each.build_fit(row) for each, row in zip(problems[1:], parameters[1:], strict=True))]


def _compute_angle_differences(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the differences [J - 1], in radians, between two parameter vectors' joint rotations."""
    return np.linalg.norm((first - second)[_JOINT_ANGLES].reshape(-1, 3), axis=1)


def _build_coupling_matrix(parameters: np.ndarray, has_same_pose: np.ndarray, outlier_angle: float) -> np.ndarray:
    """Return the Hessian [V P, V P] of the weighted differences between each row of `parameters` and the first."""
    selectors = np.eye(len(parameters))
    matrix = np.zeros((parameters.size, parameters.size))
    for row, selector, is_coupled in zip(parameters[1:], selectors[1:] - selectors[0], has_same_pose[1:], strict=True):
        weights = np.zeros(len(row))
        inlier_weights = compute_cauchy_weights(_compute_angle_differences(row, parameters[0]), outlier_angle) ** 2
        weights[_JOINT_ANGLES] = is_coupled * inlier_weights.repeat(3) / _ANGLE_STD
        weights[SHAPE] = 1 / _SHAPE_STD
        matrix += np.kron(np.outer(selector, selector), np.diag(weights**2))
    return matrix


def _estimate_up(front: FitProblem, parameters: np.ndarray) -> np.ndarray:
    """Return the up direction [3] in the front photo's space.

    That photo hardly distinguishes a leaning person from a tilted camera. A side photo of the same pose shows the lean.
    """
    front_root, *other_roots = Rotation.from_rotvec(parameters[:, _ROOT_ROTATION]).as_matrix()
    information = _UP_PRIOR_WEIGHT * np.eye(3)
    for row, root in zip(parameters[1:], other_roots, strict=True):
        if np.median(_compute_angle_differences(row, parameters[0])[: BODY_JOINT_COUNT - 1]) < _MAX_HELD_POSE_ANGLE:
            horizon = front_root @ root[0]  # that camera's x axis
            information += np.outer(horizon, horizon)
    return normalise_vectors(np.linalg.solve(information, front.view.frame_to_world @ front.estimate.up))
