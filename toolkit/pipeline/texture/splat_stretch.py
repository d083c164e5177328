"""Scale factors that keep splats overlapping in motion.

Skinning transforms a Gaussian with its own weights only. It does not stretch as the surface does where the weights have
a gradient: over a knee, or across a skirt in mid-stride.
"""

import numpy as np
from scipy.spatial.transform import Rotation

from exporters.skinning import compute_skinning_matrices, transform_points
from toolkit.body.skeleton import JOINT_INDEX, get_a_pose, pose_joints
from toolkit.pipeline.geometry.surface import Surface

_TOLERATED_STRETCH = 1.3  # already covered by the splats' overlap
_MAX_FACTOR = 1.7  # more would blur the avatar at rest
# Local rotation vectors, in degrees
_FLEXED = {"LeftLeg": (80, 0, 0), "RightLeg": (80, 0, 0), "LeftForeArm": (0, -100, 0), "RightForeArm": (0, 100, 0)}
_REFERENCE_POSES = (
    {"LeftUpLeg": (-28, 0, 0), "RightUpLeg": (15, 0, 0), "LeftArm": (0, 0, 20), "RightArm": (0, 0, 80)},
    {"LeftUpLeg": (15, 0, 0), "RightUpLeg": (-28, 0, 0), "LeftArm": (0, 0, -80), "RightArm": (0, 0, -20)},
    {"LeftUpLeg": (-60, 0, 0), "RightUpLeg": (-60, 0, 0), **_FLEXED},
)


def get_reference_poses(bind_to_world: np.ndarray) -> list[np.ndarray]:
    """Return bind-to-posed transforms [52, 4, 4] of two strides and a crouch."""
    transforms = []
    for rotation_vectors in _REFERENCE_POSES:
        pose = get_a_pose()
        rotations = Rotation.from_rotvec(list(rotation_vectors.values()), degrees=True)
        pose[[JOINT_INDEX[name] for name in rotation_vectors]] = rotations.as_matrix()
        transforms.append(pose_joints(bind_to_world, pose) @ np.linalg.inv(bind_to_world))
    return transforms


def compute_stretch_factors(surface: Surface, poses: list[np.ndarray]) -> np.ndarray:
    """Return factors [F, 2] along u and v that cover each triangle under the bind-to-posed `poses` [52, 4, 4]."""
    rest_tangents = surface.compute_uv_tangents(surface.vertices).astype(np.float32).transpose(1, 2, 0).copy()
    first, second, third = surface.triangles.T
    squared_stretch = np.zeros((2, len(surface.triangles)), np.float32)
    for bind_to_posed in poses:
        matrices = compute_skinning_matrices(surface.skin, bind_to_posed)
        sums = matrices.take(first, axis=0) + matrices.take(second, axis=0) + matrices.take(third, axis=0)
        splat_tangents = np.einsum("ijf,tjf->tif", sums[:, :, :3].transpose(1, 2, 0).copy(), rest_tangents) / 3
        surface_tangents = surface.compute_uv_tangents(transform_points(matrices, surface.vertices))
        posed = np.einsum("fti,fti->tf", surface_tangents, surface_tangents)
        squared_stretch = np.maximum(squared_stretch, posed / np.square(splat_tangents).sum(axis=1).clip(1e-18))
    return (np.sqrt(squared_stretch.T) / _TOLERATED_STRETCH).clip(1, _MAX_FACTOR)
