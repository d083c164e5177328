"""Finds people who overlap the selected person's matte, but are too close or too small for `find_people` to count."""

import cv2
import numpy as np

from toolkit.pipeline.preprocess.body_landmarks import FACE, TRUNK_POLYGON, compute_torso_length
from toolkit.pipeline.preprocess.face import estimate_face_mesh
from toolkit.pipeline.preprocess.instance_mask import sample_coverage
from toolkit.pipeline.preprocess.people import detect_faces_in_tiles, infer_body_roi, score_pose
from toolkit.pipeline.preprocess.pose import estimate_pose
from toolkit.pipeline.preprocess.roi import RotatedRoi

# In torso lengths of the selected person.
_MAX_OWN_FACE_DISTANCE = 0.3  # from a body's head landmarks
_MAX_NEIGHBOUR_DISTANCE = 1.0  # between two heads
_MIN_NEIGHBOUR_FACE_RADIUS = 0.125  # of the face's region; an adult's is about 0.2
_TRUNK_MARGIN = 0.15  # by which a shirt extends beyond the trunk's landmarks
_MIN_BODY_SIZE = 0.8
# In radii of a face's region.
_SAME_FACE_DISTANCE = 0.6
_MIN_POSE_SCORE = 0.85
_MIN_BODY_COVERAGE = 0.3  # of the landmarks, by the selected person's matte


def count_overlapping_people(rgb: np.ndarray, matte: np.ndarray, body: np.ndarray, others: list[np.ndarray]) -> int:
    """Return the number of people who overlap `matte` [H, W], besides the landmarks `body` [33, 2] and `others`.

    Each is found by their face in uint8 `rgb` [H, W, 3]. A face counts if it is beside the person's head or has a body
    of its own, so that one printed on clothing does not.
    """
    faces: list[RotatedRoi] = []
    for face in detect_faces_in_tiles(rgb):
        if not any(_is_in_face(face.centre_xy, other) or _is_in_face(other.centre_xy, face) for other in faces):
            faces.append(face)
    for known_body in (body, *others):
        distances = [_compute_head_distance(face, known_body) for face in faces]
        if distances and min(distances) < _MAX_OWN_FACE_DISTANCE:
            del faces[int(np.argmin(distances))]
    return sum(
        estimate_face_mesh(rgb, face) is not None
        and (_is_neighbour(face, body) or _has_overlapping_body(face, rgb, matte, body))
        for face in faces
    )


def _is_neighbour(face: RotatedRoi, body: np.ndarray) -> bool:
    """Return whether `face` is large enough, and near enough to the head of `body`, for their bodies to overlap."""
    return bool(
        np.linalg.norm(face.up_xy) > _MIN_NEIGHBOUR_FACE_RADIUS * compute_torso_length(body)
        and _compute_head_distance(face, body) < _MAX_NEIGHBOUR_DISTANCE
        and not _is_on_trunk(face.centre_xy, body)
    )


def _has_overlapping_body(face: RotatedRoi, rgb: np.ndarray, matte: np.ndarray, body: np.ndarray) -> bool:
    pose = estimate_pose(rgb, infer_body_roi(face))
    pose = pose and estimate_pose(rgb, pose.next_roi)
    if pose is None:
        return False
    points = pose.landmarks.body
    return (
        _is_in_face(points[FACE].mean(axis=0), face)
        and score_pose(pose) > _MIN_POSE_SCORE
        and np.ptp(points, axis=0).max() > _MIN_BODY_SIZE * compute_torso_length(body)
        and sample_coverage(matte, points) > _MIN_BODY_COVERAGE
        and not all(_is_on_trunk(point, body) for point in points)
    )


def _is_in_face(point: np.ndarray, face: RotatedRoi) -> bool:
    return bool(np.linalg.norm(point - face.centre_xy) < _SAME_FACE_DISTANCE * np.linalg.norm(face.up_xy))


def _is_on_trunk(point: np.ndarray, body: np.ndarray) -> bool:
    signed_distance = cv2.pointPolygonTest(body[TRUNK_POLYGON].astype(np.float32), point.tolist(), True)
    return signed_distance > -_TRUNK_MARGIN * compute_torso_length(body)


def _compute_head_distance(face: RotatedRoi, body: np.ndarray) -> float:
    return float(np.linalg.norm(face.centre_xy - body[FACE].mean(axis=0))) / compute_torso_length(body)
