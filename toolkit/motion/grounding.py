"""Scales a motion to an avatar, and keeps the avatar's soles on the floor without sliding."""

import numpy as np
from scipy import ndimage

from toolkit.body.skeleton import ANKLES, JOINT_INDEX, TOES
from toolkit.geometry.rotations import compute_angle_degrees, euler_to_matrix
from toolkit.geometry.smoothstep import smoothstep
from toolkit.motion.leg_ik import compute_hip_drop, solve_leg_ik
from toolkit.motion.measurements import BodyMeasurements, compute_joint_positions
from toolkit.motion.motion import SMOOTHING_SECONDS, Motion, get_window_size

# In leg lengths:
_SUPPORT_RADII = {  # from each joint that can support the body, other than the feet, to the surface
    "Hips": 0.13,
    "Spine2": 0.12,
    "Head": 0.1,
    **dict.fromkeys(("LeftHand", "RightHand"), 0.03),
    **dict.fromkeys(("LeftLeg", "RightLeg"), 0.06),
}
_MAX_FLOOR_DRIFT = 0.07  # a larger change of height is a step or a ledge
_CONTACT_HEIGHT = 0.008
_AIRBORNE_HEIGHT = 0.04
_MAX_LOCK_OFFSET = 0.08
_MAX_HIP_DROP = 0.06
_MAX_SUPINE_LEG_DIP = 0.35
_FIXED_ROOT_RANGE = 0.01
# Sole speeds, in leg lengths per second:
_PLANTED_SPEED = 0.3
_SLIDING_SPEED = 0.6
_SWING_SPEED = 1.5

_MAX_FLIGHT_SECONDS = 1.0
_LOCK_RELEASE_SECONDS = 0.1
_VELOCITY_SMOOTHING_SECONDS = 0.04
_SUPINE_COSINE = 0.9  # between the pelvis's forward axis and up
_MAX_TOE_DEGREES = 65
_MAX_LEG_EXTENSION = 0.9995


def ground_motion(motion: Motion, body: BodyMeasurements) -> tuple[np.ndarray, np.ndarray]:
    """Return world rotations [F, 52, 3, 3] and the hip joints' midpoint [F, 3], in metres above y = 0."""
    frame_rate = motion.frames_per_second
    leg_length = body.leg_length
    rotations = _clamp_toe_rotations(motion.rotations)
    hips = motion.hips.copy()
    ankles = motion.ankles.copy()
    soles = body.rotate_soles(rotations) / leg_length
    has_toe_motion = compute_angle_degrees(rotations[:, TOES], rotations[:, ANKLES]).std(axis=0).max() > 1
    contact_points = ankles[:, :, None] + soles[:, :, : 3 if has_toe_motion else 2]
    heights = contact_points[..., 1].min(axis=2)
    root = body.compute_root_positions(rotations, hips * leg_length)
    joint_heights = compute_joint_positions(body.joints, rotations, root)[..., 1] / leg_length
    supports = {name: joint_heights[:, JOINT_INDEX[name]] - radius for name, radius in _SUPPORT_RADII.items()}
    lowest = np.min([*heights.T, *supports.values()], axis=0)
    # A supine body rests on its back; legs that dip below that are lifted by inverse kinematics.
    back = np.min([height for name, height in supports.items() if "Leg" not in name], axis=0)
    is_supine = (rotations[:, 0, 1, 2] > _SUPINE_COSINE) & (back - lowest < _MAX_SUPINE_LEG_DIP)
    lowest = np.where(is_supine, back, lowest)
    # A file with rotations only has no flight phase, and its legs determine the height of its hips.
    has_fixed_root = np.ptp(hips[:, 1]) < _FIXED_ROOT_RANGE and np.ptp(lowest) > 2 * _FIXED_ROOT_RANGE
    floor = lowest if has_fixed_root else _estimate_floor(lowest, frame_rate)
    hips[:, 1] -= floor
    heights -= floor[:, None]

    slips = _compute_slips(contact_points)
    window = get_window_size(_VELOCITY_SMOOTHING_SECONDS, frame_rate)
    velocities = ndimage.uniform_filter1d(slips * frame_rate, window, axis=0)
    # Zero unless the clip is an in-place cycle.
    ground_velocity = np.median(velocities[np.arange(len(velocities)), heights.argmin(axis=1)], axis=0)
    contact = smoothstep(heights, _AIRBORNE_HEIGHT, _CONTACT_HEIGHT)
    contact *= smoothstep(np.linalg.norm(velocities - ground_velocity, axis=2), _SWING_SPEED, _SLIDING_SPEED)
    lock_weights = contact * smoothstep(np.linalg.norm(velocities, axis=2), _SLIDING_SPEED, _PLANTED_SPEED)
    ankles[..., 1] -= floor[:, None] + np.minimum(contact * heights, heights)
    ankles += _compute_foot_lock_offsets(slips, lock_weights, frame_rate)
    rotations = _lift_toes(rotations, ankles[..., 1] + soles[:, :, 1, 1], body)
    ankles[..., 1] = np.maximum(ankles[..., 1], -body.rotate_soles(rotations)[..., 1].min(axis=2) / leg_length)

    hips *= leg_length
    ankles *= leg_length
    drop = contact * compute_hip_drop(body, rotations, hips, ankles, _MAX_LEG_EXTENSION)
    drop = (~is_supine * drop.max(axis=1)).clip(0, _MAX_HIP_DROP * leg_length)
    window = get_window_size(SMOOTHING_SECONDS, frame_rate)
    hips[:, 1] -= ndimage.uniform_filter1d(ndimage.maximum_filter1d(drop, window), window)
    if np.allclose(motion.rotations[0], motion.rotations[-1], atol=0.01):
        hips = _close_loop(hips, motion.hips * leg_length)
        ankles = _close_loop(ankles, motion.ankles * leg_length)
    return solve_leg_ik(body, rotations, hips, ankles), hips


