"""Step 3 on the CPU: blend each tile's ellipses front to back.

An ellipse is drawn in vertical strips of one SIMD vector's width, from its box's left edge. A strip may extend past
the box, where alpha is below MIN_ALPHA, and past the tile, into padding.
"""

import numba
import numpy as np

from exporters.threads import run_threaded_kernel
from toolkit.splats.binning import TILE_HEIGHT, TILE_WIDTH, TileBins
from toolkit.splats.conventions import MAX_ALPHA, MIN_ALPHA, MIN_TRANSMITTANCE
from toolkit.splats.projection import (
    BLUE,
    BOTTOM,
    CONIC_XX,
    CONIC_XY,
    CONIC_YY,
    DEPTH,
    GREEN,
    LEFT,
    OPACITY,
    RED,
    RIGHT,
    TOP,
    Projection,
    X,
    Y,
)
from toolkit.splats.rendering import Rendering
from toolkit.splats.simd import (
    LANE_COUNT,
    Vector,
    get_lane_indices,
    has_positive_lane,
    load_vector,
    prefetch_element,
    select_less,
    store_vector,
)

ROW_STRIDE = TILE_WIDTH + LANE_COUNT
PLANE_SIZE = ROW_STRIDE * TILE_HEIGHT
# Planes of a tile's buffer. A terminated pixel holds its transmittance negated, and padding holds zero.
_TRANSMITTANCE, _RED, _GREEN, _BLUE, _DEPTH = (plane * PLANE_SIZE for plane in range(5))
SPLATS_PER_TERMINATION_CHECK = 256
_PREFETCH_DISTANCE = 8  # splats

_MAX_POWER = 6.0  # exp(-6) is below MIN_ALPHA
_C0, _C1, _C2, _C3, _C4, _C5, _C6 = (
    np.polynomial.Chebyshev.interpolate(lambda power: np.exp(-power / 4), 6, domain=(0, _MAX_POWER))
    .convert(kind=np.polynomial.Polynomial)
    .coef.astype(np.float32)
)


def composite_tiles(projection: Projection, bins: TileBins) -> Rendering:
    size = projection.height, projection.width
    # glibc retains twice its largest freed block, so with one block the next frame faults in no new pages.
    planes = np.zeros((5, *size), np.float32)
    colour = planes[:3].reshape(*size, 3)
    alpha, depth = planes[3:]
    arguments = projection.ellipses, projection.boxes, bins.starts, bins.splat_indices, bins.column_count
    run_threaded_kernel(_composite_tiles, *arguments, colour, alpha, depth)
    return Rendering(colour, alpha, depth)


@numba.njit(inline="always")
def prefetch_splat(ellipses: np.ndarray, boxes: np.ndarray, splat_indices: np.ndarray, entry_index: int) -> None:
    """Prefetch a later entry. Depth order is random in memory, so cache misses would otherwise dominate."""
    n = splat_indices[min(entry_index + _PREFETCH_DISTANCE, len(splat_indices) - 1)]
    prefetch_element(ellipses, n, X)
    prefetch_element(ellipses, n, DEPTH)
    prefetch_element(boxes, n, TOP)


@numba.njit(inline="always")
def get_tile_ellipse(ellipses: np.ndarray, n: int, left: int, top: int) -> tuple[np.float32, ...]:
    """Return splat `n`'s centre x and y, from the centre of the tile's first pixel, and its power's xx, xy and yy."""
    half = np.float32(0.5)
    x, y = ellipses[n, X] - np.float32(left) - half, ellipses[n, Y] - np.float32(top) - half
    return x, y, half * ellipses[n, CONIC_XX], ellipses[n, CONIC_XY], half * ellipses[n, CONIC_YY]


@numba.njit(inline="always")
def get_tile_box(boxes: np.ndarray, n: int, left: int, top: int) -> tuple[int, int, int, int]:
    """Return splat `n`'s box in the tile's pixels, clipped to the tile."""
    right, bottom = min(boxes[n, RIGHT] - left, TILE_WIDTH), min(boxes[n, BOTTOM] - top, TILE_HEIGHT)
    return max(boxes[n, LEFT] - left, 0), max(boxes[n, TOP] - top, 0), right, bottom


@numba.njit(inline="always")
def evaluate_falloff(power: Vector) -> Vector:
    """Return exp(-power) to 1 part in 100,000, or a value below MIN_ALPHA."""
    x = min(power, _MAX_POWER)
    xx = x * x
    root = (_C0 + _C1 * x) + xx * ((_C2 + _C3 * x) + xx * (_C4 + _C5 * x + _C6 * xx))
    return (root * root) * (root * root)


