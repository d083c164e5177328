"""Reader for the animations of a glb or a VRM animation (.vrma). Meshes are not read, so they may be of any kind."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from exporters.asset import MAX_JOINTS, check_limit
from exporters.clips import local_to_world, remove_scale
from exporters.gltf.animation import read_animations
from exporters.gltf.container import GlbFile
from toolkit.geometry.rotations import UP
from toolkit.motion.capture import Capture, check_numbers, check_size

_MIN_KEY_RATE = 8  # keys per second; sparser keys are resampled, because foot contacts are solved per frame


def read_glb(path: Path, animation_name: str | None = None) -> Iterator[Capture]:
    """Yield each animation that moves a node, or only `animation_name`."""
    glb = GlbFile(path)
    if not glb.json.get("animations"):
        raise ValueError("it has no animations")
    entries = glb.json["nodes"]
    nodes = [node for node in glb.parents if "mesh" not in entries[node] or entries[node].get("children")]
    check_limit(len(nodes), MAX_JOINTS, "joints")
    parents = [nodes.index(glb.parents[node]) if glb.parents[node] >= 0 else -1 for node in nodes]
    joint_to_parent = np.array([glb.node_to_parent[node] for node in nodes])
    check_numbers(joint_to_parent, "the transform of node")
    default_pose = remove_scale(local_to_world(joint_to_parent, np.array(parents)))

    humanoid = glb.json.get("extensions", {}).get("VRMC_vrm_animation", {}).get("humanoid", {})
    if humanoid_names := {bone["node"]: name for name, bone in humanoid.get("humanBones", {}).items()}:
        names = [humanoid_names.get(node, "") for node in nodes]
        rest_poses: tuple[np.ndarray, ...] = (default_pose,)  # VRM requires a T-pose
    else:
        names = [str(entries[node].get("name") or "") for node in nodes]
        zero_pose = joint_to_parent.copy()
        zero_pose[:, :3, :3] = np.eye(3) * np.linalg.norm(joint_to_parent[:, :3, :3], axis=1, keepdims=True)
        rest_poses = (*_read_bind_poses(glb, nodes), remove_scale(local_to_world(zero_pose, np.array(parents))))

    for animation in read_animations(glb, nodes, animation_name, min_rate=_MIN_KEY_RATE):
        frame_rate = animation.frames_per_second
        check_size(len(animation.joint_to_world), len(nodes), frame_rate)
        check_numbers(animation.joint_to_world, "frame")
        # Tools give a file's only animation a generic name, such as "mixamo.com".
        name = animation.name if len(glb.json["animations"]) > 1 or animation_name else path.stem
        frames = remove_scale(animation.joint_to_world)
        yield Capture(name, frame_rate, names, parents, frames, rest_poses, default_pose, UP)


def _read_bind_poses(glb: GlbFile, nodes: list[int]) -> list[np.ndarray]:
    """Return the largest skin's bind pose [J, 4, 4] in a list, which is empty without a skin."""
    skins = [skin for skin in glb.json.get("skins", []) if "inverseBindMatrices" in skin]
    if not skins:
        return []
    skin = max(skins, key=lambda skin: len(skin["joints"]))
    inverse_binds = glb.read_floats(skin["inverseBindMatrices"]).reshape(-1, 4, 4).mT.astype(float)
    check_numbers(inverse_binds, "the inverse bind matrix of joint")
    bind_to_world = dict(zip(skin["joints"], np.linalg.pinv(inverse_binds), strict=False))
    pose = {-1: np.eye(4)}
    for node in nodes:
        pose[node] = bind_to_world.get(node, pose[glb.parents[node]] @ glb.node_to_parent[node])
    return [remove_scale(np.array([pose[node] for node in nodes]))]
