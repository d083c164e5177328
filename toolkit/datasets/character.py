"""A textured, optionally rigged person. Metres, +Y up, facing +Z, left hand on +X."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from exporters.asset import Mesh, Skin
from exporters.skinning import INFLUENCE_COUNT, compute_skinning_matrices, transform_mesh
from toolkit.body.skeleton import JOINT_NAMES, pose_joints
from toolkit.errors import ToolkitError


@dataclass(frozen=True)
class Character:
    """Opaque meshes with one texture each. In a rigged character every part is skinned to our 52 joints."""

    parts: tuple[Mesh, ...]
    joint_to_world: np.ndarray | None = None  # [52, 4, 4] in the parts' pose; axes line up with the world's in T-pose
    material_names: tuple[str, ...] = ()  # one for each part, where the source file names them

    @cached_property
    def positions(self) -> np.ndarray:
        """All parts' vertices [V, 3]."""
        return np.concatenate([part.positions for part in self.parts])

    @cached_property
    def triangles(self) -> np.ndarray:
        """All parts' triangles [F, 3], indexing `positions`."""
        starts = np.cumsum([0] + [len(part.positions) for part in self.parts[:-1]], dtype=np.int32)
        return np.concatenate([part.triangles + start for part, start in zip(self.parts, starts, strict=True)])

    @property
    def frames(self) -> np.ndarray:
        """`joint_to_world`, for callers that need a rig."""
        if self.joint_to_world is None:
            raise ToolkitError("the character has no skeleton with Mixamo's joint names, so it cannot be posed")
        return self.joint_to_world

    def apply_pose(self, pose: np.ndarray) -> Self:
        """Apply local rotations [52, 3, 3], keeping the hips' position. Pose the original, not a posed copy."""
        frames = pose_joints(self.frames, pose)
        bind_to_posed = frames @ np.linalg.inv(self.frames)
        return replace(self, parts=tuple(_pose_part(part, bind_to_posed) for part in self.parts), joint_to_world=frames)

    def scale_and_translate(self, offset: np.ndarray, scale: float = 1.0) -> Self:
        """Scale about the origin, then translate by `offset` [3]."""
        parts = tuple(replace(p, positions=(p.positions * scale + offset).astype(np.float32)) for p in self.parts)
        if self.joint_to_world is None:
            return replace(self, parts=parts)
        frames = self.joint_to_world.copy()
        frames[:, :3, 3] = frames[:, :3, 3] * scale + offset
        return replace(self, parts=parts, joint_to_world=frames)

    def move_to_ground(self) -> Self:
        """Translate so that the lowest point is on y = 0."""
        return self.scale_and_translate(np.array([0, -self.positions[:, 1].min(), 0]))


def get_weight_matrix(part: Mesh) -> sparse.csr_array:
    """Return a skinned part's weights [V, 52]."""
    assert part.skin is not None
    count = len(part.positions)
    entries = part.skin.weights.ravel(), (np.arange(count).repeat(INFLUENCE_COUNT), part.skin.joints.ravel())
    return sparse.csr_array(entries, shape=(count, len(JOINT_NAMES)))


def sum_joint_weights(part: Mesh, joints: Iterable[int]) -> np.ndarray:
    """Return each vertex's total skin weight [V] on `joints`."""
    assert part.skin is not None
    selected = np.zeros(len(JOINT_NAMES), np.float32)
    selected[list(joints)] = 1
    return np.einsum("vi,vi->v", selected[part.skin.joints], part.skin.weights)


def make_rigid_skin(joint: int, vertex_count: int) -> Skin:
    first = np.tile(np.eye(INFLUENCE_COUNT, dtype=np.float32)[0], (vertex_count, 1))
    return Skin((first * joint).astype(np.uint16), first)


def _pose_part(part: Mesh, bind_to_posed: np.ndarray) -> Mesh:
    assert part.skin is not None
    return transform_mesh(compute_skinning_matrices(part.skin, bind_to_posed), part)
