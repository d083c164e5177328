"""Drapes cloth under gravity: skirts, gowns, coat tails and loose tops. Lengths are in metres."""

from dataclasses import replace

import cv2
import numpy as np

from exporters.asset import Mesh
from exporters.skinning import select_top_influences
from toolkit.body.skeleton import JOINT_INDEX, JOINT_NAMES
from toolkit.datasets.character import Character, sum_joint_weights
from toolkit.datasets.people.person import ARMS, Fabric, Person, Skirt
from toolkit.datasets.people.primitives import build_grid_mesh
from toolkit.datasets.rendering import sample_texture
from toolkit.datasets.sampling import RandomSampler
from toolkit.pipeline.preprocess.observation import Material

MERIDIANS = 48
RINGS = 56
RING_METRES = 0.025
_ANGLES = np.linspace(-np.pi, np.pi, MERIDIANS, endpoint=False)  # 0 is +Z
_OUTWARDS = np.stack([np.sin(_ANGLES), np.cos(_ANGLES)], axis=1)


def compute_hanging_radii(points: np.ndarray, top: np.ndarray) -> np.ndarray:
    """Return the radii [RINGS, MERIDIANS] below `top` [3] of taut cloth dropped over `points` [N, 3]."""
    ring = ((top[1] - points[:, 1]) / RING_METRES).astype(int).clip(0, RINGS - 1)
    order = np.argsort(ring)
    support = np.maximum.accumulate((points[order] - top)[:, ::2] @ _OUTWARDS.T, axis=0)
    support = support[(np.searchsorted(ring[order], np.arange(RINGS) + 1, side="right") - 1).clip(0)].clip(0.03)
    return (support[:, None, :] / (_OUTWARDS @ _OUTWARDS.T).clip(1e-3)).min(axis=2).astype(np.float32)


def drape_top(top: Mesh, chest: np.ndarray, looseness: float) -> Mesh:
    """Hang `top` from the `chest` [3] instead of following the waist, by a `looseness` of 0..1."""
    trunk = (1 - 2 * sum_joint_weights(top, ARMS)).clip(0) * ((chest[1] - top.positions[:, 1]) / 0.06).clip(0, 1)
    if not (trunk > 0.5).any():
        return top
    radii = compute_hanging_radii(top.positions[trunk > 0.5], chest)
    x, y, z = (top.positions - chest).T
    uvs = np.c_[(np.arctan2(x, z) + np.pi) / (2 * np.pi) + 0.5 / MERIDIANS, (-y / RING_METRES).clip(0.5) / RINGS]
    growth = looseness * trunk * (sample_texture(radii, uvs) / np.hypot(x, z).clip(0.02) - 1).clip(0, 0.6)
    return replace(top, positions=(top.positions + np.c_[x, 0 * y, z] * growth[:, None]).astype(np.float32))


def drape_skirt(person: Person, skirt: Skirt, posed: Character, sway: tuple[float, float] = (0, 0)) -> Mesh:
    """Drape `skirt` over a `posed` copy of `person`, sheared by `sway` (x, z) metres per metre."""
    obstacles = []
    for piece, part in zip(person.pieces, posed.parts, strict=True):
        is_outside = piece.fabric is Fabric.JACKET and skirt.fabric is not Fabric.JACKET
        if piece.material is not Material.HAIR and not is_outside:
            y = piece.mesh.positions[:, 1]
            obstacles.append(
                part.positions[(y < skirt.top_y) & (y > skirt.hem_y - 0.05) & (sum_joint_weights(part, ARMS) < 0.1)]
            )
    hips_to_posed = posed.frames[0] @ np.linalg.inv(person.joint_to_world[0])
    top = (hips_to_posed @ (0, skirt.top_y, 0.02, 1))[:3]
    radii = compute_hanging_radii(np.concatenate(obstacles), top)

    length = skirt.top_y - skirt.hem_y
    drop = np.arange(RINGS)[:, None] * RING_METRES
    flared = (
        radii[0] + skirt.flare * length * (drop / length).clip(0, 1) ** skirt.flare_exponent + drop * (_OUTWARDS @ sway)
    )
    radii = cv2.blur(np.maximum(radii + 0.018 * (drop / 0.08).clip(0.1, 1), flared), (1, 3))
    # Cloth does not stretch: where a knee lifts it, the hem rises.
    slant_ratio = np.hypot(1, skirt.flare)
    arc = np.cumsum(np.hypot(np.diff(radii, axis=0, prepend=radii[:1]), RING_METRES), axis=0) - RING_METRES
    fractions = np.linspace(0, 1, 24)
    drops = np.stack([np.interp(fractions * length * slant_ratio, column, drop[:, 0]) for column in arc.T], axis=1)

    drops = np.minimum(drops, cv2.blur(drops, (5, 1)))

    heading = np.arctan2(hips_to_posed[0, 2], hips_to_posed[2, 2])
    turn_fractions = np.linspace(0, 1, 145)
    gap = skirt.opening_radians * (0.7 + 0.6 * fractions[:, None])
    angles = gap + turn_fractions * (2 * np.pi - 2 * gap)
    columns = (angles + heading + np.pi) / (2 * np.pi) + 0.5 / MERIDIANS
    rows = np.broadcast_to((np.arange(len(fractions))[:, None] + 0.5) / len(fractions), angles.shape)
    sampled_drops = sample_texture(drops.astype(np.float32), np.c_[columns.ravel(), rows.ravel()]).reshape(angles.shape)
    radius = sample_texture(
        radii.astype(np.float32), np.c_[columns.ravel(), (sampled_drops.ravel() / RING_METRES + 0.5) / RINGS]
    )

    rng = RandomSampler(skirt.seed)
    waves = [np.sin(n * angles + rng.uniform(0, 7) + rng.normal() * sampled_drops * 2) for n in rng.integers(5, 26, 4)]
    folds = np.mean(waves, axis=0) * fractions[:, None] ** 0.7
    radius = radius.reshape(angles.shape) * (1 + skirt.fold_depth * (folds + 0.5 * fractions[:, None]))
    heights = (top[1] - sampled_drops * (1 + 0.15 * skirt.fold_depth * folds)).clip(posed.positions[:, 1].min() + 0.005)
    grid = np.stack(
        [top[0] + radius * np.sin(angles + heading), heights, top[2] + radius * np.cos(angles + heading)], 2
    )

    weights = np.zeros((*angles.shape, len(JOINT_NAMES)))
    legs = 0.75 * (sampled_drops / 0.45).clip(0, 1)
    left = 0.5 + 0.5 * np.sin(angles)
    for name, weight in (("Hips", 1 - legs), ("LeftUpLeg", legs * left), ("RightUpLeg", legs * (1 - left))):
        weights[..., JOINT_INDEX[name]] = weight
    return replace(build_grid_mesh(grid), skin=select_top_influences(weights.reshape(-1, len(JOINT_NAMES))))
