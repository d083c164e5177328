"""The built-in idle and walk cycles, generated for each avatar. Angles are in degrees and phases in cycles.

Each generator returns world rotations [F, 52, 3, 3] and the hip joints' midpoint [F, 3]; the last frame repeats the
first. The inline numbers are the animation curves' offsets, amplitudes and phases.
"""

import numpy as np

from toolkit.body.skeleton import ANKLES, HIPS, JOINT_INDEX, JOINT_NAMES, PARENTS, SIDES, TOES
from toolkit.geometry.rotations import euler_to_matrix, rotate_vectors
from toolkit.geometry.smoothstep import smoothstep
from toolkit.motion.leg_ik import compute_hip_drop, solve_leg_ik
from toolkit.motion.measurements import BodyMeasurements
from toolkit.motion.splines import HermiteSpline

FRAMES_PER_SECOND = 30
_SIDE_SIGNS = (1, -1)  # of X, on the left and the right
_IDLE_FRAMES = 180
_STEP_FRAMES = 17  # at the reference leg length
_REFERENCE_LEG_METRES = 0.83
_STRIDE = 1.42  # leg lengths
_HAND_CLEARANCE = 0.075  # leg lengths from the clothed hips
_TOE_OFF_PHASE = 0.62  # after heel strike
# Foot pitch by phase; positive points the toes down.
_FOOT_PITCH = HermiteSpline(
    np.array([0, 0.1, 0.3, 0.5, _TOE_OFF_PHASE, 0.68, 0.85, 0.97, 1]),
    np.array([-16, 0, 0, 14, 52, 62, 6, -17, -16]),
    np.array([70, 0, 0, 180, 460, -100, -340, 0, 70]),
)
_FINGER_FLEXION = {"Index": 9, "Middle": 13, "Ring": 17, "Pinky": 20}  # at each joint of a relaxed finger


def generate_idle(body: BodyMeasurements) -> tuple[np.ndarray, np.ndarray]:
    """Two breaths, while the weight shifts to one leg and then the other."""
    phase = np.linspace(0, 1, _IDLE_FRAMES + 1)
    lean = np.tanh(1.4 * _sample_sine(phase)) / np.tanh(1.4)
    breath = _sample_sine(2 * phase)
    pose = {
        "Hips": euler_to_matrix("yz", 1.5 * _sample_sine(phase - 0.1), 3 * lean),
        "Spine": euler_to_matrix("z", 0.6 * lean),
        "Spine1": euler_to_matrix("zx", -1.2 * lean, -0.5 * breath),
        "Spine2": euler_to_matrix("yzx", 1.2 * _sample_sine(phase - 0.2), -1.4 * lean, -1.0 * breath),
        "Neck": euler_to_matrix("yx", 2 * _sample_sine(phase - 0.3), 0.4 * breath),
        "Head": euler_to_matrix("yzx", 4 * _sample_sine(phase - 0.35), 0.5 * lean, 0.8 * _sample_sine(2 * phase + 0.2)),
    }
    for side, sign in zip(SIDES, _SIDE_SIGNS, strict=True):
        sway = 1.2 * _sample_sine(phase - 0.2 + 0.15 * sign)
        pose |= _pose_arm(body, side, pose["Spine2"], sway - 1, 14 + sign + sway, 0.8 * breath, -0.8 * lean * sign)
        pose[f"{side}UpLeg"] = euler_to_matrix("y", 8 * sign)
    rotations = _stack_rotations(pose)
    ankles = np.tile(body.joints[HIPS] - body.hip_midpoint, (len(phase), 1, 1)) * (1.05, 0, 0)
    ankles[..., 1] = -body.soles[:, 0, 1]
    ankles[..., 2] = -0.02 * body.leg_length
    hips = body.leg_length * np.column_stack([0.045 * lean, 0 * phase, 0.004 * breath])
    # The leg under the higher hip is straight. A smooth maximum avoids a discontinuity when the sides change.
    softness = 0.002 * body.leg_length
    hips[:, 1] -= softness * np.logaddexp(*(compute_hip_drop(body, rotations, hips, ankles, 0.999) / softness).T)
    return solve_leg_ik(body, rotations, hips, ankles), hips


