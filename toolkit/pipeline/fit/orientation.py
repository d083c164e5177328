"""Which way the person faces. The pose model can mistake a front for a back, so the face mesh decides."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from toolkit.errors import ToolkitError
from toolkit.pipeline.fit.depth import estimate_joints
from toolkit.pipeline.preprocess.body_landmarks import MIRRORED_LANDMARK, compute_spine_vector
from toolkit.pipeline.preprocess.observation import MIRRORED_LIMB_LABELS, JointEstimate, Landmarks, Observation

_MIN_FRONT_COSINE = -0.45
_MAX_BACK_YAW = np.radians(55)
_MIN_SIDE_YAW = np.radians(35)
_MAX_ROLL = np.radians(55)  # of the people in the joint estimator's training data


def lift_landmarks(landmarks: Landmarks) -> JointEstimate:
    """Return `estimate_joints` for `landmarks` at any roll: a lying or inverted person is rotated upright for it."""
    x, y = compute_spine_vector(landmarks.body)
    roll = np.arctan2(x, -y)
    if abs(roll) < _MAX_ROLL:
        return estimate_joints(landmarks)
    rotation = Rotation.from_euler("z", roll).as_matrix()
    upright = estimate_joints(
        Landmarks(landmarks.body @ rotation[:2, :2], landmarks.visibility, landmarks.body_metres @ rotation)
    )
    return JointEstimate(
        upright.positions @ rotation.T, upright.sigmas, rotation @ upright.rotations, rotation @ upright.up
    )


def orient_front_view(observation: Observation) -> Observation:
    """Return `observation` with left and right corrected for a front view. Raises ToolkitError for a back view."""
    if _compute_facing_cosine(observation) > _MIN_FRONT_COSINE:
        return observation
    if observation.landmarks.face is None:
        raise ToolkitError("the person faces away from the camera: use a photo of their front, and this one as --back")
    return _swap_sides(observation)


def orient_back_view(observation: Observation) -> Observation:
    """Return `observation` with left and right corrected for a back view. Raises ToolkitError for any other."""
    cosine = _compute_facing_cosine(observation)
    if abs(cosine) < np.cos(_MAX_BACK_YAW):
        raise ToolkitError(
            "the person is seen from the side: it must be taken from behind, "
            f"to within {np.degrees(_MAX_BACK_YAW):.0f} degrees"
        )
    if cosine < 0:
        return observation
    if observation.landmarks.face is not None:
        raise ToolkitError("the person faces the camera: it must be taken from behind")
    return _swap_sides(observation)


def check_side_view(observation: Observation) -> None:
    """Raise ToolkitError if the person faces towards or away from the camera."""
    cosine = _compute_facing_cosine(observation)
    if abs(cosine) > np.cos(_MIN_SIDE_YAW):
        raise ToolkitError(
            f"the person is seen from {'the front' if cosine > 0 else 'behind'}: it must be taken from the side, "
            f"at least {np.degrees(_MIN_SIDE_YAW):.0f} degrees from the front and the back"
        )


def _compute_facing_cosine(observation: Observation) -> float:
    """Return the cosine between the hips' forward axis and the direction to the camera."""
    return -float(lift_landmarks(observation.landmarks).rotations[0, 2, 2])


def _swap_sides(observation: Observation) -> Observation:
    """Return the body reflected in depth with left and right exchanged, which has the same projection."""
    landmarks = observation.landmarks
    swapped = replace(
        landmarks,
        body=landmarks.body[MIRRORED_LANDMARK],
        visibility=landmarks.visibility[MIRRORED_LANDMARK],
        body_metres=landmarks.body_metres[MIRRORED_LANDMARK] * (1, 1, -1),
        left_hand=landmarks.right_hand,
        right_hand=landmarks.left_hand,
    )
    return replace(observation, landmarks=swapped, limb=MIRRORED_LIMB_LABELS[observation.limb])
