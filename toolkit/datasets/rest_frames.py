"""Joint frames in our convention, from joint positions in any upright rest pose."""

import numpy as np

from toolkit.body.skeleton import JOINT_INDEX, PARENTS, SIDES
from toolkit.geometry.rotations import compute_swing


def compute_rest_frames(joints: np.ndarray) -> np.ndarray:
    """Joint-to-world transforms [52, 4, 4] for joints [52, 3], such that identity rotations straighten the limbs."""
    aims = {}
    for side, outwards in zip(SIDES, (1.0, -1.0), strict=True):
        for bone, child in (("Arm", "ForeArm"), ("ForeArm", "Hand"), ("Hand", "HandMiddle1")):
            aims[JOINT_INDEX[side + bone]] = JOINT_INDEX[side + child], np.array([outwards, 0, 0])
    frames = np.tile(np.eye(4), (len(joints), 1, 1))
    frames[:, :3, 3] = joints
    for joint, parent in enumerate(PARENTS[1:], 1):
        rotation = frames[parent, :3, :3]
        if joint in aims:
            target, in_t_pose = aims[joint]
            rotation = compute_swing(rotation @ in_t_pose, joints[target] - joints[joint]) @ rotation
        frames[joint, :3, :3] = rotation
    for side in SIDES:  # legs lose their sideways spread, and feet stay flat
        for bone, child in (("UpLeg", "Leg"), ("Leg", "Foot")):
            direction = (joints[JOINT_INDEX[side + child]] - joints[JOINT_INDEX[side + bone]]) * (1, 1, 0)
            frames[JOINT_INDEX[side + bone], :3, :3] = compute_swing(np.array([0, -1.0, 0]), direction)
    return frames
