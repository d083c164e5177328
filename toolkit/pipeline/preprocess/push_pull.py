"""Push-pull interpolation, which fills an image from its known pixels."""

import cv2
import numpy as np

_SATURATING_WEIGHT = 0.25  # one known pixel in four determines the coarser pixel


def fill_push_pull(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return float32 `values` [H, W, 3], blended towards the nearest known values where `weight` [H, W] is below 1."""
    weight = weight.astype(np.float32, copy=False)
    return _fill_level(cv2.multiply(values, cv2.merge([weight] * 3), dtype=cv2.CV_32F), weight)


def _fill_level(weighted: np.ndarray, weight: np.ndarray) -> np.ndarray:
    height, width = weight.shape
    if min(height, width) <= 2:
        return np.full_like(weighted, weighted.sum(axis=(0, 1)) / max(weight.sum(), 1e-9))
    half_weight = cv2.pyrDown(weight)
    gain = 1 / np.maximum(half_weight, _SATURATING_WEIGHT)
    coarse = _fill_level(cv2.pyrDown(weighted) * cv2.merge([gain] * 3), half_weight * gain)
    return weighted + cv2.pyrUp(coarse, dstsize=(width, height)) * cv2.merge([1 - weight] * 3)
