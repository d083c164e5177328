"""Reader for AMASS and other SMPL, SMPL-H and SMPL-X sequences."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from toolkit.body.model import get_mean_joints
from toolkit.body.pose_file import open_npz, read_smpl_vectors, smpl_to_native_pose
from toolkit.body.skeleton import ANKLES, JOINT_NAMES, compute_forward_kinematics
from toolkit.motion.capture import check_numbers, check_size
from toolkit.motion.measurements import compute_joint_positions
from toolkit.motion.motion import Motion, normalise_motion

DEFAULT_FRAME_RATE = 30
_TRANSLATION_KEYS = ("trans", "transl", "smpl_trans", "root_trans")
_FRAME_RATE_KEYS = ("mocap_framerate", "mocap_frame_rate", "fps", "frame_rate", "framerate")
_PELVIS_OFFSET = np.array([0, -0.23, 0.02])  # metres: SMPL's pelvis at zero translation, and its centre of rotation
_UNIT_SCALES = (1, 0.01, 0.001)  # metres per unit
_VELOCITY_SECONDS = 0.1  # a longer difference than one frame suppresses jitter
_MIN_STEP_SPEED = 0.03  # metres per second, of the supporting foot relative to the pelvis
_MAX_PELVIS_SPEED = 12  # metres per second, a sprint
_MAX_DISTANCE = 200  # metres from the origin
_TYPICAL_DISTANCE = 3  # metres from the origin or the camera
_STANDING_HEIGHT_RANGE = (0.3, 1.6)  # metres, of the translation of a body that is upright on the floor


def read_smpl(path: Path) -> Motion:
    """Read a .npz sequence on the mean body: its shape coefficients mean nothing without SMPL's model files."""
    with open_npz(path) as arrays:
        vectors = read_smpl_vectors(arrays)
        translations = _read_numbers(arrays, _TRANSLATION_KEYS)
        frame_rates = _read_numbers(arrays, _FRAME_RATE_KEYS)
        scaling = _read_numbers(arrays, ("smpl_scaling",))  # AIST++: translation units per metre
    if vectors is None:
        raise ValueError("it has no poses, pose, full_pose, smpl_poses, body_pose or pose_body")
    frame_count = max(map(len, vectors.values()))
    frame_rate = DEFAULT_FRAME_RATE if frame_rates is None else float(frame_rates[0])
    check_size(frame_count, len(JOINT_NAMES), frame_rate)
    if translations is None:
        translations = np.zeros(3 * frame_count)
    if len(translations) != 3 * frame_count or any(len(values) not in (1, frame_count) for values in vectors.values()):
        raise ValueError(f"its poses and translations do not all have {frame_count:,} frames")
    translations = translations.reshape(frame_count, 3) / (1 if scaling is None else scaling[0])
    check_numbers(translations, "the translation of frame")
    rotations = compute_forward_kinematics(smpl_to_native_pose(vectors))
    offsets = compute_joint_positions(get_mean_joints(), rotations, np.zeros(3))
    pelvis = _estimate_unit_scale(translations, offsets[:, ANKLES], frame_rate) * translations + _PELVIS_OFFSET
    return normalise_motion(path.stem, frame_rate, rotations, offsets + pelvis[:, None], up_axis=None)


def _estimate_unit_scale(translations: np.ndarray, ankle_offsets: np.ndarray, frame_rate: float) -> float:
    """Return the metres per unit of `translations` [F, 3]. `ankle_offsets` [F, 2, 3] are metres from the pelvis."""
    step = min(max(1, round(_VELOCITY_SECONDS * frame_rate)), len(translations) - 1)
    pelvis_speed = 0.0
    if step:
        pelvis_velocities = (translations[step:] - translations[:-step]) * frame_rate / step
        ankle_velocities = (ankle_offsets[step:] - ankle_offsets[:-step]) * frame_rate / step
        pelvis_speed = np.percentile(np.linalg.norm(pelvis_velocities, axis=1), 90)

        def measure_foot_slip(scale: float) -> float:
            return np.linalg.norm(scale * pelvis_velocities[:, None] + ankle_velocities, axis=2).min(axis=1).mean()

        # At the right scale, the translation cancels the motion of the supporting foot.
        scale = min(_UNIT_SCALES, key=measure_foot_slip)
        if measure_foot_slip(0) > max(_MIN_STEP_SPEED, 2 * measure_foot_slip(scale)):
            return scale
    # Without steps, use the height of an upright body along +Y or +Z, and then the speed and the distance.
    up = -ankle_offsets.mean(axis=(0, 1))
    height = np.median(translations[:, up.argmax()]) if up.argmax() == np.abs(up).argmax() > 0 else 0
    distance = np.linalg.norm(translations[0])
    excess = max(pelvis_speed / _MAX_PELVIS_SPEED, distance / _MAX_DISTANCE)
    plausible = [scale for scale in _UNIT_SCALES if scale * excess < 1]
    if not plausible:
        raise ValueError(
            f"it starts {distance:.3g} units from the origin and moves {pelvis_speed:.3g} per second; "
            "expected metres, centimetres or millimetres"
        )
    min_height, max_height = _STANDING_HEIGHT_RANGE
    if 1 not in plausible:
        plausible.sort(key=lambda scale: abs(np.log(scale * distance / _TYPICAL_DISTANCE + 1e-9)))
    return next((scale for scale in plausible if min_height < scale * height < max_height), plausible[0])


def _read_numbers(arrays: Mapping[str, np.ndarray], keys: tuple[str, ...]) -> np.ndarray | None:
    """Return the first of `keys` that is present, flattened."""
    for key in keys:
        if key in arrays:
            if (values := arrays[key]).dtype.kind not in "iuf" or not values.size:
                raise ValueError(f"{key} has type {values.dtype} and {values.size} values; expected numbers")
            return values.astype(float).ravel()
    return None
