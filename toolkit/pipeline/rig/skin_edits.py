"""Appends joints to an asset, and moves skin weight onto them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from exporters.asset import Asset, Skeleton, Skin
from exporters.skinning import select_top_influences


def append_joints(asset: Asset, joints: Sequence[tuple[str, str, np.ndarray]]) -> Asset:
    """Append `joints`, each a name, a parent's name and a world position [3]. Each takes its parent's axes."""
    assert asset.skeleton is not None
    names = list(asset.skeleton.names)
    parents = asset.skeleton.parents.tolist()
    transforms = list(asset.skeleton.joint_to_world)
    for name, parent, position in joints:
        parents.append(names.index(parent))
        names.append(name)
        transforms.append(transforms[parents[-1]].copy())
        transforms[-1][:3, 3] = position
    return replace(asset, skeleton=Skeleton(tuple(names), np.array(parents), np.array(transforms)))


def split_weights(skin: Skin, source: int, target: int, fractions: np.ndarray) -> Skin:
    """Move `fractions` [N] of each point's weight on joint `source` to joint `target`."""
    moved = skin.weights * (skin.joints == source) * fractions[:, None]
    rows = np.flatnonzero(moved.any(axis=1))
    joints = np.column_stack([skin.joints[rows], np.full(len(rows), target)])
    return replace_rows(skin, rows, joints, np.column_stack([(skin.weights - moved)[rows], moved[rows].sum(axis=1)]))


def replace_rows(skin: Skin, rows: np.ndarray, joints: np.ndarray, weights: np.ndarray) -> Skin:
    """Give the points `rows` [M] the four largest of `weights` [M, K], on the distinct `joints` [M, K]."""
    result = Skin(skin.joints.copy(), skin.weights.copy())
    if len(rows):
        slots = select_top_influences(weights)
        result.joints[rows] = np.take_along_axis(joints, slots.joints, axis=1) * (slots.weights > 0)
        result.weights[rows] = slots.weights
    return result
