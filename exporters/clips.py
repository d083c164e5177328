"""Clip sampling and construction, forward kinematics, and the transform arithmetic behind them."""

from dataclasses import replace

import numpy as np

from exporters.asset import Asset, AssetError, Clip, Skeleton
from exporters.gaussians import compute_covariance_factors, matrix_to_quaternion_wxyz
from exporters.vectors import normalise_vectors

TRANSLATION_TOLERANCE = 1e-6  # metres; a joint that moves less from its bind position needs no translation keys
ORTHONORMAL_TOLERANCE = 1e-5
MIN_SLERP_RADIANS = 1e-6  # keeps the sines of equal quaternions above zero


def find_clip(asset: Asset, name: str) -> Clip:
    """Return the clip named `name`. Raises AssetError if there is none."""
    for clip in asset.clips:
        if clip.name == name:
            return clip
    raise AssetError(f"there is no clip {name!r}; the asset has {', '.join(c.name for c in asset.clips) or 'none'}")


def joint_to_world_at(skeleton: Skeleton, clip: Clip, seconds: float | np.ndarray) -> np.ndarray:
    """Return the joint transforms [..., J, 4, 4] at `seconds` [...], clamped and interpolated as in glTF."""
    before, after, fraction = find_key_intervals(clip.times, np.asarray(seconds, float))
    fraction = fraction[..., None, None]
    rotations_wxyz = slerp_quaternions(clip.rotations_wxyz[before], clip.rotations_wxyz[after], fraction)
    translations = (1 - fraction) * clip.translations[before] + fraction * clip.translations[after]
    return local_to_world(compose_transforms(rotations_wxyz, translations), skeleton.parents)


def create_clip_from_world(
    name: str, frames_per_second: float, parents: np.ndarray, joint_to_world: np.ndarray
) -> Clip:
    """Return the clip whose frames are the rigid transforms `joint_to_world` [F, J, 4, 4]."""
    local = world_to_local(joint_to_world, parents)
    rotations_wxyz = align_quaternion_signs(matrix_to_quaternion_wxyz(local[..., :3, :3]))
    return Clip(name, frames_per_second, rotations_wxyz.astype(np.float32), local[..., :3, 3].astype(np.float32))


def resample_clip(skeleton: Skeleton, clip: Clip, frames_per_second: float, frame_count: int) -> Clip:
    """Return `frame_count` frames of `clip`, which repeats after its end. Its horizontal travel accumulates."""
    seconds = np.arange(frame_count) / frames_per_second
    cycles = np.ceil(seconds / max(clip.duration, 1e-9) - 1 - 1e-6).clip(0)
    seconds -= cycles * clip.duration
    first, last = joint_to_world_at(skeleton, clip, np.array([0, clip.duration]))[..., :3, 3]
    poses = joint_to_world_at(skeleton, clip, seconds)
    poses[..., :3, 3] += cycles[:, None, None] * np.median(last - first, axis=0) * (1, 0, 1)
    weights = {name: np.interp(seconds, clip.times, track) for name, track in clip.blendshape_weights.items()}
    resampled = create_clip_from_world(clip.name, frames_per_second, skeleton.parents, poses)
    return replace(resampled, blendshape_weights={name: track.astype(np.float32) for name, track in weights.items()})


def local_to_world(joint_to_parent: np.ndarray, parents: np.ndarray) -> np.ndarray:
    """Return world transforms from local ones [..., J, n, n], by forward kinematics."""
    joint_to_world = joint_to_parent.copy(order="K")
    for joint, parent in enumerate(parents):
        if parent >= 0:
            joint_to_world[..., joint, :, :] = joint_to_world[..., parent, :, :] @ joint_to_parent[..., joint, :, :]
    return joint_to_world


def world_to_local(joint_to_world: np.ndarray, parents: np.ndarray) -> np.ndarray:
    """Return local transforms from rigid world ones [..., J, 4, 4]."""
    local = joint_to_world.copy(order="K")
    for joint, parent in enumerate(parents):
        if parent >= 0:
            rows = local[..., joint, :3, :]
            parent_rows = joint_to_world[..., parent, :3, :]
            rows[..., 3] -= parent_rows[..., 3]
            rows[...] = parent_rows[..., :3].mT @ rows
    return local


