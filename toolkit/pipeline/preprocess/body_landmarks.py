"""Indices of MediaPipe's 33 body landmarks, and measurements and transforms of them."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from toolkit.body.skeleton import find_mirror_indices
from toolkit.pipeline.preprocess.observation import Landmarks

_PAIRED = ("shoulder", "elbow", "wrist", "pinky", "index", "thumb", "hip", "knee", "ankle", "heel", "foot_index")
LANDMARK_NAMES = (
    "nose",
    *(f"{side}_eye{part}" for side in ("left", "right") for part in ("_inner", "", "_outer")),
    *("left_ear", "right_ear", "mouth_left", "mouth_right"),
    *(f"{side}_{part}" for part in _PAIRED for side in ("left", "right")),
)
MIRRORED_LANDMARK = find_mirror_indices(LANDMARK_NAMES)
NOSE = 0
FACE = list(range(11))
# Each pair is left, right.
EYES = [2, 5]
EARS, MOUTH, SHOULDERS, ELBOWS, WRISTS, PINKIES, INDEXES, THUMBS, HIPS, KNEES, ANKLES, HEELS, TOES = (
    [index, index + 1] for index in range(7, 33, 2)
)
TRUNK_POLYGON = SHOULDERS + HIPS[::-1]


def compute_spine_vector(body: np.ndarray) -> np.ndarray:
    """Return the vector [2] from the midpoint of the hips to that of the shoulders, for landmarks `body` [33, 2]."""
    return body[SHOULDERS].mean(axis=0) - body[HIPS].mean(axis=0)


def compute_torso_length(body: np.ndarray) -> float:
    """Return about 0.5 m in pixels: the spine's length, or a thigh's if the spine is foreshortened."""
    thigh_length = np.linalg.norm(body[KNEES] - body[HIPS], axis=1).max()
    return float(max(np.linalg.norm(compute_spine_vector(body)), thigh_length, 1.0))


def scale_to_length(vector: np.ndarray, length: float) -> np.ndarray:
    """Return `vector` [2] with the given length. A zero vector stays zero."""
    return vector * length / max(np.linalg.norm(vector), 1e-6)


def transform_landmarks(landmarks: Landmarks, scale: float, offset_xy: ArrayLike) -> Landmarks:
    """Return `landmarks` with each pixel position mapped to `position * scale + offset_xy`."""
    offset = np.append(offset_xy, 0)
    details = {name: getattr(landmarks, name) for name in ("face", "left_hand", "right_hand")}
    present = {name: points * scale + offset for name, points in details.items() if points is not None}
    return replace(landmarks, body=landmarks.body * scale + offset[:2], **present)


def mirror_landmarks(landmarks: Landmarks, image_width: float = 0) -> Landmarks:
    """Return the body landmarks of the horizontally flipped image. The arrays may have leading batch axes."""
    return Landmarks(
        landmarks.body[..., MIRRORED_LANDMARK, :] * (-1, 1) + (image_width, 0),
        landmarks.visibility[..., MIRRORED_LANDMARK],
        landmarks.body_metres[..., MIRRORED_LANDMARK, :] * (-1, 1, 1),
    )
