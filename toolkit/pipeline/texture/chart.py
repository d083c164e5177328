"""Cylindrical charts of body parts, and the inpainting of their occluded side.

Each row of a chart is a ring around the part, so hems, cuffs, belts and stripes continue around the back as rows of one
colour. The middle column is the front. A `known` image [H, W, 4] holds sRGB colour and its weight, both in 0..1.
"""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from exporters.vectors import normalise_vectors
from toolkit.geometry.image import sample_linear
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.texture.kernels import accumulate_cells

CELL_SIZE_M = 0.005
_MIN_COLUMN_COUNT = 32
_HISTOGRAM_KERNEL = 0.6 * np.eye(8) + 0.2 * (np.eye(8, k=1) + np.eye(8, k=-1))
# Lighting
_BLACK_OFFSET = 0.04
_SAME_TINT_EDGES = (0.12, 0.06)  # relative to the cloth's brightness
_SAME_LOG_BRIGHTNESS_EDGES = (0.8, 0.5)
_SATURATION_TOLERANCE_GAIN = 2.0
_CHROMA_GAIN = 0.5  # spreads chromaticities over the histogram's bins
_LIT_QUANTILES = (0.4, 0.7)  # of brightness; darker samples are in shadow, and brighter ones are highlights
# Seams
_SEAM_SIGMAS_M = (0.04, 0.012)
_SEAM_DAMPING = 0.12  # local known weight at which half of the correction applies
_SEAM_MAX_OVERSHOOT = 0.03  # sRGB
# Row smoothing
_MAX_ROW_SAMPLES = 48
_ROW_MEDIAN_RADIUS_CELLS = 1
_ROW_SMOOTHING_M = 0.1
_BASE_ROW_TOLERANCE = 0.035  # sRGB
_DEVIATION_TOLERANCE_GAIN = 1.2
_LOW_CONFIDENCE_TOLERANCE = 0.05  # sRGB
_LIGHTING_TOLERANCE = 0.16  # fraction of a fabric's brightness


