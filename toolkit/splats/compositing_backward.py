"""The gradient of compositing, in the same strips as `compositing`.

It also runs front to back. Linearised, a pixel's loss is the sum over splats of weight * v, where v is the dot product
of the output gradients with the splat's colour, 1 and depth. A splat's alpha attenuates the terms behind it.
"""

import numba
import numpy as np

from exporters.threads import get_thread_count, run_threaded_kernel
from toolkit.splats.binning import TILE_HEIGHT, TILE_WIDTH, TileBins
from toolkit.splats.compositing import (
    PLANE_SIZE,
    ROW_STRIDE,
    SPLATS_PER_TERMINATION_CHECK,
    blend_alpha,
    evaluate_falloff,
    get_tile_box,
    get_tile_ellipse,
    has_active_pixel,
    prefetch_splat,
)
from toolkit.splats.conventions import MAX_ALPHA
from toolkit.splats.projection import (
    BLUE,
    CONIC_XX,
    CONIC_XY,
    CONIC_YY,
    DEPTH,
    GREEN,
    OPACITY,
    RED,
    Projection,
    X,
    Y,
)
from toolkit.splats.rendering import Rendering
from toolkit.splats.simd import (
    LANE_COUNT,
    broadcast,
    get_lane_indices,
    has_positive_lane,
    load_vector,
    select_less,
    store_vector,
    sum_lanes,
)

# Planes of a tile's buffer: the state, and the five output gradients.
_TRANSMITTANCE, _REMAINING_LOSS, _RED, _GREEN, _BLUE, _ALPHA, _DEPTH = (plane * PLANE_SIZE for plane in range(7))


def composite_backward(
    projection: Projection, bins: TileBins, rendering: Rendering, grad_outputs: tuple[np.ndarray, ...]
) -> np.ndarray:
    """Return the ellipses' gradients [threads, N, 10] from `grad_outputs`, for premultiplied colour, alpha and depth.

    The caller sums over threads. Separate accumulators need no lock and make the result deterministic.
    """
    gradients = np.zeros((get_thread_count(), *projection.ellipses.shape), np.float32)
    tiles = projection.ellipses, projection.boxes, bins.starts, bins.splat_indices, bins.column_count
    outputs = rendering.colour, rendering.alpha, rendering.depth
    run_threaded_kernel(_backpropagate_tiles, *tiles, outputs, grad_outputs, gradients)
    return gradients


@numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=True)
def _initialise_tile(
    tile: np.ndarray, left: int, top: int, rendering: tuple[np.ndarray, ...], grad_outputs: tuple[np.ndarray, ...]
) -> None:
    colour, alpha, depth = rendering
    grad_colour, grad_alpha, grad_depth = grad_outputs
    tile.fill(0)
    for v in range(top, min(top + TILE_HEIGHT, alpha.shape[0])):
        for u in range(left, min(left + TILE_WIDTH, alpha.shape[1])):
            p = (v - top) * ROW_STRIDE + u - left
            red, green, blue = grad_colour[v, u, 0], grad_colour[v, u, 1], grad_colour[v, u, 2]
            tile[_TRANSMITTANCE + p] = 1
            tile[_RED + p], tile[_GREEN + p], tile[_BLUE + p] = red, green, blue
            tile[_ALPHA + p], tile[_DEPTH + p] = grad_alpha[v, u], grad_depth[v, u]
            colour_loss = red * colour[v, u, 0] + green * colour[v, u, 1] + blue * colour[v, u, 2]
            tile[_REMAINING_LOSS + p] = colour_loss + alpha[v, u] * (grad_alpha[v, u] + grad_depth[v, u] * depth[v, u])


@numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=True)
def _backpropagate_tiles(
    thread_index: int,
    thread_count: int,
    ellipses: np.ndarray,
    boxes: np.ndarray,
    starts: np.ndarray,
    splat_indices: np.ndarray,
    column_count: int,
    rendering: tuple[np.ndarray, ...],
    grad_outputs: tuple[np.ndarray, ...],
    thread_gradients: np.ndarray,
) -> None:
    half = np.float32(0.5)
    tile = np.empty(7 * PLANE_SIZE, np.float32)
    gradients = thread_gradients[thread_index]
    for tile_index in range(len(starts) - 1):
        tile_row, tile_column = divmod(tile_index, column_count)
        if (tile_row + tile_column) % thread_count != thread_index or starts[tile_index] == starts[tile_index + 1]:
            continue
        left, top = tile_column * TILE_WIDTH, tile_row * TILE_HEIGHT
        _initialise_tile(tile, left, top, rendering, grad_outputs)
        for entry_index in range(starts[tile_index], starts[tile_index + 1]):
            if entry_index % SPLATS_PER_TERMINATION_CHECK == 0 and not has_active_pixel(tile):
                break
            prefetch_splat(ellipses, boxes, splat_indices, entry_index)
            n = splat_indices[entry_index]
            x, y, xx, xy, yy = get_tile_ellipse(ellipses, n, left, top)
            red, green, blue, z = ellipses[n, RED], ellipses[n, GREEN], ellipses[n, BLUE], ellipses[n, DEPTH]
            opacity = ellipses[n, OPACITY]
            first_column, first_row, end_column, end_row = get_tile_box(boxes, n, left, top)
            # Moments, about the splat's centre, of the gradient with respect to log(alpha).
            m = m_x = m_y = m_xx = m_xy = m_yy = grad_red = grad_green = grad_blue = grad_depth = broadcast(0)
            for column in range(first_column, end_column, LANE_COUNT):
                dx = get_lane_indices() + (np.float32(column) - x)
                for row in range(first_row, end_row):
                    p = row * ROW_STRIDE + column
                    transmittance = load_vector(tile, _TRANSMITTANCE + p)
                    if not has_positive_lane(transmittance):
                        continue
                    dy = np.float32(row) - y
                    uncapped = opacity * evaluate_falloff(xx * dx * dx + dy * (xy * dx + yy * dy))
                    weight, transmittance = blend_alpha(transmittance, uncapped)
                    store_vector(tile, _TRANSMITTANCE + p, transmittance)
                    r, g = load_vector(tile, _RED + p), load_vector(tile, _GREEN + p)
                    b, d = load_vector(tile, _BLUE + p), load_vector(tile, _DEPTH + p)
                    splat_loss = weight * (r * red + g * green + b * blue + d * z + load_vector(tile, _ALPHA + p))
                    remaining_loss = load_vector(tile, _REMAINING_LOSS + p) - splat_loss
                    store_vector(tile, _REMAINING_LOSS + p, remaining_loss)
                    splat_alpha = select_less(0, weight, min(uncapped, MAX_ALPHA), 0)
                    grad_log_alpha = splat_loss - remaining_loss * splat_alpha / (1 - splat_alpha)
                    grad_log_alpha = select_less(uncapped, MAX_ALPHA, grad_log_alpha, 0)
                    grad_x, grad_y = grad_log_alpha * dx, grad_log_alpha * dy
                    m, m_x, m_y = m + grad_log_alpha, m_x + grad_x, m_y + grad_y
                    m_xx, m_xy, m_yy = m_xx + grad_x * dx, m_xy + grad_x * dy, m_yy + grad_y * dy
                    grad_red, grad_green = grad_red + weight * r, grad_green + weight * g
                    grad_blue, grad_depth = grad_blue + weight * b, grad_depth + weight * d
            gradients[n, X] += sum_lanes((xx + xx) * m_x + xy * m_y)
            gradients[n, Y] += sum_lanes(xy * m_x + (yy + yy) * m_y)
            gradients[n, CONIC_XX] -= half * sum_lanes(m_xx)
            gradients[n, CONIC_XY] -= sum_lanes(m_xy)
            gradients[n, CONIC_YY] -= half * sum_lanes(m_yy)
            gradients[n, OPACITY] += sum_lanes(m) / opacity
            gradients[n, RED] += sum_lanes(grad_red)
            gradients[n, GREEN] += sum_lanes(grad_green)
            gradients[n, BLUE] += sum_lanes(grad_blue)
            gradients[n, DEPTH] += sum_lanes(grad_depth)
