"""Verlet simulation of spring chains. Lengths are in metres; arrays are [chain, level or sphere, ...].

Chains move in the frame of an anchor joint, with the inertia that its motion gives them. Hair is pushed out of collider
spheres. A skirt instead drapes over the legs from outside, which has no state and so cannot tunnel.
"""

import numpy as np

from exporters.asset import Asset, SpringChain
from exporters.vectors import normalise_vectors
from toolkit.geometry.rotations import UP, compute_swing, rotate_vectors
from toolkit.geometry.smoothstep import smoothstep

_REFERENCE_RATE = 60  # steps per second, at which VRMC_springBone's parameters are defined
_MAX_STEP = 2.5  # reference steps; a longer step is unstable
_AIR_DRAG = 0.03  # the fraction of the drag that acts on world velocity, and not on velocity relative to the anchor
_SETTLING_SECONDS = 1.0
_CONTACT_RESTITUTION = 0.3  # the fraction of its velocity that a point in contact keeps
_SPHERES_PER_CAPSULE = 4
_SKIRT_HALF_WIDTH = 0.07  # of the hull of the legs' axes, across an extended leg
# Both chains beside a leg must clear it. The sector in which they do, in radians, by the leg's distance from the axis.
_SECTOR_CURVE = (0.1, 0.5), (0.25, 0.57)
_CHORD_SAG = 0.06  # of the distance from the axis: how far cloth between two chains lies inside them
_GROWTH_DISTANCE = 0.15  # from a sphere's rest position, over which it regains its radius
_HEM_MARGIN = 0.05  # the hem between two chains may hang this much lower than their tips
_LATERAL_RETENTION = 0.4  # of the sideways swing of a segment in contact, which keeps its chain in its sector
_MAX_DRAPE_RADIANS = 2.4  # from straight down
_LOOP_TOLERANCE = 0.02


