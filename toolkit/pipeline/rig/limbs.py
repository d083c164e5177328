"""Twist joints and sockets."""

from dataclasses import replace

import numpy as np

from exporters.asset import Asset, Node, Skin
from toolkit.body.rigs.convert import replace_skins
from toolkit.body.skeleton import JOINT_INDEX, SIDES
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.rig.skin_edits import append_joints, split_weights

# By bone: its end joint, and the fractions of its length at which the twist joint has none and all of its weight.
_TWIST_BONES = {"Arm": ("ForeArm", 0.85, 0.15), "ForeArm": ("Hand", 0.1, 0.9)}
_PALM_FRACTION = 0.7  # from the wrist to the middle knuckle
_GRIP_DEPTH = 0.3  # palm lengths from the bones, towards the side on which the fingers close


def add_twist_joints(asset: Asset) -> Asset:
    """Add a leaf joint at the middle of each upper arm and forearm. Undriven, they leave the skinning unchanged."""
    for side in SIDES:
        for bone, (end, zero_at, one_at) in _TWIST_BONES.items():
            asset = _add_twist_joint(asset, side + bone, side + end, zero_at, one_at)
    return asset


def add_sockets(asset: Asset) -> Asset:
    """Add a node in each hand's grip and one on top of the head, with the axes of their joints."""
    assert asset.skeleton is not None and asset.mesh is not None and asset.mesh.skin is not None
    transforms = asset.skeleton.joint_to_world
    offsets = {}
    for side in SIDES:
        knuckle = np.linalg.solve(*transforms[[JOINT_INDEX[f"{side}Hand"], JOINT_INDEX[f"{side}HandMiddle1"]]])[:3, 3]
        offsets[f"{side}Hand"] = _PALM_FRACTION * knuckle - (0, _GRIP_DEPTH * np.linalg.norm(knuckle), 0)
    top = asset.mesh.positions[asset.mesh.skin.joints[:, 0] == JOINT_INDEX["Head"], 1].max()
    offsets["Head"] = np.array([0, top - transforms[JOINT_INDEX["Head"], 1, 3], 0])
    sockets = []
    for joint, offset in offsets.items():
        sockets.append(Node(f"{joint}Socket", joint, np.eye(4)))
        sockets[-1].node_to_parent[:3, 3] = offset
    return replace(asset, nodes=(*asset.nodes, *sockets))


def _add_twist_joint(asset: Asset, bone: str, end_joint: str, zero_at: float, one_at: float) -> Asset:
    assert asset.skeleton is not None
    start, end = asset.skeleton.joint_to_world[[JOINT_INDEX[bone], JOINT_INDEX[end_joint]], :3, 3]
    twist_index = len(asset.skeleton.names)

    def split_bone_weights(positions: np.ndarray, skin: Skin) -> Skin:
        fractions = (positions - start) @ (end - start) / np.square(end - start).sum()
        return split_weights(skin, JOINT_INDEX[bone], twist_index, smoothstep(fractions, zero_at, one_at))

    return replace_skins(append_joints(asset, [(f"{bone}Twist", bone, (start + end) / 2)]), split_bone_weights)