@numba.njit(inline="always")
def blend_alpha(transmittance: Vector, alpha: Vector) -> tuple[Vector, Vector]:
    """Return a splat's weight in each pixel, and the transmittance behind it, negated if the pixel terminates."""
    weight = transmittance * select_less(alpha, MIN_ALPHA, 0, min(alpha, MAX_ALPHA))
    remainder = transmittance - weight
    return (
        select_less(MIN_TRANSMITTANCE, remainder, weight, 0),
        select_less(MIN_TRANSMITTANCE, remainder, remainder, min(transmittance, 0 - transmittance)),
    )


@numba.njit(inline="always")
def has_active_pixel(tile: np.ndarray) -> bool:
    """Return whether any pixel of a buffer, whose first plane is the transmittance, has not terminated."""
    for pixel in range(0, PLANE_SIZE, LANE_COUNT):  # noqa: SIM110  (Numba does not compile generator expressions)
        if has_positive_lane(load_vector(tile, pixel)):
            return True
    return False


@numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=True)
def _composite_tiles(
    thread_index: int,
    thread_count: int,
    ellipses: np.ndarray,
    boxes: np.ndarray,
    starts: np.ndarray,
    splat_indices: np.ndarray,
    column_count: int,
    colour: np.ndarray,
    alpha: np.ndarray,
    depth: np.ndarray,
) -> None:
    tile = np.empty(5 * PLANE_SIZE, np.float32)
    for tile_index in range(len(starts) - 1):
        tile_row, tile_column = divmod(tile_index, column_count)
        if (tile_row + tile_column) % thread_count != thread_index or starts[tile_index] == starts[tile_index + 1]:
            continue
        left, top = tile_column * TILE_WIDTH, tile_row * TILE_HEIGHT
        width, height = min(TILE_WIDTH, alpha.shape[1] - left), min(TILE_HEIGHT, alpha.shape[0] - top)
        tile.fill(0)
        for row in range(height):
            for column in range(width):
                tile[np.uint64(_TRANSMITTANCE + row * ROW_STRIDE + column)] = 1

        for entry_index in range(starts[tile_index], starts[tile_index + 1]):
            if entry_index % SPLATS_PER_TERMINATION_CHECK == 0 and not has_active_pixel(tile):
                break
            prefetch_splat(ellipses, boxes, splat_indices, entry_index)
            n = splat_indices[entry_index]
            x, y, xx, xy, yy = get_tile_ellipse(ellipses, n, left, top)
            red, green, blue, z = ellipses[n, RED], ellipses[n, GREEN], ellipses[n, BLUE], ellipses[n, DEPTH]
            opacity = ellipses[n, OPACITY]
            first_column, first_row, end_column, end_row = get_tile_box(boxes, n, left, top)
            for column in range(first_column, end_column, LANE_COUNT):
                dx = get_lane_indices() + (np.float32(column) - x)
                for row in range(first_row, end_row):
                    p = row * ROW_STRIDE + column
                    transmittance = load_vector(tile, _TRANSMITTANCE + p)
                    if not has_positive_lane(transmittance):
                        continue
                    dy = np.float32(row) - y
                    falloff = evaluate_falloff(xx * dx * dx + dy * (xy * dx + yy * dy))
                    weight, transmittance = blend_alpha(transmittance, opacity * falloff)
                    store_vector(tile, _TRANSMITTANCE + p, transmittance)
                    store_vector(tile, _RED + p, load_vector(tile, _RED + p) + weight * red)
                    store_vector(tile, _GREEN + p, load_vector(tile, _GREEN + p) + weight * green)
                    store_vector(tile, _BLUE + p, load_vector(tile, _BLUE + p) + weight * blue)
                    store_vector(tile, _DEPTH + p, load_vector(tile, _DEPTH + p) + weight * z)

        for row in range(height):
            for column in range(width):
                p, v, u = row * ROW_STRIDE + column, top + row, left + column
                alpha[v, u] = 1 - abs(tile[_TRANSMITTANCE + p])
                depth[v, u] = tile[_DEPTH + p] / max(alpha[v, u], np.float32(1e-10))
                colour[v, u, 0], colour[v, u, 1], colour[v, u, 2] = tile[_RED + p], tile[_GREEN + p], tile[_BLUE + p]