@dataclass(frozen=True)
class Chart:
    pixels: np.ndarray  # float32 [N, 2]: each texel's position in the chart
    shape: tuple[int, int]

    @classmethod
    def from_cylinder(
        cls, heights: np.ndarray, angles: np.ndarray, radius: float, cell_size: float = CELL_SIZE_M
    ) -> Self:
        """`heights` [N] along the axis, `radius` and `cell_size` are metres; `angles` [N] are radians from +Z."""
        column_count = max(round(2 * np.pi * radius / cell_size), _MIN_COLUMN_COUNT)
        columns = (angles / (2 * np.pi) + 0.5) * (column_count - 1e-2)
        pixels = np.column_stack([columns, (heights - heights.min()) / cell_size])
        return cls(pixels.astype(np.float32).clip(0), (int(pixels[:, 1].max()) + 2, column_count))

    def accumulate_texels(self, colour: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return [H, W, 4]: the weighted mean of the texels' `colour` [N, 3] in each cell, and their mean weight."""
        sums = accumulate_cells(self.pixels, colour, weights, self.shape)
        for size in (3, 5):  # where the surface is stretched, some cells contain no texel
            if (is_empty := sums[..., 4] < 1e-3).any():
                cv2.copyTo(cv2.blur(sums, (size, size)), is_empty.view(np.uint8), sums)
        *channels, total_weights, counts = cv2.split(sums)
        divisors = np.maximum(total_weights, 1e-6)
        return cv2.merge([*(channel / divisors for channel in channels), total_weights / np.maximum(counts, 1e-6)])

    def sample_image(self, image: np.ndarray) -> np.ndarray:
        """Return a chart `image` [H, W, C] at the texels: [N, C]."""
        return sample_linear(image, self.pixels)


def compute_colour_frequency(colour: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Back-project the smoothed, weighted 8 x 8 x 8 colour histogram onto the cells [H, W]."""
    red, green, blue = np.moveaxis((colour.clip(0, 0.999) * 8).astype(np.int16), -1, 0)
    bins = 64 * red + 8 * green + blue
    histogram = np.bincount(bins.ravel(), weights.ravel(), 512) / (weights.sum() + 1e-9)
    for _ in range(3):  # smooths the first axis, and moves it to the end
        histogram = histogram.reshape(8, 64).T @ _HISTOGRAM_KERNEL
    return histogram.astype(np.float32).take(bins)


def estimate_dominant_colour(colours: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the lit colour [3] of the commonest hue in `colours` [N, 3], which have positive `weights` [N]."""
    brightness = colours.mean(axis=1, keepdims=True)
    frequency = compute_colour_frequency(0.5 + _CHROMA_GAIN * (colours - brightness) / (brightness + 0.2), weights)
    order = np.argsort(brightness[:, 0])
    weights = (weights * (frequency / frequency.max()) ** 2)[order]
    low, high = np.searchsorted(weights.cumsum(), np.multiply(_LIT_QUANTILES, weights.sum()))
    return compute_weighted_median(colours[order[low : high + 1]], weights[low : high + 1, None])


def compare_to_fabric(colour: np.ndarray, fabric_colour: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's brightness relative to `fabric_colour`, and the confidence that only lighting differs."""
    colour = colour + _BLACK_OFFSET
    fabric = fabric_colour + _BLACK_OFFSET
    energy = np.einsum("...c,...c", fabric, fabric)
    brightness = np.einsum("...c,...c", colour, fabric) / energy
    tint = np.sqrt((np.einsum("...c,...c", colour, colour) / energy - brightness**2).clip(0))
    # Greys of any brightness share a tint. A saturated colour that keeps its hue is the same cloth even in deep shade.
    saturation = 1 - fabric.min(axis=-1) / fabric.max(axis=-1)
    log_brightness = abs(np.log(brightness.clip(1e-3))) / (1 + _SATURATION_TOLERANCE_GAIN * saturation)
    return brightness, smoothstep(tint, *_SAME_TINT_EDGES) * smoothstep(log_brightness, *_SAME_LOG_BRIGHTNESS_EDGES)


def blend_seam(image: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return `image` [H, W, 3] plus a smooth offset that makes it agree with `known` along their boundary."""
    image = np.ascontiguousarray(image, np.float32)
    weights = cv2.merge([known[..., 3]] * 3)
    weighted = cv2.cvtColor(known, cv2.COLOR_RGBA2RGB) * weights
    for sigma_m in _SEAM_SIGMAS_M:
        sigma = sigma_m / CELL_SIZE_M
        sums = blur_chart(weighted, sigma)
        local_weights = cv2.merge([blur_chart(weights[..., 0], sigma)] * 3)
        corrected = image + (sums - blur_chart(image * weights, sigma)) / (local_weights + _SEAM_DAMPING)
        # Across a cuff or a hem, an unbounded offset would produce a colour that neither side has.
        local_mean = sums / local_weights.clip(1e-4)
        image = corrected.clip(
            np.minimum(image, local_mean) - _SEAM_MAX_OVERSHOOT, np.maximum(image, local_mean) + _SEAM_MAX_OVERSHOOT
        )
    return image


def estimate_row_colours(
    colour: np.ndarray, cell_weights: np.ndarray, column_weights: np.ndarray | float, min_support: float
) -> np.ndarray:
    """Return each row's fabric colour [H, 3]. Prints are rejected as outliers, and patterns are averaged.

    Args:
        colour: [H, W, 3].
        cell_weights: [H, W], in 0..1.
        column_weights: [W]: how representative of the fabric each column is.
        min_support: A row with fewer known cells copies the nearest row that has this many.
    """
    weights = (cell_weights * column_weights).astype(np.float32)
    known_counts = cell_weights.sum(axis=1)
    columns = np.flatnonzero(weights.any(axis=0))
    columns = columns[:: len(columns) // _MAX_ROW_SAMPLES + 1]
    colour, cell_weights, weights = (array.take(columns, axis=1) for array in (colour, cell_weights, weights))
    frequency = compute_colour_frequency(colour, weights)
    votes = weights * (frequency / frequency.max() + 0.02)
    medians = compute_weighted_median(colour, votes[..., None], axis=1)
    # The flanks identify the fabric but lie in the arms' shadow, so all of its cells decide its brightness.
    votes = votes + cell_weights * compare_to_fabric(colour, medians[:, None])[1]
    medians = compute_weighted_median(colour, votes[..., None], axis=1)
    deviations = compute_weighted_median(np.linalg.norm(colour - medians[:, None], axis=2), weights, axis=1)

    support = weights.sum(axis=1)
    confidence = (support / (0.6 * np.percentile(support[support > 0], 75))).clip(0, 1)
    rows = np.arange(len(colour))
    distances = abs(rows[:, None] - rows).astype(np.float32) * CELL_SIZE_M
    supported = np.flatnonzero(known_counts >= min(min_support, 0.3 * known_counts.max()))
    nearest = supported[distances[:, supported].argmin(axis=1)]
    window = (nearest[:, None] + np.arange(-_ROW_MEDIAN_RADIUS_CELLS, _ROW_MEDIAN_RADIUS_CELLS + 1)).clip(0, rows[-1])
    centres = compute_weighted_median(medians[window], confidence[window][..., None], axis=1)

    # A bilateral filter over rows. A different hue is another fabric; a different brightness may be only lighting.
    spatial = (confidence**2 + 1e-6 * (support > 0)) / (1 + (distances[nearest] / _ROW_SMOOTHING_M) ** 2)
    tolerances = _BASE_ROW_TOLERANCE + _DEVIATION_TOLERANCE_GAIN * (spatial @ deviations) / spatial.sum(axis=1)
    tolerances = tolerances + _LOW_CONFIDENCE_TOLERANCE * (1 - confidence[nearest])
    brightness_tolerances = tolerances + _LIGHTING_TOLERANCE * np.linalg.norm(centres, axis=1)
    directions = normalise_vectors(centres + 0.02)
    brightness = directions @ medians.T - np.vecdot(directions, centres)[:, None]
    squared_distances = np.vecdot(medians, medians) - 2 * centres @ medians.T + np.vecdot(centres, centres)[:, None]
    tint = np.sqrt((squared_distances - brightness**2).clip(0))
    exponents = (tint / tolerances[:, None]) ** 2 + (brightness / brightness_tolerances[:, None]) ** 2
    kernel = spatial * np.exp(-0.5 * exponents.clip(max=80)) + 1e-20
    return (kernel @ medians / kernel.sum(axis=1, keepdims=True)).astype(np.float32)


def compute_weighted_median(values: np.ndarray, weights: np.ndarray, axis: int = 0) -> np.ndarray:
    """Unlike `np.quantile`, this broadcasts `weights` and accepts slices whose weights are all zero."""
    order = np.argsort(values, axis=axis)
    cumulative = np.take_along_axis(np.broadcast_to(weights, values.shape), order, axis).cumsum(axis=axis)
    middle = (cumulative >= cumulative.take([-1], axis) / 2).argmax(axis=axis, keepdims=True)
    return np.take_along_axis(values, np.take_along_axis(order, middle, axis), axis).squeeze(axis)


def blur_chart(image: np.ndarray, sigma: float) -> np.ndarray:
    """A tent filter that wraps horizontally, with `sigma` cells along rows and half of that across them."""
    size = [2 * round(np.sqrt(1.5) * each) + 1 for each in (sigma, sigma / 2)]
    margin = min(size[0], image.shape[1])
    wrapped = cv2.copyMakeBorder(image.astype(np.float32, copy=False), 0, 0, margin, margin, cv2.BORDER_WRAP)
    return cv2.blur(cv2.blur(wrapped, size), size)[:, margin:-margin]
