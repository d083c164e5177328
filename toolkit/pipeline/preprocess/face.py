"""The 468 landmarks of MediaPipe's face mesh."""

import itertools

import numpy as np
from scipy.special import expit

from toolkit.pipeline.preprocess.body_landmarks import (
    EARS,
    EYES,
    FACE,
    MOUTH,
    SHOULDERS,
    compute_torso_length,
    scale_to_length,
)
from toolkit.pipeline.preprocess.detectors import FACE_DETECTOR
from toolkit.pipeline.preprocess.mediapipe_models import MIN_PRESENCE, run_model
from toolkit.pipeline.preprocess.roi import RotatedRoi

FACE_LANDMARK_COUNT = 468
_INPUT_SIZE = 192  # pixels
_ROI_MARGIN = 1.5  # as in the model's training
_FOREHEAD, _CHIN = 10, 152
_SEARCH_RADII = (0.65, 1.2)  # torso lengths from the head
_FACE_HEIGHT_RANGE = (0.15, 0.8)  # torso lengths
_MAX_HEAD_OFFSET = 0.6  # face heights


def detect_face(rgb: np.ndarray, body: np.ndarray | None = None) -> np.ndarray | None:
    """Return a face mesh [468, 3] in pixels of the uint8 image `rgb` [H, W, 3], or None.

    With body landmarks `body` [33, 2], it is the face on that body. Without, it is the likeliest face, which should
    span at least a twentieth of the image.
    """
    if body is None:
        size = np.array(rgb.shape[1::-1])
        rois = detect_face_rois(rgb, size / 2, np.array([0, -size.max() / 2]))
        return next((face for roi in rois if (face := track_face_mesh(rgb, roi)) is not None), None)
    head_xy = body[FACE].mean(axis=0)
    torso_length = compute_torso_length(body)
    # The features give the up direction of a tilted head, and the neck that of a profile.
    ups = body[EYES].mean(axis=0) - body[MOUTH].mean(axis=0), body[EARS].mean(axis=0) - body[SHOULDERS].mean(axis=0)
    for radius, up in itertools.product(_SEARCH_RADII, ups):
        for roi in detect_face_rois(rgb, head_xy, scale_to_length(up, radius * torso_length)):
            face = track_face_mesh(rgb, roi)
            if face is not None and _is_on_head(face, head_xy, torso_length):
                return face
    return None


def detect_face_rois(rgb: np.ndarray, centre_xy: np.ndarray, up_xy: np.ndarray) -> list[RotatedRoi]:
    """Return the mesh model's input region for each face in a square of `rgb`. See `Detector.detect_in_square`."""
    rois = []
    for detection in FACE_DETECTOR.detect_in_square(rgb, centre_xy, up_xy):
        right_eye, left_eye, _, mouth, *_ = detection.keypoints
        up = scale_to_length((left_eye + right_eye) / 2 - mouth, detection.height * _ROI_MARGIN / 2)
        rois.append(RotatedRoi(detection.centre_xy, up, _INPUT_SIZE, _INPUT_SIZE))
    return rois


def estimate_face_mesh(rgb: np.ndarray, roi: RotatedRoi) -> np.ndarray | None:
    """Run the mesh model once on a 192 px `roi` of uint8 `rgb`. Returns landmarks [468, 3] in `rgb`, or None."""
    outputs = run_model("face_landmarks", roi.crop_image(rgb) / np.float32(255))
    return roi.to_image(outputs["landmarks"]) if expit(outputs["presence_logit"]) > MIN_PRESENCE else None


def track_face_mesh(rgb: np.ndarray, roi: RotatedRoi) -> np.ndarray | None:
    """Run the mesh model on `roi`, then on the region of that result, as MediaPipe does between video frames."""
    first = estimate_face_mesh(rgb, roi)
    if first is None:
        return None
    up_xy = (first[_FOREHEAD] - first[_CHIN])[:2]
    second = estimate_face_mesh(rgb, RotatedRoi.from_points(first[:, :2], up_xy, _ROI_MARGIN, _INPUT_SIZE))
    return first if second is None else second


def _is_on_head(face: np.ndarray, head_xy: np.ndarray, torso_length: float) -> bool:
    height = np.linalg.norm(face[_FOREHEAD] - face[_CHIN])
    offset = np.linalg.norm(face[:, :2].mean(axis=0) - head_xy)
    min_height, max_height = _FACE_HEIGHT_RANGE
    return bool(min_height < height / torso_length < max_height and offset < _MAX_HEAD_OFFSET * height)
