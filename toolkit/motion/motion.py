"""Motion on the native joints and axes, independent of any avatar."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from exporters.vectors import normalise_vectors
from toolkit.body.skeleton import ANKLES, BODY_JOINT_COUNT, HIPS, KNEES, TOES, compute_leg_length
from toolkit.geometry.rotations import UP, compute_angle_degrees, compute_swing, euler_to_matrix, find_nearest_axis
from toolkit.motion.up_axis import estimate_up

_MAX_DISTANCE = 1e5  # leg lengths from the origin; beyond it float32 cannot resolve a step
_REFERENCE_POSE_JUMP_DEGREES = 30
_HEADING_SECONDS = 0.5
_FLAT_FOOT_LIFT = 0.025  # leg lengths above the ankle's lowest height
_FLAT_FOOT_DEGREES_PER_SECOND = 60
_MAX_FOOT_TILT_COSINE = np.cos(np.radians(30))
_VERTICAL_SHIN_COSINE = 0.9
_MAX_TOE_TAP_SECONDS = 0.6
SMOOTHING_SECONDS = 0.12


@dataclass(frozen=True)
class Motion:
    """+Y is up. Positions are in leg lengths (thigh plus shin), relative to the hips in the first frame."""

    name: str
    frames_per_second: float
    rotations: np.ndarray  # [F, 52, 3, 3], world rotations of the native joints; all identity in the T-pose
    hips: np.ndarray  # [F, 3], the midpoint of the hip joints
    ankles: np.ndarray  # [F, 2, 3], left and right


def get_window_size(seconds: float, frame_rate: float) -> int:
    """Return the odd frame count nearest to a duration."""
    return 2 * round(seconds * frame_rate / 2) + 1


def normalise_motion(
    name: str, frame_rate: float, rotations: np.ndarray, positions: np.ndarray, up_axis: np.ndarray | None
) -> Motion:
    """Convert world `rotations` [F, 52, 3, 3] and `positions` [F, 52, 3] (NaN if unknown) from a file's axes and units.

    `up_axis` is the one that the file declares, if any.
    """
    if _starts_with_reference_pose(rotations):
        rotations, positions = rotations[1:], positions[1:]
    leg_length = np.median(compute_leg_length(positions))
    if not np.nanmax(np.abs(positions)) < _MAX_DISTANCE * leg_length:
        raise ValueError(f"its legs have zero length, or it is over {_MAX_DISTANCE:,.0f} leg lengths from the origin")
    positions = positions / leg_length
    up = estimate_up(rotations, positions, up_axis)
    # In two steps, because one swing from near -Y would change the heading arbitrarily.
    to_y_up = compute_swing(find_nearest_axis(up), UP) @ compute_swing(up, find_nearest_axis(up))
    # The heading changes by multiples of 90 degrees, so that a strafe keeps its angle to its direction of travel.
    left = to_y_up @ rotations[: max(1, round(_HEADING_SECONDS * frame_rate)), 0, :, 0].mean(axis=0)
    to_native = euler_to_matrix("y", 90 * np.round(np.degrees(np.arctan2(left[2], left[0])) / 90)) @ to_y_up
    rotations = to_native @ rotations
    positions = positions @ to_native.T
    for knee, ankle, toe in zip(KNEES, ANKLES, TOES, strict=True):
        foot = rotations[:, ankle]
        heights = positions[:, ankle, 1]
        offset = _estimate_foot_offset(foot, heights, frame_rate)
        pitch_error = _estimate_pitch_error(foot @ offset, rotations[:, knee], heights, frame_rate)
        rotations[:, [ankle, toe]] @= (offset @ euler_to_matrix("x", pitch_error))[:, None]
    hips = positions[:, HIPS].mean(axis=1)
    return Motion(name, frame_rate, rotations, hips - hips[0], positions[:, ANKLES] - hips[0])


def _starts_with_reference_pose(rotations: np.ndarray) -> bool:
    """Converted captures often start with one T-pose frame, followed by a discontinuity."""
    if len(rotations) < 4:
        return False
    body = rotations[:8, :BODY_JOINT_COUNT]
    first_step, *later_steps = compute_angle_degrees(body[:-1], body[1:]).max(axis=1)
    return bool(first_step > max(_REFERENCE_POSE_JUMP_DEGREES, 4 * np.median(later_steps)))


def _is_grounded(ankle_heights: np.ndarray) -> np.ndarray:
    return ankle_heights < np.percentile(ankle_heights, 5) + _FLAT_FOOT_LIFT


def _estimate_foot_offset(foot: np.ndarray, ankle_heights: np.ndarray, frame_rate: float) -> np.ndarray:
    """Return the local rotation that levels `foot` [F, 3, 3] while it is planted. Few rest poses have level feet."""
    step = max(1, round(frame_rate / 15))
    speeds = compute_angle_degrees(foot[:-step], foot[step:]) * frame_rate / step
    planted = foot[:-step][_is_grounded(ankle_heights)[:-step] & (speeds < _FLAT_FOOT_DEGREES_PER_SECOND)]
    if len(planted):
        up = normalise_vectors(np.median(planted[:, 1], axis=0))
    else:  # a foot that only rolls from heel to toe still shows its sideways tilt
        tilt = np.median(foot[ankle_heights <= np.median(ankle_heights), 1, 0])
        up = normalise_vectors(np.array([tilt, 1, 0]))
    return compute_swing(UP, up) if up[1] > _MAX_FOOT_TILT_COSINE else np.eye(3)


def _estimate_pitch_error(
    foot: np.ndarray, shin: np.ndarray, ankle_heights: np.ndarray, frame_rate: float
) -> np.ndarray:
    """Return the degrees [F] by which a standing foot points up for longer than a toe tap: a tracking error."""
    is_standing = _is_grounded(ankle_heights) & (shin[:, 1, 1] > _VERTICAL_SHIN_COSINE)
    pitch = is_standing * np.degrees(np.arcsin(foot[:, 1, 2].clip(0, 1)))
    sustained = ndimage.grey_opening(pitch, get_window_size(_MAX_TOE_TAP_SECONDS, frame_rate), mode="constant")
    return ndimage.uniform_filter1d(sustained, get_window_size(SMOOTHING_SECONDS, frame_rate))
