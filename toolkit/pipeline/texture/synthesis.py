"""Patch-based texture synthesis, which extends a fabric's grain or pattern over a whole chart."""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from toolkit.geometry.image import compute_distance_transform
from toolkit.geometry.smoothstep import smoothstep

# Patch sizes in cells. The largest of which the known region holds enough is used.
_PATTERN_PATCH_SIZES = (48, 36, 26, 16, 10)
_GRAIN_PATCH_SIZES = (12, 6)
_ROUGHNESS_PATCH_SIZE = 10
_MIN_PATCH_COVERAGE = 0.98
_MIN_PATCHES_PER_KNOWN_CELL = 0.12
_MIN_PATCH_COUNT = 20
# Grain
_GRAIN_SIGMA_CELLS = 1.5  # finer detail is grain; coarser detail is folds or motifs
_GRAIN_ENERGY_PERCENTILE = 40  # patches above it hold folds and seams, which would look like stains
_MAX_GRAIN_STDS = 1.5  # of those patches; a larger value is a piece of a crease, which would repeat as scratches
# Patterns
_MOTIF_SIGMA_CELLS = 5
_BRIGHTNESS_RANGE = (0.1, 0.4)  # sRGB
_MIN_MOTIF_AMPLITUDES = (0.03, 0.07)  # RMS sRGB distance, at the ends of that range
# Uniformity is the patches' 10th percentile of amplitude over their 90th. Folds can be uniform over a small area.
_PATCH_COUNT_RANGE = (1300, 3800)
_MIN_MOTIF_UNIFORMITIES = (0.58, 0.42)  # at the ends of that range
_EXPECTED_MOTIF_UNIFORMITY = 0.33
_MIN_PATTERN_PATCH_COUNT = 190
_MIN_GAP_PATCHES = 0.5  # between the known cells and their copy
_MAX_CANDIDATE_COUNT = 1200
_MATCH_SAMPLE_COUNT = 100  # random cells of a patch; a regular grid would alias stripes
# Costs of a patch, relative to that of an uncorrelated one
_ROW_OFFSET_COST = 0.25  # at the chart's height
_KEPT_ROW_OFFSET_COST = 12.0
_REUSE_COST = 0.15
_RANDOM_COST = 0.015
_FEATHER_CELLS = 2.0


def is_patterned(colour: np.ndarray, is_known: np.ndarray, *, is_expected: bool) -> bool:
    """Return whether the fabric has a similar contrast everywhere, unlike one with a print, a tie or folds.

    Less evidence is needed if a pattern `is_expected`.
    """
    is_complete = _compute_patch_means(is_known, _ROUGHNESS_PATCH_SIZE) > _MIN_PATCH_COVERAGE
    if is_complete.sum() < _MIN_PATTERN_PATCH_COUNT:
        return False
    energies = _compute_energies(_filter_high_pass(colour, is_known, _MOTIF_SIGMA_CELLS))
    low, high = np.sqrt(np.percentile(_compute_patch_means(energies, _ROUGHNESS_PATCH_SIZE)[is_complete], (10, 90)))
    min_amplitude = np.interp(colour[is_known].mean(), _BRIGHTNESS_RANGE, _MIN_MOTIF_AMPLITUDES)
    min_uniformity = np.interp(is_complete.sum(), _PATCH_COUNT_RANGE, _MIN_MOTIF_UNIFORMITIES)
    return bool(low > max(min_amplitude, high * (_EXPECTED_MOTIF_UNIFORMITY if is_expected else min_uniformity)))