def simulate_chains(
    asset: Asset,
    chains: list[SpringChain],
    rest: np.ndarray,
    frames: np.ndarray,
    frame_rate: float,
    anchor: int,
    *,
    is_skirt: bool,
) -> None:
    """Write the world rotations of `chains`, which have equal lengths and colliders, into `frames` [F, J, 4, 4].

    `rest` [J, 4, 4] is the upright pose, in which the chains are at equilibrium. A looping clip still loops.
    """
    assert asset.skeleton is not None
    joints = np.array([[asset.skeleton.names.index(name) for name in chain.joints] for chain in chains])
    rotations = frames[:, anchor, :3, :3] @ rest[anchor, :3, :3].T
    origins = frames[:, anchor, :3, 3]
    rest_points = rest[joints, :3, 3] - rest[anchor, :3, 3]
    rest_spheres, radii = _sample_colliders(asset, chains[0], rest)
    obstacles = (_LegDrape if is_skirt else _SphereCollision)(rest_points, rest_spheres - rest[anchor, :3, 3], radii)
    roots = frames[..., :3, 3][:, joints[:, 0]] - origins[:, None]
    spheres = _sample_colliders(asset, chains[0], frames)[0] - origins[:, None]
    rest_directions = normalise_vectors(np.diff(rest_points, axis=1))
    lengths = np.linalg.norm(np.diff(rest_points, axis=1), axis=2, keepdims=True)

    step = min(_REFERENCE_RATE / frame_rate, _MAX_STEP)
    stiffness, gravity, drag, clearance = (
        np.array([[getattr(chain, name)] for chain in chains]) for name in ("stiffness", "gravity", "drag", "radius")
    )
    retention = (1 - drag) ** step
    # Gravity pulls towards the rest shape with the anchor's tilt removed, so the upright rest shape does not sag.
    untilted = compute_swing(rotations[..., 1], UP) @ rotations
    velocities = np.diff(origins, axis=0, prepend=2 * origins[:1] - origins[min(1, len(origins) - 1)])
    is_loop = (
        len(frames) > 2
        and np.allclose(rotations[0], rotations[-1], atol=_LOOP_TOLERANCE)
        and np.allclose(spheres[0], spheres[-1], atol=_LOOP_TOLERANCE)
    )
    settling = np.arange(-round(_SETTLING_SECONDS * frame_rate), 0) % (len(frames) - 1 if is_loop else 1)

    # Points are relative to the anchor's position, in world axes.
    points = rest_points @ rotations[0].T
    displacements = np.zeros_like(points)
    previous_velocity = velocities[0]
    is_deflected = np.zeros(lengths.shape[:2], bool)
    directions = np.empty((len(frames), *rest_directions.shape))
    for frame in (*settling, *range(len(frames))):
        rotation = rotations[frame]
        forces = (
            stiffness[..., None] * rest_directions @ rotation.T
            + gravity[..., None] * rest_directions @ untilted[frame].T
        )
        inertia = previous_velocity - velocities[frame] - (_AIR_DRAG * (1 - retention) * velocities[frame])[:, None]
        targets = (points + retention[..., None] * displacements + inertia)[:, 1:] + forces * step**2 / _REFERENCE_RATE
        targets[..., 1] = np.maximum(targets[..., 1], clearance - origins[frame, 1])  # the floor
        local_points = np.concatenate([roots[frame, :, None], targets], axis=1) @ rotation
        obstacles.set_spheres(spheres[frame] @ rotation)
        for level in range(lengths.shape[1]):
            start = local_points[:, level]
            free_direction = normalise_vectors(local_points[:, level + 1] - start)
            direction = obstacles.deflect_segments(level, start, free_direction)
            is_deflected[:, level] = np.vecdot(direction, free_direction) < 1 - 1e-6
            local_points[:, level + 1] = start + lengths[:, level] * direction
            directions[frame, :, level] = direction
        solved = local_points @ rotation.T
        displacements = solved - points
        # Contacts are inelastic, or a fast leg would fling the cloth.
        displacements[:, 1:] *= np.where(is_deflected, _CONTACT_RESTITUTION, 1)[..., None]
        points = solved
        previous_velocity = velocities[frame]
    if is_loop:
        directions -= np.multiply.outer(np.linspace(0, 1, len(frames)), directions[-1] - directions[0])
    swings = compute_swing(rest_directions, directions)
    frames[:, joints[:, :-1], :3, :3] = rotations[:, None, None] @ swings @ rest[joints[:, :-1], :3, :3]


