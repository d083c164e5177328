"""Local coordinates of body parts in an A-pose, on any mesh with our joints.

Each function maps `points` [N, 3] to metres [N, 3] with +Y up the part's axis and +Z towards its front, so that
`arctan2(x, z)` is the azimuth. On limbs, +X points away from the body's midline. `joints` are [52, 3].
"""

import numpy as np

from exporters.vectors import normalise_vectors
from toolkit.body.skeleton import JOINT_INDEX, SIDES

ARM_JOINTS = ("Arm", "ForeArm", "Hand")
LEG_JOINTS = ("UpLeg", "Leg", "Foot")
_TORSO_ASPECT = 1.3  # width over depth
_FOOT_ASPECT = 0.5
_FOOT_CENTRE_Z_M = 0.05  # in front of the ankle


def unwrap_torso(points: np.ndarray, joints: np.ndarray) -> np.ndarray:
    """Y is the height above the ground."""
    axis_z = joints[[JOINT_INDEX["LeftUpLeg"], JOINT_INDEX["Neck"]], 2].mean()
    return (points - (0, 0, axis_z)) * (1, 1, _TORSO_ASPECT)


def unwrap_limb(points: np.ndarray, joints: np.ndarray, side: str, names: tuple[str, ...]) -> np.ndarray:
    """Y is 0 at the first joint in `names` and negative along the limb. X and Z are measured from the bones."""
    chain = joints[[JOINT_INDEX[side + name] for name in names]]
    axis = normalise_vectors(chain[0] - chain[-1])
    sideways = normalise_vectors(np.cross(axis, (0, 0, 1)))
    basis = np.array([sideways * (1 if side == SIDES[0] else -1), axis, np.cross(sideways, axis)]).T
    local = (points - chain[0]) @ basis
    bones = (chain[::-1] - chain[0]) @ basis
    for column in (0, 2):
        local[:, column] -= np.interp(local[:, 1], bones[:, 1], bones[:, column])
    return local


def unwrap_feet(points: np.ndarray, joints: np.ndarray) -> np.ndarray:
    """Both feet share the coordinates. Y is the height above the ground."""
    ankle_x, ankle_y, ankle_z = joints[JOINT_INDEX["LeftFoot"]]
    x, y, z = points.T
    centre_z = ankle_z + np.interp(y, (ankle_y / 2, 1.5 * ankle_y), (_FOOT_CENTRE_Z_M, 0))
    return np.column_stack([abs(x) - ankle_x, y, (z - centre_z) * _FOOT_ASPECT])
