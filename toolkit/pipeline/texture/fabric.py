"""Continues one garment's fabric around one body part."""

import cv2
import numpy as np

from exporters.vectors import normalise_vectors
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.texture.chart import (
    blend_seam,
    blur_chart,
    compare_to_fabric,
    compute_colour_frequency,
    estimate_dominant_colour,
    estimate_row_colours,
)
from toolkit.pipeline.texture.seams import compute_inlier_weights
from toolkit.pipeline.texture.synthesis import is_patterned, synthesise_grain, synthesise_pattern

SUPERSAMPLING = 2  # a fabric's chart has this many cells per `CELL_SIZE_M`, at which its smooth terms are computed
_MIN_KNOWN_CELLS = 30
_MIN_KNOWN_WEIGHT = 0.5
_MIN_REPEATED_WEIGHT = 0.65
_COLOUR_STRIDE = 3
_MIN_ROW_SUPPORT_CELLS = 0.5
_GARMENT_COLOUR_WEIGHT = 0.9  # where a part's colour differs from the garment's by lighting only
# Azimuths from the front
_FLANK_EDGES_DEG = (20, 50)
_FRONT_EDGES_DEG = (55, 35)
_PLACKET_LIMIT_DEG = 18
_CENTRE_LIMIT_DEG = 30
_FLANK_LIMIT_DEG = 38
# Prints
_CENTRE_COLUMN_WEIGHT = 0.05
_MAX_PRINT_FLANK_RATIO = 0.3  # a colour's frequency on the flanks over that at the centre
_MIN_PRINT_DENSITY = 0.12
# Bands: stripes, belts and ribbing
_BAND_TOLERANCE = 0.45  # of the distance from a row's colour to the fabric's
_BAND_AGREEMENT_EDGES = (0.55, 0.75)  # fraction of a row's cells within the tolerance
_BAND_COVERAGE_EDGES = (0.12, 0.22)  # fraction of the circumference
_BAND_CONTRAST_EDGES = (0.28, 0.2)  # sRGB distance to the fabric; on black, a smaller one is sheen
_MAX_SHEEN_TINT = 0.05  # sRGB spread between the channels' differences
_BAND_REACH_CELLS = 4
_LIGHTING_ROW_WEIGHT = 0.3
# Panels and borders
_HUE_BLACK_OFFSET = 0.05
_MIN_SAME_HUE_COSINE = 0.96
_MIN_SECOND_FABRIC_FRACTION = 0.25
# Folds
_FOLD_GAIN = 0.9
_MAX_FOLD_SHADING = 0.4  # relative brightness
_FOLD_HIGH_PASS_CELLS = 11


def inpaint_fabric(
    known: np.ndarray,
    garment_colour: np.ndarray,
    rng: np.random.Generator,
    *,
    has_front: bool,
    is_hanging: bool,
    expects_pattern: bool = False,
    allows_pattern: bool = True,
) -> tuple[np.ndarray, bool]:
    """Return a complete chart [H, W, 3] that is continuous with `known` [H, W, 4], and whether it has a pattern.

    Args:
        garment_colour: sRGB [3], over all body parts.
        has_front: The centre of the front may hold prints or a placket, as on a chest, and is not extrapolated.
        is_hanging: The folds run downwards, so that they can repeat around the chart.
        expects_pattern: Another part of the garment has an all-over pattern.
        allows_pattern: If false, the fabric is plain whatever the chart shows.
    """
    fine_colour = cv2.cvtColor(known, cv2.COLOR_RGBA2RGB)
    colour, weights = _downsample_known(fine_colour, known[..., 3])
    if weights.sum() < _MIN_KNOWN_CELLS:
        return np.full((*known.shape[:2], 3), garment_colour, np.float32), False
    is_known = known[..., 3] > _MIN_KNOWN_WEIGHT
    azimuths_deg = abs(np.linspace(-180, 180, known.shape[1]))
    is_repeatable = (known[..., 3] > _MIN_REPEATED_WEIGHT) & (azimuths_deg >= _PLACKET_LIMIT_DEG * has_front)
    if allows_pattern and is_patterned(colour, weights > _MIN_KNOWN_WEIGHT, is_expected=expects_pattern):
        return synthesise_pattern(fine_colour, is_known, is_repeatable, rng), True
    if is_hanging and not has_front and _has_several_fabrics(colour, weights, garment_colour):
        return synthesise_pattern(fine_colour, is_known, is_repeatable, rng, keeps_rows=True), True

    azimuths_deg = abs(np.linspace(-180, 180, weights.shape[1]))
    column_weights = _CENTRE_COLUMN_WEIGHT + smoothstep(azimuths_deg, *_FLANK_EDGES_DEG) if has_front else 1.0
    row_colours = estimate_row_colours(colour, weights, column_weights, _MIN_ROW_SUPPORT_CELLS)
    votes = (weights * column_weights).ravel()
    cells = np.flatnonzero(votes)[::_COLOUR_STRIDE]
    fabric_colour = estimate_dominant_colour(colour.reshape(-1, 3)[cells], votes[cells])
    similarity = compare_to_fabric(fabric_colour[None, None], garment_colour[None, None])[1].item()
    fabric_colour = fabric_colour + _GARMENT_COLOUR_WEIGHT * np.cbrt(similarity) * (garment_colour - fabric_colour)
    band_weights = _detect_bands(colour, weights, row_colours, fabric_colour)
    row_colours = fabric_colour + band_weights[:, None] * (row_colours - fabric_colour)
    if has_front:
        weights = weights * ~_find_front_prints(colour, weights, azimuths_deg)
    image = np.broadcast_to(row_colours[:, None], colour.shape)
    if is_hanging:
        image = image * (1 + _FOLD_GAIN * _repeat_folds(colour, weights, row_colours)[..., None])
    # Beyond the front, a colour unlike the fabric's is a shadow, a print or another body part, and must not spread.
    is_front = smoothstep(azimuths_deg, *_FRONT_EDGES_DEG) * has_front
    weights = weights * np.maximum(compute_inlier_weights(colour, row_colours[:, None]), is_front).astype(np.float32)
    image = blend_seam(image, cv2.merge([colour, weights]))
    return cv2.resize(image, known.shape[1::-1]) + synthesise_grain(fine_colour, is_known, rng), False


