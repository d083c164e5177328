"""Each rig's joint axes, relative to the native ones, which are the world's in the T-pose."""

from functools import cache

import numpy as np

from toolkit.body.model import get_mean_joints
from toolkit.body.rigs.layouts import FINGER_ROLES, NATIVE_SUBSTITUTES, ROOT, Rig
from toolkit.body.skeleton import JOINT_INDEX, JOINT_NAMES, PARENTS, get_t_pose
from toolkit.geometry.rotations import compute_swing

# The left limbs in SMPL's zero pose, as joint: (end joint, direction). The leg is aimed from hip to ankle, to match
# SMPL's stance width; SMPL's thighs point outward only because its hip joints are close together.
_SMPL_LIMBS = {
    "Arm": ("ForeArm", (1.0, -0.05, -0.1)),
    "ForeArm": ("Hand", (1.0, 0.04, -0.02)),
    "UpLeg": ("Foot", (-0.02, -1.0, -0.05)),
}
_SMPL_LEVEL_PARTS = ("Hand", "Foot")


def get_joint_axes(rig: Rig) -> np.ndarray:
    """Return rotations [J, 3, 3] such that a joint's frame in `rig` is its native frame times its rotation."""
    if rig.name == "mixamo":
        return np.tile(np.eye(3), (len(rig.roles), 1, 1))
    if rig.name == "unreal":
        return np.stack([_get_unreal_axes(role) for role in rig.roles])
    return _compute_smpl_zero_pose()[[JOINT_INDEX[NATIVE_SUBSTITUTES.get(role, role)] for role in rig.roles]].mT


@cache
def _compute_smpl_zero_pose() -> np.ndarray:
    """Return the world rotations [52, 3, 3] that take the mean body from the T-pose to SMPL's zero pose."""
    joints = get_mean_joints()
    rotations = get_t_pose()
    for joint, name in enumerate(JOINT_NAMES[1:], start=1):
        side, sign = ("Left", 1) if name.startswith("Left") else ("Right", -1)
        part = name.removeprefix(side)
        if part in _SMPL_LIMBS:
            end, direction = _SMPL_LIMBS[part]
            bone = joints[JOINT_INDEX[side + end]] - joints[joint]
            rotations[joint] = compute_swing(bone, np.multiply(direction, (sign, 1, 1)))
        elif name in FINGER_ROLES and "Thumb" not in name and not name.endswith("3"):
            bone = joints[joint + 1] - joints[joint]
            rotations[joint] = compute_swing(bone, bone * (1, 0, 1))
        elif part not in _SMPL_LEVEL_PARTS:
            rotations[joint] = rotations[PARENTS[joint]]
    return rotations


def _get_unreal_axes(role: str) -> np.ndarray:
    """X runs along the bone. The hinge is Y, which Unreal's glTF import converts to Z. Equal rotations mirror."""
    if role == ROOT:
        return np.eye(3)
    if "Toe" in role:
        along, hinge = (0, 0, -1), (-1, 0, 0)
    elif "Hand" in role:
        along, hinge = (1, 0, 0), (0, 0, 1)
    elif "Arm" in role or "Shoulder" in role:
        along, hinge = (1, 0, 0), (0, 1, 0)
    else:
        along, hinge = (0, 1, 0), (-1, 0, 0)
    axes = np.stack([along, hinge, np.cross(along, hinge)], axis=1).astype(float)
    return np.diag([1.0, -1, -1]) @ axes if role.startswith("Right") else axes