def generate_walk(body: BodyMeasurements) -> tuple[np.ndarray, np.ndarray]:
    """An in-place walk: a planted foot moves backwards at constant speed."""
    rotations, hips = generate_forward_walk(body)
    hips[:, 2] -= np.linspace(0, _STRIDE * body.leg_length, len(hips))
    return rotations, hips


def generate_forward_walk(body: BodyMeasurements) -> tuple[np.ndarray, np.ndarray]:
    """Two steps along +Z, starting at the left heel strike."""
    step_frames = round(_STEP_FRAMES * np.sqrt(body.leg_length / _REFERENCE_LEG_METRES))  # a pendulum's period
    phase = np.linspace(0, 1, 2 * int(np.clip(step_frames, 8, 60)) + 1)
    left_lead = _sample_sine(phase + 0.25)
    left_load = _sample_sine(phase - 0.03)
    pose = {
        "Hips": euler_to_matrix("yzx", -5 * left_lead, 3 * _sample_sine(phase + 0.08), 2),
        "Spine": euler_to_matrix("yzx", -2 * left_lead, 0.8 * _sample_sine(phase + 0.08), 2.5),
        "Spine1": euler_to_matrix("yzx", 1.5 * left_lead, -0.8 * left_load, 3),
        "Spine2": euler_to_matrix("yzx", 4 * left_lead, -1.0 * left_load, 3 + 0.6 * _sample_sine(2 * phase)),
        "Neck": euler_to_matrix("yx", 2 * left_lead, 2.5),
        "Head": euler_to_matrix("yx", 0.7 * left_lead, 0.5 - 0.5 * _sample_sine(2 * phase - 0.1)),
    }
    ankles = np.empty((len(phase), 2, 3))
    for index, (side, sign) in enumerate(zip(SIDES, _SIDE_SIGNS, strict=True)):
        leg_phase = phase + index / 2
        arm_flexion = -3 - 15 * _sample_sine(leg_phase + 0.23)
        pose |= _pose_arm(body, side, pose["Spine2"], arm_flexion, 22 - 11 * _sample_sine(leg_phase + 0.17))
        toe_out = euler_to_matrix("y", 6 * sign)
        pitch = _FOOT_PITCH(leg_phase % 1)
        toe_flexion = pitch.clip(0) * (1 - smoothstep(leg_phase % 1, _TOE_OFF_PHASE - 0.02, _TOE_OFF_PHASE + 0.14))
        pose[f"{side}UpLeg"] = euler_to_matrix("y", 3 * sign)
        pose[f"{side}Foot"] = toe_out @ euler_to_matrix("x", pitch)
        pose[f"{side}ToeBase"] = toe_out @ euler_to_matrix("x", pitch - toe_flexion)
        start = np.array([0.085 * sign, 0, -index * _STRIDE / 2]) * body.leg_length
        ankles[:, index] = start + _compute_ankle_path(body, index, toe_out, leg_phase)
    rotations = _stack_rotations(pose)
    ankles[..., 1] = np.maximum(ankles[..., 1], -body.rotate_soles(rotations)[..., 1].min(axis=2))  # for long shoes
    bounce = 0.012 * _sample_sine(2 * phase - 0.35)  # highest over the planted foot
    travel = _STRIDE * phase + 0.006 * _sample_sine(2 * phase + 0.15)
    hips = body.leg_length * np.column_stack([0.022 * left_load, bounce, travel])
    hips[:, 1] -= compute_hip_drop(body, rotations, hips, ankles, 0.998).max()
    return solve_leg_ik(body, rotations, hips, ankles), hips


