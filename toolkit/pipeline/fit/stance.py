"""The fit's stance terms: a standing person has both feet on one floor, and is balanced over them.

From a raised camera, a foot that is further back is higher in the image, so the floor gives the feet their depths.
A frontal photo does not show how far the body leans, so balance gives the other joints theirs.
"""

import numpy as np

from exporters.vectors import normalise_vectors
from toolkit.body.skeleton import JOINT_INDEX, SIDES
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.fit.kinematics import PosedBody, SkinnedPoints
from toolkit.pipeline.fit.least_squares import Term, ViewFrame, compute_cauchy_weights, concatenate_terms
from toolkit.pipeline.preprocess.observation import JointEstimate

# Lengths are in metres.
_SOLE_OFFSETS = {"ToeBase": (0.0, -0.025, 0.0), "Foot": (0.0, -0.075, -0.02)}  # under the ball and the heel
# Differences of the soles' heights: between the two balls, then between each ball and its heel.
_DIFFERENCE_MATRIX = np.array([(1, -1, 0, 0), (1, 0, -1, 0), (0, 1, 0, -1)])
_DIFFERENCE_STDS = np.array([0.003, 0.006, 0.006])
_OUTLIER_DIFFERENCE = 0.02  # a raised heel is an outlier
# The ranges over which the term fades in.
_ANKLE_HEIGHT_RANGE = (-0.68, -0.76)  # of the higher ankle, from the hips
_ANKLE_DIFFERENCE_RANGE = (0.1, 0.05)
# In quiet standing the centre of mass is over the middle of the feet, and the knees are slightly flexed.
_AHEAD_OF_ANKLES = {("LeftLeg", "RightLeg"): 0.07, ("LeftUpLeg", "RightUpLeg"): 0.055, ("Neck", "Neck"): 0.045}
_BALANCE_STD = 0.006
_BALANCE_OUTLIER = 0.08


def compute_stance_term(posed: PosedBody, estimate: JointEstimate, view: ViewFrame) -> Term:
    """Return the floor and balance residuals, weighted by how clearly `estimate` is standing."""
    heights = estimate.positions[[JOINT_INDEX["LeftFoot"], JOINT_INDEX["RightFoot"]]] @ estimate.up
    standing = smoothstep(heights.max(), *_ANKLE_HEIGHT_RANGE) * smoothstep(np.ptp(heights), *_ANKLE_DIFFERENCE_RANGE)
    up = view.frame_to_world @ estimate.up
    terms = [_compute_floor_term(posed, up), _compute_balance_term(posed, up, view.frame_to_world[:, 2])]
    return concatenate_terms(terms).apply_weights(standing)


def _compute_floor_term(posed: PosedBody, up: np.ndarray) -> Term:
    """Return the differences in height between the soles."""
    joints = np.array([JOINT_INDEX[side + name] for name in _SOLE_OFFSETS for side in SIDES])
    soles = SkinnedPoints.from_joints(posed.body, joints, np.repeat(list(_SOLE_OFFSETS.values()), 2, axis=0))
    residuals = _DIFFERENCE_MATRIX @ posed.compute_positions(soles) @ up
    jacobian = _DIFFERENCE_MATRIX @ posed.compute_jacobian(soles, np.tile(up, (len(joints), 1)))
    weights = compute_cauchy_weights(residuals, _OUTLIER_DIFFERENCE) / _DIFFERENCE_STDS
    return Term(residuals, jacobian).apply_weights(weights)


def _compute_balance_term(posed: PosedBody, up: np.ndarray, view_direction: np.ndarray) -> Term:
    """Return how far the knees, hips and neck are from their standing positions in front of the ankles."""
    joints = np.array([JOINT_INDEX[name] for pair in (("LeftFoot", "RightFoot"), *_AHEAD_OF_ANKLES) for name in pair])
    points = SkinnedPoints.from_joints(posed.body, joints)
    forward = normalise_vectors(np.cross(posed.joint_to_world[0, :3, 0], up))
    differences = np.kron(np.c_[-np.ones(len(_AHEAD_OF_ANKLES)), np.eye(len(_AHEAD_OF_ANKLES))], (0.5, 0.5))
    residuals = differences @ posed.compute_positions(points) @ forward - list(_AHEAD_OF_ANKLES.values())
    jacobian = differences @ posed.compute_jacobian(points, np.tile(forward, (len(joints), 1)))
    # From the side, the photo itself shows the lean.
    frontal = np.dot(forward, view_direction) ** 2
    weights = frontal * compute_cauchy_weights(residuals, _BALANCE_OUTLIER)
    return Term(residuals, jacobian).apply_weights(weights / _BALANCE_STD)
