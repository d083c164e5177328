"""Bakes the secondary motion of a full rig into a clip: twist joints, spring chains and blinks."""

import itertools
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from exporters.asset import Asset, Clip, Skeleton, SpringChain
from exporters.clips import create_clip_from_world, joint_to_world_at
from exporters.vectors import normalise_vectors
from toolkit.body.rigs.clips import create_clip, find_joint, get_native_indices
from toolkit.body.skeleton import HIPS, SIDES, get_t_pose
from toolkit.motion.springs import simulate_chains

# By bone: the two joints whose relative twist drives its twist joint, the bone's end, and the fraction that it applies.
_TWIST_DRIVERS = {"Arm": ("Shoulder", "Arm", "ForeArm", -0.5), "ForeArm": ("ForeArm", "Hand", "Hand", 0.7)}
_BLINK_PHASES = (0.27, 0.74)  # of the clip
_BLINK_CURVE = (-0.1, -0.02, 0.02, 0.2), (0, 1, 1, 0)  # seconds and weights: the lid closes faster than it opens


def bake_secondary_motion(asset: Asset, clip: Clip) -> Clip:
    """Return `clip` with the asset's twist joints and spring chains animated. It is unchanged if there are none."""
    skeleton = asset.skeleton
    assert skeleton is not None
    twists = [(side, bone) for side in SIDES for bone in _TWIST_DRIVERS if f"{side}{bone}Twist" in skeleton.names]
    if not twists and not asset.spring_chains:
        return clip
    frames = joint_to_world_at(skeleton, clip, clip.times)
    # The T-pose is the reference, so that the bind pose does not affect the result.
    rest = joint_to_world_at(skeleton, create_clip(skeleton, "", 1, get_t_pose()[None], np.zeros((1, 3))), 0)
    for side, bone in twists:
        _drive_twist_joint(skeleton, rest, frames, side, bone)

    native_indices = get_native_indices(skeleton)

    def get_group_key(chain: SpringChain) -> tuple[bool, int, tuple[int, ...]]:
        return native_indices[skeleton.names.index(chain.joints[0])] in (0, *HIPS), len(chain.joints), chain.colliders

    for (is_skirt, *_), chains in itertools.groupby(asset.spring_chains, get_group_key):
        anchor = find_joint(skeleton, "Hips" if is_skirt else "Spine2")
        simulate_chains(asset, list(chains), rest, frames, clip.frames_per_second, anchor, is_skirt=is_skirt)
    baked = create_clip_from_world(clip.name, clip.frames_per_second, skeleton.parents, frames)
    rotations_wxyz = clip.rotations_wxyz.copy()
    is_driven = np.isin(
        skeleton.names,
        [f"{side}{bone}Twist" for side, bone in twists]
        + [name for chain in asset.spring_chains for name in chain.joints[:-1]],
    )
    rotations_wxyz[:, is_driven] = baked.rotations_wxyz[:, is_driven]
    return replace(clip, rotations_wxyz=rotations_wxyz)


def add_blinks(asset: Asset, clip: Clip) -> Clip:
    """Return `clip` with two blinks, if the asset has the blendshapes."""
    names = {shape.name for part in (asset.mesh, asset.splats) if part is not None for shape in part.blendshapes}
    centres = clip.times[np.round(np.multiply(_BLINK_PHASES, len(clip) - 1)).astype(int)]
    weights = np.interp(clip.times - centres[:, None], *_BLINK_CURVE).max(axis=0).astype(np.float32)
    return replace(
        clip, blendshape_weights={f"eyeBlink{side}": weights for side in SIDES if f"eyeBlink{side}" in names}
    )


def _drive_twist_joint(skeleton: Skeleton, rest: np.ndarray, frames: np.ndarray, side: str, bone: str) -> None:
    """Rotate the twist joint in `frames` [F, J, 4, 4] about its bone."""
    *roles, fraction = _TWIST_DRIVERS[bone]
    start, parent, child, end = (find_joint(skeleton, f"{side}{role}") for role in (bone, *roles))
    twist = skeleton.names.index(f"{side}{bone}Twist")
    axis = normalise_vectors(rest[end, :3, 3] - rest[start, :3, 3])
    parent_rotations, child_rotations, bone_rotations = (
        frames[:, joint, :3, :3] @ rest[joint, :3, :3].T for joint in (parent, child, start)
    )
    xyzw = Rotation.from_matrix(parent_rotations.mT @ child_rotations).as_quat(canonical=True)
    angles = 2 * np.arctan2(xyzw[:, :3] @ axis, xyzw[:, 3])
    frames[:, twist, :3, :3] = (
        bone_rotations @ Rotation.from_rotvec(np.outer(fraction * angles, axis)).as_matrix() @ rest[twist, :3, :3]
    )
