"""The kernels behind `exporters.skinning`, in a separate module so that Numba is imported only at first use.

They check no bounds. `matrices` [J, 12] holds the top three rows of each joint's bind-to-posed matrix.
"""

import numba
import numpy as np
from numba.extending import register_jitable

Row = tuple[float, float, float, float]


@register_jitable(forceinline=True, fastmath={"contract"})  # compiles faster than Numba's own inlining
def _blend_row(joints: np.ndarray, weights: np.ndarray, matrices: np.ndarray, n: int | np.uint64, row: int) -> Row:
    a, b, c, d = joints[n, 0], joints[n, 1], joints[n, 2], joints[n, 3]
    p, q, r, s = weights[n, 0], weights[n, 1], weights[n, 2], weights[n, 3]
    x, y, z, w = 4 * row, 4 * row + 1, 4 * row + 2, 4 * row + 3
    return (
        p * matrices[a, x] + q * matrices[b, x] + r * matrices[c, x] + s * matrices[d, x],
        p * matrices[a, y] + q * matrices[b, y] + r * matrices[c, y] + s * matrices[d, y],
        p * matrices[a, z] + q * matrices[b, z] + r * matrices[c, z] + s * matrices[d, z],
        p * matrices[a, w] + q * matrices[b, w] + r * matrices[c, w] + s * matrices[d, w],
    )


@numba.njit(cache=True, nogil=True, fastmath={"contract"})
def blend_matrices(joints: np.ndarray, weights: np.ndarray, matrices: np.ndarray, blended: np.ndarray) -> None:
    for n in range(len(joints)):
        for row in range(3):
            x, y, z, w = _blend_row(joints, weights, matrices, n, row)
            blended[n, row, 0], blended[n, row, 1], blended[n, row, 2], blended[n, row, 3] = x, y, z, w


@numba.njit(cache=True, nogil=True, fastmath={"contract"})
def skin_gaussians(
    thread_index: int,
    thread_count: int,
    joints: np.ndarray,
    weights: np.ndarray,
    matrices: np.ndarray,
    rest: np.ndarray,
    posed: np.ndarray,
) -> None:
    """Each Gaussian is a 3 x 4 matrix, flattened: its three axes and its centre as columns."""
    for index in range(len(joints) * thread_index // thread_count, len(joints) * (thread_index + 1) // thread_count):
        n = np.uint64(index)
        rows = (
            _blend_row(joints, weights, matrices, n, 0),
            _blend_row(joints, weights, matrices, n, 1),
            _blend_row(joints, weights, matrices, n, 2),
        )
        a0, a1, a2, a3 = rest[n, 0], rest[n, 1], rest[n, 2], rest[n, 3]
        b0, b1, b2, b3 = rest[n, 4], rest[n, 5], rest[n, 6], rest[n, 7]
        c0, c1, c2, c3 = rest[n, 8], rest[n, 9], rest[n, 10], rest[n, 11]
        for row in range(3):
            x, y, z, w = rows[row]
            posed[n, 4 * row] = x * a0 + y * b0 + z * c0
            posed[n, 4 * row + 1] = x * a1 + y * b1 + z * c1
            posed[n, 4 * row + 2] = x * a2 + y * b2 + z * c2
            posed[n, 4 * row + 3] = x * a3 + y * b3 + z * c3 + w