def _has_several_fabrics(colour: np.ndarray, weights: np.ndarray, garment_colour: np.ndarray) -> bool:
    """Return whether much of a chart has another hue than the garment's, as panels and borders do."""
    hues, hue = (normalise_vectors(each + _HUE_BLACK_OFFSET) for each in (colour, garment_colour))
    return bool(np.average(hues @ hue < _MIN_SAME_HUE_COSINE, weights=weights) > _MIN_SECOND_FABRIC_FRACTION)


def _downsample_known(colour: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    size = [max(round(length / SUPERSAMPLING), 2) for length in weights.shape[::-1]]
    sums, weights = (
        cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in (colour * cv2.merge([weights] * 3), weights)
    )
    return sums / cv2.merge([weights.clip(1e-6)] * 3), weights


def _detect_bands(colour: np.ndarray, weights: np.ndarray, rows: np.ndarray, fabric_colour: np.ndarray) -> np.ndarray:
    """Return the confidence [H] that a row's colour is the garment's. A shadow, unlike a stripe, varies along a row."""
    tolerances = _BAND_TOLERANCE * np.linalg.norm(rows - fabric_colour, axis=1, keepdims=True)
    agreement = (weights * (np.linalg.norm(colour - rows[:, None], axis=2) < tolerances)).sum(axis=1)
    is_band = smoothstep(agreement / weights.sum(axis=1).clip(1e-3), *_BAND_AGREEMENT_EDGES)
    is_band = is_band * smoothstep(weights.mean(axis=1), *_BAND_COVERAGE_EDGES)
    is_band = cv2.dilate(is_band[:, None].astype(np.float32), np.ones((2 * _BAND_REACH_CELLS + 1, 1)))
    lighting = compare_to_fabric(rows[:, None], fabric_colour[None, None])[1]
    is_faint = smoothstep(tolerances / _BAND_TOLERANCE, *_BAND_CONTRAST_EDGES)
    lighting = np.maximum(lighting, is_faint * (np.ptp(rows - fabric_colour, axis=1, keepdims=True) < _MAX_SHEEN_TINT))
    return np.maximum(cv2.blur(is_band, (1, 3)) * (1 - lighting), _LIGHTING_ROW_WEIGHT * lighting)[:, 0]


def _find_front_prints(colour: np.ndarray, weights: np.ndarray, azimuths_deg: np.ndarray) -> np.ndarray:
    """Return a dilated mask [H, W] of the colours that occur at the centre of the front but not on the flanks."""
    centre = compute_colour_frequency(colour, weights * (azimuths_deg < _CENTRE_LIMIT_DEG))
    flanks = compute_colour_frequency(colour, weights * (azimuths_deg > _FLANK_LIMIT_DEG))
    prints = weights * (flanks < _MAX_PRINT_FLANK_RATIO * centre)
    return cv2.blur(prints.astype(np.float32), (7, 7)) > _MIN_PRINT_DENSITY


def _repeat_folds(colour: np.ndarray, weights: np.ndarray, row_colours: np.ndarray) -> np.ndarray:
    """Return relative brightness [H, W]: the folds of the most visible quarter, mirrored around the whole chart."""
    brightness, similarity = compare_to_fabric(colour, row_colours[:, None])
    mask = cv2.GaussianBlur(cv2.erode(weights * similarity, np.ones((3, 3), np.uint8)), (0, 0), 1.5)
    change = (brightness - 1).clip(-_MAX_FOLD_SHADING, _MAX_FOLD_SHADING)
    low_pass = blur_chart(change * mask, _FOLD_HIGH_PASS_CELLS) / blur_chart(mask, _FOLD_HIGH_PASS_CELLS).clip(0.05)
    width = weights.shape[1]
    start = np.convolve(mask.sum(axis=0), np.ones(width // 4 + 1), "valid").argmax()
    offsets = width / 4 - abs((np.arange(width) - start) % (width / 2) - width / 4)
    return ((change - low_pass) * mask)[:, start + offsets.astype(int)]
