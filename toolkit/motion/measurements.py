"""The body measurements that retargeting needs, independent of an avatar's rig and bind pose."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from exporters.asset import Asset, Skeleton
from toolkit.body.rigs.clips import get_native_indices
from toolkit.body.rigs.convert import get_native_transforms
from toolkit.body.skeleton import (
    ANKLES,
    HIPS,
    JOINT_INDEX,
    JOINT_NAMES,
    KNEES,
    PARENTS,
    TOES,
    compute_leg_length,
    get_t_pose,
    pose_joints,
)
from toolkit.geometry.rotations import rotate_vectors

_MAX_SURFACE_SAMPLES = 20_000
# In leg lengths:
_SOLE_HALF_WIDTH = 0.045
_SOLE_INSET = 0.02  # from the end of a heel or toe to its contact point
_HAND_DROP = 0.15  # from the hip joints down to hanging hands


@dataclass(frozen=True)
class BodyMeasurements:
    """In metres."""

    joints: np.ndarray  # [52, 3], in the T-pose; fingers that the rig lacks are at the wrist
    soles: np.ndarray  # [2, 3, 3]: each foot's heel, ball and toe tip, relative to its ankle
    hip_extents: tuple[float, float]  # X of the clothed hips' left and right sides

    @classmethod
    def from_asset(cls, asset: Asset, skeleton: Skeleton) -> Self:
        by_role = get_native_transforms(skeleton)
        bind_pose = np.empty((len(JOINT_NAMES), 4, 4))
        for joint, name in enumerate(JOINT_NAMES):
            bind_pose[joint] = by_role.get(name, bind_pose[PARENTS[joint]])
        t_pose = pose_joints(bind_pose, get_t_pose())
        joints = t_pose[:, :3, 3]
        leg_length = compute_leg_length(joints)

        points = joints
        dominant_joints = np.arange(len(joints))
        for part in (asset.splats, asset.mesh):
            if part is not None and part.skin is not None:
                sample = slice(None, None, 1 + len(part.positions) // _MAX_SURFACE_SAMPLES)
                dominant_joints = get_native_indices(skeleton)[part.skin.joints[sample, 0]]
                to_t_pose = (t_pose @ np.linalg.inv(bind_pose))[dominant_joints]
                points = rotate_vectors(to_t_pose[:, :3, :3], part.positions[sample]) + to_t_pose[:, :3, 3]

        soles = np.empty((2, 3, 3))
        inset = _SOLE_INSET * leg_length
        for sole, ankle, toe in zip(soles, ANKLES, TOES, strict=True):
            foot = np.vstack([points[np.isin(dominant_joints, (ankle, toe))], joints[[ankle, toe]]]) - joints[ankle]
            sole[:] = joints[toe] - joints[ankle]
            sole[0, 0] = 0
            sole[:, 1] = foot[:, 1].min()
            sole[::2, 2] = foot[:, 2].min() + inset, foot[:, 2].max() - inset
        is_hip = np.isin(dominant_joints, (0, JOINT_INDEX["Spine"], *HIPS, *KNEES))
        is_hip &= points[:, 1] > joints[HIPS, 1].mean() - _HAND_DROP * leg_length
        hip_x = np.r_[points[is_hip, 0], joints[HIPS, 0]]
        return cls(joints, soles, (hip_x.max(), hip_x.min()))

    @property
    def leg_length(self) -> float:
        return float(compute_leg_length(self.joints))

    @property
    def hip_midpoint(self) -> np.ndarray:
        return self.joints[HIPS].mean(axis=0)

    def compute_root_positions(self, rotations: np.ndarray, hips: np.ndarray) -> np.ndarray:
        """Return the root joint's positions [F, 3] that put the hip joints' midpoint at `hips` [F, 3]."""
        return hips + rotate_vectors(rotations[:, 0], self.joints[0] - self.hip_midpoint)

    def rotate_soles(self, rotations: np.ndarray) -> np.ndarray:
        """Return `soles` [F, 2, 3, 3] under world `rotations` [F, 52, 3, 3], still relative to the ankles."""
        feet = rotations[:, ANKLES]
        toes = self.joints[TOES] - self.joints[ANKLES]
        points = rotate_vectors(feet[:, :, None], self.soles)
        points[:, :, 2] = rotate_vectors(feet, toes) + rotate_vectors(rotations[:, TOES], self.soles[:, 2] - toes)
        points[..., 1] -= _SOLE_HALF_WIDTH * self.leg_length * np.abs(feet[:, :, 1, :1])  # a rolled foot's edge
        return points


def compute_joint_positions(t_pose_joints: np.ndarray, rotations: np.ndarray, root: np.ndarray) -> np.ndarray:
    """Return positions [F, 52, 3] from T-pose joints [52, 3], world `rotations` [F, 52, 3, 3] and `root` [F, 3]."""
    positions = np.empty_like(rotations[..., 0])
    positions[:, 0] = root
    for joint, parent in enumerate(PARENTS[1:], start=1):
        bone = t_pose_joints[joint] - t_pose_joints[parent]
        positions[:, joint] = positions[:, parent] + rotate_vectors(rotations[:, parent], bone)
    return positions