def _sample_colliders(asset: Asset, chain: SpringChain, transforms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return sphere centres [..., S, 3] along the chain's capsules, and radii [S] that include the chain's own."""
    assert asset.skeleton is not None
    capsules = [asset.colliders[index] for index in chain.colliders]
    joints = np.repeat([asset.skeleton.names.index(each.joint) for each in capsules], _SPHERES_PER_CAPSULE).astype(int)
    centres = np.reshape([np.linspace(each.start, each.end, _SPHERES_PER_CAPSULE) for each in capsules], (-1, 3))
    matrices = transforms[..., joints, :3, :]
    radii = np.repeat([each.radius + chain.radius for each in capsules], _SPHERES_PER_CAPSULE)
    return rotate_vectors(matrices[..., :3], centres) + matrices[..., 3], radii


class _SphereCollision:
    def __init__(self, rest_points: np.ndarray, rest_spheres: np.ndarray, radii: np.ndarray) -> None:
        self.lengths = np.linalg.norm(np.diff(rest_points, axis=1), axis=2, keepdims=True)
        # Each sphere shrinks until the rest pose is free of contact.
        self.radii = np.minimum(radii, np.linalg.norm(rest_points[:, 1:, None] - rest_spheres, axis=-1))

    def set_spheres(self, spheres: np.ndarray) -> None:
        self.spheres = spheres

    def deflect_segments(self, level: int, starts: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Return unit `directions` [C, 3] that move each segment's end out of the spheres."""
        segments = directions * self.lengths[:, level]
        offsets = (starts + segments)[:, None] - self.spheres
        depths = (self.radii[:, level] - np.linalg.norm(offsets, axis=2)).clip(0)[..., None]
        weights = depths / (depths.sum(axis=1, keepdims=True) + 1e-9)
        return normalise_vectors(segments + (weights * depths * normalise_vectors(offsets)).sum(axis=1))


class _LegDrape:
    """In each chain's vertical plane, as complex numbers (depth + i radius), the legs are circles inside the chain."""

    def __init__(self, rest_points: np.ndarray, rest_spheres: np.ndarray, radii: np.ndarray) -> None:
        self.outward = normalise_vectors(rest_points[:, 0] * (1, 0, 1))
        self.sideways = np.cross(UP, self.outward)
        lengths = np.linalg.norm(np.diff(rest_points, axis=1), axis=2)
        self.remaining_lengths = lengths[:, ::-1].cumsum(axis=1)[:, ::-1] + _HEM_MARGIN
        self.rest_spheres = rest_spheres
        self.full_radii = self.rest_radii = radii
        # Near its rest position, each circle shrinks until the rest pose is free of contact.
        self.set_spheres(rest_spheres)
        nodes = self._project_points(rest_points.swapaxes(0, 1))
        clearances = np.array(
            [
                np.interp(circles.real, chain.real, chain.imag) - circles.imag
                for chain, circles in zip(nodes.T, self.circles, strict=True)
            ]
        )
        self.rest_radii = clearances.clip(0, radii)

    def set_spheres(self, spheres: np.ndarray) -> None:
        radial = self.outward @ spheres.T
        lateral = self.sideways @ spheres.T
        distances = np.hypot(radial, lateral)
        angles = (abs(np.arctan2(lateral, radial)) - np.interp(distances, *_SECTOR_CURVE)).clip(0)
        radial = distances * np.cos(angles)
        taut = distances / (np.cos(angles).clip(1e-6) + distances * np.sin(angles) / _SKIRT_HALF_WIDTH)
        self.circles = -spheres[:, 1] + 1j * np.minimum(radial, taut)
        growth = smoothstep(np.linalg.norm(spheres - self.rest_spheres, axis=1), 0, _GROWTH_DISTANCE)
        self.radii = self.rest_radii + growth * (self.full_radii + _CHORD_SAG * distances - self.rest_radii)

    def deflect_segments(self, level: int, starts: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Return unit `directions` [C, 3] rotated outward until each straightened chain clears the legs."""
        offsets = self.circles - self._project_points(starts)[:, None]
        distances = np.maximum(abs(offsets), self.radii)
        # The contact is at the tangent point, or at the hem if that is nearer.
        contacts = np.minimum(np.sqrt(distances**2 - self.radii**2) + 1e-6, self.remaining_lengths[:, level, None])
        cosines = (distances**2 + contacts**2 - self.radii**2) / (2 * distances * contacts)
        angles = np.angle(offsets)
        limits = np.where(
            (cosines < 1) & (angles < _MAX_DRAPE_RADIANS), angles + np.arccos(cosines.clip(-1, 1)), -np.pi
        )
        limit = limits.max(axis=1, initial=-np.pi).clip(max=_MAX_DRAPE_RADIANS)
        planar = self._project_points(directions)
        lateral = np.vecdot(directions, self.sideways) * np.where(limit > np.angle(planar), _LATERAL_RETENTION, 1)
        planar = np.sqrt((1 - lateral**2).clip(0)) * np.exp(1j * np.maximum(np.angle(planar), limit))
        return planar.imag[:, None] * self.outward - planar.real[:, None] * UP + lateral[:, None] * self.sideways

    def _project_points(self, points: np.ndarray) -> np.ndarray:
        return -points[..., 1] + 1j * np.vecdot(points, self.outward)
