from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from exporters import read_asset, write_asset
from exporters.asset import Node
from exporters.blendshapes import create_blendshape
from exporters.checks import require_valid
from exporters.gaussians import get_splat_normals
from tests.edit.helpers import CAMERA, add_node, compare_splats_with_mesh, create_box, render_content
from tests.exporters.conftest import run_reader  # noqa: F401
from toolkit.cli import main
from toolkit.edit import resample_splats


def assert_no_holes(asset, seconds=None, **options):
    is_interior = ndimage.binary_erosion(render_content(asset, "mesh", seconds, **options).alpha > 0.99)
    assert render_content(asset, "splats", seconds, **options).alpha[is_interior].min() > 0.9


@pytest.mark.parametrize("has_uvs", [True, False])
def test_splats_match_the_mesh_at_rest_and_posed(avatar, has_uvs):
    """Splats dilate the edges where one tube occludes another, which limits the PSNR."""
    mesh = avatar.mesh if has_uvs else replace(avatar.mesh, uvs=0 * avatar.mesh.uvs)
    asset = resample_splats(replace(avatar, mesh=mesh, splats=None), 40_000)
    require_valid(asset)
    assert 38_000 < len(asset.splats) <= 40_000
    for seconds in (None, 0.2):
        assert compare_splats_with_mesh(asset, seconds) > 26
        assert_no_holes(asset, seconds)
    assert compare_splats_with_mesh(asset, lighting="studio") > 26


def test_box_has_outward_normals_and_follows_the_body(avatar, caplog):
    hat = Node("Hat", None, np.eye(4), (create_box((0, 1.62, 0), 0.13, (255, 0, 0)),))
    table = Node("Table", None, np.eye(4), (create_box((5, 0, 0), 0.5, (0, 0, 0)),))
    asset = resample_splats(add_node(add_node(avatar, hat), table))
    assert "Hat has no joint; attached it to Spine" in caplog.text
    assert "Table gets no splats" in caplog.text
    is_hat = asset.splats.positions[:, 1] > 1.51
    assert (asset.splats.skin.joints[is_hat, 0] == 1).all()
    heights = np.vecdot(get_splat_normals(asset.splats), asset.splats.positions - (0, 1.62, 0))
    np.testing.assert_allclose(heights[is_hat], 0.13, atol=1e-4)
    assert_no_holes(asset, 0.2)


def test_blendshapes_and_alpha_reach_the_splats(avatar):
    mesh = avatar.mesh
    offsets = mesh.normals * 0.15 * np.exp(-np.square((mesh.positions[:, 1:2] - 0.6) / 0.1))
    alpha_map = np.full((256, 256), 255, np.uint8)
    alpha_map[:, 171:] = 0  # the third tube
    mesh = replace(mesh, blendshapes=(create_blendshape("bulge", position_offsets=offsets),), alpha_map=alpha_map)
    asset = resample_splats(replace(avatar, mesh=mesh))
    assert (asset.splats.skin.joints != 4).all()
    assert compare_splats_with_mesh(asset, expression={"bulge": 1}) > 26
    assert_no_holes(asset, expression={"bulge": 1})


def test_blender_round_trip(avatar, run_reader, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.chdir(tmp_path)
    write_asset(avatar, "a.glb")
    run_reader("blender-python", Path(__file__).with_name("blender_edit.py"), tmp_path / "a.glb", tmp_path / "b.glb")
    assert main(["export", "b.glb", "--resample-splats", "--splats", "50000"]) == 0
    asset = read_asset(next(tmp_path.glob("b_resampled*.glb")))
    assert set(asset.skeleton.names) == set(avatar.skeleton.names)
    assert [clip.name for clip in asset.clips] == ["twist"]

    positions = asset.splats.positions
    assert positions[positions[:, 1] < 0.4, 2].max() > 0.24  # the sculpt
    for seconds in (None, 0.3):
        assert compare_splats_with_mesh(asset, seconds) > 22
        assert_no_holes(asset, seconds)
        image = render_content(asset, "splats", seconds).over()
        for colour in ((255, 0, 0), (0, 255, 0), (0, 0, 255)):  # the three props
            assert (abs(image.astype(int) - colour).max(axis=2) < 10).sum() > 100
    column, row = CAMERA.project(np.array([0, 1.62, 0]))[0].astype(int)
    assert render_content(asset, "splats").over()[row, column].tolist() == [255, 0, 0]
    assert render_content(asset, "splats", 0.5).over()[row, column].tolist() != [255, 0, 0]
