"""MediaPipe's two single-shot detectors: anchor decoding and weighted non-maximum suppression."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy.special import expit

from toolkit.pipeline.preprocess.mediapipe_models import run_model
from toolkit.pipeline.preprocess.roi import RotatedRoi

_SUPPRESSION_IOU = 0.3


@dataclass(frozen=True)
class Detection:
    """A face's box and the detector's keypoints, in image pixels."""

    centre_xy: np.ndarray  # [2]
    height: float
    keypoints: np.ndarray  # [K, 2]


@dataclass(frozen=True)
class Detector:
    """One detector model, with the decoding parameters of its MediaPipe graph."""

    model_name: str
    input_size: int  # pixels
    anchor_layers: tuple[tuple[int, int], ...]  # the stride in pixels, and the anchor count of each cell
    min_score: float

    @cached_property
    def anchors(self) -> np.ndarray:
        """The anchors' centres [A, 2], in input pixels."""
        layers = []
        for stride, anchor_count in self.anchor_layers:
            centres = np.arange(stride / 2, self.input_size, stride)
            layers.append(np.dstack(np.meshgrid(centres, centres)).reshape(-1, 2).repeat(anchor_count, axis=0))
        return np.concatenate(layers)

    def detect_in_square(self, rgb: np.ndarray, centre_xy: np.ndarray, up_xy: np.ndarray) -> list[Detection]:
        """Return the detections in a square of the uint8 image `rgb` [H, W, 3], by descending score.

        `centre_xy` and `up_xy` define the square as they define a `RotatedRoi`.
        """
        roi = RotatedRoi(centre_xy, up_xy, self.input_size, self.input_size)
        outputs = run_model(self.model_name, roi.crop_image(rgb, cv2.BORDER_CONSTANT) / np.float32(127.5) - 1)
        scores = expit(outputs["logits"])
        candidates = np.flatnonzero(scores >= self.min_score)
        boxes = outputs["regressions"][candidates] + self.anchors[candidates, None]
        boxes[:, 1] = outputs["regressions"][candidates, 1]  # the size is not an offset from the anchor
        return [
            Detection(roi.to_image(box[:1])[0], box[1, 1] * roi.pixel_size, roi.to_image(box[2:]))
            for box in merge_overlapping_boxes(boxes, scores[candidates])
        ]


def merge_overlapping_boxes(boxes: np.ndarray, scores: np.ndarray) -> list[np.ndarray]:
    """Replace each cluster of overlapping boxes by its mean weighted by `scores` [N], by descending score.

    `boxes` [N, 2 + K, 2] holds each box's centre, its size, and its keypoints.
    """
    low = boxes[:, 0] - boxes[:, 1] / 2
    high = boxes[:, 0] + boxes[:, 1] / 2
    areas = boxes[:, 1].prod(axis=1)
    remaining = np.ones(len(boxes), bool)
    merged = []
    for index in np.argsort(-scores):
        if remaining[index]:
            intersections = (np.minimum(high, high[index]) - np.maximum(low, low[index])).clip(0).prod(axis=1)
            cluster = remaining & (intersections > _SUPPRESSION_IOU * (areas + areas[index] - intersections))
            cluster[index] = True
            merged.append(np.average(boxes[cluster], axis=0, weights=scores[cluster]))
            remaining &= ~cluster
    return merged


# Keypoints: the midpoint of the hips, a point above the head, then two that frame the upper body.
PERSON_DETECTOR = Detector("person_detector", 224, ((8, 2), (16, 2), (32, 6)), min_score=0.5)
# Keypoints: the right eye, the left eye, the nose, the mouth, then the ears.
FACE_DETECTOR = Detector("face_detector", 192, ((4, 1),), min_score=0.6)
