import itertools
from dataclasses import replace

import numpy as np
import pytest

from exporters import read_asset
from exporters.asset import AssetError
from exporters.harmonics import evaluate_sh_basis
from exporters.splat_files.axes import convert_from_file_axes
from exporters.splat_files.repair import remove_invalid_splats
from tests.exporters.splat_files.helpers import compute_covariances, write_splats

DIRECTIONS = dict(zip("LUFRDB", np.r_[np.eye(3), -np.eye(3)], strict=True))
ALL_AXES = [
    "".join(letters) for pairs in itertools.permutations(("LR", "UD", "FB")) for letters in itertools.product(*pairs)
]


def test_all_48_coordinate_systems_transform_positions_covariances_and_sh(splats):
    view_directions = splats.positions[:9] / np.linalg.norm(splats.positions[:9], axis=1, keepdims=True)
    for axes in ALL_AXES:
        matrix = np.column_stack([DIRECTIONS[letter] for letter in axes])
        actual = convert_from_file_axes(splats, axes)
        np.testing.assert_allclose(actual.positions, splats.positions @ matrix.T)
        expected_covariances = matrix @ compute_covariances(splats) @ matrix.T
        np.testing.assert_allclose(compute_covariances(actual), expected_covariances, atol=1e-9)
        expected_colours = evaluate_sh_basis(view_directions) @ splats.harmonics
        actual_colours = evaluate_sh_basis(view_directions @ matrix.T) @ actual.harmonics
        np.testing.assert_allclose(actual_colours, expected_colours, atol=1e-4)


@pytest.mark.parametrize("axes", ["RLU", "XYZ", "RU", "RUBF"])
def test_invalid_axes_are_rejected(splats, tmp_path, axes):
    with pytest.raises(AssetError, match=f"'{axes}'; expected one each of"):
        read_asset(write_splats(splats, tmp_path / "a.ply"), splat_axes=axes)


def test_dropping_invalid_splats_keeps_the_skin_aligned(avatar):
    scales = avatar.splats.scales.copy()
    scales[0] = -1
    actual = remove_invalid_splats(replace(avatar.splats, scales=scales))
    np.testing.assert_array_equal(actual.positions, avatar.splats.positions[1:])
    np.testing.assert_array_equal(actual.skin.weights, avatar.splats.skin.weights[1:])
