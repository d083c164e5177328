"""Cloth under tension spans the body's concavities: the small of the back, the seat, the backs of the knees."""

import numpy as np
from scipy.ndimage import map_coordinates

from exporters.vectors import normalise_vectors
from toolkit.body.skeleton import JOINT_INDEX, SIDES
from toolkit.geometry.mesh import build_averaging_matrix
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.geometry.grid_mesh import compute_hull_radii
from toolkit.pipeline.geometry.surface import Surface
from toolkit.pipeline.preprocess.observation import Limb

_ROW_COUNT = 24
_COLUMN_COUNT = 48
_BRIDGE_ITERATIONS = 80
_MAX_OFFSET_M = 0.05
_END_FADE_M = 0.06
_PART_WEIGHT_EDGES = (0.5, 0.9)
_TORSO_BELOW_HIPS_M = 0.1
_CROTCH_RADIUS_EDGES_M = (0.11, 0.04)
_CROTCH_ITERATIONS = 6
_ANKLE_MARGIN_M = 0.03
_ARMPIT_MARGIN_M = 0.1
_COVERING_HALF_WIDTH_M = 0.1
_COVERING_RANGE_M = (0.2, -0.18)  # from the head joint
_COVERING_ITERATIONS = 4
# Fractions of the concavities along a part's axis that the cloth spans
_TOP_TENSION = 0.85
_TROUSER_TENSION = 0.6
_SLEEVE_TENSION = 0.7
_COVERING_TENSION = 0.6


def drape_cloth(body: Surface, joints: np.ndarray, cloth: np.ndarray, top: np.ndarray) -> Surface:
    """Move the covered vertices of `body` outwards, towards the convex hull of the torso, each leg and each arm.

    `joints` [52, 3] are in the A-pose. `cloth` and `top` [V] are the weights of any garment, and of a top.
    """
    for side, sign in zip(SIDES, (1, -1), strict=True):
        hip, ankle, shoulder, wrist = (joints[JOINT_INDEX[side + name]] for name in ("UpLeg", "Foot", "Arm", "Hand"))
        leg = body.torso_and_leg_weights * smoothstep(sign * body.vertices[:, 0], 0, 0.02)
        arm = body.limb_weights[:, Limb[f"{side.upper()}_ARM"]]
        armpit = shoulder + _ARMPIT_MARGIN_M * normalise_vectors(wrist - shoulder)
        offsets = _compute_hull_offsets(body, leg, hip, ankle + np.array([0, _ANKLE_MARGIN_M, 0]), _TROUSER_TENSION)
        offsets += _compute_hull_offsets(body, arm, armpit, wrist, _SLEEVE_TENSION)
        body = body.displace_vertices(cloth[:, None] * offsets)
    axis_z = joints[JOINT_INDEX["Spine"], 2]
    shoulders = np.array([0, joints[JOINT_INDEX["LeftArm"], 1], axis_z])
    crotch = np.array([0, joints[JOINT_INDEX["LeftUpLeg"], 1] - _TORSO_BELOW_HIPS_M, axis_z])
    offsets = _compute_hull_offsets(body, body.torso_and_leg_weights, shoulders, crotch, _TOP_TENSION * top)
    body = body.displace_vertices(cloth[:, None] * offsets)
    # Radial offsets are discontinuous under the crotch, so it is smoothed into a saddle.
    x, y, _ = (body.vertices - crotch).T
    weights = (cloth * smoothstep(np.hypot(x, y), *_CROTCH_RADIUS_EDGES_M))[:, None]
    average = build_averaging_matrix(body.triangles, len(weights))
    for _ in range(_CROTCH_ITERATIONS):
        body = body.displace_vertices(weights * (average @ body.vertices - body.vertices))
    return body


def drape_head_covering(body: Surface, joints: np.ndarray, cloth: np.ndarray) -> Surface:
    """Move the vertices under a headscarf or a hood, by `cloth` [V], onto the hull of the skull and the shoulders."""
    head = joints[JOINT_INDEX["Head"]]
    above_chest = abs(body.vertices[:, 0]) < _COVERING_HALF_WIDTH_M
    supports = above_chest * np.where(body.head_weights > 0.5, smoothstep(cloth, 0, 0.1), 1)
    top, bottom = (head + np.array([0, height, 0]) for height in _COVERING_RANGE_M)
    offsets = _compute_hull_offsets(body, supports, top, bottom, _COVERING_TENSION)
    offsets *= cloth[:, None]
    average = build_averaging_matrix(body.triangles, len(cloth))
    for _ in range(_COVERING_ITERATIONS):  # the offsets fade towards the edges, which stay on the body
        offsets = cloth[:, None] * (average @ offsets)
    return body.displace_vertices(offsets)


def _compute_hull_offsets(
    body: Surface, part_weights: np.ndarray, start: np.ndarray, end: np.ndarray, tension: float | np.ndarray
) -> np.ndarray:
    """Return radial offsets [V, 3] onto convex cross-sections around the axis from `start` to `end`.

    `tension`, a scalar or [V], blends in the convex hull along the axis.
    """
    length = np.linalg.norm(start - end)
    axis = (start - end) / length
    sideways = normalise_vectors(np.cross(axis, (0, 0, 1)))
    frame = np.array([sideways, axis, np.cross(sideways, axis)])
    points = (body.vertices - end) @ frame.T
    heights = np.linspace(0, length, _ROW_COUNT)
    angles = np.linspace(-np.pi, np.pi, _COLUMN_COUNT + 1)
    radii = compute_hull_radii(points[part_weights > np.mean(_PART_WEIGHT_EDGES)], heights, angles)
    bridged = radii.copy()
    for _ in range(_BRIDGE_ITERATIONS):
        bridged[1:-1] = np.maximum(bridged[1:-1], (bridged[:-2] + bridged[2:]) / 2)
    x, y, z = points.T
    coordinates = [y / length * (_ROW_COUNT - 1), (np.arctan2(x, z) / np.pi + 1) * (_COLUMN_COUNT / 2)]
    ring, hull = (map_coordinates(values, coordinates, order=1, mode="nearest") for values in (radii, bridged))
    offsets = (ring + tension * (hull - ring) - np.hypot(x, z)).clip(0, _MAX_OFFSET_M)
    offsets *= smoothstep(part_weights, *_PART_WEIGHT_EDGES)
    offsets *= smoothstep(y, 0, _END_FADE_M) * smoothstep(y, length, length - _END_FADE_M)
    return offsets[:, None] * (normalise_vectors(points * (1, 0, 1)) @ frame)
