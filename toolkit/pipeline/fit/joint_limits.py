"""Limits and Gaussian priors on the components of each joint's rotation vector from the T-pose."""

import numpy as np

from toolkit.body.skeleton import JOINT_NAMES

# For the left side, in degrees about x, y and z: (minimum, mean, maximum, standard deviation).
_UNCONSTRAINED = (-720, 0, 720, 1e4)
_SPINE = (-20, 0, 35, 8), (-25, 0, 25, 8), (-20, 0, 20, 7)
_NECK = (-35, 0, 35, 12), (-45, 0, 45, 18), (-25, 0, 25, 10)
_KNUCKLE = (-5, 0, 5, 2), (-20, 0, 20, 7), (-85, -12, 20, 20)
_FINGER = (-2, 0, 2, 1), (-2, 0, 2, 1), (-90, -18, 10, 20)
_THUMB = (-40, 0, 40, 12), (-30, 8, 50, 15), (-40, 0, 30, 12)
_RANGES = {
    "Hips": (_UNCONSTRAINED, _UNCONSTRAINED, _UNCONSTRAINED),
    "UpLeg": ((-135, 0, 45, 45), (-50, 5, 60, 15), (-35, 0, 80, 30)),
    "Leg": ((-4, 5, 155, 45), (-20, 0, 20, 6), (-6, 0, 6, 3)),
    "Foot": ((-35, 0, 60, 20), (-30, 0, 35, 12), (-20, 0, 20, 7)),
    "ToeBase": ((-45, 0, 10, 6), (-2, 0, 2, 1), (-2, 0, 2, 1)),
    "Spine": _SPINE,
    "Spine1": _SPINE,
    "Spine2": _SPINE,
    "Neck": _NECK,
    "Head": _NECK,
    "Shoulder": ((-10, 0, 10, 3), (-25, 0, 20, 7), (-15, 0, 40, 8)),
    "Arm": ((-110, 0, 90, 35), (-130, -10, 60, 45), (-105, -60, 100, 70)),
    "ForeArm": ((-80, 0, 70, 20), (-155, -15, 4, 60), (-60, 0, 60, 15)),
    "Hand": ((-80, 0, 80, 30), (-30, 0, 35, 12), (-70, 0, 70, 22)),
}


def _get_joint_ranges(name: str) -> np.ndarray:
    part = name.removeprefix("Left").removeprefix("Right")
    finger = _THUMB if "Thumb" in part else _KNUCKLE if part.endswith("1") else _FINGER
    ranges = np.radians(_RANGES.get(part, finger))
    if name.startswith("Right"):
        ranges[1:, :3] = -ranges[1:, 2::-1]
    return ranges


# Each is [3 J], in radians.
MIN_ANGLES, MEAN_ANGLES, MAX_ANGLES, ANGLE_STDS = np.concatenate([_get_joint_ranges(name) for name in JOINT_NAMES]).T
