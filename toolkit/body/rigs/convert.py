"""Conversion of an asset's skeleton and skin between the supported rigs."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from exporters.asset import Asset, Skeleton, Skin
from exporters.meshes import map_meshes
from exporters.nodes import replace_skeleton
from exporters.skinning import INFLUENCE_COUNT, select_top_influences
from exporters.vectors import normalise_vectors
from toolkit.body.rigs.clips import convert_clip
from toolkit.body.rigs.layouts import FINGER_ROLES, FINGERLESS_RIGS, NATIVE_SUBSTITUTES, RIGS, ROOT, recognise_rig
from toolkit.body.rigs.rest_frames import get_joint_axes
from toolkit.errors import ToolkitError

# In any pose, each of these bones lies near one axis of its start joint's native frame.
_BONE_AXES = (
    ("LeftArm", "LeftForeArm", (1, 0, 0)),
    ("RightArm", "RightForeArm", (-1, 0, 0)),
    ("LeftUpLeg", "LeftLeg", (0, -1, 0)),
    ("RightUpLeg", "RightLeg", (0, -1, 0)),
)
_BONE_AXIS_COSINE = np.cos(np.radians(35))

Reskin = Callable[[np.ndarray, Skin], Skin]


def convert_skeleton(asset: Asset, name: str) -> Asset:
    """Return `asset` on another rig, with the same bind pose and clips.

    A joint that the new rig lacks passes its weights to its nearest ancestor. No joint is added, so SMPL's 24 joints
    convert to mixamo or unreal without fingers, and not to smplh. Extra joints, as of `--rig full`, are kept.

    Args:
        asset: An avatar on any of the toolkit's rigs.
        name: "mixamo", "smpl", "smplh" or "unreal".

    Raises:
        ToolkitError: `name` is unknown, or the skeleton is missing, unsupported or lacks a required joint.
    """
    if name not in RIGS:
        raise ToolkitError(f"unknown skeleton {name!r}; expected mixamo, smpl, smplh or unreal")
    skeleton = asset.skeleton
    if skeleton is None:
        raise ToolkitError(f"cannot convert to the {name} skeleton: this asset has no skeleton")
    source = recognise_rig(skeleton)
    target = RIGS[name] if FINGER_ROLES[0] in source.roles else FINGERLESS_RIGS.get(name, RIGS[name])
    extras = [joint for joint, joint_name in enumerate(skeleton.names) if joint_name not in source.joint_names]
    names = (*target.joint_names, *(skeleton.names[joint] for joint in extras))
    if skeleton.names == names:
        return asset

    transforms = get_native_transforms(skeleton)
    for role, substitute in NATIVE_SUBSTITUTES.items():
        if "Knuckles" in role and substitute in transforms:
            transforms[role] = transforms[substitute]
    for role, joint_name in zip(target.roles, target.joint_names, strict=True):
        if role not in transforms:
            raise ToolkitError(
                f"cannot convert this {source.name} skeleton to {name}: it has no joint for {joint_name}, and "
                "joints cannot be added afterwards; build the avatar again with the skeleton you need"
            )
    joint_to_world = np.stack([transforms[role] for role in target.roles])
    joint_to_world[:, :3, :3] = joint_to_world[:, :3, :3] @ get_joint_axes(target)

    role_of = dict(zip(source.joint_names, source.roles, strict=True))
    joint_map = np.array([target.find_target_joint(role_of.get(joint_name, ROOT)) for joint_name in skeleton.names])
    joint_map[extras] = len(target.roles) + np.arange(len(extras))
    parents = np.r_[target.parents, joint_map[skeleton.parents[extras]]]
    converted = Skeleton(names, parents, np.concatenate([joint_to_world, skeleton.joint_to_world[extras]]))
    clips = tuple(convert_clip(clip, skeleton, converted) for clip in asset.clips)
    return replace(replace_rig(asset, converted, lambda _, skin: remap_skin(skin, joint_map)), clips=clips)


def get_native_transforms(skeleton: Skeleton) -> dict[str, np.ndarray]:
    """Return each role's bind transform [4, 4], joint to world, with native axes. The root is the identity."""
    rig = recognise_rig(skeleton)
    joint_to_world = skeleton.joint_to_world[[skeleton.names.index(name) for name in rig.joint_names]]
    joint_to_world[:, :3, :3] = joint_to_world[:, :3, :3] @ get_joint_axes(rig).mT
    transforms = {ROOT: np.eye(4), **dict(zip(rig.roles, joint_to_world, strict=True))}
    for start, end, axis in _BONE_AXES:
        if (
            not normalise_vectors(transforms[end][:3, 3] - transforms[start][:3, 3]) @ transforms[start][:3, :3] @ axis
            > _BONE_AXIS_COSINE
        ):
            raise ToolkitError(
                f"this skeleton has {rig.name} names but another tool's joint axes; use the file that was built"
            )
    return transforms


def remap_skin(skin: Skin, joint_map: np.ndarray) -> Skin:
    """Return `skin` with joint j replaced by `joint_map[j]`. Weights that map to one joint are summed."""
    joints = joint_map[skin.joints]
    first_slot = (joints[:, :, None] == joints[:, None, :]).argmax(axis=2)
    merged = np.stack([(skin.weights * (first_slot == slot)).sum(axis=1) for slot in range(INFLUENCE_COUNT)], axis=1)
    slots = select_top_influences(merged)
    joints = np.take_along_axis(joints, slots.joints, axis=1)
    return Skin(np.where(slots.weights > 0, joints, 0).astype(np.uint16), slots.weights)


def replace_rig(asset: Asset, skeleton: Skeleton, reskin: Reskin) -> Asset:
    """Return `asset` on `skeleton`, without clips. `reskin` is as for `replace_skins`."""
    return replace(replace_skeleton(replace_skins(asset, reskin), skeleton), clips=())


def replace_skins(asset: Asset, reskin: Reskin) -> Asset:
    """Return `asset` with the skin of each mesh and splat set replaced by `reskin(positions, skin)`."""

    def replace_skin(part: Any) -> Any:
        return part if part is None or part.skin is None else replace(part, skin=reskin(part.positions, part.skin))

    lods = tuple(replace(lod, splats=replace_skin(lod.splats), mesh=replace_skin(lod.mesh)) for lod in asset.lods)
    return replace(map_meshes(asset, replace_skin), splats=replace_skin(asset.splats), lods=lods)
