"""Fits a standing body to the landmarks of a photo that shows only its upper part."""

from dataclasses import replace

import numpy as np

from toolkit.body.model import load_body
from toolkit.body.skeleton import JOINT_INDEX
from toolkit.geometry.camera import Camera
from toolkit.pipeline.fit.joint_limits import ANGLE_STDS, MEAN_ANGLES
from toolkit.pipeline.fit.keypoints import BODY_KEYPOINT_COUNT, KEYPOINT_LANDMARKS, match_keypoints
from toolkit.pipeline.fit.kinematics import POSE, PosedBody
from toolkit.pipeline.fit.least_squares import Term, ViewFrame, concatenate_terms
from toolkit.pipeline.fit.terms import compute_landmark_term
from toolkit.pipeline.preprocess import body_landmarks as lm
from toolkit.pipeline.preprocess.observation import Landmarks

_CAMERA_DISTANCE_M = 5.0
_SHOULDER_WIDTH_M = 0.32  # between the landmarks; only the initial scale depends on it
_SHOULDER_HEIGHT_M = 1.39
# For the left side, in degrees: the rotation vector of a relaxed stance, and its standard deviations.
_STANCE = {
    "Hips": ((0, 0, 0), (0.5, 15, 0.5)),
    "Spine": ((0, 0, 0), (2, 5, 3)),
    "Spine1": ((0, 0, 0), (2, 5, 3)),
    "UpLeg": ((0, 5, 2), (2, 2, 3)),
    "Leg": ((3, 0, 0), (1, 1, 1)),
    "Arm": ((0, -5, -76), (15, 15, 20)),
}
_MIN_VISIBILITY = 0.5
_BORDER_MARGIN = 0.25  # torso lengths
_SHAPE_STD = 0.3
_OUTLIER_STDS = np.geomspace(30, 3, 10)  # one for each step
_DAMPING = 10.0


def fit_standing_body(landmarks: Landmarks, last_row: int) -> tuple[PosedBody, Camera, Landmarks]:
    """Return the body, its camera, and `landmarks` with the body's own in place of those below the row `last_row`."""
    body = load_body()
    # The pose model draws a hidden landmark into the image, with a low visibility.
    margins = _BORDER_MARGIN * lm.compute_torso_length(landmarks.body) * (landmarks.visibility < _MIN_VISIBILITY)
    is_visible = landmarks.body[:, 1] + margins < last_row
    keypoints = match_keypoints(body, landmarks)
    stds = keypoints.stds.copy()
    stds[:BODY_KEYPOINT_COUNT][~is_visible[KEYPOINT_LANDMARKS]] = np.inf
    keypoints = replace(keypoints, stds=stds)
    shoulders = landmarks.body[lm.SHOULDERS]
    focal_px = _CAMERA_DISTANCE_M * float(np.linalg.norm(shoulders[0] - shoulders[1])) / _SHOULDER_WIDTH_M
    x, y = shoulders.mean(axis=0)
    camera = Camera(np.diag([1.0, -1, -1, 1]), focal_px, (x, y), 1, 1)
    view = ViewFrame(camera, camera.world_to_camera[:3, :3])

    means = np.r_[0, -_SHOULDER_HEIGHT_M, -_CAMERA_DISTANCE_M, MEAN_ANGLES, np.zeros(body.shape_count)]
    prior_stds = np.r_[np.full(3, np.inf), ANGLE_STDS, np.full(body.shape_count, _SHAPE_STD)]
    for name, index in JOINT_INDEX.items():
        if stance := _STANCE.get(name.removeprefix("Left").removeprefix("Right")):
            signs = (1, -1, -1) if name.startswith("Right") else 1
            means[POSE].reshape(-1, 3)[index] = np.radians(stance[0]) * signs
            prior_stds[POSE].reshape(-1, 3)[index] = np.radians(stance[1])
    parameters = means
    identity = np.eye(len(means))
    for outlier_stds in _OUTLIER_STDS:
        prior = Term(parameters - means, identity).apply_weights(1 / prior_stds)
        landmark_term = compute_landmark_term(PosedBody(body, parameters), keypoints, view, outlier_stds)
        residuals, jacobian = concatenate_terms([landmark_term, prior])
        parameters = parameters - np.linalg.solve(jacobian.T @ jacobian + _DAMPING * identity, jacobian.T @ residuals)

    posed = PosedBody(body, parameters)
    positions = np.zeros((len(landmarks.body), 3))
    positions[KEYPOINT_LANDMARKS] = posed.compute_positions(keypoints.points)[:BODY_KEYPOINT_COUNT]
    positions[lm.THUMBS] = positions[lm.INDEXES]
    metres = (positions - positions[lm.HIPS].mean(axis=0)) @ view.frame_to_world
    is_missing = ~is_visible[:, None]
    has_depth = positions.any(axis=1, keepdims=True)
    # The eyes have no keypoint, so they keep their offsets from the nose.
    metres = np.where(has_depth, metres, metres[lm.NOSE] + landmarks.body_metres - landmarks.body_metres[lm.NOSE])
    pixels = np.where(is_missing, camera.project(np.where(has_depth, positions, positions[lm.NOSE]))[0], landmarks.body)
    visibility = np.where(is_visible, landmarks.visibility, 1)
    return posed, camera, replace(landmarks, body=pixels, visibility=visibility, body_metres=metres)
