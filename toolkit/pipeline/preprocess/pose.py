"""Body landmarks and a coarse matte, from MediaPipe Pose."""

from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np
from scipy.special import expit

from exporters.threads import run_concurrently
from toolkit.pipeline.preprocess.body_landmarks import (
    HIPS,
    LANDMARK_NAMES,
    SHOULDERS,
    compute_spine_vector,
    compute_torso_length,
    mirror_landmarks,
    scale_to_length,
)
from toolkit.pipeline.preprocess.detectors import PERSON_DETECTOR
from toolkit.pipeline.preprocess.mediapipe_models import MIN_PRESENCE, run_model
from toolkit.pipeline.preprocess.observation import Landmarks
from toolkit.pipeline.preprocess.roi import RotatedRoi

_INPUT_SIZE = 256  # pixels
_ROI_MARGIN = 1.25  # as in the model's training
_HEATMAP_RADIUS = 4  # heatmap cells around a landmark that refine it
_MIN_HEATMAP_PEAK = 0.5
_TTA_ZOOMS = (1.0, 1.12)
_TTA_OUTLIER_DISTANCE = 0.2  # torso lengths
_MIN_FRONTAL_SHOULDER_WIDTH = 0.5  # torso lengths
_LANDMARK_MARGIN = 1.1  # the radius of a body, over that of its landmarks


@dataclass(frozen=True)
class PoseEstimate:
    landmarks: Landmarks
    coarse_matte: np.ndarray  # float32 [H, W]
    next_roi: RotatedRoi  # the region that the model predicts for its next run


@dataclass(frozen=True, eq=False)
class PersonDetection:
    head_xy: np.ndarray  # [2]
    body_roi: RotatedRoi


def detect_pose(rgb: np.ndarray) -> tuple[Landmarks, np.ndarray] | None:
    """Return the body landmarks and the coarse matte [H, W] of the likeliest person in uint8 `rgb` [H, W, 3]."""
    size = np.array(rgb.shape[1::-1])
    for detection in detect_people(rgb, size / 2, np.array([0, -size.max() / 2])):
        if pose := estimate_pose(rgb, detection.body_roi):
            return pose.landmarks, pose.coarse_matte
    return None


def detect_people(rgb: np.ndarray, centre_xy: np.ndarray, up_xy: np.ndarray) -> list[PersonDetection]:
    """Return the people in a square of `rgb`, by descending score. See `Detector.detect_in_square`."""
    return [
        PersonDetection(detection.centre_xy, create_body_roi(*detection.keypoints[:2]))
        for detection in PERSON_DETECTOR.detect_in_square(rgb, centre_xy, up_xy)
    ]


def create_body_roi(hips_xy: np.ndarray, above_head_xy: np.ndarray) -> RotatedRoi:
    """Return the pose model's input region for the two alignment points of a body."""
    return RotatedRoi(hips_xy, (above_head_xy - hips_xy) * _ROI_MARGIN, _INPUT_SIZE, _INPUT_SIZE)


def compute_body_roi(body: np.ndarray) -> RotatedRoi:
    """Return the pose model's input region for landmarks `body` [33, 2]: centred on the hips, along the spine."""
    hips = body[HIPS].mean(axis=0)
    radius = np.linalg.norm(body - hips, axis=1).max() * _LANDMARK_MARGIN
    return create_body_roi(hips, hips + scale_to_length(compute_spine_vector(body), radius))


def estimate_pose(rgb: np.ndarray, roi: RotatedRoi) -> PoseEstimate | None:
    """Run the pose model once on `roi` of uint8 `rgb` [H, W, 3]. Returns None if it finds nobody."""
    outputs = run_model("pose_landmarks", roi.crop_image(rgb) / np.float32(255))
    if outputs["presence"] <= MIN_PRESENCE:
        return None
    count = len(LANDMARK_NAMES)  # the next region's alignment points follow the body's landmarks
    points = roi.to_image(_refine_on_heatmaps(outputs["landmarks"][:, :2], outputs["heatmap_logits"]))
    visibility = expit(outputs["landmarks"][:count, 3].astype(float))
    metres = outputs["world_landmarks"][:count].astype(float)
    metres[:, :2] = metres[:, :2] @ roi.roi_to_image[:, :2].T / roi.pixel_size
    return PoseEstimate(
        Landmarks(points[:count], visibility, metres),
        roi.paste_image(expit(outputs["mask_logits"]), rgb.shape),
        create_body_roi(points[count], points[count + 1]),
    )


