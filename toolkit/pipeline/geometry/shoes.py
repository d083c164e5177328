"""Reshapes each foot as a shoe: a flat sole, no arch and a toe box, or a raised heel."""

import numpy as np
from scipy import sparse
from scipy.spatial import ConvexHull

from exporters.vectors import normalise_vectors
from toolkit.body.model import load_body
from toolkit.geometry.image import sample_nearest
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.geometry.accessory import Accessory
from toolkit.pipeline.geometry.surface import SubmeshId, Surface
from toolkit.pipeline.preprocess.body_landmarks import ANKLES, HEELS, TOES
from toolkit.pipeline.preprocess.observation import Layer, Observation

_SHOE_HEIGHT_M = 0.1
_COLLAR_FADE_M = 0.04
_SOLE_SOURCE_HEIGHT_M = 0.04  # vertices below this are projected onto the ground
_TOE_BOX_HEIGHT_M = 0.034
_WELT_HEIGHT_M = 0.012  # of the sole's vertical wall
_TOE_BOX_TAPER = 0.32  # fraction of the foot's width
_TOE_CLEARANCE_M = 0.004
_TOE_SPRING_M = 0.004  # the lift of the sole's tip
_TOE_SPRING_LENGTH_M = 0.07
_MEDIAL_AXIS_INSET_M = 0.04  # from the heel and from the toe
_MEDIAL_AXIS_HEIGHTS_M = (0.04, 0.01)  # at the heel and at the toe
_ITERATIONS = 3  # of projection onto the hull, then smoothing
_SMOOTHING_STEPS = 2
_SMOOTHING_STEP = 0.5
# Soles
_SOLE_COLUMN_COUNT = 29
_SOLE_PLANE_COUNT = 24
_SOLE_HEIGHTS_M = (0.022, 0.013)  # at the heel and at the toe
_SOLE_PROFILE = np.array(
    [(-0.008, 1.05), (0.001, 1), (0.0015, 0.5), (0.001, 0), (-0.01, 0)]
)  # metres outwards; relative height
# Heels
_MIN_HEEL_DROP_M = 0.075  # in the photo, from each heel's landmark down to its toes'; a flat shoe's is about 0.065
_HEEL_HEIGHT_M = 0.06
_BALL_FRACTION = 0.68  # of the foot's length, from the back
_HEEL_SEAT_FRACTION = 0.2
_SHORTENING = 0.14  # of a pitched foot's length
_CALF_HEIGHT_M = 0.45  # below this the shin is shortened, so that the stature is kept
_HEEL_BLOCK_FRACTION = 0.2
_HEEL_BLOCK_SOURCE_HEIGHT_M = 0.012
_HEEL_BLOCK_TAPER = 0.55


def apply_shoe_hull(vertices: np.ndarray, shoe_weights: np.ndarray, average: sparse.csr_array) -> np.ndarray:
    """Return the body's `vertices` [V, 3] blended, by `shoe_weights` [V], onto a convex shoe around each foot.

    `average` [V, V] gives each vertex the mean of its neighbours.
    """
    result = vertices.copy()
    for side in (1, -1):
        indices = np.flatnonzero((vertices[:, 1] < _SHOE_HEIGHT_M) & (side * vertices[:, 0] > 0))
        foot = vertices[indices]
        x, y, z = foot.T
        clearance = _TOE_CLEARANCE_M * smoothstep(z, z.min(), z.max())
        spring = _TOE_SPRING_M * ((z - z.max()) / _TOE_SPRING_LENGTH_M + 1).clip(0) ** 2
        sole = np.column_stack([x, spring, z + clearance])[y < _SOLE_SOURCE_HEIGHT_M]
        welt = sole + np.array([0, _WELT_HEIGHT_M, 0])
        toe_box = np.column_stack([x + _TOE_BOX_TAPER * (x.mean() - x), y.clip(_TOE_BOX_HEIGHT_M), z - clearance / 2])
        planes = ConvexHull(np.concatenate([foot[y > spring], sole, welt, toe_box])).equations
        axis_range = z.min() + _MEDIAL_AXIS_INSET_M, z.max() - _MEDIAL_AXIS_INSET_M
        axis_line = np.polyfit(z, x, 1)
        weights = (shoe_weights[indices] * smoothstep(y, _SHOE_HEIGHT_M, _SHOE_HEIGHT_M - _COLLAR_FADE_M))[:, None]
        neighbours = average[indices]
        for iteration in range(_ITERATIONS):
            # Rays from the medial axis preserve the order of neighbouring vertices.
            axis_z = result[indices, 2].clip(*axis_range)
            axis_y = np.interp(axis_z, axis_range, _MEDIAL_AXIS_HEIGHTS_M)
            origins = np.column_stack([np.polyval(axis_line, axis_z), axis_y, axis_z])
            rays = normalise_vectors(result[indices] - origins)
            distances = (-(origins @ planes[:, :3].T + planes[:, 3]) / (rays @ planes[:, :3].T).clip(1e-6)).min(axis=1)
            result[indices] = foot + weights * (origins + rays * distances[:, None] - foot)
            # The last pass only rounds the sole's edge, from which flat splats would protrude.
            for _ in range(_SMOOTHING_STEPS * (1 if iteration == _ITERATIONS - 1 else 4)):
                result[indices] += _SMOOTHING_STEP * weights * (neighbours @ result - result[indices])
    return result


