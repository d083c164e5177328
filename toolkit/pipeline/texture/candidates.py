"""The detail that the texture stage invents, kept apart by source so that the diffusion stage can reweight it."""

from enum import IntEnum

import cv2
import numpy as np

from toolkit.pipeline.texture.texels import Texels

BLACK_OFFSET = 0.1  # added to sRGB before a logarithm, so that black cloth shows detail too
ZERO_LEVEL = 128  # of a candidate map
LEVELS_PER_UNIT = 160  # of log brightness
_PATTERN_WINDOW = 1 / 64  # of the map's width, about 4 cm


class Candidate(IntEnum):
    """A channel of a candidate map. Each is a change in log brightness, and is zero where a photo shows the detail."""

    FABRIC = 0  # the photo's own pattern or grain, continued
    EXEMPLAR = 1  # a library's folds, seams and strands
    LIGHT = 2  # ambient occlusion and contact shadows


def encode_candidates(texels: Texels, candidates: np.ndarray) -> np.ndarray:
    """Return the uint8 candidate map [H, W, 3] of float32 `candidates` [3, N]."""
    levels = cv2.addWeighted(candidates, LEVELS_PER_UNIT, candidates, 0, ZERO_LEVEL, dtype=cv2.CV_8U)
    return cv2.merge([texels.as_image(channel) for channel in levels])


def sum_candidates(candidate_map: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weighted sum [H, W] in log brightness. `weights` is float32 [h, w, 3], at any resolution."""
    levels = np.subtract(candidate_map, ZERO_LEVEL, dtype=np.float32)
    levels *= cv2.resize(weights, candidate_map.shape[1::-1])
    return cv2.transform(levels, np.full((1, len(Candidate)), 1 / LEVELS_PER_UNIT))


def measure_pattern_contrast(candidate_map: np.ndarray) -> np.ndarray:
    """Return [H, W]: the fabric candidate's mean deviation from its local mean, in log brightness."""
    window = (max(round(_PATTERN_WINDOW * len(candidate_map)), 1),) * 2
    fabric = cv2.extractChannel(candidate_map, Candidate.FABRIC)
    return cv2.blur(cv2.absdiff(fabric, cv2.blur(fabric, window)), window) / np.float32(LEVELS_PER_UNIT)
