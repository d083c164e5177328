"""Finds every person in a photo, and selects one.

The detectors find heads. The pose model drifts to the middle of a group, so each person is masked out for it.
"""

from collections.abc import Iterator
from functools import partial
from itertools import chain

import cv2
import numpy as np

from exporters.threads import run_concurrently
from toolkit.errors import ToolkitError
from toolkit.pipeline.preprocess.body_landmarks import ANKLES, FACE, SHOULDERS, TRUNK_POLYGON, compute_torso_length
from toolkit.pipeline.preprocess.face import detect_face_rois
from toolkit.pipeline.preprocess.instance_mask import mask_image, sample_coverage
from toolkit.pipeline.preprocess.observation import Landmarks
from toolkit.pipeline.preprocess.pose import (
    PersonDetection,
    PoseEstimate,
    create_body_roi,
    detect_people,
    estimate_pose,
)
from toolkit.pipeline.preprocess.roi import RotatedRoi

_MIN_RELATIVE_SIZE = 0.4  # of the largest person; smaller people are background
_SAME_PERSON_DISTANCE = 0.25  # torso lengths between two heads, or two trunks
_SAME_HEAD_DISTANCE = 0.17  # radii of the body's region
# True positives score about 1.2, and less in gowns. False positives on a hand or a shoe score about 0.5, and are small.
_MIN_POSE_SCORE = 0.4
_MIN_SMALL_POSE_SCORE = 0.85
_SMALL_RELATIVE_SIZE = 0.75
_MAX_SHOE_SCORE = 0.0  # below it, a head on the best person's foot is a shoe without further tests
_UNCERTAIN_ALPHA_RADIUS = 0.4  # about 0.5
_STRIP_WIDTHS = (0.3, 0.5, 0.75)  # fractions of the distance to the next head
_FACE_TILE_SIZE = 0.4  # of the image's longer side
_TILE_STRIDE = 0.8  # of a tile's side
# In heights of a face's region: from the face down to the hips, and up to the body's upper alignment point.
_HIPS_BELOW_FACE = 2.8
_TOP_ABOVE_FACE = 1.0
# The alignment points of a body whose head is above the image, in fractions of the image's size.
_HEADLESS_ALIGNMENT = np.array([(0.5, 0.3), (0.5, -0.2)])


def find_people(rgb: np.ndarray) -> list[PoseEstimate]:
    """Return the people in the uint8 image `rgb` [H, W, 3], from left to right."""
    for detections in _run_detection_passes(rgb):
        if people := _verify_detections(rgb, _remove_duplicates(detections)):
            return sorted(people, key=lambda pose: pose.landmarks.body[FACE, 0].mean())
    # A body found without its head gives a more specific error than "no person".
    headless = estimate_pose(rgb, create_body_roi(*_HEADLESS_ALIGNMENT * rgb.shape[1::-1]))
    return [headless] if headless and headless.landmarks.body[FACE, 1].mean() < 0 else []


def select_person(people: list[Landmarks], person: int | None) -> Landmarks:
    """Return number `person` of `people`, counted from 1, or the only one if it is None. Raises ToolkitError."""
    count = len(people)
    if count == 0:
        raise ToolkitError("no person found: the photo must show one person from head to feet")
    if person is None and count > 1:
        raise ToolkitError(f"the photo shows {count} people: pick one with --person 1 to {count}, from left to right")
    if person is not None and not 1 <= person <= count:
        available = "only one person" if count == 1 else f"{count} people, numbered from 1"
        raise ToolkitError(f"there is no person {person}: the photo shows {available}")
    return people[(person or 1) - 1]


def is_same_person(first: Landmarks, second: Landmarks) -> bool:
    """Return whether the two heads, or the two trunks, coincide."""
    distance = min(np.linalg.norm((first.body - second.body)[part].mean(axis=0)) for part in (FACE, TRUNK_POLYGON))
    torso_length = max(compute_torso_length(first.body), compute_torso_length(second.body))
    return bool(distance < _SAME_PERSON_DISTANCE * torso_length)


def detect_faces_in_tiles(rgb: np.ndarray) -> list[RotatedRoi]:
    """Return the regions of the upright faces in overlapping tiles of `rgb`, with duplicates."""
    size = np.array(rgb.shape[1::-1], float)
    return [
        face for tile in _compute_tiles(size, size.max() * _FACE_TILE_SIZE) for face in detect_face_rois(rgb, *tile)
    ]


def infer_body_roi(face: RotatedRoi) -> RotatedRoi:
    """Return the pose model's input region for an upright person with the face region `face`."""
    step = np.array([0, -2 * np.linalg.norm(face.up_xy)])
    return create_body_roi(face.centre_xy - _HIPS_BELOW_FACE * step, face.centre_xy + _TOP_ABOVE_FACE * step)


def _run_detection_passes(rgb: np.ndarray) -> Iterator[list[PersonDetection]]:
    """Yield the detections of an upright, a rotated and a tiled pass. The detectors' inputs are only about 200 px."""
    size = np.array(rgb.shape[1::-1], float)
    up = np.array([0, -size.max() / 2])
    squares = [(size / 2, up), *(_compute_tiles(size, max(size[1], size[0] / 3)) if size[0] > size[1] else ())]
    faces, *upright = run_concurrently(
        partial(detect_faces_in_tiles, rgb), *(partial(detect_people, rgb, *square) for square in squares)
    )
    yield [*chain(*upright), *(PersonDetection(face.centre_xy, infer_body_roi(face)) for face in faces)]
    yield [each for rotated_up in (-up, up[::-1], -up[::-1]) for each in detect_people(rgb, size / 2, rotated_up)]
    yield [each for tile in _compute_tiles(size, size.max() / 2) for each in detect_people(rgb, *tile)]


