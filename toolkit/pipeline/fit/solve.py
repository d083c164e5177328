"""Damped Gauss-Newton from the network's joint estimate: first to the landmarks, then also to the silhouette."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy.spatial.transform import Rotation

from exporters.threads import run_concurrently
from toolkit.body.model import Body, load_body
from toolkit.body.skeleton import BODY_JOINT_COUNT, JOINT_INDEX, PARENTS, SIDES
from toolkit.geometry.camera import Camera
from toolkit.pipeline.fit.joint_limits import MEAN_ANGLES
from toolkit.pipeline.fit.keypoints import Keypoints, match_keypoints
from toolkit.pipeline.fit.kinematics import POSE, TRANSLATION, PosedBody
from toolkit.pipeline.fit.least_squares import ViewFrame, concatenate_terms
from toolkit.pipeline.fit.occlusion import compute_occlusion_term
from toolkit.pipeline.fit.orientation import lift_landmarks
from toolkit.pipeline.fit.scores import check_scores, compute_scores
from toolkit.pipeline.fit.silhouette import MatteContour
from toolkit.pipeline.fit.stance import compute_stance_term
from toolkit.pipeline.fit.terms import (
    compute_estimate_term,
    compute_landmark_term,
    compute_prior_term,
    compute_silhouette_term,
)
from toolkit.pipeline.preprocess import body_landmarks as lm
from toolkit.pipeline.preprocess.observation import JointEstimate, Observation

_DEFAULT_CAMERA_DISTANCE_M = 3.5  # for a photo without a focal length
_CONTOUR_SPACING_M = 0.02
_LANDMARK_STEP_COUNT = 8
STEP_COUNT = 20  # the rest also use the silhouette
_LANDMARK_SHAPE_STD = 0.3  # of the shape coefficients, in the landmark steps
_SILHOUETTE_SHAPE_STD = 0.6
_TRANSLATION_DAMPING = 100.0  # relative to the shape's
_POSE_DAMPING = 60.0
# The Cauchy scales start wide, and decay by a constant factor at each step.
_SCALE_DECAY = 0.6
_INITIAL_LANDMARK_OUTLIER_STDS = 20
_FINAL_LANDMARK_OUTLIER_STDS = 2.5
_INITIAL_SILHOUETTE_OUTLIER_EXCESS = 4


@dataclass(frozen=True)
class BodyFit:
    """The body as the photo shows it: upright on y = 0, with the camera on its +Z side."""

    shape: np.ndarray  # [B]
    bind_to_world: np.ndarray  # [52, 4, 4], the A-pose
    joint_to_world: np.ndarray  # [52, 4, 4], the photo's pose
    camera: Camera  # of the observation's working image
    scores: dict[str, float]

    @property
    def bind_to_posed(self) -> np.ndarray:
        return self.joint_to_world @ np.linalg.inv(self.bind_to_world)

    @property
    def px_per_metre(self) -> float:
        """The image's scale at the depth of the hips."""
        return self.camera.focal_px / float(self.camera.project(self.joint_to_world[0, :3, 3])[1])


