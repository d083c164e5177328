"""Linear blend skinning of mesh vertices and Gaussians."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from exporters.asset import Asset, AssetError, Mesh, Skeleton, Skin, Splats
from exporters.blendshapes import transform_blendshapes
from exporters.clips import world_to_local
from exporters.gaussians import compute_covariance_factors, decompose_factors
from exporters.harmonics import rotate_harmonics
from exporters.meshes import map_meshes
from exporters.threads import run_threaded_kernel
from exporters.vectors import normalise_vectors

INFLUENCE_COUNT = 4


def compute_skinning_matrices(skin: Skin, bind_to_posed: np.ndarray) -> np.ndarray:
    """Return each point's affine matrix [N, 3, 4], blended from the joints' matrices [J, 4, 4]."""
    from exporters._skinning_kernels import blend_matrices

    matrices = np.empty((len(skin.joints), 3, 4), np.float32)
    blend_matrices(*_prepare_kernel_arguments(skin, bind_to_posed), matrices)
    return matrices


@dataclass(frozen=True)
class Ellipsoids:
    """Splats whose shapes are factors L of their covariances L L^T, the form that skinning and rendering share."""

    shapes: np.ndarray  # float32 [N, 3, 4]: L, and the centre as a fourth column
    source: Splats  # supplies all but position, rotation and scale

    @classmethod
    def from_splats(cls, splats: Splats) -> Self:
        factors = compute_covariance_factors(splats.rotations_wxyz, splats.scales)
        return cls(np.concatenate([factors, splats.positions[:, :, None]], axis=2, dtype=np.float32), splats)

    def __len__(self) -> int:
        return len(self.shapes)

    @property
    def centres(self) -> np.ndarray:
        """A view [N, 3] of `shapes`."""
        return self.shapes[:, :, 3]

    def apply_skinning(self, bind_to_posed: np.ndarray) -> Self:
        """Return the splats skinned by `bind_to_posed` [J, 4, 4], on all cores. Unskinned splats are unchanged."""
        from exporters._skinning_kernels import skin_gaussians

        if (skin := self.source.skin) is None:
            return self
        if self.shapes.shape != (len(skin.joints), 3, 4):
            raise AssetError(f"there are {len(self):,} splats, but skin weights for {len(skin.joints):,}")
        posed = np.empty((len(self), 12), np.float32)
        arguments = _prepare_kernel_arguments(skin, bind_to_posed)
        run_threaded_kernel(skin_gaussians, *arguments, self.shapes.reshape(-1, 12), posed)
        source = self.source
        if source.harmonics is not None:
            linear = compute_skinning_matrices(skin, bind_to_posed)[:, :, :3]
            source = replace(source, harmonics=rotate_harmonics(source.harmonics, linear))
        return type(self)(posed.reshape(-1, 3, 4), source)

    def as_splats(self) -> Splats:
        """Decompose the factors into rotations and scales, which costs several times as much as skinning."""
        rotations_wxyz, scales = decompose_factors(self.shapes[:, :, :3])
        return replace(self.source, positions=self.centres.copy(), rotations_wxyz=rotations_wxyz, scales=scales)


def _prepare_kernel_arguments(skin: Skin, bind_to_posed: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The kernels check no bounds, and are recompiled for each array type."""
    joints = np.require(skin.joints, np.uint16, ["C", "W"])
    weights = np.require(skin.weights, np.float32, ["C", "W"])
    if not joints.shape == weights.shape == (len(joints), INFLUENCE_COUNT):
        raise AssetError(f"the skin has shapes {joints.shape} and {weights.shape}; expected (N, {INFLUENCE_COUNT})")
    if (max_joint := joints.max(initial=0)) >= len(bind_to_posed):
        raise AssetError(f"the skin uses joint {max_joint}, but the pose has {len(bind_to_posed)} joints")
    return joints, weights, np.array(bind_to_posed[:, :3], np.float32, order="C").reshape(len(bind_to_posed), 12)


