"""The files in data/ are `build_stored_asset()` as written by avatar-toolkit 0.2.0."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from exporters import read_asset
from exporters.validation import Validation, validate_file
from tests.exporters.conftest import build_avatar, create_random_clip
from tests.exporters.helpers import assert_assets_equal
from toolkit.export import export_asset

DATA = Path(__file__).parent / "data"


def build_stored_asset():
    """The first triangle has two coincident vertices, as long hair had."""
    asset = build_avatar(splat_side=4, mesh_side=4)
    positions = asset.mesh.positions.copy()
    positions[1] = positions[0]
    clips = create_random_clip(asset.skeleton, "wave", 24, 3), create_random_clip(asset.skeleton, "bow", 30, 2)
    return replace(asset, mesh=replace(asset.mesh, positions=positions), clips=clips)


def drop_first_triangle(asset):
    return replace(asset, mesh=replace(asset.mesh, triangles=asset.mesh.triangles[1:]))


@pytest.mark.parametrize("name", ["version_1.glb", "version_1.usdz"])
def test_file_reads_completely(name, caplog):
    assert_assets_equal(drop_first_triangle(read_asset(DATA / name)), drop_first_triangle(build_stored_asset()))
    assert not caplog.records


def test_splat_only_file_keeps_its_skin():
    skin = read_asset(DATA / "version_1_splats.glb").splats.skin
    np.testing.assert_allclose(skin.to_dense(5), build_stored_asset().splats.skin.to_dense(5), atol=1e-6)


def test_degenerate_triangle_is_reported():
    assert "1 of 96 triangles have a repeated vertex index" in validate_file(DATA / "version_1.usdz").errors[0]
    assert "1 of 96 triangles have two coincident vertices" in validate_file(DATA / "version_1.glb").warnings[0]


@pytest.mark.parametrize("name", ["version_1.glb", "version_1.usdz"])
def test_export_removes_only_the_degenerate_triangle(name, tmp_path):
    paths = [tmp_path / "avatar.glb", tmp_path / "avatar.usdz"]
    export_asset(DATA / name, paths)
    for path in paths:
        assert validate_file(path) == Validation("48 splats, 95 triangles, 5 joints, 2 clips", [], [])
        assert_assets_equal(read_asset(path), drop_first_triangle(build_stored_asset()))
