"""Points on the posed body, and their Jacobians with respect to its parameters."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.spatial.transform import Rotation

from exporters.asset import Skin
from exporters.skinning import compute_skinning_matrices, transform_points
from toolkit.body.model import Body
from toolkit.body.skeleton import PARENTS, pose_joints

JOINT_COUNT = len(PARENTS)
# The parameter vector [P]: a translation, a rotation vector for each joint, then the shape coefficients.
TRANSLATION = slice(0, 3)
POSE = slice(3, 3 + 3 * JOINT_COUNT)
SHAPE = slice(POSE.stop, None)

_ANCESTRY = np.eye(JOINT_COUNT)  # [a, b] is 1 if joint b is joint a or an ancestor of it
for _joint in range(1, JOINT_COUNT):
    _ANCESTRY[_joint] += _ANCESTRY[PARENTS[_joint]]


@dataclass(frozen=True)
class SkinnedPoints:
    """Points that follow the body's shape and pose."""

    mean: np.ndarray  # [N, 3], on the mean shape in the A-pose
    basis: np.ndarray  # [N, 3, B]
    skin: Skin

    @classmethod
    def from_vertices(cls, body: Body, indices: np.ndarray) -> Self:
        skin = Skin(body.skin.joints[indices], body.skin.weights[indices])
        return cls(body.vertices[indices], body.vertex_basis[indices], skin)

    @classmethod
    def from_joints(cls, body: Body, indices: np.ndarray, offsets: np.ndarray | float = 0.0) -> Self:
        """Return points fixed to the joints `indices` [N], at `offsets` [N, 3] metres from them in the A-pose."""
        padding = (0, 0), (0, 3)
        joints = np.pad(indices[:, None].astype(np.uint16), padding)
        weights = np.pad(np.ones((len(indices), 1), np.float32), padding)
        return cls(body.joints[indices] + offsets, body.joint_basis[indices], Skin(joints, weights))

    @classmethod
    def from_surface(cls, body: Body, triangle_indices: np.ndarray, barycentric: np.ndarray) -> Self:
        corners = body.triangles[triangle_indices]
        return cls(
            np.einsum("nc,nci->ni", barycentric, body.vertices[corners]),
            np.einsum("nc,ncib->nib", barycentric, body.vertex_basis[corners]),
            Skin(body.skin.joints[corners[:, 0]], body.skin.weights[corners[:, 0]]),
        )

    @classmethod
    def from_parts(cls, parts: list[Self]) -> Self:
        fields = zip(*((part.mean, part.basis, part.skin.joints, part.skin.weights) for part in parts), strict=True)
        mean, basis, joints, weights = map(np.concatenate, fields)
        return cls(mean, basis, Skin(joints, weights))


class PosedBody:
    """The body at one parameter vector. Positions are in metres, in world space."""

    def __init__(self, body: Body, parameters: np.ndarray) -> None:
        self.body = body
        self.shape = parameters[SHAPE]
        rotation_vectors = parameters[POSE].reshape(-1, 3)
        self.bind_to_world = body.compute_bind_transforms(self.shape)
        self.joint_to_world = pose_joints(self.bind_to_world, Rotation.from_rotvec(rotation_vectors).as_matrix())
        self.joint_to_world[:, :3, 3] += parameters[TRANSLATION]
        self.bind_to_posed = self.joint_to_world @ np.linalg.inv(self.bind_to_world)
        # [J, 3, 3]: the world axis of rotation for each component of each joint's rotation vector.
        self._rotation_axes = self.joint_to_world[:, :3, :3] @ _compute_right_jacobians(rotation_vectors)
        rotations = self.bind_to_posed[:, :3, :3]
        bone_basis = rotations[PARENTS] @ (body.joint_basis - body.joint_basis[PARENTS])
        bone_basis[0] = body.joint_basis[0]
        self._offset_basis = np.tensordot(_ANCESTRY, bone_basis, 1) - rotations @ body.joint_basis  # [J, 3, B]

    @cached_property
    def vertices(self) -> np.ndarray:
        """The positions [V, 3] of the mesh's vertices."""
        matrices = compute_skinning_matrices(self.body.skin, self.bind_to_posed)
        return transform_points(matrices, self.body.compute_vertices(self.shape))

    def compute_positions(self, points: SkinnedPoints) -> np.ndarray:
        """Return the positions [N, 3] of `points`."""
        matrices = compute_skinning_matrices(points.skin, self.bind_to_posed)
        return transform_points(matrices, points.mean + points.basis @ self.shape)

    def compute_jacobian(self, points: SkinnedPoints, directions: np.ndarray) -> np.ndarray:
        """Return the Jacobian [N, P] of each point's position dotted with its row of `directions` [N, 3]."""
        weights = points.skin.to_dense(JOINT_COUNT)
        matrices = compute_skinning_matrices(points.skin, self.bind_to_posed)
        moments = np.cross(transform_points(matrices, points.mean + points.basis @ self.shape), directions)
        # direction . (axis x (point - pivot)) = axis . (point x direction) - direction . (axis x pivot)
        axes = self._rotation_axes.transpose(0, 2, 1)
        pivot_moments = np.cross(axes, self.joint_to_world[:, None, :3, 3])
        pose_jacobian = moments @ axes.reshape(-1, 3).T - directions @ pivot_moments.reshape(-1, 3).T
        pose_jacobian *= (weights @ _ANCESTRY).repeat(3, axis=1)
        shape_basis = matrices[:, :, :3] @ points.basis + np.tensordot(weights, self._offset_basis, 1)
        return np.hstack([directions, pose_jacobian, np.einsum("ni,nib->nb", directions, shape_basis)])

    def compute_rotation_jacobian(self, joints: np.ndarray) -> np.ndarray:
        """Return the Jacobian [N, 3, 3 J] of the world rotation vectors of `joints` [N] by the pose parameters."""
        return self._rotation_axes.transpose(1, 0, 2).reshape(3, -1) * _ANCESTRY[joints].repeat(3, axis=1)[:, None]


def _compute_right_jacobians(rotation_vectors: np.ndarray) -> np.ndarray:
    """Return J [N, 3, 3] such that exp(v + d) = exp(v) exp(J d) for small d."""
    angle = np.linalg.norm(rotation_vectors, axis=1)[:, None, None] + 1e-6
    cross = np.cross(np.eye(3), rotation_vectors[:, None])
    return np.eye(3) - (1 - np.cos(angle)) / angle**2 * cross + (angle - np.sin(angle)) / angle**3 * cross @ cross
