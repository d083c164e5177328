"""Estimates the up direction of a motion. Lengths are in leg lengths."""

import numpy as np

from exporters.vectors import normalise_vectors
from toolkit.body.skeleton import ANKLES, BODY_JOINT_COUNT, HIPS, SHOULDERS
from toolkit.geometry.rotations import FORWARD, UP, compute_angle_degrees, find_nearest_axis

_WORLD_UP_AXES = (FORWARD, UP)  # no tool has X or a negative axis up
_MIN_UPRIGHT_COSINE = 0.7
_FLOOR_TOLERANCE = 0.25  # from the file's zero to the lowest joint of a standing body
_MAX_LYING_PENETRATION = 0.08  # of the lowest joint, below zero
_LYING_HIP_RANGE = (0.06, 0.35)
_LEVEL_COSINE = np.cos(np.radians(8))  # a smaller lean is posture, not camera tilt
_MAX_CORRECTION_COSINE = np.cos(np.radians(12))  # a steeper path is a staircase, not the ground plane
_MAX_DISAGREEMENT_COSINE = np.cos(np.radians(20))
_SNAP_COSINE = np.cos(np.radians(1))
_SOLE_POINTS = np.array([(0, -0.09, -0.05), (0, -0.09, 0.16)])  # heel and ball, from the ankle
_POSTURE_PRIOR = 0.01  # the variance of the foot positions at which they weigh as much as the posture


def estimate_up(rotations: np.ndarray, positions: np.ndarray, declared_axis: np.ndarray | None) -> np.ndarray:
    """Return the up direction [3] of world `rotations` [F, 52, 3, 3] and `positions` [F, 52, 3] (NaN if unknown).

    A body that stands or lies on the plane through the origin decides it. Otherwise it is `declared_axis`, from the
    format or the rest pose. Without one, the motion may be in a tilted camera's coordinates.
    """
    ankles = positions[:, ANKLES].mean(axis=1)
    body_direction = normalise_vectors(positions[:, SHOULDERS].mean(axis=1) - ankles).mean(axis=0)
    axis = find_nearest_axis(body_direction)
    is_aligned = body_direction @ axis > _MIN_UPRIGHT_COSINE
    if declared_axis is not None and _is_lying(positions, declared_axis):
        return declared_axis
    if is_aligned and axis[1:].max() > 0 and _measure_floor_offset(positions, axis) < _FLOOR_TOLERANCE:
        return axis
    if declared_axis is not None:
        return declared_axis
    for world_axis in _WORLD_UP_AXES:
        if _is_lying(positions, world_axis):
            return world_axis
    floor_axis = min(_WORLD_UP_AXES, key=lambda world_axis: _measure_floor_offset(positions, world_axis))
    if not is_aligned and _measure_floor_offset(positions, floor_axis) < _FLOOR_TOLERANCE:
        return floor_axis
    return _estimate_ground_normal(rotations, positions, axis)


def _measure_floor_offset(positions: np.ndarray, axis: np.ndarray) -> float:
    """Return how far the lowest joint is from zero along `axis`, in the better half of the frames."""
    return float(np.median(np.abs(np.nanmin(positions @ axis, axis=1))))


def _is_lying(positions: np.ndarray, axis: np.ndarray) -> bool:
    lowest = np.median(np.nanmin(positions[:, :BODY_JOINT_COUNT] @ axis, axis=1))
    low, high = np.percentile(positions[:, HIPS] @ axis, (25, 75))
    return bool(lowest > -_MAX_LYING_PENETRATION and _LYING_HIP_RANGE[0] < low <= high < _LYING_HIP_RANGE[1])


def _estimate_ground_normal(rotations: np.ndarray, positions: np.ndarray, axis: np.ndarray) -> np.ndarray:
    """Combine three cues: the supporting foot is flat, the body balances over the feet, and footsteps are coplanar."""
    ankles = positions[:, ANKLES]
    centre_of_mass = positions[:, HIPS + HIPS + SHOULDERS].mean(axis=1)
    balance = normalise_vectors((centre_of_mass - ankles.mean(axis=1)).mean(axis=0))
    frames = np.arange(len(ankles))
    feet = rotations[:, ANKLES]
    support = feet[frames, (ankles @ balance).argmin(axis=1)]
    angular_steps = compute_angle_degrees(support, np.roll(support, 1, axis=0))
    sole_normal = normalise_vectors(np.median(support[angular_steps <= np.percentile(angular_steps, 25), :, 1], axis=0))
    is_tilted = max(balance @ axis, sole_normal @ axis) < _LEVEL_COSINE
    prior = axis
    if is_tilted and balance @ sole_normal > _MAX_DISAGREEMENT_COSINE:
        prior = normalise_vectors(balance + sole_normal)

    # Ridge regression of the lowest sole point's height on its horizontal position.
    soles = (ankles[:, :, None] + _SOLE_POINTS @ feet.mT).reshape(len(ankles), -1, 3)
    contacts = soles[frames, (soles @ prior).argmin(axis=1)]
    contacts -= contacts.mean(axis=0)
    heights = contacts @ prior
    horizontal = contacts - np.outer(heights, prior)
    covariance = horizontal.T @ horizontal + _POSTURE_PRIOR * len(heights) * np.eye(3)
    normal = normalise_vectors(prior - np.linalg.solve(covariance, horizontal.T @ heights))
    if max(normal @ prior, normal @ axis, normal @ sole_normal) < _MAX_CORRECTION_COSINE:
        return prior
    return axis if normal @ axis > _SNAP_COSINE else normal
