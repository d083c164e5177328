"""Decides whether a photo's alpha channel is the person's matte, or only a border, a vignette or a fade."""

from dataclasses import replace

import cv2
import numpy as np
from PIL import Image

from toolkit.pipeline.preprocess.matte import erode_region
from toolkit.pipeline.preprocess.photo import Crop, Photo
from toolkit.pipeline.preprocess.push_pull import fill_push_pull

_EDGE_TOLERANCE = 0.025  # of the person's longer side
_MIN_EDGE_RECALL = 0.6  # cut-outs score above 0.9, or 0.8 with a shadow; borders below 0.1, and lasso selections 0.45
_OPAQUE_ALPHA = 0.9  # of the person's own alpha
_MIN_VISIBLE_ALPHA = 16  # 8-bit levels; below it, editors leave arbitrary colours
_RESAMPLING_RADIUS_PX = 2  # over which invisible colours leak into the overview
_COLOUR_TOLERANCE = 12  # 8-bit levels
_STROKE_DEPTH_RANGE_PX = (2, 3.5)  # from the edge of the alpha, in the overview
_MIN_STROKE_UNIFORMITY = 0.97
_MIN_SHADOW_ALPHA = 0.4  # of the person's own alpha; a fainter shadow is outside the matte's 0.5 level anyway
_MIN_SHADOW_WIDTH_PX = 3  # in the overview
_MIN_SHADOW_AREA = 0.02  # of the person's
_MAX_SHADOW_LEVEL = 128
_MIN_SHADOW_UNIFORMITY = 0.8


def resolve_transparency(photo: Photo, overview: Crop, is_person: np.ndarray) -> Photo:
    """Return `photo` with an alpha channel that is a clean matte, or flattened and without one.

    `overview` is `photo` scaled down, and `is_person` [h, w] a rough boolean mask of the people in it.
    """
    assert photo.alpha is not None and overview.alpha is not None
    alpha = overview.alpha
    opacity = float(np.median(alpha[is_person])) if is_person.any() else 0
    if not opacity or _compute_edge_recall(alpha, is_person) < _MIN_EDGE_RECALL:
        return _flatten_photo(photo, overview, is_person)
    is_opaque = alpha > _OPAQUE_ALPHA * opacity
    if _has_stroke(overview.rgb, is_opaque):
        return _flatten_photo(photo, overview, is_person)
    shadow_alpha = _estimate_shadow_alpha(overview.rgb, alpha / opacity, is_opaque)
    if not shadow_alpha and opacity > _OPAQUE_ALPHA:
        return photo
    table = np.interp(np.arange(256) / 255, (shadow_alpha * opacity, opacity), (0, 255)).round()
    return replace(photo, alpha=photo.alpha.point(table.astype(int).tolist()))


def _compute_edge_recall(alpha: np.ndarray, is_person: np.ndarray) -> float:
    """Return the fraction of the person's contour near which `alpha` falls by at least half."""
    mask = is_person.view(np.uint8)
    size = 2 * round(_EDGE_TOLERANCE * max(cv2.boundingRect(mask)[2:])) + 1
    kernel = np.ones((size, size), np.uint8)
    is_near_edge = cv2.erode(alpha, kernel) < cv2.dilate(alpha, kernel) / 2
    is_contour = mask > cv2.erode(mask, np.ones((3, 3), np.uint8))
    return float(is_near_edge[is_contour].sum()) / max(int(is_contour.sum()), 1)


def _has_stroke(rgb: np.ndarray, is_opaque: np.ndarray) -> bool:
    """Return whether the cut-out, like a sticker, has an outline in one colour, which its interior does not have."""
    depth = cv2.distanceTransform(is_opaque.view(np.uint8), cv2.DIST_L2, 3)
    low, high = _STROKE_DEPTH_RANGE_PX
    stroke_uniformity = _compute_uniformity(rgb[(depth > low) & (depth <= high)])
    return stroke_uniformity > _MIN_STROKE_UNIFORMITY > _compute_uniformity(rgb[depth > high])


def _estimate_shadow_alpha(rgb: np.ndarray, alpha: np.ndarray, is_opaque: np.ndarray) -> float:
    """Return the peak alpha of a drop shadow, a wide translucent region in one dark colour, or 0 if there is none."""
    distance = cv2.distanceTransform((~is_opaque).view(np.uint8), cv2.DIST_L2, 3)
    is_shadow = (alpha > _MIN_SHADOW_ALPHA) & (distance > _MIN_SHADOW_WIDTH_PX)
    if is_shadow.sum() <= _MIN_SHADOW_AREA * is_opaque.sum():
        return 0
    colours = rgb[is_shadow]
    is_dark = np.median(colours, axis=0).max() < _MAX_SHADOW_LEVEL
    return float(alpha[is_shadow].max()) if is_dark and _compute_uniformity(colours) > _MIN_SHADOW_UNIFORMITY else 0


def _compute_uniformity(colours: np.ndarray) -> float:
    """Return the fraction of `colours` [N, 3] that match their median."""
    if not len(colours):
        return 0
    return float((abs(colours - np.median(colours, axis=0)).max(axis=1) < _COLOUR_TOLERANCE).mean())


def _flatten_photo(photo: Photo, overview: Crop, is_person: np.ndarray) -> Photo:
    """Drop the alpha channel, and extend the visible background over the invisible pixels."""
    assert photo.alpha is not None and overview.alpha is not None
    is_background = (overview.alpha > _OPAQUE_ALPHA * overview.alpha.max()) & ~is_person
    background = fill_push_pull(overview.rgb, erode_region(is_background, _RESAMPLING_RADIUS_PX))
    fill = Image.fromarray(cv2.convertScaleAbs(background)).resize(photo.image.size, Image.Resampling.BILINEAR)
    is_visible = photo.alpha.point(lambda level: 255 * (level >= _MIN_VISIBLE_ALPHA))
    image = photo.to_srgb.apply(photo.image) if photo.to_srgb else photo.image.convert("RGB")
    return replace(photo, image=Image.composite(image, fill, is_visible), alpha=None, to_srgb=None)
