"""The fit's landmark, joint-estimate, prior and silhouette terms."""

import numpy as np
from scipy.spatial.transform import Rotation

from toolkit.body.skeleton import BODY_JOINT_COUNT, JOINT_INDEX, PARENTS
from toolkit.geometry.camera import Camera
from toolkit.pipeline.fit.joint_limits import ANGLE_STDS, MAX_ANGLES, MEAN_ANGLES, MIN_ANGLES
from toolkit.pipeline.fit.keypoints import Keypoints
from toolkit.pipeline.fit.kinematics import POSE, SHAPE, PosedBody, SkinnedPoints
from toolkit.pipeline.fit.least_squares import (
    Term,
    ViewFrame,
    compute_cauchy_weights,
    concatenate_terms,
    linearise_depths,
)
from toolkit.pipeline.fit.silhouette import MatteContour, SilhouetteVertices, compute_limb_weights
from toolkit.pipeline.preprocess.observation import JointEstimate, Material

# The mean and the standard deviation of the distance from the body to the matte's contour, in metres.
_GARMENT_OFFSETS = {
    Material.SKIN: (0.0, 0.008),
    Material.HAIR: (0.012, 0.04),
    Material.TOP: (0.012, 0.028),
    Material.TROUSERS: (0.010, 0.025),
    Material.SHOES: (0.008, 0.012),
    Material.SKIRT: (0.010, 0.3),
}
_OFFSET_MEANS, _OFFSET_STDS = np.array([_GARMENT_OFFSETS.get(material, (0.0, 1.0)) for material in Material]).T
_PENETRATION_STD_M = 0.008  # of the body through the contour
_PENETRATION_CELL_M = 0.015  # one residual a cell, or the finely meshed fingers and ears would dominate
_MIN_DEPTH_STD_M = 0.015
_LIMIT_STD = np.radians(2)
_ROTATION_STD = np.radians(14)
# The scales of the Cauchy losses.
_OUTLIER_STDS = 2
_OUTLIER_MISMATCH_M = 0.06
_OUTLIER_PENETRATION_M = 0.02


def compute_landmark_term(posed: PosedBody, keypoints: Keypoints, view: ViewFrame, outlier_stds: float) -> Term:
    """Return the reprojection errors and relative depths. `outlier_stds` is the scale of their Cauchy loss."""
    camera = view.camera
    pixels, depths = camera.project(posed.compute_positions(keypoints.points))
    errors = (pixels - keypoints.pixels) * (depths / camera.focal_px)[:, None]
    weights = compute_cauchy_weights(np.linalg.norm(errors, axis=1) / keypoints.stds, outlier_stds) / keypoints.stds
    terms = []
    for residuals, image_axis in zip(errors.T, np.eye(2), strict=True):
        jacobian = posed.compute_jacobian(keypoints.points, _unproject_directions(camera, pixels, image_axis))
        terms.append(Term(residuals, jacobian).apply_weights(weights))
    metres_per_px = np.median(depths) / camera.focal_px
    for part in keypoints.relative_depths:
        part_depths, jacobian = linearise_depths(posed, part.points, view)
        residuals = part_depths - part.depths_px * metres_per_px
        terms.append(Term(residuals - residuals.mean(), jacobian - jacobian.mean(axis=0)).apply_weights(1 / part.std))
    return concatenate_terms(terms)


def compute_estimate_term(posed: PosedBody, estimate: JointEstimate, view: ViewFrame) -> Term:
    """Return the differences from `estimate` in the joints' depths and rotations, which the image does not give."""
    joints = np.arange(BODY_JOINT_COUNT)
    depths, jacobian = linearise_depths(posed, SkinnedPoints.from_joints(posed.body, joints), view)
    hips = [JOINT_INDEX["LeftUpLeg"], JOINT_INDEX["RightUpLeg"]]
    residuals = depths - depths[hips].mean() - estimate.positions[:, 2]
    jacobian = jacobian - jacobian[hips].mean(axis=0)
    depth_weights = 1 / estimate.sigmas[:, 2].clip(_MIN_DEPTH_STD_M)
    parents = PARENTS[joints[1:]]
    bone_term = Term(residuals[1:] - residuals[parents], jacobian[1:] - jacobian[parents])

    targets = view.frame_to_world @ estimate.rotations
    rotation_errors = Rotation.from_matrix(posed.joint_to_world[joints, :3, :3] @ targets.mT).as_rotvec()
    rotation_jacobian = np.zeros((rotation_errors.size, jacobian.shape[1]))
    rotation_jacobian[:, POSE] = posed.compute_rotation_jacobian(joints).reshape(rotation_errors.size, -1)
    rotation_weights = compute_cauchy_weights(np.linalg.norm(rotation_errors, axis=1) / _ROTATION_STD, _OUTLIER_STDS)
    return concatenate_terms(
        [
            Term(residuals, jacobian).apply_weights(depth_weights),
            bone_term.apply_weights(depth_weights[1:]),
            Term(rotation_errors.ravel(), rotation_jacobian).apply_weights(rotation_weights.repeat(3) / _ROTATION_STD),
        ]
    )


