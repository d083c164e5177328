"""Finds the front edges of an open jacket or coat."""

import numpy as np

from toolkit.body.skeleton import JOINT_INDEX
from toolkit.pipeline.geometry.edge_fitting import EdgeCosts, evaluate_curve
from toolkit.pipeline.geometry.label_samples import LabelSamples
from toolkit.pipeline.geometry.surface import Surface

# The opening's chart: height, and arc length from the middle of the front
_TORSO_RADIUS_M = 0.14
_BELOW_HIPS_M = 0.3
_ROW_COUNT = 32
_ARC_RANGE_M = (-0.06, 0.2)
_CLOSED_OVERLAP_M = 0.03
_STIFFNESS = 0.4
_MIN_ROW_COVERAGE = 0.15


def fit_opening(surface: Surface, joints: np.ndarray, samples: LabelSamples, votes: np.ndarray) -> np.ndarray:
    """Return signed metres [V] to the front edges of a jacket. `votes` [N] are positive on it, negative beneath it."""
    x, y, z = (surface.vertices - joints[JOINT_INDEX["Spine"]] * (0, 0, 1)).T
    bottom = joints[JOINT_INDEX["LeftUpLeg"], 1] - _BELOW_HIPS_M
    rows = (y - bottom) / (joints[JOINT_INDEX["Neck"], 1] - bottom)
    sample_arcs = _TORSO_RADIUS_M * np.arctan2(samples.interpolate_values(x), samples.interpolate_values(z))
    sample_rows = samples.interpolate_values(rows)
    # Below the hem nothing is labelled as the jacket, which is no evidence of an opening.
    bins = (sample_rows.clip(0, 1) * _ROW_COUNT).astype(int)
    votes = votes * ~samples.on_arm
    votes = votes * (np.bincount(bins, votes > 0) > _MIN_ROW_COVERAGE * np.bincount(bins, votes != 0))[bins]
    sides = []
    for sign in (1, -1):
        side_votes = votes * ((sign * sample_arcs > 0) | (votes < 0))
        costs = EdgeCosts.from_samples(sign * sample_arcs, sample_rows, side_votes, _ARC_RANGE_M, _ROW_COUNT)
        curve = costs.fit_curve(costs.fit_level(-_CLOSED_OVERLAP_M), _STIFFNESS, closed=False)
        sides.append(sign * _TORSO_RADIUS_M * np.arctan2(x, z) - evaluate_curve(curve, rows, closed=False))
    return np.maximum(*sides)