def compose_transforms(
    rotations_wxyz: np.ndarray, translations: np.ndarray, scales: np.ndarray | None = None
) -> np.ndarray:
    """Return matrices [..., 4, 4] from unit quaternions [..., 4], translations [..., 3] and scales [..., 3]."""
    rows = rotations_wxyz.reshape(-1, 4).astype(float)
    transforms = np.zeros((len(rows), 4, 4))
    transforms[:, :3, :3] = compute_covariance_factors(
        rows, np.reshape((1, 1, 1) if scales is None else scales, (-1, 3))
    )
    transforms[:, :3, 3] = translations.reshape(-1, 3)
    transforms[:, 3, 3] = 1
    return transforms.reshape(*rotations_wxyz.shape[:-1], 4, 4)


def decompose_transform(transform: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Invert `compose_transforms` for one matrix [4, 4]. A reflection becomes a negative X scale; shear is lost."""
    signs = np.array([-1 if np.linalg.det(transform[:3, :3]) < 0 else 1, 1, 1, 1])
    rotation = remove_scale((transform * signs)[None])[0, :3, :3]
    return matrix_to_quaternion_wxyz(rotation), transform[:3, 3], np.linalg.norm(transform[:3, :3], axis=0) * signs[:3]


def remove_scale(transforms: np.ndarray) -> np.ndarray:
    """Return the nearest rigid transforms [..., 4, 4]."""
    rigid = transforms.copy(order="K")
    axes = rigid[..., :3, :3]
    axes[...] = normalise_vectors(axes.mT).mT
    # Only shear and reflection need the costly decomposition.
    needs_svd = np.abs(np.cross(axes[..., 0], axes[..., 1]) - axes[..., 2]).max(axis=-1) > ORTHONORMAL_TOLERANCE
    needs_svd |= np.abs(np.einsum("...i,...i", axes[..., 2], axes[..., 2]) - 1) > ORTHONORMAL_TOLERANCE
    left, _, right = np.linalg.svd(transforms[needs_svd][:, :3, :3])
    left[:, :, 2] *= np.linalg.det(left @ right)[:, None]
    axes[needs_svd] = left @ right
    return rigid


def find_key_intervals(key_times: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return, for each of `times`, the indices of the keys before and after it, and the fraction between them."""
    position = np.interp(times, key_times, np.arange(len(key_times)))
    before = np.floor(position).astype(int)
    return before, np.minimum(before + 1, len(key_times) - 1), np.asarray(position - before)


def slerp_quaternions(start: np.ndarray, end: np.ndarray, fraction: np.ndarray) -> np.ndarray:
    """Interpolate quaternions [..., 4] by `fraction` [..., 1] along the shorter arc."""
    start, end = normalise_vectors(start.astype(float)), normalise_vectors(end.astype(float))
    cosine = np.einsum("...i,...i", start, end)[..., None]
    angle = np.maximum(np.arccos(np.minimum(np.abs(cosine), 1)), MIN_SLERP_RADIANS)
    end_weight = np.copysign(np.sin(fraction * angle), cosine)
    return normalise_vectors(np.sin((1 - fraction) * angle) * start + end_weight * end)


def align_quaternion_signs(quaternions: np.ndarray) -> np.ndarray:
    """Return quaternions [F, ..., 4] without sign flips between frames, for players that blend them as vectors."""
    flips = np.einsum("...i,...i", quaternions[1:], quaternions[:-1]) < 0
    signs = np.concatenate([np.ones((1, *flips.shape[1:])), np.where(flips, -1, 1)]).cumprod(axis=0)
    return quaternions * signs[..., None]


def make_unique_names(names: list[str]) -> list[str]:
    """Return `names` with repeats numbered from 2."""
    unique: list[str] = []
    for name in names:
        numbered = (name if number == 1 else f"{name}_{number}" for number in range(1, len(names) + 2))
        unique.append(next(candidate for candidate in numbered if candidate not in unique))
    return unique
