"""A Gaussian's shape, as a rotation with three scales or as a factor L of its covariance L L^T."""

from dataclasses import replace

import numpy as np

from exporters.asset import Splats
from exporters.vectors import normalise_vectors


def compute_covariance_factors(rotations_wxyz: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Return factors [N, 3, 3], whose columns are the rotated axes times `scales` [N or 1, 3]."""
    w, x, y, z = np.ascontiguousarray(rotations_wxyz.T)
    half_rotations = np.array(
        [
            [0.5 - y * y - z * z, x * y - w * z, x * z + w * y],
            [x * y + w * z, 0.5 - x * x - z * z, y * z - w * x],
            [x * z - w * y, y * z + w * x, 0.5 - x * x - y * y],
        ]
    )
    half_rotations *= np.ascontiguousarray(2 * scales.T)
    return np.ascontiguousarray(half_rotations.transpose(2, 0, 1))


def decompose_factors(factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the float32 rotations wxyz [N, 4] and scales [N, 3] of the covariances L L^T, for factors L [N, 3, 3].

    L may be sheared, mirrored or singular. Columns that are already perpendicular keep their order, so a disc given
    as (tangent, tangent, normal) keeps its normal as the third axis.
    """
    from exporters._jacobi import orthogonalise_factors

    if factors.shape[1:] != (3, 3):
        raise ValueError(f"factors has shape {list(factors.shape)}; expected [N, 3, 3]")
    rotations_wxyz = np.empty((len(factors), 4), np.float32)
    scales = np.empty((len(factors), 3), np.float32)
    orthogonalise_factors(np.require(factors, np.float32, ["C", "W"]), rotations_wxyz, scales)
    return rotations_wxyz, scales


def matrix_to_quaternion_wxyz(rotations: np.ndarray) -> np.ndarray:
    """Return unit quaternions [..., 4], w >= 0, of matrices [..., 3, 3], without the start-up cost of SciPy."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = np.moveaxis(rotations, (-2, -1), (0, 1))
    # Each row is a multiple of the quaternion. The longest is the most accurate.
    rows = np.array(
        [
            [1 + xx + yy + zz, zy - yz, xz - zx, yx - xy],
            [zy - yz, 1 + xx - yy - zz, xy + yx, xz + zx],
            [xz - zx, xy + yx, 1 + yy - xx - zz, yz + zy],
            [yx - xy, xz + zx, yz + zy, 1 + zz - xx - yy],
        ]
    )
    longest = np.einsum("ii...->i...", rows).argmax(axis=0)
    quaternions = normalise_vectors(np.moveaxis(np.take_along_axis(rows, longest[None, None], axis=0)[0], 0, -1))
    return np.where(quaternions[..., :1] < 0, -quaternions, quaternions)


def compute_bounds(points: np.ndarray) -> np.ndarray:
    """Return the minimum and maximum [2, 3] of `points` [N, 3]. NumPy reduces single columns much faster."""
    return np.array([(column.min(), column.max()) for column in points.T]).T


def get_splat_normals(splats: Splats) -> np.ndarray:
    """Return each splat's third axis [N, 3], which is its outward unit normal if `splats.has_normals`."""
    w, x, y, z = splats.rotations_wxyz.T
    return np.stack([2 * (x * z + w * y), 2 * (y * z - w * x), 1 - 2 * (x * x + y * y)], axis=1)


def orient_splats(splats: Splats, normals: np.ndarray) -> Splats:
    """Return the same Gaussians with `has_normals`, their third axes flipped to the side of `normals` [N, 3].

    The third axis must already be the thin one, as `decompose_factors` leaves it for (tangent, tangent, normal).
    """
    is_inward = np.einsum("ni,ni->n", get_splat_normals(splats), normals) < 0
    flipped = splats.rotations_wxyz[:, [1, 0, 3, 2]] * np.array([-1, 1, 1, -1], "f4")  # 180 degrees about the X axis
    return replace(
        splats, rotations_wxyz=np.where(is_inward[:, None], flipped, splats.rotations_wxyz), has_normals=True
    )