def _refine_on_heatmaps(points: np.ndarray, heatmap_logits: np.ndarray) -> np.ndarray:
    """Move each of `points` [N, 2] to the local centroid of its heatmap [N, h, h], if that has a peak nearby."""
    cell_count = heatmap_logits.shape[1]
    cell_size = _INPUT_SIZE / cell_count
    refined = points.astype(float)
    for index, cell in enumerate((points / cell_size).astype(int)):
        if cell.min() < 0 or cell.max() >= cell_count:
            continue
        columns, rows = (np.arange(max(i - _HEATMAP_RADIUS, 0), min(i + _HEATMAP_RADIUS + 1, cell_count)) for i in cell)
        weights = expit(heatmap_logits[index, rows[:, None], columns])
        if weights.max() >= _MIN_HEATMAP_PEAK:
            centroid = np.array([weights.sum(axis=0) @ columns, weights.sum(axis=1) @ rows]) / weights.sum()
            refined[index] = centroid * cell_size
    return refined


def estimate_pose_with_tta(rgb: np.ndarray, roi: RotatedRoi) -> PoseEstimate | None:
    """Average `estimate_pose` over two zooms and a mirror, without the landmarks that lie far from the medoid's."""
    rois = [replace(roi, up_xy=roi.up_xy * zoom) for zoom in _TTA_ZOOMS]
    runs = [partial(estimate, rgb, each) for each in rois for estimate in (estimate_pose, _estimate_mirrored_pose)]
    poses = [pose for pose in run_concurrently(*runs) if pose]
    if not poses:
        return None
    poses = _drop_undecided_poses(poses)
    bodies = np.array([pose.landmarks.body for pose in poses])
    distances = np.linalg.norm(bodies[:, None] - bodies, axis=-1)
    medoid = int(distances.sum(axis=(1, 2)).argmin())
    is_inlier = distances[medoid] < _TTA_OUTLIER_DISTANCE * compute_torso_length(bodies[medoid])
    weights = is_inlier / is_inlier.sum(axis=0)
    means = (
        np.einsum("lp,lp...->p...", weights, [getattr(pose.landmarks, field) for pose in poses])
        for field in ("body", "visibility", "body_metres")
    )
    matte = np.mean([pose.coarse_matte for pose in poses], axis=0)
    return PoseEstimate(Landmarks(*means), matte, poses[medoid].next_roi)


def _drop_undecided_poses(poses: list[PoseEstimate]) -> list[PoseEstimate]:
    """Drop the runs that put both shoulders near the spine, as the model does if it cannot tell a back from a front."""
    widths = [np.linalg.norm(np.subtract(*pose.landmarks.body[SHOULDERS])) for pose in poses]
    if max(widths) < _MIN_FRONTAL_SHOULDER_WIDTH * compute_torso_length(poses[0].landmarks.body):
        return poses
    return [pose for pose, width in zip(poses, widths, strict=True) if width > max(widths) / 2]


def _estimate_mirrored_pose(rgb: np.ndarray, roi: RotatedRoi) -> PoseEstimate | None:
    width = rgb.shape[1]
    pose = estimate_pose(cv2.flip(rgb, 1), _mirror_roi(roi, width))
    if pose is None:
        return None
    landmarks = mirror_landmarks(pose.landmarks, width)
    return PoseEstimate(landmarks, pose.coarse_matte[:, ::-1], _mirror_roi(pose.next_roi, width))


def _mirror_roi(roi: RotatedRoi, image_width: int) -> RotatedRoi:
    return replace(roi, centre_xy=roi.centre_xy * (-1, 1) + (image_width, 0), up_xy=roi.up_xy * (-1, 1))
