"""Restores, in an enlarged atlas, the detail of a source image that the working resolution lost."""

from functools import partial
from itertools import product

import cv2
import numpy as np

from exporters.threads import run_concurrently

_TILE_PX = 64  # of the working atlas
_MIN_WEIGHT = 16  # of 255
_MAX_STEP_PX = 12  # source pixels between adjacent texels; a larger step crosses into another UV island


def add_fine_detail(atlas: np.ndarray, source: np.ndarray, pixels: np.ndarray, weights: np.ndarray) -> None:
    """Modify uint8 `atlas` [S, S, 3], whose size is a multiple of the working size H.

    Args:
        source: uint8 [h, w, 3].
        pixels: float32 [H, H, 2], each working texel's position in `source`.
        weights: uint8 [H, H], the source's share of each working texel's colour.
    """
    factor = len(atlas) // len(weights)
    source = cv2.cvtColor(source, cv2.COLOR_RGB2RGBA)  # OpenCV remaps four channels faster than three
    coordinates = [np.subtract(each, 0.5) for each in cv2.split(pixels)]
    for each in coordinates:
        weights = weights * (cv2.morphologyEx(each, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) < 2 * _MAX_STEP_PX)

    def upsample_tile(image: np.ndarray) -> np.ndarray:
        return cv2.resize(image, None, fx=factor, fy=factor)

    def update_tile(top: int, left: int) -> None:
        if weights[top : top + _TILE_PX, left : left + _TILE_PX].max() < _MIN_WEIGHT:
            return
        first_row = max(top - 1, 0)
        first_column = max(left - 1, 0)
        window = np.s_[first_row : top + _TILE_PX + 1, first_column : left + _TILE_PX + 1]
        x, y = (each[window] for each in coordinates)
        fine = cv2.remap(source, upsample_tile(x), upsample_tile(y), cv2.INTER_LINEAR)
        detail = cv2.subtract(fine, upsample_tile(cv2.remap(source, x, y, cv2.INTER_LINEAR)), dtype=cv2.CV_16S)
        gains = cv2.merge([upsample_tile(weights[window]).astype(np.int16)] * 3)
        detail = cv2.multiply(
            cv2.cvtColor(detail.view(np.uint16), cv2.COLOR_RGBA2RGB).view(np.int16), gains, scale=1 / 255
        )
        tile = atlas[top * factor : (top + _TILE_PX) * factor, left * factor : (left + _TILE_PX) * factor]
        detail = detail[(top - first_row) * factor :, (left - first_column) * factor :]
        tile[:] = cv2.add(tile, detail[: tile.shape[0], : tile.shape[1]], dtype=cv2.CV_8U)

    run_concurrently(*(partial(update_tile, *corner) for corner in product(range(0, len(weights), _TILE_PX), repeat=2)))
