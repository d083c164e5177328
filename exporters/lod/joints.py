"""Joint levels of detail. Joints are selected by the size of what they move, so any rig's names will do."""

from dataclasses import replace

import numpy as np

from exporters.asset import Asset, Mesh, Skeleton, Skin, Splats
from exporters.meshes import map_meshes
from exporters.skinning import INFLUENCE_COUNT, select_top_influences


def find_joint_targets(skeleton: Skeleton, part: Splats | Mesh, min_radius: float) -> np.ndarray:
    """Return the joint [J] that takes over each joint's weights: itself, or its nearest ancestor that is kept.

    A joint is kept if the points of its subtree lie `min_radius` metres from it (root mean square), or if a descendant
    is kept.
    """
    assert part.skin is not None
    joint_count = len(skeleton.names)
    weights = part.skin.to_dense(joint_count)
    is_kept = skeleton.parents < 0
    for joint in reversed(range(joint_count)):
        squared_distances = np.square(part.positions - skeleton.joint_to_world[joint, :3, 3]).sum(axis=1)
        is_kept[joint] |= weights[:, joint] @ squared_distances > min_radius**2 * weights[:, joint].sum()
        if (parent := int(skeleton.parents[joint])) >= 0:
            weights[:, parent] += weights[:, joint]
            is_kept[parent] |= is_kept[joint]
    targets = np.arange(joint_count)
    for joint in np.flatnonzero(~is_kept).tolist():
        targets[joint] = targets[skeleton.parents[joint]]
    return targets


def remap_joints[Part: (Splats, Mesh)](part: Part, targets: np.ndarray) -> Part:
    """Return `part` with each joint's weights added to those of `targets[joint]`."""
    if part.skin is None:
        return part
    skin = Skin(targets[part.skin.joints], part.skin.weights)
    return replace(part, skin=select_top_influences(skin.to_dense(max(len(targets), INFLUENCE_COUNT))))


def remove_unused_joints(asset: Asset) -> Asset:
    """Return `asset` without spring chains, and without the joints that then move no point and no node."""
    if (skeleton := asset.skeleton) is None:
        return asset
    parts = [asset.splats, asset.mesh, *(mesh for node in asset.nodes for mesh in node.meshes)]
    is_used = np.array([any(node.parent == name for node in asset.nodes) for name in skeleton.names])
    for part in parts:
        if part is not None and part.skin is not None:
            is_used[part.skin.joints[part.skin.weights > 0]] = True
    for joint in reversed(range(len(is_used))):
        is_used[max(skeleton.parents[joint], 0)] |= is_used[joint] or joint == 0
    targets = np.cumsum(is_used) - 1
    names = tuple(name for name, used in zip(skeleton.names, is_used, strict=True) if used)
    parents = skeleton.parents[is_used]
    removed_owners = {f"joint/{name}" for name in skeleton.names if name not in names}
    return replace(
        map_meshes(asset, lambda mesh: remap_joints(mesh, targets)),
        splats=asset.splats and remap_joints(asset.splats, targets),
        skeleton=Skeleton(names, np.where(parents < 0, -1, targets[parents]), skeleton.joint_to_world[is_used]),
        clips=tuple(
            replace(clip, rotations_wxyz=clip.rotations_wxyz[:, is_used], translations=clip.translations[:, is_used])
            for clip in asset.clips
        ),
        properties={owner: values for owner, values in asset.properties.items() if owner not in removed_owners},
        spring_chains=(),
        colliders=(),
    )
