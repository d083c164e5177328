"""Converts between clips on any supported rig and the native joints' world rotations."""

from dataclasses import replace

import numpy as np

from exporters.asset import Clip, Skeleton
from exporters.clips import align_quaternion_signs, create_clip_from_world, joint_to_world_at
from exporters.gaussians import matrix_to_quaternion_wxyz
from exporters.skinning import get_local_bind_transforms
from toolkit.body.rigs.layouts import NATIVE_SUBSTITUTES, RIGS, ROOT, recognise_rig
from toolkit.body.rigs.rest_frames import get_joint_axes
from toolkit.body.skeleton import JOINT_INDEX

_MIN_ROOT_TRAVEL = 0.5  # pelvis heights; less is a sway or a lunge, which a root bone does not follow


def get_native_indices(skeleton: Skeleton) -> np.ndarray:
    """Return the native joint [J] that drives each joint. A root bone has the pelvis; an extra, its parent's."""
    indices: list[int] = []
    for role, parent in zip(_get_roles_and_axes(skeleton)[0], skeleton.parents, strict=True):
        indices.append(JOINT_INDEX.get(NATIVE_SUBSTITUTES.get(role, role), 0) if role else indices[parent])
    return np.array(indices)


def find_joint(skeleton: Skeleton, role: str) -> int:
    """Return the index of the skeleton's joint with `role`, such as "LeftArm", on any rig."""
    rig = recognise_rig(skeleton)
    return skeleton.names.index(rig.joint_names[rig.find_target_joint(role)])


def create_clip(skeleton: Skeleton, name: str, frame_rate: float, rotations: np.ndarray, pelvis: np.ndarray) -> Clip:
    """Return a clip from the native joints' world `rotations` [F, 52, 3, 3] and `pelvis` positions [F, 3].

    A root bone stays on the floor and takes the horizontal travel, which engines extract as root motion.
    Extra joints keep their bind transforms.
    """
    roles, axes = _get_roles_and_axes(skeleton)
    sources = get_native_indices(skeleton)
    bind_pose = get_local_bind_transforms(skeleton)
    rotations_wxyz = np.tile(matrix_to_quaternion_wxyz(bind_pose[:, :3, :3]).astype(np.float32), (len(pelvis), 1, 1))
    translations = np.tile(bind_pose[:, :3, 3].astype(np.float32), (len(pelvis), 1, 1))
    identity = np.tile(np.eye(3), (len(pelvis), 1, 1))
    world = {}
    for joint, (role, parent) in enumerate(zip(roles, skeleton.parents, strict=True)):
        if role:
            world[joint] = identity if role == ROOT else rotations[:, sources[joint]] @ axes[joint]
            local = world[joint] if parent < 0 else world[parent].mT @ world[joint]
            rotations_wxyz[:, joint] = align_quaternion_signs(matrix_to_quaternion_wxyz(local))
    travel = np.zeros_like(pelvis)
    if ROOT in roles:
        offsets = (pelvis - pelvis[0]) * (1, 0, 1)
        if np.linalg.norm(offsets, axis=1).max() > _MIN_ROOT_TRAVEL * pelvis[:, 1].max():
            travel = offsets
        translations[:, roles.index(ROOT)] = travel
    translations[:, roles.index("Hips")] = pelvis - travel
    return Clip(name, frame_rate, rotations_wxyz, translations)


def convert_clip(clip: Clip, source: Skeleton, target: Skeleton) -> Clip:
    """Return `clip` with the same world rotations and travel on `target`, whose extra joints come last."""
    axes = _get_roles_and_axes(source)[1]
    rig = recognise_rig(source)
    joint_map = [source.names.index(rig.joint_names[rig.find_target_joint(role)]) for role in RIGS["mixamo"].roles]
    frames = joint_to_world_at(source, clip, clip.times)
    rotations = frames[:, joint_map, :3, :3] @ axes[joint_map].mT
    converted = create_clip(target, clip.name, clip.frames_per_second, rotations, frames[:, joint_map[0], :3, 3])
    if extra_names := target.names[len(recognise_rig(target).roles) :]:
        target_frames = joint_to_world_at(target, converted, clip.times)
        target_frames[:, -len(extra_names) :] = frames[:, [source.names.index(name) for name in extra_names]]
        converted = create_clip_from_world(clip.name, clip.frames_per_second, target.parents, target_frames)
    return replace(converted, blendshape_weights=clip.blendshape_weights)


def _get_roles_and_axes(skeleton: Skeleton) -> tuple[list[str], np.ndarray]:
    """Return roles, empty for extra joints, and axes [J, 3, 3], in the skeleton's own joint order."""
    rig = recognise_rig(skeleton)
    order = [rig.joint_names.index(name) if name in rig.joint_names else -1 for name in skeleton.names]
    return [(*rig.roles, "")[joint] for joint in order], get_joint_axes(rig)[order]