@dataclass(frozen=True)
class FitProblem:
    """One photo's least-squares problem. Its world space has the camera at the origin, looking along -Z."""

    observation: Observation
    estimate: JointEstimate
    view: ViewFrame
    keypoints: Keypoints
    contour: MatteContour
    px_per_metre: float
    initial_parameters: np.ndarray  # [P]

    @classmethod
    def from_observation(cls, observation: Observation, estimate: JointEstimate | None = None) -> Self:
        """`estimate` replaces the joints predicted from the photo."""
        body = load_body()
        estimate = estimate or lift_landmarks(observation.landmarks)
        view, hips, px_per_metre = _estimate_camera(observation, estimate)
        keypoints = match_keypoints(body, observation.landmarks)
        contour = MatteContour.from_observation(observation, _CONTOUR_SPACING_M * px_per_metre)
        parameters = _initialise_parameters(body, hips, view.frame_to_world @ estimate.rotations)
        return cls(observation, estimate, view, keypoints, contour, px_per_metre, parameters)

    def build_normal_equations(self, parameters: np.ndarray, step: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the damped Gauss-Newton Hessian [P, P] and the gradient [P], with the terms of iteration `step`."""
        posed = PosedBody(load_body(), parameters)
        uses_silhouette = step >= _LANDMARK_STEP_COUNT
        outlier_stds = max(_FINAL_LANDMARK_OUTLIER_STDS, _INITIAL_LANDMARK_OUTLIER_STDS * _SCALE_DECAY**step)
        terms = [
            compute_landmark_term(posed, self.keypoints, self.view, outlier_stds),
            compute_estimate_term(posed, self.estimate, self.view),
            compute_stance_term(posed, self.estimate, self.view),
            compute_prior_term(parameters, _SILHOUETTE_SHAPE_STD if uses_silhouette else _LANDMARK_SHAPE_STD),
        ]
        if uses_silhouette:
            outlier_factor = 1 + _INITIAL_SILHOUETTE_OUTLIER_EXCESS * _SCALE_DECAY ** (step - _LANDMARK_STEP_COUNT)
            terms += run_concurrently(
                partial(compute_silhouette_term, posed, self.contour, self.view.camera, outlier_factor),
                partial(compute_occlusion_term, posed, self.observation.limb, self.view),
            )
        residuals, jacobian = concatenate_terms(terms)
        damping = np.ones(len(parameters))
        damping[TRANSLATION] = _TRANSLATION_DAMPING
        damping[POSE] = _POSE_DAMPING
        return jacobian.T @ jacobian + np.diag(damping), jacobian.T @ residuals

    def solve_parameters(self) -> np.ndarray:
        """Return the parameters [P] that best explain this photo alone."""
        parameters = self.initial_parameters
        for step in range(STEP_COUNT):
            parameters = parameters - np.linalg.solve(*self.build_normal_equations(parameters, step))
        return parameters

    def build_fit(self, parameters: np.ndarray, up: np.ndarray | None = None) -> BodyFit:
        """Return the fit at `parameters`, made upright by `up` [3] or the estimate's."""
        posed = PosedBody(load_body(), parameters)
        camera = self.view.camera
        scores = compute_scores(posed, self.keypoints, self.observation.material, camera, self.px_per_metre)
        to_upright = _compute_upright_transform(
            posed, self.view.frame_to_world @ self.estimate.up if up is None else up
        )
        camera = replace(camera, world_to_camera=camera.world_to_camera @ np.linalg.inv(to_upright))
        return BodyFit(posed.shape, posed.bind_to_world, to_upright @ posed.joint_to_world, camera, scores)


def fit_body(observation: Observation, estimate: JointEstimate | None = None) -> BodyFit:
    """Return the shape, pose and camera that best explain `observation`.

    `estimate` replaces the joints predicted from the photo. Raises ToolkitError if `check_scores` fails.
    """
    problem = FitProblem.from_observation(observation, estimate)
    fit = problem.build_fit(problem.solve_parameters())
    check_scores(**fit.scores)
    return fit


def _initialise_parameters(body: Body, hips: np.ndarray, world_rotations: np.ndarray) -> np.ndarray:
    """Return the parameters [P] of the mean shape with its hips at `hips` [3], and `world_rotations` [22, 3, 3]."""
    local_rotations = world_rotations.copy()
    local_rotations[1:] = world_rotations[PARENTS[1:BODY_JOINT_COUNT]].mT @ world_rotations[1:]
    rest_hips = body.joints[[JOINT_INDEX["LeftUpLeg"], JOINT_INDEX["RightUpLeg"]]].mean(axis=0)
    body_angles = Rotation.from_matrix(local_rotations).as_rotvec().ravel()
    return np.concatenate([hips - rest_hips, body_angles, MEAN_ANGLES[len(body_angles) :], np.zeros(body.shape_count)])


def _estimate_camera(observation: Observation, estimate: JointEstimate) -> tuple[ViewFrame, np.ndarray, float]:
    """Return a view from the origin along -Z, the world position [3] of the hips, and the pixels per metre there."""
    body = observation.landmarks.body
    pixels = body[lm.SHOULDERS + lm.ELBOWS + lm.WRISTS + lm.HIPS + lm.KNEES + lm.ANKLES]
    joints = [JOINT_INDEX[side + name] for name in ("Arm", "ForeArm", "Hand", "UpLeg", "Leg", "Foot") for side in SIDES]
    px_per_metre = float(np.sqrt(pixels.var(axis=0).sum() / estimate.positions[joints, :2].var(axis=0).sum()))
    centre = (pixels.min(axis=0) + pixels.max(axis=0)) / 2
    if observation.photo_focal_px is None:
        focal_px = px_per_metre * _DEFAULT_CAMERA_DISTANCE_M
        principal = centre  # a photo without EXIF data is often cropped
    else:
        focal_px = observation.photo_focal_px * observation.crop_scale
        principal = (np.divide(observation.photo_size, 2) - observation.crop_origin_xy) * observation.crop_scale
    height, width = observation.matte.shape
    camera = Camera(np.diag([1.0, -1, -1, 1]), focal_px, (principal[0], principal[1]), width, height)
    camera_to_world = camera.world_to_camera[:3, :3].T
    hips = camera_to_world @ np.append(body[lm.HIPS].mean(axis=0) - principal, focal_px) / px_per_metre
    frame_to_camera = Rotation.align_vectors(np.append(centre - principal, focal_px), (0, 0, 1))[0]
    return ViewFrame(camera, camera_to_world @ frame_to_camera.as_matrix()), hips, px_per_metre


def _compute_upright_transform(posed: PosedBody, up: np.ndarray) -> np.ndarray:
    """Return the transform [4, 4] that removes the camera's pitch and puts the body on y = 0. Roll is kept."""
    transform = np.eye(4)
    transform[:3, :3] = Rotation.from_euler("x", -np.arctan2(up[2], np.hypot(up[0], up[1]))).as_matrix()
    transform[:3, 3] = -transform[:3, :3] @ posed.joint_to_world[0, :3, 3]
    transform[1, 3] = -(posed.vertices @ transform[1, :3]).min()
    return transform