def _compute_tiles(image_size: np.ndarray, tile_size: float) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return `centre_xy` and `up_xy` of overlapping squares that cover the image."""
    counts = np.ceil((image_size - tile_size).clip(0) / (_TILE_STRIDE * tile_size)).astype(int) + 1
    radius = tile_size / 2
    columns, rows = (np.linspace(radius, end - radius, count) for end, count in zip(image_size, counts, strict=True))
    return [(np.array([x, y]), np.array([0, -radius])) for y in rows for x in columns]


def _remove_duplicates(detections: list[PersonDetection]) -> list[PersonDetection]:
    unique: list[PersonDetection] = []
    for detection in detections:
        min_distance = _SAME_HEAD_DISTANCE * np.linalg.norm(detection.body_roi.up_xy)
        if all(np.linalg.norm(detection.head_xy - other.head_xy) > min_distance for other in unique):
            unique.append(detection)
    return unique


def _verify_detections(rgb: np.ndarray, detections: list[PersonDetection]) -> list[PoseEstimate]:
    """Return a pose for each detection that has its own body, which a face printed on a shirt has not."""
    estimates = run_concurrently(*(partial(estimate_pose, rgb, detection.body_roi) for detection in detections))
    poses = {detection: pose for detection, pose in zip(detections, estimates, strict=True) if pose}
    min_size = _MIN_RELATIVE_SIZE * max(map(_get_size, poses.values()), default=0)
    poses = {detection: pose for detection, pose in poses.items() if _get_size(pose) >= min_size}
    heads = [head for head in poses if not any(_is_printed_face(head, *other) for other in poses.items())]
    if len(heads) <= 1:
        return [poses[head] for head in heads]
    scores = {head: score_pose(poses[head]) for head in heads}
    best, *rest = sorted(heads, key=lambda head: -scores[head])
    rest = [head for head in rest if scores[head] > _MAX_SHOE_SCORE or not _is_on_foot(head, poses[best])]
    strip_poses = {head: _estimate_pose_in_strip(rgb, head, heads) for head in rest}
    if any(strip_poses.values()):  # otherwise `best` is the only person, and needs no further run
        strip_poses[best] = _estimate_pose_in_strip(rgb, best, heads)
    candidates = [pose for head in heads if (pose := strip_poses.get(head))]
    people = [
        pose
        for index, pose in enumerate(candidates)
        if not any(is_same_person(pose.landmarks, other.landmarks) for other in candidates[:index])
    ]
    return people if len(people) > 1 else [poses[best]]


def _is_printed_face(detection: PersonDetection, wearer: PersonDetection, wearer_pose: PoseEstimate) -> bool:
    trunk = wearer_pose.landmarks.body[TRUNK_POLYGON].astype(np.float32)
    is_on_trunk = cv2.pointPolygonTest(trunk, detection.head_xy.tolist(), False) > 0
    return is_on_trunk and detection is not wearer and _matches_head(wearer_pose, wearer)


def _is_on_foot(detection: PersonDetection, pose: PoseEstimate) -> bool:
    distances = np.linalg.norm(pose.landmarks.body[ANKLES[0] :] - detection.head_xy, axis=1)
    return bool(distances.min() < _SAME_PERSON_DISTANCE * _get_size(pose))


def _estimate_pose_in_strip(
    rgb: np.ndarray, detection: PersonDetection, all_detections: list[PersonDetection]
) -> PoseEstimate | None:
    """Return the best pose over vertical strips around the head that end short of the neighbouring heads."""
    roi = detection.body_roi
    min_offset = _SAME_HEAD_DISTANCE * np.linalg.norm(roi.up_xy) / 2
    offsets = [x for other in all_detections if abs(x := other.head_xy[0] - detection.head_xy[0]) > min_offset]
    columns = np.arange(rgb.shape[1]) - detection.head_xy[0]
    is_small = roi.pixel_size < _SMALL_RELATIVE_SIZE * max(other.body_roi.pixel_size for other in all_detections)
    min_score = _MIN_SMALL_POSE_SCORE if is_small else _MIN_POSE_SCORE

    def estimate_in_strip(width: float) -> PoseEstimate | None:
        strip = mask_image(rgb, (columns[:, None] / np.array(offsets) < width).all(axis=1))
        pose = estimate_pose(strip, roi)
        return pose and estimate_pose(strip, pose.next_roi)  # a false positive is lost on the second run

    estimates = run_concurrently(*(partial(estimate_in_strip, width) for width in _STRIP_WIDTHS))
    poses = [pose for pose in estimates if pose and _matches_head(pose, detection) and score_pose(pose) > min_score]
    return max(poses, key=score_pose, default=None)


def score_pose(pose: PoseEstimate) -> float:
    """Return a confidence up to 1.5: high if the limbs are visible and on the model's matte, and that is binary."""
    matte = pose.coarse_matte
    limbs = slice(SHOULDERS[0], None)
    uncertain_fraction = (abs(matte - 0.5) < _UNCERTAIN_ALPHA_RADIUS).sum() / max(matte.sum(), 1)
    coverage = sample_coverage(matte, pose.landmarks.body[limbs])
    return coverage - uncertain_fraction + pose.landmarks.visibility[limbs].mean() / 2


def _get_size(pose: PoseEstimate) -> float:
    return compute_torso_length(pose.landmarks.body)


def _matches_head(pose: PoseEstimate, detection: PersonDetection) -> bool:
    distance = np.linalg.norm(pose.landmarks.body[FACE].mean(axis=0) - detection.head_xy)
    return bool(distance < _SAME_PERSON_DISTANCE * _get_size(pose))