def transform_points(matrices: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Transform each point [N, 3] by its own affine matrix [N, 3, 4]."""
    x, y, z = points.T
    return np.stack([a * x + b * y + c * z + d for a, b, c, d in matrices.transpose(1, 2, 0)], axis=1)


def select_top_influences(dense_weights: np.ndarray) -> Skin:
    """Keep the four largest of each row of weights [N, J], sorted and normalised."""
    remaining = np.array(dense_weights, order="C")
    rows = np.arange(len(remaining))
    joints = np.empty((len(rows), INFLUENCE_COUNT), np.intp)
    for slot in range(INFLUENCE_COUNT):  # several times faster than argpartition and a sort
        joints[:, slot] = remaining.argmax(axis=1)
        remaining[rows, joints[:, slot]] = -np.inf
    weights = np.take_along_axis(dense_weights, joints, axis=1).clip(0)
    weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    return Skin(np.where(weights > 0, joints, 0).astype(np.uint16), weights)


def transform_splats(matrices: np.ndarray, splats: Splats) -> Splats:
    """Transform Gaussians by `matrices` [N or 1, 3, 4]. With L the 3 x 3 part, a covariance S becomes L S L^T."""
    linear = matrices[:, :, :3]
    factors = linear @ compute_covariance_factors(splats.rotations_wxyz, splats.scales)
    rotations_wxyz, scales = decompose_factors(factors)
    return replace(
        splats,
        positions=transform_points(matrices, splats.positions).astype(np.float32, copy=False),
        rotations_wxyz=rotations_wxyz,
        scales=scales,
        harmonics=None if splats.harmonics is None else rotate_harmonics(splats.harmonics, linear),
        blendshapes=transform_blendshapes(splats.blendshapes, matrices),
    )


def transform_mesh(matrices: np.ndarray, mesh: Mesh) -> Mesh:
    """Transform vertices by `matrices` [V or 1, 3, 4], and normals by their inverse transposes."""
    linear = matrices[:, :, :3]
    cofactors = np.cross(linear[:, [1, 2, 0]], linear[:, [2, 0, 1]])
    handedness = np.where(np.einsum("ni,ni->n", linear[:, 0], cofactors[:, 0]) < 0, -1, 1)
    normals = np.einsum("nij,nj->ni", cofactors, mesh.normals) * handedness[:, None]
    return replace(
        mesh,
        positions=transform_points(matrices, mesh.positions).astype(np.float32, copy=False),
        normals=normalise_vectors(normals).astype(np.float32),
        triangles=mesh.triangles[:, ::-1] if (handedness < 0).all() else mesh.triangles,
        blendshapes=transform_blendshapes(mesh.blendshapes, matrices),
    )


def pose_asset(asset: Asset, joint_to_world: np.ndarray) -> Asset:
    """Return `asset` bound in the pose `joint_to_world` [J, 4, 4], in metres. Unskinned parts are unchanged.

    Lower levels of detail are dropped. Raises AssetError if the asset has no skeleton, or the pose has another shape.
    """
    skeleton, splats = asset.skeleton, asset.splats
    if skeleton is None:
        raise AssetError("the asset has no skeleton to pose")
    joint_to_world = np.array(joint_to_world, np.float64)
    if joint_to_world.shape != skeleton.joint_to_world.shape:
        raise AssetError(f"joint_to_world has shape {joint_to_world.shape}; expected {skeleton.joint_to_world.shape}")
    bind_to_posed = joint_to_world @ np.linalg.inv(skeleton.joint_to_world)
    if splats is not None and splats.skin is not None:
        if splats.blendshapes:
            splats = transform_splats(compute_skinning_matrices(splats.skin, bind_to_posed), splats)
        else:
            splats = Ellipsoids.from_splats(splats).apply_skinning(bind_to_posed).as_splats()

    def pose_mesh(mesh: Mesh) -> Mesh:
        return mesh if mesh.skin is None else transform_mesh(compute_skinning_matrices(mesh.skin, bind_to_posed), mesh)

    skeleton = replace(skeleton, joint_to_world=joint_to_world)
    return replace(map_meshes(asset, pose_mesh), splats=splats, skeleton=skeleton, lods=())


def get_local_bind_transforms(skeleton: Skeleton) -> np.ndarray:
    """Return the bind pose as local transforms [J, 4, 4]."""
    return world_to_local(np.asarray(skeleton.joint_to_world, float), skeleton.parents)


def normalise_skin_weights(skin: Skin) -> Skin:
    """Return `skin` as validators require it: weight sums of 1 in float32, and joint 0 in unused slots."""
    sums = np.einsum("ni->n", skin.weights, dtype=np.float64)
    sums[np.abs(sums - 1) < 1e-7] = 1  # makes the function idempotent
    weights = (skin.weights / sums[:, None]).astype(np.float32)
    return Skin((skin.joints * (weights > 0)).astype(np.uint16), weights)


def quantise_weights(weights: np.ndarray) -> np.ndarray:
    """Return normalised `weights` [N, 4] as uint8 rows that sum to 255. Largest remainders keep each row's order."""
    remainders, quantised = np.modf(np.ascontiguousarray(weights.T) * 255)
    deficits = 255 - sum(quantised)
    for slot, remainder in enumerate(remainders):
        ranks = (remainders[:slot] >= remainder).sum(axis=0) + (remainders[slot + 1 :] > remainder).sum(axis=0)
        quantised[slot] += ranks < deficits
    return quantised.T.astype(np.uint8, order="C")