def build_soles(surface: Surface) -> Accessory:
    """Return a wall around the base of each flat shoe of `surface`, which gives it a sole with a sharp edge."""
    x = surface.pad_body_values(load_body().vertices[:, 0])
    y = surface.vertices[:, 1]
    supports = surface.pad_body_values(load_body().vertices[:, 1] < _SOLE_HEIGHTS_M[0]) > 0
    angles = np.linspace(-np.pi, np.pi, _SOLE_COLUMN_COUNT)
    plane_angles = np.linspace(-np.pi, np.pi, _SOLE_PLANE_COUNT, endpoint=False)
    patches = []
    for side in (1, -1):
        on_foot = supports & (side * x > 0)
        points = surface.vertices[on_foot, ::2]
        # In these axes the foot is round, so the columns are about evenly spaced on it.
        centre = (points.min(axis=0) + points.max(axis=0)) / 2
        axes = np.linalg.cholesky(np.cov(points.T))
        extents = ((points - centre) @ np.linalg.inv(axes).T @ (np.sin(plane_angles), np.cos(plane_angles))).max(axis=0)
        radii = (extents / np.cos(angles[:, None] - plane_angles).clip(1e-3)).min(axis=1)
        directions = np.column_stack([np.sin(angles), np.cos(angles)])
        outline = centre + radii[:, None] * directions @ axes.T
        normals = normalise_vectors(directions @ np.linalg.inv(axes))
        heights = np.interp(np.cos(angles), (-1, 1), _SOLE_HEIGHTS_M)
        offsets, fractions = _SOLE_PROFILE.T
        ring_x, ring_z = np.moveaxis(outline + offsets[:, None, None] * normals, 2, 0)
        patches.append(np.dstack([ring_x, y[on_foot].min() + np.outer(fractions, heights), ring_z]))
    return Accessory(SubmeshId.SOLES, np.array(patches), supports)


def detect_heels(observation: Observation, px_per_metre: float) -> bool:
    """Return whether both feet are steeply pitched, in shoes that leave the instep bare.

    Closed shoes are never taken for heels: from the front they look like flat shoes under a raised camera.
    """
    ankles, heels, toes = (observation.landmarks.body[indices] for indices in (ANKLES, HEELS, TOES))
    layers = sample_nearest(observation.layer, np.linspace(ankles, toes, 10).reshape(-1, 2))
    has_bare_instep = (layers == Layer.SKIN).mean() > 0.4 and (layers == Layer.SHOES).any()
    return bool(has_bare_instep and (toes - heels)[:, 1].min() > _MIN_HEEL_DROP_M * px_per_metre)


def apply_heels(vertices: np.ndarray) -> np.ndarray:
    """Return the body's `vertices` [V, 3] with each foot pitched onto its ball, over a tapered heel."""
    result = vertices.copy()
    for side in (1, -1):
        indices = np.flatnonzero((vertices[:, 1] < _CALF_HEIGHT_M) & (side * vertices[:, 0] > 0))
        x, y, z = vertices[indices].T
        back = z[y < _SHOE_HEIGHT_M].min()
        length = z[y < _SHOE_HEIGHT_M].max() - back
        fractions = (z - back) / length
        on_foot = smoothstep(y, _SHOE_HEIGHT_M + _COLLAR_FADE_M, _SHOE_HEIGHT_M - _COLLAR_FADE_M)
        lift = 1 - on_foot * smoothstep(fractions, _HEEL_SEAT_FRACTION, _BALL_FRACTION)
        leg = np.column_stack(
            [
                x,
                y + _HEEL_HEIGHT_M * lift * (1 - y / _CALF_HEIGHT_M),
                z - _SHORTENING * length * on_foot * (fractions - _HEEL_SEAT_FRACTION).clip(0),
            ]
        )
        block = (y < y.min() + _HEEL_BLOCK_SOURCE_HEIGHT_M) & (fractions < _HEEL_BLOCK_FRACTION)
        centre = leg[block].mean(axis=0)
        leg[block] = centre + (1 - _HEEL_BLOCK_TAPER) * (leg[block] - centre)
        leg[block, 1] = y[block]
        result[indices] = leg
    return result