def compute_prior_term(parameters: np.ndarray, shape_std: float) -> Term:
    """Return Gaussian priors on the pose and the shape, and a penalty beyond the joint limits."""
    pose = parameters[POSE]
    identity = np.eye(len(parameters))
    excess = pose - pose.clip(MIN_ANGLES, MAX_ANGLES)
    return concatenate_terms(
        [
            Term(pose - MEAN_ANGLES, identity[POSE]).apply_weights(1 / ANGLE_STDS),
            Term(excess[excess != 0], identity[POSE][excess != 0]).apply_weights(1 / _LIMIT_STD),
            Term(parameters[SHAPE], identity[SHAPE]).apply_weights(1 / shape_std),
        ]
    )


def compute_silhouette_term(posed: PosedBody, contour: MatteContour, camera: Camera, outlier_factor: float) -> Term:
    """Return the errors of a body that should fill the matte up to its garment offsets, and stay inside it.

    `outlier_factor` multiplies the Cauchy scales. Above 1, the contour can move a limb away from a wrong landmark.
    """
    body = posed.body
    silhouette = SilhouetteVertices.from_surface(
        posed.vertices, body.triangles, compute_limb_weights(body.skin), camera
    )

    def compute_jacobian(indices: np.ndarray, image_directions: np.ndarray) -> np.ndarray:
        directions = _unproject_directions(camera, silhouette.pixels[indices], image_directions)
        return posed.compute_jacobian(SkinnedPoints.from_vertices(body, silhouette.vertices[indices]), directions)

    nearest, mismatches = silhouette.match_contour(contour)
    offsets = np.vecdot(contour.pixels - silhouette.pixels[nearest], contour.normals) / silhouette.px_per_metre
    residuals = _OFFSET_MEANS[contour.material] - offsets
    stds = np.where(offsets < 0, _PENETRATION_STD_M, _OFFSET_STDS[contour.material])
    weights = compute_cauchy_weights(residuals / stds, _OUTLIER_STDS * outlier_factor) / stds
    weights *= compute_cauchy_weights(mismatches, _OUTLIER_MISMATCH_M * outlier_factor)
    offset_term = Term(residuals, compute_jacobian(nearest, contour.normals)).apply_weights(weights)

    distances, normals = contour.sample_signed_distance(silhouette.pixels)
    cells = silhouette.pixels / silhouette.px_per_metre // _PENETRATION_CELL_M
    _, sampled = np.unique(cells @ (1, 1j), return_index=True)
    outside = sampled[distances[sampled] > 0]
    penetrations = distances[outside] / silhouette.px_per_metre
    weights = compute_cauchy_weights(penetrations, _OUTLIER_PENETRATION_M * outlier_factor) / _PENETRATION_STD_M
    penetration_term = Term(penetrations, compute_jacobian(outside, normals[outside])).apply_weights(weights)
    return concatenate_terms([offset_term, penetration_term])


def _unproject_directions(camera: Camera, pixels: np.ndarray, image_directions: np.ndarray) -> np.ndarray:
    """Return world vectors [N, 3] that, dotted with a point's motion, give its motion along `image_directions`."""
    directions = np.broadcast_to(image_directions, pixels.shape)
    depth_components = -np.vecdot(directions, pixels - camera.principal_xy) / camera.focal_px
    return np.column_stack([directions, depth_components]) @ camera.world_to_camera[:3, :3]
