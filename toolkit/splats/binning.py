"""Step 2 on the CPU: each tile's splats, nearest first."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numba
import numpy as np

from exporters.threads import get_thread_count, run_threaded_kernel
from toolkit.splats.projection import BOTTOM, DEPTH, LEFT, RIGHT, TOP, Projection

TILE_WIDTH = 32
TILE_HEIGHT = 32


@dataclass(frozen=True)
class TileBins:
    """Tiles are numbered row by row. Tile t holds `splat_indices[starts[t] : starts[t + 1]]`."""

    starts: np.ndarray  # int64 [T + 1]
    splat_indices: np.ndarray  # uint32 [M]
    column_count: int


def bin_by_tile(projection: Projection) -> TileBins:
    """List the splats that overlap each tile, and sort each list by depth, stably."""
    # A counting sort: each thread scatters one range of the splats into its own segment of every tile.
    column_count = math.ceil(projection.width / TILE_WIDTH)
    row_count = math.ceil(projection.height / TILE_HEIGHT)
    counts = np.zeros((get_thread_count(), column_count * row_count), np.int64)
    arguments = projection.ellipses.view(np.uint32), projection.boxes, column_count
    run_threaded_kernel(_scatter_keys, *arguments, counts, np.empty(0, np.uint64))
    starts = np.append(0, counts.sum(axis=0).cumsum())
    keys = np.empty(starts[-1], np.uint64)
    run_threaded_kernel(_scatter_keys, *arguments, starts[:-1] + counts.cumsum(axis=0) - counts, keys)
    for start, end in pairwise(np.unique(starts).tolist()):
        keys[start:end].sort()
    return TileBins(starts, keys.astype(np.uint32), column_count)


@numba.njit(cache=True, nogil=True)
def _scatter_keys(
    thread_index: int,
    thread_count: int,
    ellipse_bits: np.ndarray,
    boxes: np.ndarray,
    column_count: int,
    cursors: np.ndarray,
    keys: np.ndarray,
) -> None:
    """Advance a tile's cursor for each overlapping splat, storing its depth and index unless `keys` is empty.

    Positive floats order as their bits do, and NumPy sorts integers far faster than it argsorts.
    """
    for index in range(len(boxes) * thread_index // thread_count, len(boxes) * (thread_index + 1) // thread_count):
        n = np.uint64(index)
        for row in range(boxes[n, TOP] // TILE_HEIGHT, (boxes[n, BOTTOM] - 1) // TILE_HEIGHT + 1):
            for column in range(boxes[n, LEFT] // TILE_WIDTH, (boxes[n, RIGHT] - 1) // TILE_WIDTH + 1):
                tile = np.uint64(row * column_count + column)
                if len(keys):
                    depth_bits = np.uint64(ellipse_bits[n, DEPTH])
                    keys[np.uint64(cursors[thread_index, tile])] = depth_bits << np.uint64(32) | n
                cursors[thread_index, tile] += 1
