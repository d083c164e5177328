from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from exporters import read_asset, write_asset
from exporters.asset import Lod, Node
from tests.edit.helpers import add_node, compute_interior_psnr, create_box, render_content
from toolkit.cli import main
from toolkit.edit import apply_albedo, resample_splats
from toolkit.errors import ToolkitError


@pytest.fixture
def save_albedo(tmp_path):
    def save_albedo(pixels, name="albedo.png"):
        Image.fromarray(pixels).save(tmp_path / name)
        return tmp_path / name

    return save_albedo


@pytest.mark.parametrize("scale", [1, 2])
def test_repaint_changes_splats_and_mesh_alike(avatar, save_albedo, tmp_path, scale):
    write_asset(avatar, tmp_path / "a.glb")
    before = read_asset(tmp_path / "a.glb")
    pixels = before.mesh.texture.copy()
    pixels[100:170] = 20, 160, 60
    path = save_albedo(pixels.repeat(scale, axis=0).repeat(scale, axis=1))
    assert main(["export", str(tmp_path / "a.glb"), "--albedo", str(path)]) == 0
    after = read_asset(tmp_path / "a_repainted.glb")
    splat_change, mesh_change = (
        render_content(after, content).colour - render_content(before, content).colour for content in ("splats", "mesh")
    )
    mesh_rendering = render_content(before, "mesh")
    assert compute_interior_psnr(mesh_change, mesh_rendering) < 20
    assert compute_interior_psnr(splat_change - mesh_change, mesh_rendering) > 30


def test_unpainted_splats_keep_their_detail_and_painted_ones_lose_it(avatar, save_albedo):
    noise = np.random.default_rng(0).uniform(-0.05, 0.05, avatar.splats.colours.shape).astype(np.float32)
    splats = replace(avatar.splats, colours=avatar.splats.colours + noise)
    asset = replace(avatar, splats=splats, lods=(Lod(splats, avatar.mesh, 0.5),))
    assert apply_albedo(asset, save_albedo(asset.mesh.texture)) is asset

    paint_layer = np.zeros((256, 256, 4), np.uint8)
    paint_layer[:, :85] = 0, 0, 255, 255  # the first tube
    actual = apply_albedo(asset, save_albedo(paint_layer))
    tube_size = len(splats) // 3
    assert np.quantile(abs(actual.splats.colours[:tube_size] - (0, 0, 1)), 0.99) < 0.01
    assert np.quantile(abs(actual.splats.colours - splats.colours)[tube_size:], 0.99) < 1e-6
    np.testing.assert_array_equal(actual.lods[0].splats.colours, actual.splats.colours)
    np.testing.assert_array_equal(actual.lods[0].mesh.texture, actual.mesh.texture)


def test_splats_of_a_prop_are_not_repainted(avatar, save_albedo):
    hat = Node("Hat", None, np.eye(4), (create_box((0, 1.62, 0), 0.13, (255, 0, 0)),))
    asset = resample_splats(add_node(avatar, hat), 10_000)
    splats = apply_albedo(asset, save_albedo(np.zeros((256, 256, 3), np.uint8))).splats
    np.testing.assert_allclose(splats.colours[splats.positions[:, 1] > 1.55, 0], 1, atol=0.01)
    assert splats.colours[splats.positions[:, 1] < 1.45].max() < 0.01


def test_invalid_albedo_is_rejected_with_the_cause(avatar, save_albedo, tmp_path):
    with pytest.raises(ToolkitError, match="is 100 x 256; expected the proportions of the atlas, 256 x 256"):
        apply_albedo(avatar, save_albedo(avatar.mesh.texture[:, :100]))
    with pytest.raises(ToolkitError, match="has no mesh"):
        apply_albedo(replace(avatar, mesh=None), tmp_path / "albedo.png")
    with pytest.raises(ToolkitError, match=r"absent\.png"):
        apply_albedo(avatar, tmp_path / "absent.png")
