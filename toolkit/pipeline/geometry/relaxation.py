"""Derives the rest shape from the surface that matches the photo.

The matched surface contains the swing of a skirt, the creases of one pose and the fit's errors. In any other pose these
are artefacts, so the rest shape keeps the volume and is otherwise symmetrised and smoothed.
"""

from dataclasses import replace

import numpy as np

from exporters.meshes import compute_vertex_normals
from exporters.vectors import normalise_vectors
from toolkit.body.skeleton import JOINT_INDEX, SIDES
from toolkit.geometry.mesh import build_averaging_matrix
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.fit import BodyFit
from toolkit.pipeline.geometry.regions import get_region_masks
from toolkit.pipeline.geometry.surface import Surface
from toolkit.pipeline.preprocess.observation import Limb

_MIRROR_X = np.array([-1, 1, 1])
_SMALLER_SIDE_BIAS = 0.3  # added to the weight, 0.5, of the side with the smaller offset
_SMALLER_SIDE_SCALE_M = 0.02
_MAX_CLOTH_ASYMMETRY_M = 0.008
_MAX_HAIR_ASYMMETRY_M = 0.02
_MAX_TORSO_OFFSET_M = 0.045
_THIGH_HEIGHT_EDGES_M = (0.45, 0.6)
_MAX_SEATED_THIGH_COSINE = 0.75  # from the vertical
_SEATED_SMOOTHING_ITERATIONS = 60
_FACE_BLEND_WEIGHTS = (0.7, 0.3)  # of a vertex's own offset and of its mirror image's
_FOOT_DAMPING_XYZ = (0.6, 0.95, 0.8)


def relax_surface(matched: Surface, symmetric_vertices: np.ndarray, exposed_feet: np.ndarray, fit: BodyFit) -> Surface:
    """Return the rest shape. `symmetric_vertices` [V, 3] is the shape of `matched` before silhouette fitting."""
    regions = get_region_masks()
    offsets = matched.vertices - symmetric_vertices
    mirrored = offsets[matched.mirror_indices] * _MIRROR_X
    # Of two mirrored offsets, the smaller is more likely to be cloth at rest.
    excess = np.einsum("vi,vi->v", offsets - mirrored, compute_vertex_normals(symmetric_vertices, matched.triangles))
    average = build_averaging_matrix(matched.triangles, len(offsets))
    mirror_weights = 0.5 + _SMALLER_SIDE_BIAS * np.tanh(average @ (average @ excess) / _SMALLER_SIDE_SCALE_M)
    relaxed = offsets + mirror_weights[:, None] * (mirrored - offsets)
    limits = (_MAX_CLOTH_ASYMMETRY_M + (_MAX_HAIR_ASYMMETRY_M - _MAX_CLOTH_ASYMMETRY_M) * matched.head_weights)[:, None]
    asymmetry = offsets - relaxed
    relaxed += asymmetry * limits / np.hypot(limits, np.linalg.norm(asymmetry, axis=1, keepdims=True))
    # A soft limit returns a jacket that was blown open to the body.
    above_knees = smoothstep(symmetric_vertices[:, 1], *_THIGH_HEIGHT_EDGES_M)
    torso = matched.torso_and_leg_weights * matched.is_body * above_knees
    relaxed /= np.hypot(1, torso * np.linalg.norm(relaxed, axis=1) / _MAX_TORSO_OFFSET_M)[:, None]
    for _ in range(4):
        relaxed = (relaxed + average @ relaxed) / 2
    # A seated person's legs overlap each other and the seat, so their silhouette is unreliable.
    hips, knees = (fit.joint_to_world[[JOINT_INDEX[side + name] for side in SIDES], :3, 3] for name in ("UpLeg", "Leg"))
    if normalise_vectors(hips - knees)[:, 1].max() < _MAX_SEATED_THIGH_COSINE:
        legs = (matched.limb_weights[:, Limb.LEFT_LEG :].sum(axis=1) * matched.is_body)[:, None]
        for _ in range(_SEATED_SMOOTHING_ITERATIONS):
            relaxed += legs * (average @ relaxed - relaxed)
    face = matched.pad_body_values(regions.face)[:, None]
    relaxed = (1 - face) * relaxed + face * (_FACE_BLEND_WEIGHTS[0] * offsets + _FACE_BLEND_WEIGHTS[1] * mirrored)
    # Feet are foreshortened and fitted loosely, so their silhouette is unreliable. Soles must stay flat.
    relaxed *= 1 - matched.pad_body_values(exposed_feet)[:, None] * _FOOT_DAMPING_XYZ
    return replace(matched, vertices=symmetric_vertices + relaxed)
