"""Per-texel loops. NumPy is several times slower at these, since it broadcasts over rows of only three channels."""

import numba
import numpy as np


def blend_colours(
    destination: np.ndarray, source: np.ndarray, weights: np.ndarray, indices: np.ndarray | None = None
) -> None:
    """Move the rows `indices` [M] of float32 `destination` [N, 3], by default all, towards `source` by `weights` [M].

    `source` is [M, 3], or one colour [3].
    """
    indices = np.arange(len(destination)) if indices is None else indices
    source = np.require(source, np.float32, ["C", "W"]).reshape(-1, 3)
    _blend_kernel(destination, source, np.require(weights, np.float32, ["C", "W"]), indices)


def accumulate_cells(
    pixels: np.ndarray, colours: np.ndarray, weights: np.ndarray, shape: tuple[int, int]
) -> np.ndarray:
    """Return float32 [H, W, 5]: sums of weighted `colours` [N, 3], of `weights` [N] and of 1, at `pixels` [N, 2]."""
    sums = np.zeros((*shape, 5), np.float32)
    _accumulate_kernel(sums, *(np.require(array, np.float32, ["C", "W"]) for array in (pixels, colours, weights)))
    return sums


@numba.njit(cache=True, nogil=True)
def _blend_kernel(destination: np.ndarray, source: np.ndarray, weights: np.ndarray, indices: np.ndarray) -> None:
    step = 1 if len(source) > 1 else 0
    for point in range(len(indices)):
        row = indices[point]
        for channel in range(3):
            destination[row, channel] += weights[point] * (source[point * step, channel] - destination[row, channel])


@numba.njit(cache=True, nogil=True)
def _accumulate_kernel(sums: np.ndarray, pixels: np.ndarray, colours: np.ndarray, weights: np.ndarray) -> None:
    for point in range(len(pixels)):
        column = int(pixels[point, 0])
        row = int(pixels[point, 1])
        for channel in range(3):
            sums[row, column, channel] += weights[point] * colours[point, channel]
        sums[row, column, 3] += weights[point]
        sums[row, column, 4] += 1
