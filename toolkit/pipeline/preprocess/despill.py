"""Removes the background's colour from the person's edge pixels and hair."""

import cv2
import numpy as np

from toolkit.pipeline.preprocess.matte import erode_region
from toolkit.pipeline.preprocess.push_pull import fill_push_pull

_MIN_OPAQUE_ALPHA = 0.8
_SPILL_DEPTH = 0.03  # of the image's longer side: how far into loose hair the background may show
# In spill depths.
_BACKGROUND_CLEARANCE = 1 / 3
_CLEAN_HAIR_DEPTH = 0.7
_FADE_LENGTH = 2 / 3
_MIN_CONTRAST = 25.0  # 8-bit levels; hair and background of closer colours are not separated


def extend_foreground_colours(rgb: np.ndarray, matte: np.ndarray, edge_width_px: float) -> np.ndarray:
    """Return uint8 `rgb` [H, W, 3] with the background and the matte's outer `edge_width_px` filled from inside."""
    depth = cv2.distanceTransform((matte > _MIN_OPAQUE_ALPHA).astype(np.uint8), cv2.DIST_L2, 3)
    # A finger or a strap is thinner than two edges, so its centre line is kept.
    kernel_size = 2 * int(np.ceil(edge_width_px)) + 3
    max_depth = cv2.dilate(depth, np.ones((kernel_size, kernel_size), np.uint8))
    confidence = (depth - np.minimum(max_depth - 1, edge_width_px).clip(0)).clip(0, 1)
    return cv2.convertScaleAbs(fill_push_pull(rgb, confidence))


def remove_hair_spill(colour: np.ndarray, rgb: np.ndarray, matte: np.ndarray, hair: np.ndarray) -> np.ndarray:
    """Return `colour` with the background that shows between strands replaced by the colour of deeper hair.

    `colour` [H, W, 3] is `extend_foreground_colours` of the photo `rgb`. `hair` [H, W] is boolean.
    """
    spill_depth = _SPILL_DEPTH * max(matte.shape)
    left, top, width, height = cv2.boundingRect(hair.view(np.uint8))
    padding = round(spill_depth)
    box = np.s_[max(top - padding, 0) : top + height + padding, max(left - padding, 0) : left + width + padding]
    is_background = erode_region(matte[box] < 0.5, _BACKGROUND_CLEARANCE * spill_depth)
    if not width or not is_background.any():
        return colour
    depth = cv2.distanceTransform((matte[box] >= 0.5).view(np.uint8), cv2.DIST_L2, 3)
    observed = colour[box].astype(np.float32)
    background = fill_push_pull(rgb[box], is_background)
    clean_depth = min(_CLEAN_HAIR_DEPTH * spill_depth, np.median(depth[hair[box]]))
    clean_hair = fill_push_pull(observed, hair[box] & (depth >= clean_depth))
    spill_direction = background - cv2.blur(clean_hair, (padding, padding))
    contrast = (spill_direction**2).sum(axis=2) + _MIN_CONTRAST**2
    spill = (((observed - background + spill_direction) * spill_direction).sum(axis=2) / contrast).clip(0, 1)
    near_hair = (2 * cv2.blur(hair[box].astype(np.float32), (5, 5))).clip(0, 1)
    spill *= near_hair * ((1 - depth / spill_depth) / _FADE_LENGTH).clip(0, 1)
    # Subtraction alone leaves the background's complementary hue in the noise, so blend towards the hair as well.
    despilled = observed - spill[..., None] * spill_direction
    despilled += (clean_hair - despilled) * spill[..., None]
    result = colour.copy()
    result[box] = despilled.round().clip(0, 255)
    return result
