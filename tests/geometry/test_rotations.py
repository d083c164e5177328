import numpy as np
from scipy.spatial.transform import Rotation

from exporters.vectors import normalise_vectors
from toolkit.geometry.rotations import average_rotations, compute_swing, euler_to_matrix, rotate_vectors

START, END = np.random.default_rng(0).normal(size=(2, 20, 3))


def test_euler_to_matrix_matches_scipy():
    expected = Rotation.from_euler("ZXY", 90 * START, degrees=True).as_matrix()
    np.testing.assert_allclose(euler_to_matrix("zxy", *(90 * START.T)), expected, atol=1e-12)


def test_swing_matches_scipy_and_handles_opposite_and_zero_vectors():
    expected = [Rotation.align_vectors(end, start)[0].as_matrix() for start, end in zip(START, END, strict=True)]
    np.testing.assert_allclose(compute_swing(START, END), expected, atol=1e-9)
    np.testing.assert_allclose(rotate_vectors(compute_swing(START, -START), START), -START, atol=1e-9)
    np.testing.assert_array_equal(compute_swing(normalise_vectors(START[0]), np.zeros(3)), np.eye(3))


def test_average_of_two_rotations_is_their_geodesic_midpoint():
    first, second = Rotation.from_rotvec(START), Rotation.from_rotvec(END)
    expected = first * (first.inv() * second) ** 0.5
    actual = average_rotations(np.stack([first.as_matrix(), second.as_matrix()]))
    np.testing.assert_allclose(actual, expected.as_matrix(), atol=1e-9)
