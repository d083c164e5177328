"""The 21 landmarks of each hand, searched for at the body's wrist landmarks."""

import numpy as np

from toolkit.pipeline.preprocess.body_landmarks import (
    ELBOWS,
    INDEXES,
    PINKIES,
    WRISTS,
    compute_torso_length,
    scale_to_length,
)
from toolkit.pipeline.preprocess.instance_mask import sample_coverage
from toolkit.pipeline.preprocess.mediapipe_models import MIN_PRESENCE, run_model
from toolkit.pipeline.preprocess.roi import RotatedRoi

HAND_LANDMARK_COUNT = 21
_INPUT_SIZE = 224  # pixels
_DEPTH_SCALE = 0.4  # of the model's z, relative to its x and y
_ROI_MARGIN = 1.8
_WRIST, _MIDDLE_KNUCKLE = 0, 9
_MIN_COVERAGE = 0.5  # of the landmarks, by the matte
# In torso lengths.
_SEARCH_OFFSET = 0.14  # from the wrist to the centre of the first region
_SEARCH_RADIUS = 0.3
_PALM_LENGTH_RANGE = (0.09, 0.34)
_WRIST_TOLERANCE = 0.22
_SAME_HAND_DISTANCE = 0.06
_REPEAT_TOLERANCE = 0.05  # a false positive moves further than this between two runs


def detect_hands(rgb: np.ndarray, body: np.ndarray, matte: np.ndarray) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Return the person's left and right hand landmarks [21, 3], each None if it is occluded or unreliable.

    The inputs are a uint8 image `rgb` [H, W, 3], its body landmarks `body` [33, 2] and its `matte` [H, W].
    """
    left, right = (_detect_hand(rgb, body, matte, side) for side in (0, 1))
    if left is None or right is None:
        return left, right
    if _compute_mean_distance(left, right) > _SAME_HAND_DISTANCE * compute_torso_length(body):
        return left, right
    left_distance, right_distance = np.linalg.norm(body[WRISTS] - left[_WRIST, :2], axis=1)
    return (left, None) if left_distance < right_distance else (None, right)


def estimate_hand(rgb: np.ndarray, roi: RotatedRoi) -> tuple[np.ndarray, int] | None:
    """Run the hand model once on a 224 px `roi`. Returns landmarks [21, 3] and the side (0 left, 1 right), or None."""
    outputs = run_model("hand_landmarks", roi.crop_image(rgb) / np.float32(255))
    if outputs["presence"] <= MIN_PRESENCE:
        return None
    return roi.to_image(outputs["landmarks"] / (1, 1, _DEPTH_SCALE)), int(outputs["handedness"] > 0.5)


def _detect_hand(rgb: np.ndarray, body: np.ndarray, matte: np.ndarray, side: int) -> np.ndarray | None:
    torso_length = compute_torso_length(body)
    wrist = body[WRISTS[side]]
    knuckles = (body[INDEXES[side]] + body[PINKIES[side]]) / 2
    for direction in (knuckles - wrist, wrist - body[ELBOWS[side]]):
        up = scale_to_length(direction, torso_length)
        search_roi = RotatedRoi(wrist + _SEARCH_OFFSET * up, _SEARCH_RADIUS * up, _INPUT_SIZE, _INPUT_SIZE)
        if (first := estimate_hand(rgb, search_roi)) is None:
            continue
        first_xy = first[0][:, :2]
        roi = RotatedRoi.from_points(first_xy, first_xy[_MIDDLE_KNUCKLE] - first_xy[_WRIST], _ROI_MARGIN, _INPUT_SIZE)
        if (second := estimate_hand(rgb, roi)) is None:
            continue
        hand, predicted_side = second
        palm_length = np.linalg.norm(hand[_MIDDLE_KNUCKLE] - hand[_WRIST]) / torso_length
        if (
            predicted_side == side
            and _compute_mean_distance(hand, first_xy) < _REPEAT_TOLERANCE * torso_length
            and _PALM_LENGTH_RANGE[0] < palm_length < _PALM_LENGTH_RANGE[1]
            and np.linalg.norm(hand[_WRIST, :2] - wrist) < _WRIST_TOLERANCE * torso_length
            and sample_coverage(matte, hand) > _MIN_COVERAGE
        ):
            return hand
    return None


def _compute_mean_distance(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.linalg.norm(first[:, :2] - second[:, :2], axis=1).mean())