def _clamp_toe_rotations(rotations: np.ndarray) -> np.ndarray:
    """Allow the toes upward flexion only, as in a shoe. Optical captures often curl them under the foot."""
    directions = (rotations[:, ANKLES].mT @ rotations[:, TOES])[..., 2]
    flexion = np.degrees(np.arctan2(directions[..., 1], directions[..., 2])).clip(0, _MAX_TOE_DEGREES)
    clamped = rotations.copy(order="K")
    clamped[:, TOES] = rotations[:, ANKLES] @ euler_to_matrix("x", -flexion)
    return clamped


def _estimate_floor(lowest: np.ndarray, frame_rate: float) -> np.ndarray:
    """Return the floor's height [F] from the body's lowest point [F]. Percentiles ignore brief penetrations."""
    window = get_window_size(_MAX_FLIGHT_SECONDS, frame_rate)
    level = np.percentile(lowest, 10)
    local_level = ndimage.percentile_filter(lowest, 25, window, mode="reflect")
    return ndimage.uniform_filter1d(local_level.clip(level - _MAX_FLOOR_DRIFT, level + _MAX_FLOOR_DRIFT), window)


def _compute_slips(points: np.ndarray) -> np.ndarray:
    """Return the horizontal displacement [F, 2, 3], per frame, of the lowest of each sole's `points` [F, 2, P, 3]."""
    steps = np.diff(points, axis=0, prepend=2 * points[:1] - points[min(1, len(points) - 1)])
    weights = np.exp((points[..., 1].min(axis=2, keepdims=True) - points[..., 1]) / _CONTACT_HEIGHT)
    return np.einsum("fsp,fspi->fsi", weights / weights.sum(axis=2, keepdims=True), steps) * (1, 0, 1)


def _lift_toes(rotations: np.ndarray, ball_heights: np.ndarray, body: BodyMeasurements) -> np.ndarray:
    """Flex toes that would penetrate the floor. `ball_heights` [F, 2] are in leg lengths."""
    toe_lengths = np.maximum((body.soles[:, 2, 2] - body.soles[:, 1, 2]) / body.leg_length, 1e-3)
    pitch = np.arcsin((-rotations[:, TOES, 1, 2]).clip(0, 1))
    max_pitch = np.arcsin((ball_heights / toe_lengths).clip(0, 1))
    lifted = rotations.copy(order="K")
    lifted[:, TOES] @= euler_to_matrix("x", -np.degrees(pitch - max_pitch).clip(0, _MAX_TOE_DEGREES))
    return lifted


def _compute_foot_lock_offsets(slips: np.ndarray, weights: np.ndarray, frame_rate: float) -> np.ndarray:
    """Return offsets [F, 2, 3] that cancel `slips` in proportion to `weights` [F, 2], and decay after release."""
    decay = np.exp((weights[..., None] - 1) / (_LOCK_RELEASE_SECONDS * frame_rate))
    cancelled = slips * weights[..., None]
    offsets = np.zeros_like(slips)
    for frame in range(1, len(slips)):
        offsets[frame] = (offsets[frame - 1] * decay[frame] - cancelled[frame]).clip(
            -_MAX_LOCK_OFFSET, _MAX_LOCK_OFFSET
        )
    return offsets


def _close_loop(adjusted: np.ndarray, original: np.ndarray) -> np.ndarray:
    """Distribute over a cycle [F, ...] the gap that the adjustments have opened between its ends."""
    gap = (adjusted[-1] - original[-1]) - (adjusted[0] - original[0])
    return adjusted - np.multiply.outer(np.linspace(0, 1, len(adjusted)), gap)
