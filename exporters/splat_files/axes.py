"""Conversion between a splat file's coordinate system and the asset's.

A coordinate system is named by where its +X, +Y and +Z point: Right or Left, Up or Down, Front or Back.
"""

from dataclasses import replace

import numpy as np

from exporters.asset import AssetError, Splats
from exporters.gaussians import matrix_to_quaternion_wxyz
from exporters.harmonics import rotate_harmonics
from exporters.splat_files.repair import truncate_harmonics

DEFAULT_AXES = "RDF"  # of 3D Gaussian splatting's PLY, and of most files converted from it
# Assets are LUF, as glTF is.
_DIRECTIONS = {"L": (1, 0, 0), "R": (-1, 0, 0), "U": (0, 1, 0), "D": (0, -1, 0), "F": (0, 0, 1), "B": (0, 0, -1)}


def convert_from_file_axes(splats: Splats, axes: str | None) -> Splats:
    """Convert decoded splats from `axes` (None for DEFAULT_AXES), normalise their rotations and cut SH to degree 3.

    Raises AssetError if `axes` does not name three perpendicular directions.
    """
    rotations = splats.rotations_wxyz
    rotations = rotations / np.sqrt(np.einsum("ni,ni->n", rotations, rotations))[:, None]  # NaN for a zero quaternion
    splats = replace(splats, rotations_wxyz=rotations, harmonics=truncate_harmonics(splats.harmonics))
    return _change_axes(splats, axes or DEFAULT_AXES, invert=False)


def convert_to_file_axes(splats: Splats) -> Splats:
    """Convert an asset's splats to DEFAULT_AXES."""
    return _change_axes(splats, DEFAULT_AXES, invert=True)


def _parse_axes(axes: str) -> np.ndarray:
    """Return the signed permutation [3, 3] from `axes` to the asset's axes."""
    matrix = np.array([_DIRECTIONS.get(letter, (0, 0, 0)) for letter in axes.upper()], np.float32).T
    if matrix.shape != (3, 3) or not np.linalg.det(matrix):
        raise AssetError(f"the splat axes are {axes!r}; expected one each of R/L, U/D and F/B, such as RUB or RDF")
    return matrix


def _change_axes(splats: Splats, axes: str, *, invert: bool) -> Splats:
    def apply_inversion(orthogonal: np.ndarray) -> np.ndarray:
        return orthogonal.T if invert else orthogonal

    matrix = _parse_axes(axes)
    # A Gaussian is symmetric about its centre, so a reflection M changes its shape as the rotation -M does.
    w, x, y, z = matrix_to_quaternion_wxyz(matrix * np.linalg.det(matrix))
    left_product = np.array([[w, -x, -y, -z], [x, w, -z, y], [y, z, w, -x], [z, -y, x, w]], np.float32)
    harmonics = splats.harmonics
    if harmonics is not None:
        identity = np.eye(harmonics.shape[1], dtype=np.float32)
        sh_rotation = rotate_harmonics(identity[None], matrix[None])[0].round(5).astype(np.float32)
        signs = sh_rotation.diagonal()[:, None]
        # Flips of axes, the common case, change only signs, which is much faster than the matrix product.
        is_flip = np.count_nonzero(matrix.diagonal()) == 3
        harmonics = np.multiply(harmonics, signs, order="C") if is_flip else apply_inversion(sh_rotation) @ harmonics
    return replace(
        splats,
        positions=splats.positions @ apply_inversion(matrix).T,
        rotations_wxyz=splats.rotations_wxyz @ apply_inversion(left_product).T,
        harmonics=harmonics,
    )
