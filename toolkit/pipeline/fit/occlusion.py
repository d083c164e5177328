"""The fit's occlusion term. The limb labels give the depth order of a hand on a thigh, or of crossed legs."""

from functools import cache

import numpy as np

from toolkit.body.model import load_body
from toolkit.geometry.image import sample_nearest
from toolkit.geometry.raster import rasterise_projected
from toolkit.pipeline.fit.kinematics import SHAPE, PosedBody, SkinnedPoints
from toolkit.pipeline.fit.least_squares import (
    Term,
    ViewFrame,
    compute_cauchy_weights,
    concatenate_terms,
    linearise_depths,
)
from toolkit.pipeline.fit.silhouette import compute_limb_weights
from toolkit.pipeline.preprocess.observation import Limb

_LIMB_GROUPS = (
    (Limb.LEFT_ARM, Limb.LEFT_HAND),
    (Limb.RIGHT_ARM, Limb.RIGHT_HAND),
    (Limb.LEFT_LEG,),
    (Limb.RIGHT_LEG,),
)
_PX_PER_METRE = 60  # of the depth maps; each pixel is one residual
_CLEARANCE_M = 0.035
_DEPTH_STD_M = 0.03
_OUTLIER_STDS = 2
_LIMB_WEIGHT_TOLERANCE = 0.02  # triangles with a weight further than this from 0 and 1 belong to neither part
_MIN_VISIBLE_HAND_FRACTION = 0.3  # below it, the hand is in a pocket or behind the back


def compute_occlusion_term(posed: PosedBody, limb_labels: np.ndarray, view: ViewFrame) -> Term:
    """Penalise each arm or leg for lying behind the body where `limb_labels` [H, W] shows it, or before the head."""
    body = posed.body
    pixels, depths = view.camera.project(posed.vertices)
    scale = _PX_PER_METRE * float(np.median(depths)) / view.camera.focal_px
    camera = view.camera.scale_image(scale)
    limb_weights, partitions = _partition_body()
    terms = [Term(np.zeros(0), np.zeros((0, SHAPE.start + body.shape_count)))]
    for group, (limb_triangles, other_triangles) in zip(_LIMB_GROUPS, partitions, strict=True):
        limb, other = (
            rasterise_projected(pixels * scale, depths, triangles, camera.width, camera.height)
            for triangles in (limb_triangles, other_triangles)
        )
        overlap = np.nonzero(limb.covered & other.covered)
        labels = sample_nearest(limb_labels, (np.column_stack(overlap[::-1]) + 0.5) / scale)
        limb_vertices = limb_triangles[limb.triangle[overlap], 0]
        other_vertices = other_triangles[other.triangle[overlap], 0]
        # 1 where the limb must be in front, -1 where behind. A torso label is too often a sleeve to give -1.
        signs = np.isin(labels, group) * 1 - (labels == Limb.HEAD)
        if len(group) == 2:
            is_hand = limb_weights[limb_vertices, group[1]] > 0.5
            if (labels[is_hand] == group[1]).sum() < _MIN_VISIBLE_HAND_FRACTION * is_hand.sum():
                signs -= is_hand & np.isin(labels, (Limb.TORSO, Limb.LEFT_LEG, Limb.RIGHT_LEG))
        is_violated = signs * (limb.depth[overlap] - other.depth[overlap]) + _CLEARANCE_M * (signs > 0) > 0
        if not is_violated.any():
            continue
        signs = signs[is_violated]
        (limb_depths, limb_jacobian), (other_depths, other_jacobian) = (
            linearise_depths(posed, SkinnedPoints.from_vertices(body, vertices[is_violated]), view)
            for vertices in (limb_vertices, other_vertices)
        )
        residuals = (signs * (limb_depths - other_depths) + _CLEARANCE_M * (signs > 0)).clip(0)
        term = Term(residuals, (limb_jacobian - other_jacobian) * signs[:, None])
        terms.append(term.apply_weights(compute_cauchy_weights(residuals / _DEPTH_STD_M, _OUTLIER_STDS) / _DEPTH_STD_M))
    return concatenate_terms(terms)


@cache
def _partition_body() -> tuple[np.ndarray, list[tuple[np.ndarray, np.ndarray]]]:
    """Return the body's limb weights [V, len(Limb)] and, for each limb group, its triangles and those of the rest."""
    body = load_body()
    limb_weights = compute_limb_weights(body.skin)
    group_weights = [limb_weights[:, group].sum(axis=1)[body.triangles[:, 0]] for group in _LIMB_GROUPS]
    return limb_weights, [
        (body.triangles[weights > 1 - _LIMB_WEIGHT_TOLERANCE], body.triangles[weights < _LIMB_WEIGHT_TOLERANCE])
        for weights in group_weights
    ]
