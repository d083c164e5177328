"""The default body model: a linear shape space of Anny's adults, in the A-pose, on the native skeleton."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from exporters.asset import Skin
from toolkit.body.skeleton import compute_forward_kinematics, get_a_pose, get_t_pose, pose_joints

BODY_FILE = Path(__file__).with_name("anny_adult.npz")
STATURE = 1.7  # metres, for every shape, because a photo does not determine scale
SHAPE_STEP = 1e-4  # metres per stored unit of the shape basis


@dataclass(frozen=True)
class Body:
    """A closed, left-right symmetric mesh, in metres. Shape coefficients [B] are in standard deviations."""

    vertices: np.ndarray  # [V, 3], the mean shape
    vertex_basis: np.ndarray  # [V, 3, B]
    joints: np.ndarray  # [52, 3]
    joint_basis: np.ndarray  # [52, 3, B]
    triangles: np.ndarray  # [F, 3]
    skin: Skin
    mirror_indices: np.ndarray  # [V], each vertex's mirror image across x = 0
    uvs: np.ndarray  # [U, 2]
    uv_triangles: np.ndarray  # [F, 3], indices into uvs
    face_triangle: np.ndarray  # [468], the triangle under each of MediaPipe's face landmarks
    face_barycentric: np.ndarray  # [468, 3]

    @property
    def shape_count(self) -> int:
        return self.vertex_basis.shape[2]

    def compute_vertices(self, shape: np.ndarray) -> np.ndarray:
        return self.vertices + np.tensordot(self.vertex_basis, shape, 1)

    def compute_bind_transforms(self, shape: np.ndarray) -> np.ndarray:
        """Return the joint-to-world transforms [52, 4, 4] of the A-pose."""
        transforms = np.tile(np.eye(4), (len(self.joints), 1, 1))
        transforms[:, :3, :3] = compute_forward_kinematics(get_a_pose())
        transforms[:, :3, 3] = self.joints + self.joint_basis @ shape
        return transforms


@cache
def load_body(path: Path = BODY_FILE) -> Body:
    with np.load(path) as stored:
        return Body(
            vertices=stored["vertices"].astype(float),
            vertex_basis=np.ascontiguousarray(stored["vertex_basis"].T * SHAPE_STEP),
            joints=stored["joints"],
            joint_basis=stored["joint_basis"],
            triangles=stored["triangles"].astype(np.int32),
            skin=Skin(stored["skin_joints"], stored["skin_weights"]),
            mirror_indices=stored["mirror"].astype(np.int32),
            uvs=stored["uvs"],
            uv_triangles=stored["uv_triangles"].astype(np.int32),
            face_triangle=stored["face_triangle"],
            face_barycentric=stored["face_barycentric"],
        )


@cache
def get_mean_joints() -> np.ndarray:
    """Return the mean body's joint positions [52, 3] in the T-pose."""
    body = load_body()
    return pose_joints(body.compute_bind_transforms(np.zeros(body.shape_count)), get_t_pose())[:, :3, 3]
