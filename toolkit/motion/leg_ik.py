"""Two-bone inverse kinematics for the legs.

`rotations` [F, 52, 3, 3] are world rotations, `hips` [F, 3] is the hip joints' midpoint and `ankles` [F, 2, 3] are the
targets, in metres.
"""

import numpy as np

from exporters.vectors import normalise_vectors
from toolkit.body.skeleton import ANKLES, HIPS, KNEES
from toolkit.geometry.rotations import compute_swing, rotate_vectors
from toolkit.motion.measurements import BodyMeasurements

_KNEE_BIAS = 0.03  # leg lengths, so that a straight leg flexes in the direction that its thigh faces


def compute_hip_drop(
    body: BodyMeasurements, rotations: np.ndarray, hips: np.ndarray, ankles: np.ndarray, max_extension: float
) -> np.ndarray:
    """Return how far [F, 2] the hips must drop for each leg to span `max_extension` times its length."""
    spans = _compute_spans(body, rotations, hips, ankles)
    lengths = max_extension * np.linalg.norm(_get_bones(body), axis=-1).sum(axis=0)
    return -spans[..., 1] - np.sqrt((lengths**2 - spans[..., 0] ** 2 - spans[..., 2] ** 2).clip(0))


def solve_leg_ik(body: BodyMeasurements, rotations: np.ndarray, hips: np.ndarray, ankles: np.ndarray) -> np.ndarray:
    """Return `rotations` with the thighs and shins rotated to bring the ankles as near as possible to the targets."""
    bones = _get_bones(body)
    thigh_length, shin_length = np.linalg.norm(bones, axis=-1)
    spans = _compute_spans(body, rotations, hips, ankles)
    direction = normalise_vectors(spans)
    aim = compute_swing(
        rotate_vectors(rotations[:, HIPS], bones[0]) + rotate_vectors(rotations[:, KNEES], bones[1]), spans
    )
    thighs = aim @ rotations[:, HIPS]
    shins = aim @ rotations[:, KNEES]
    thigh_bones = rotate_vectors(thighs, bones[0])

    pole = thigh_bones + _KNEE_BIAS * body.leg_length * thighs[..., 2]
    pole = normalise_vectors(np.cross(np.cross(direction, pole), direction))
    distance = np.linalg.norm(spans, axis=-1).clip(abs(thigh_length - shin_length) + 1e-6, thigh_length + shin_length)
    axial = (thigh_length**2 - shin_length**2 + distance**2) / (2 * distance)
    knees = axial[..., None] * direction + np.sqrt((thigh_length**2 - axial**2).clip(0))[..., None] * pole

    solved = rotations.copy(order="K")
    solved[:, HIPS] = compute_swing(thigh_bones, knees) @ thighs
    solved[:, KNEES] = compute_swing(rotate_vectors(shins, bones[1]), distance[..., None] * direction - knees) @ shins
    return solved


def _get_bones(body: BodyMeasurements) -> np.ndarray:
    """Return the thighs and the shins [2, 2, 3] in the T-pose."""
    return np.diff(body.joints[[HIPS, KNEES, ANKLES], :], axis=0)


def _compute_spans(body: BodyMeasurements, rotations: np.ndarray, hips: np.ndarray, ankles: np.ndarray) -> np.ndarray:
    """Return the vectors [F, 2, 3] from the hip joints to the targets."""
    return ankles - hips[:, None] - rotate_vectors(rotations[:, :1], body.joints[HIPS] - body.hip_midpoint)
