"""Batched rotation matrices [..., 3, 3]. These operations are faster on matrices than through SciPy's quaternions."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from exporters.vectors import normalise_vectors

LEFT, UP, FORWARD = np.eye(3)
Z_UP_TO_Y_UP = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])


def rotate_vectors(rotations: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("...ij,...j->...i", rotations, vectors)


def euler_to_matrix(axes: str, *degrees: ArrayLike) -> np.ndarray:
    """Return the intrinsic rotation about `axes`, such as "yx", given one broadcastable angle array per axis."""
    product = None
    for axis, angle in zip(axes, degrees, strict=True):
        radians = np.radians(np.asarray(angle, float))
        k, i, j = {"x": (0, 1, 2), "y": (1, 2, 0), "z": (2, 0, 1)}[axis]
        rotation = np.zeros((*radians.shape, 3, 3))
        rotation[..., k, k] = 1
        rotation[..., i, i] = rotation[..., j, j] = np.cos(radians)
        rotation[..., j, i] = np.sin(radians)
        rotation[..., i, j] = -rotation[..., j, i]
        product = rotation if product is None else product @ rotation
    return np.eye(3) if product is None else product


def compute_swing(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Return the shortest-arc rotation from direction `start` [..., 3] to `end`; the identity if either is zero."""
    start, end = np.broadcast_arrays(normalise_vectors(start), normalise_vectors(end))
    bisector = _normalise_or_perpendicular(start + end, start)
    first, second = (2 * axis[..., :, None] * axis[..., None, :] - np.eye(3) for axis in (start, bisector))
    return np.where((_is_zero(start) | _is_zero(end))[..., None], np.eye(3), second @ first)


def build_basis(x_axis: np.ndarray, y_hint: np.ndarray) -> np.ndarray:
    """Return the right-handed basis whose first column is along `x_axis` [..., 3] and second is nearest `y_hint`."""
    x_axis = normalise_vectors(x_axis)
    x_axis = np.where(_is_zero(x_axis), LEFT, x_axis)
    z_axis = _normalise_or_perpendicular(np.cross(x_axis, normalise_vectors(y_hint)), x_axis)
    return np.stack([x_axis, np.cross(z_axis, x_axis), z_axis], axis=-1)


def average_rotations(rotations: np.ndarray) -> np.ndarray:
    """Return the chordal mean [..., 3, 3] of `rotations` [N, ..., 3, 3]: their sum, projected onto rotations."""
    return Rotation.from_matrix(rotations, assume_valid=True).mean(axis=0).as_matrix()


def compute_angle_degrees(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the geodesic distance [...] between two rotations."""
    return np.degrees(np.arccos(np.clip((np.einsum("...ij,...ij", first, second) - 1) / 2, -1, 1)))


def find_nearest_axis(direction: np.ndarray) -> np.ndarray:
    """Return the signed coordinate axis [3] nearest to `direction`."""
    return np.sign(direction) * np.eye(3)[np.abs(direction).argmax()]


def snap_to_axes(rotation: np.ndarray, tolerance_degrees: float) -> np.ndarray:
    """Return the signed axis permutation within `tolerance_degrees` of `rotation` [3, 3], or else `rotation`."""
    permutation = build_basis(find_nearest_axis(rotation[:, 0]), find_nearest_axis(rotation[:, 1]))
    return permutation if compute_angle_degrees(permutation, rotation) < tolerance_degrees else rotation


def _is_zero(vectors: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i", vectors, vectors)[..., None] < 1e-12


def _normalise_or_perpendicular(vectors: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Normalise `vectors`, replacing each zero vector with a perpendicular to `reference`."""
    if (is_zero := _is_zero(vectors)).any():
        vectors = np.where(
            is_zero, np.cross(reference, np.where(abs(reference[..., 2:]) < 0.9, FORWARD, LEFT)), vectors
        )
    return normalise_vectors(vectors)