def synthesise_grain(colour: np.ndarray, is_known: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return zero-mean grain [H, W, 3], tiled from the smoothest known patches of `colour` [H, W, 3]."""
    height, width = is_known.shape
    left, top, box_width, box_height = cv2.boundingRect(is_known.view(np.uint8))
    box = np.s_[top : top + max(box_height, 1), left : left + max(box_width, 1)]
    size, is_complete = _select_patch_size(is_known[box], _GRAIN_PATCH_SIZES)
    if is_complete.sum() < _MIN_PATCH_COUNT:
        return np.zeros_like(colour)
    grain = _filter_high_pass(colour[box], is_known[box], _GRAIN_SIGMA_CELLS)
    energies = _compute_patch_means(_compute_energies(grain), size)[is_complete]
    corners = np.flatnonzero(is_complete)[energies <= np.percentile(energies, _GRAIN_ENERGY_PERCENTILE)]
    limit = _MAX_GRAIN_STDS * np.sqrt(np.percentile(energies, _GRAIN_ENERGY_PERCENTILE / 2) / 3)
    grain = grain.clip(-limit, limit, dtype=np.float32)
    rows, columns = np.divmod(rng.choice(corners, (height // size + 1, width // size + 1)), box_width)
    tiles = sliding_window_view(grain, (size, size, 3))[rows, columns, 0]
    return tiles.swapaxes(1, 2).reshape(len(tiles) * size, -1, 3)[:height, :width]


def synthesise_pattern(
    colour: np.ndarray,
    is_known: np.ndarray,
    is_repeatable: np.ndarray,
    rng: np.random.Generator,
    *,
    keeps_rows: bool = False,
) -> np.ndarray:
    """Complete `colour` [H, W, 3] by image quilting, outwards from where `is_known` [H, W]. Columns wrap.

    The cells that are `is_repeatable` [H, W] are first copied to the opposite side, which keeps large motifs whole.
    Each patch is then the known one that best continues its neighbours, which keeps stripes and checks in phase. If it
    `keeps_rows`, patches come from about their own height, which continues a border.
    """
    height, width = is_known.shape
    size, is_complete = _select_patch_size(is_known, _PATTERN_PATCH_SIZES)
    corners = np.flatnonzero(is_complete)
    rows, columns = np.divmod(rng.choice(corners, min(len(corners), _MAX_CANDIDATE_COUNT), replace=False), width)
    mean = np.array(cv2.mean(colour, is_known.view(np.uint8))[:3], np.float32)
    source = colour - mean
    sample_rows, sample_columns = np.divmod(rng.choice(size**2, _MATCH_SAMPLE_COUNT, replace=False), size)
    samples = source[rows[:, None] + sample_rows, columns[:, None] + sample_columns]
    energies = _compute_energies(samples)
    candidates = samples.reshape(len(rows), -1)
    penalties = np.zeros(len(rows), np.float32)
    is_copied = np.roll(is_known & is_repeatable, width // 2, axis=1)
    is_copied &= compute_distance_transform(is_known) > _MIN_GAP_PATCHES * size
    is_filled = is_known | is_copied
    distances = compute_distance_transform(is_filled)
    canvas = cv2.copyTo(np.roll(source, width // 2, axis=1), is_copied.view(np.uint8), source.copy())
    # The first columns are repeated after the last, so that each window is a slice.
    canvas, is_filled = (np.hstack([image, image[:, :size]]) for image in (canvas, is_filled))

    stride = 3 * size // 4
    tops = np.unique(np.arange(0, height, stride).clip(max=height - size))
    targets = [(top, left) for top in tops for left in range(0, width, stride)]
    for top, left in sorted(targets, key=lambda t: distances[t[0] + size // 2, (t[1] + size // 2) % width]):
        window = np.s_[top : top + size, left : left + size]
        if is_filled[window].all():
            continue
        mask = is_filled[window][sample_rows, sample_columns].astype(np.float32)
        template = (canvas[window][sample_rows, sample_columns] * mask[:, None]).ravel()
        # Unlike the squared difference, this does not favour flat patches over bold motifs.
        costs = penalties - 2 * (candidates @ template) / (energies @ mask + template @ template + 1e-6)
        costs += (_KEPT_ROW_OFFSET_COST if keeps_rows else _ROW_OFFSET_COST) * abs(
            rows - top
        ) / height + _RANDOM_COST * rng.random(len(costs))
        row = rows[costs.argmin()]
        column = columns[costs.argmin()]
        penalties += _REUSE_COST * ((abs(rows - row) < size // 4) & (abs(columns - column) < size // 4))
        weights = smoothstep(compute_distance_transform(~is_filled[window]), 2 * _FEATHER_CELLS, 0)
        patch = source[row : row + size, column : column + size]
        canvas[window] = cv2.blendLinear(patch, canvas[window], weights, 1 - weights)
        is_filled[window] = True
        for image in (canvas, is_filled):
            if left + size > width:
                image[window[0], :size] = image[window[0], width:]
            elif left < size:
                image[window[0], width:] = image[window[0], :size]
    return canvas[:, :width] + mean


def _compute_energies(colours: np.ndarray) -> np.ndarray:
    return (colours * colours) @ np.ones(3, np.float32)


def _filter_high_pass(colour: np.ndarray, is_known: np.ndarray, sigma: float) -> np.ndarray:
    weights = cv2.merge([is_known.astype(np.float32)] * 3)
    sums, totals = (cv2.GaussianBlur(image, (0, 0), sigma) for image in (colour * weights, weights[..., 0]))
    return (colour - sums / cv2.merge([totals.clip(1e-3)] * 3)) * weights


def _select_patch_size(is_known: np.ndarray, sizes: tuple[int, ...]) -> tuple[int, np.ndarray]:
    """Return a size, and a mask [H, W] of the top left corners of the known patches of that size."""
    for size in sizes:
        is_complete = _compute_patch_means(is_known, size) > _MIN_PATCH_COVERAGE
        is_complete[1 - size :] = False
        is_complete[:, 1 - size :] = False
        if is_complete.sum() > _MIN_PATCHES_PER_KNOWN_CELL * is_known.sum() + _MIN_PATCH_COUNT:
            break
    return size, is_complete


def _compute_patch_means(image: np.ndarray, size: int) -> np.ndarray:
    """Return the mean of the patch whose top left corner is each cell, with zero padding."""
    return cv2.blur(image.astype(np.float32), (size, size), anchor=(0, 0), borderType=cv2.BORDER_CONSTANT)
