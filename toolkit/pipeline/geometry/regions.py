"""Soft per-vertex masks of the body mesh's regions. Constants are in metres on the mean shape, in the A-pose."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from toolkit.body.model import load_body
from toolkit.body.skeleton import JOINT_INDEX
from toolkit.geometry.mesh import build_adjacency_matrix, build_averaging_matrix
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.fit.silhouette import compute_limb_weights
from toolkit.pipeline.preprocess.observation import Limb

_SKULL_AXIS_Z = 0.045
_HEAD_HALF_WIDTH = 0.12
_EAR_CENTRE_YZ = (1.575, 0.04)
_EAR_RADII_YZ = (0.04, 0.03)
_EAR_MIN_X = 0.06
_EYE_CENTRE_XY = (0.029, 1.591)
_EYE_RADII_XY = (0.019, 0.011)
_FEATURE_CENTRE_XY = (0, 1.568)
_FEATURE_RADII_XY = (0.058, 0.056)
_FRAME_HEIGHTS = (1.558, 1.607)
_HAIRLINE_AZIMUTHS_DEG = (0, 35, 55, 75, 100, 118, 140, 180)  # from the nose
_HAIRLINE_HEIGHTS = (1.662, 1.66, 1.63, 1.6, 1.605, 1.555, 1.525, 1.515)
_SKIN_BANDS = ((1.562, 0.014), (1.625, 0.01))  # centre height and half width: cheeks and nose, then brow
# Smoothstep edges: where the mask is 0, then where it is 1.
_HEAD_EDGES = (1.465, 1.48)
_HAIRLINE_EDGES = (-0.008, 0.008)
_FOREHEAD_EDGES = (1.655, 1.63)
_FACE_AZIMUTH_EDGES_DEG = (75, 55)
_FACE_HEAD_WEIGHT_EDGES = (0.3, 0.7)  # skin weight
_SHIN_EDGES = (0.52, 0.48)
_FOOT_EDGES = (0.12, 0.08)
_SOLE_EDGES = (0.02, 0.006)
_HAND_SOURCE_M = 0.04  # beyond the wrist


@dataclass(frozen=True)
class RegionMasks:
    """Each mask is [V], in 0..1."""

    scalp: np.ndarray
    face: np.ndarray
    features: np.ndarray  # the ellipse around the eyes, nose and mouth
    cheeks: np.ndarray  # with the nose and brow: skin that neither hair nor a beard covers
    ears: np.ndarray
    around_eyes: np.ndarray  # where the frame of glasses may lie, without the eyes and the brows
    eyes: np.ndarray
    hands: np.ndarray
    shins: np.ndarray  # includes the feet
    feet: np.ndarray
    soles: np.ndarray


@cache
def get_region_masks() -> RegionMasks:
    """Return the masks of the shipped body mesh. They are cached and must not be modified."""
    body = load_body()
    limb_weights = compute_limb_weights(body.skin)
    x, y, z = body.vertices.T
    azimuths_deg = np.degrees(abs(np.arctan2(x, z - _SKULL_AXIS_Z)))
    head = smoothstep(y, *_HEAD_EDGES) * (abs(x) < _HEAD_HALF_WIDTH)
    ear_distances = np.hypot((y - _EAR_CENTRE_YZ[0]) / _EAR_RADII_YZ[0], (z - _EAR_CENTRE_YZ[1]) / _EAR_RADII_YZ[1])
    ears = head * (ear_distances < 1) * (abs(x) > _EAR_MIN_X)
    on_eyes = np.linalg.norm((np.c_[abs(x), y] - _EYE_CENTRE_XY) / _EYE_RADII_XY, axis=1) < 1
    hairline = np.interp(azimuths_deg, _HAIRLINE_AZIMUTHS_DEG, _HAIRLINE_HEIGHTS)
    face = smoothstep(limb_weights[:, Limb.HEAD], *_FACE_HEAD_WEIGHT_EDGES)
    face = face * smoothstep(azimuths_deg, *_FACE_AZIMUTH_EDGES_DEG) * smoothstep(y, *_FOREHEAD_EDGES)
    return RegionMasks(
        scalp=head * smoothstep(y - hairline, *_HAIRLINE_EDGES) * (1 - ears),
        face=face,
        features=face * smoothstep(np.hypot(*((np.c_[x, y] - _FEATURE_CENTRE_XY) / _FEATURE_RADII_XY).T), 1.2, 0.8),
        cheeks=face * np.any([abs(y - centre) < half_width for centre, half_width in _SKIN_BANDS], axis=0),
        ears=ears,
        around_eyes=head * (z > _SKULL_AXIS_Z) * (y > _FRAME_HEIGHTS[0]) * (y < _FRAME_HEIGHTS[1]) * ~on_eyes,
        eyes=face * on_eyes,
        hands=limb_weights[:, [Limb.LEFT_HAND, Limb.RIGHT_HAND]].sum(axis=1),
        shins=smoothstep(y, *_SHIN_EDGES),
        feet=smoothstep(y, *_FOOT_EDGES),
        soles=smoothstep(y, *_SOLE_EDGES),
    )


@cache
def get_geodesic_fields() -> tuple[np.ndarray, np.ndarray]:
    """Return approximate metres [V] along the body from the head, and from the nearer wrist (negative on the hand)."""
    body = load_body()
    adjacency = build_adjacency_matrix(body.triangles, len(body.vertices))
    # Edges to second neighbours make the graph distance nearly isotropic.
    starts, ends = (adjacency @ adjacency + adjacency).nonzero()
    graph = sparse.csr_array((np.linalg.norm(body.vertices[starts] - body.vertices[ends], axis=1), (starts, ends)))
    wrist, elbow = body.joints[[JOINT_INDEX["LeftHand"], JOINT_INDEX["LeftForeArm"]]]
    mirrored = np.column_stack([abs(body.vertices[:, 0]), body.vertices[:, 1:]])
    beyond_wrist = (mirrored - wrist) @ (wrist - elbow) / np.linalg.norm(wrist - elbow)
    on_hand = (get_region_masks().hands > 0.5) & (beyond_wrist > _HAND_SOURCE_M)
    on_head = compute_limb_weights(body.skin)[:, Limb.HEAD] > 0.8
    fields = np.column_stack([dijkstra(graph, indices=np.flatnonzero(m), min_only=True) for m in (on_head, on_hand)])
    average = build_averaging_matrix(body.triangles, len(body.vertices))
    for _ in range(2):
        fields = (fields + average @ fields) / 2
    return fields[:, 0], fields[:, 1] - _HAND_SOURCE_M
