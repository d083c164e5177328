"""The kernel behind `decompose_factors`, in a separate module so that Numba is imported only at first use.

One-sided Jacobi: rotating pairs of L's columns leaves L L^T unchanged, and once they are perpendicular they are the
Gaussian's axes. Unlike an eigensolver on the covariance, this keeps a flat disc's thickness to full precision.
"""

import math

import numba
import numpy as np
from numba.extending import register_jitable

Vector = tuple[float, float, float]
MAX_SWEEPS = 8
MAX_SQUARED_COSINE = 1e-12  # between columns that count as perpendicular


@register_jitable(forceinline=True)
def _get_column(factors: np.ndarray, n: int, column: int) -> Vector:
    return np.float64(factors[n, 0, column]), np.float64(factors[n, 1, column]), np.float64(factors[n, 2, column])


@register_jitable(forceinline=True)
def _dot_product(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@register_jitable(forceinline=True)
def _cross_product(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@register_jitable(forceinline=True)
def _combine_vectors(s: float, a: Vector, t: float, b: Vector) -> Vector:
    return s * a[0] + t * b[0], s * a[1] + t * b[1], s * a[2] + t * b[2]


@register_jitable(error_model="numpy")
def _orthogonalise_pair(a: Vector, b: Vector) -> tuple[Vector, Vector, bool]:
    aa, bb, ab = _dot_product(a, a), _dot_product(b, b), _dot_product(a, b)
    if ab * ab <= MAX_SQUARED_COSINE * aa * bb:
        return a, b, False
    difference = bb - aa
    tangent = 2 * ab / (difference + math.copysign(math.sqrt(difference * difference + 4 * ab * ab), difference))
    cosine = 1 / math.sqrt(1 + tangent * tangent)
    return _combine_vectors(cosine, a, -cosine * tangent, b), _combine_vectors(cosine * tangent, a, cosine, b), True


@register_jitable(error_model="numpy")
def _build_frame(a: Vector, b: Vector) -> tuple[Vector, Vector, Vector]:
    """Return a right-handed frame along perpendicular `a` and `b`. A zero vector gets an arbitrary direction."""
    swapped = _dot_product(b, b) > _dot_product(a, a)
    longer, shorter = (b, a) if swapped else (a, b)
    length = math.sqrt(_dot_product(longer, longer))
    first = _combine_vectors(1 / length, longer, 0.0, longer) if length > 0 else (1.0, 0.0, 0.0)
    normal = _cross_product(first, shorter)
    if _dot_product(normal, normal) <= 0.5 * _dot_product(shorter, shorter):
        normal = _cross_product(first, (0.0, 1.0, 0.0) if abs(first[1]) < 0.7 else (1.0, 0.0, 0.0))
    normal = _combine_vectors(1 / math.sqrt(_dot_product(normal, normal)), normal, 0.0, normal)
    second = _cross_product(normal, first)
    return (second, first, _cross_product(second, first)) if swapped else (first, second, normal)


@register_jitable(error_model="numpy")
def _frame_to_quaternion_wxyz(x: Vector, y: Vector, z: Vector) -> tuple[float, float, float, float]:
    if x[0] + y[1] + z[2] > 0:
        q = 1 + x[0] + y[1] + z[2], y[2] - z[1], z[0] - x[2], x[1] - y[0]
    elif x[0] >= y[1] and x[0] >= z[2]:
        q = y[2] - z[1], 1 + x[0] - y[1] - z[2], x[1] + y[0], z[0] + x[2]
    elif y[1] >= z[2]:
        q = z[0] - x[2], x[1] + y[0], 1 - x[0] + y[1] - z[2], y[2] + z[1]
    else:
        q = x[1] - y[0], z[0] + x[2], y[2] + z[1], 1 - x[0] - y[1] + z[2]
    scale = 1 / math.sqrt(q[0] * q[0] + q[1] * q[1] + q[2] * q[2] + q[3] * q[3])
    return q[0] * scale, q[1] * scale, q[2] * scale, q[3] * scale


@numba.njit(cache=True, nogil=True, error_model="numpy")
def orthogonalise_factors(factors: np.ndarray, rotations_wxyz: np.ndarray, scales: np.ndarray) -> None:
    for n in range(len(factors)):
        x = _get_column(factors, n, 0)
        y = _get_column(factors, n, 1)
        z = _get_column(factors, n, 2)
        for _ in range(MAX_SWEEPS):
            x, y, rotated_xy = _orthogonalise_pair(x, y)
            x, z, rotated_xz = _orthogonalise_pair(x, z)
            y, z, rotated_yz = _orthogonalise_pair(y, z)
            if not (rotated_xy or rotated_xz or rotated_yz):
                break
        xx, yy, zz = _dot_product(x, x), _dot_product(y, y), _dot_product(z, z)
        scales[n, 0], scales[n, 1], scales[n, 2] = math.sqrt(xx), math.sqrt(yy), math.sqrt(zz)
        # The shortest axis follows from the other two, since it may be zero.
        if zz <= xx and zz <= yy:
            x, y, z = _build_frame(x, y)
        elif xx <= yy:
            y, z, x = _build_frame(y, z)
        else:
            z, x, y = _build_frame(z, x)
        q = _frame_to_quaternion_wxyz(x, y, z)
        for axis in range(4):
            rotations_wxyz[n, axis] = q[axis]