def _compute_ankle_path(body: BodyMeasurements, side: int, toe_out: np.ndarray, phase: np.ndarray) -> np.ndarray:
    """Return positions [F, 3]. The foot pivots on its heel, then on its toe joint, then swings along a spline."""
    heel = body.soles[side, 0]
    toe = body.joints[TOES[side]] - body.joints[ANKLES[side]]
    stride = np.array([0, 0, _STRIDE * body.leg_length])
    flat_position = np.array([0, -heel[1], 0.215 * stride[2]])

    def compute_stance_path(phases: np.ndarray) -> np.ndarray:
        pitch = _FOOT_PITCH(phases)
        pivot = np.where(pitch[:, None] < 0, heel, toe)
        return flat_position + (pivot - rotate_vectors(euler_to_matrix("x", pitch), pivot)) @ toe_out.T

    epsilon = 1e-4
    before, toe_off, strike, after = compute_stance_path(
        np.array([_TOE_OFF_PHASE - epsilon, _TOE_OFF_PHASE, 0, epsilon])
    )
    knots = toe_off + np.outer((0, 0.19, 0.61, 1), strike + stride - toe_off)
    knots[1:3, 1] = toe_off[1] + 0.05 * body.leg_length, flat_position[1] + 0.055 * body.leg_length
    end_velocities = (toe_off - before) / epsilon, (after - strike) / epsilon
    swing_path = HermiteSpline.from_end_derivatives(np.array([_TOE_OFF_PHASE, 0.715, 0.85, 1]), knots, *end_velocities)
    cycle, phase = np.divmod(phase, 1)
    path = np.where(phase[:, None] < _TOE_OFF_PHASE, compute_stance_path(phase), swing_path(phase))
    return path + cycle[:, None] * stride


def _pose_arm(
    body: BodyMeasurements,
    side: str,
    chest: np.ndarray,
    flexion: np.ndarray,
    elbow_flexion: np.ndarray,
    shrug: np.ndarray | float = 0,
    extra_abduction: np.ndarray | float = 0,
) -> dict[str, np.ndarray]:
    """Return the world rotations of an arm that hangs clear of the clothes, with a relaxed hand."""
    sign = _SIDE_SIGNS[SIDES.index(side)]
    shoulder, wrist = body.joints[[JOINT_INDEX[f"{side}Arm"], JOINT_INDEX[f"{side}Hand"]]]
    clearance = sign * (body.hip_extents[SIDES.index(side)] - shoulder[0]) + _HAND_CLEARANCE * body.leg_length
    abduction = np.degrees(np.arcsin(np.clip(clearance / np.linalg.norm(wrist - shoulder), 0.12, 0.55)))
    upper_arm = euler_to_matrix("xzx", -flexion, sign * (abduction + extra_abduction + 2 - 90), 8)
    forearm = upper_arm @ euler_to_matrix("yx", -sign * elbow_flexion, 6)
    hand = forearm @ euler_to_matrix("zx", -sign * 4, 6)
    clavicle = chest @ euler_to_matrix("yz", -sign * flexion / 8, sign * (shrug - 7))
    pose = {f"{side}Shoulder": clavicle, f"{side}Arm": upper_arm, f"{side}ForeArm": forearm, f"{side}Hand": hand}
    for finger, degrees in _FINGER_FLEXION.items():
        for number in (1, 2, 3):
            pose[f"{side}Hand{finger}{number}"] = hand @ euler_to_matrix("z", -sign * degrees * number)
    return pose


def _stack_rotations(pose: dict[str, np.ndarray]) -> np.ndarray:
    """A joint that is not in `pose` takes its parent's world rotation."""
    rotations = np.empty((len(pose["Hips"]), len(JOINT_NAMES), 3, 3))
    for joint, name in enumerate(JOINT_NAMES):
        rotations[:, joint] = pose.get(name, rotations[:, PARENTS[joint]])
    return rotations


def _sample_sine(phase: np.ndarray) -> np.ndarray:
    return np.sin(2 * np.pi * phase)
