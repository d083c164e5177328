"""The native skeleton: SMPL-H's 52-joint tree, in its order, under Mixamo's names.

In the T-pose every joint's axes are the world's, as in SMPL. A pose is one parent-relative rotation per joint, so the
T-pose is all identities.
"""

import re
from collections.abc import Sequence

import numpy as np

from exporters.clips import local_to_world
from toolkit.geometry.rotations import euler_to_matrix

SIDES = ("Left", "Right")
FINGERS = ("Index", "Middle", "Pinky", "Ring", "Thumb")
A_POSE_ARM_DEGREES = 45.0

# fmt: off
_BODY_NAMES = (
    "Hips", "LeftUpLeg", "RightUpLeg", "Spine", "LeftLeg", "RightLeg", "Spine1", "LeftFoot", "RightFoot", "Spine2",
    "LeftToeBase", "RightToeBase", "Neck", "LeftShoulder", "RightShoulder", "Head", "LeftArm", "RightArm",
    "LeftForeArm", "RightForeArm", "LeftHand", "RightHand",
)
# fmt: on
_BODY_PARENTS = (-1, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 9, 9, 12, 13, 14, 16, 17, 18, 19)
_FINGER_PARENTS = {
    f"{side}Hand{finger}{number}": f"{side}Hand{finger}{number - 1}" if number > 1 else f"{side}Hand"
    for side in SIDES
    for finger in FINGERS
    for number in (1, 2, 3)
}
BODY_JOINT_COUNT = len(_BODY_NAMES)
JOINT_NAMES = (*_BODY_NAMES, *_FINGER_PARENTS)
JOINT_INDEX = {name: index for index, name in enumerate(JOINT_NAMES)}
PARENTS = np.array([*_BODY_PARENTS, *(JOINT_INDEX[name] for name in _FINGER_PARENTS.values())])
# Left and right joint indices.
HIPS, KNEES, ANKLES, TOES, SHOULDERS = (
    [JOINT_INDEX[side + part] for side in SIDES] for part in ("UpLeg", "Leg", "Foot", "ToeBase", "Arm")
)


def find_mirror_indices(names: Sequence[str]) -> np.ndarray:
    """Return, for each name, the index [N] of the name with "left" and "right" exchanged, in any letter case."""
    names = [name.lower() for name in names]
    opposite = {"left": "right", "right": "left"}
    return np.array([names.index(re.sub("left|right", lambda match: opposite[match[0]], name)) for name in names])


MIRRORED_JOINT_INDICES = find_mirror_indices(JOINT_NAMES)


def get_t_pose() -> np.ndarray:
    """Return local rotations [52, 3, 3], all identity."""
    return np.tile(np.eye(3), (len(JOINT_NAMES), 1, 1))


def get_a_pose() -> np.ndarray:
    """Return local rotations [52, 3, 3] with straight arms, lowered by A_POSE_ARM_DEGREES."""
    pose = get_t_pose()
    pose[JOINT_INDEX["LeftArm"]] = euler_to_matrix("z", -A_POSE_ARM_DEGREES)
    pose[JOINT_INDEX["RightArm"]] = euler_to_matrix("z", A_POSE_ARM_DEGREES)
    return pose


def compute_forward_kinematics(joint_to_parent: np.ndarray, parents: np.ndarray = PARENTS) -> np.ndarray:
    """Convert local transforms or rotations [..., J, n, n] to world ones, by default on the native tree."""
    return local_to_world(joint_to_parent, parents)


def compute_leg_length(positions: np.ndarray) -> np.ndarray:
    """Return thigh plus shin length [...], averaged over both legs, from joint `positions` [..., 52, 3]."""
    bones = np.diff(positions[..., [HIPS, KNEES, ANKLES], :], axis=-3)
    return np.linalg.norm(bones, axis=-1).sum(axis=-2).mean(axis=-1)


def pose_joints(bind_to_world: np.ndarray, pose: np.ndarray, parents: np.ndarray = PARENTS) -> np.ndarray:
    """Return joint-to-world transforms [J, 4, 4] for the local rotations `pose` [J, 3, 3]. The root does not move."""
    joint_to_parent = np.linalg.inv(bind_to_world[parents]) @ bind_to_world
    joint_to_parent[parents < 0] = bind_to_world[parents < 0]
    joint_to_parent[:, :3, :3] = pose
    return local_to_world(joint_to_parent, parents)
