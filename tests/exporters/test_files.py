import gzip
import struct
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from pxr import Gf, Usd, UsdGeom
from scipy.spatial.transform import Rotation

from exporters import metadata, read_asset, write_asset
from exporters.asset import Asset, AssetError
from exporters.blendshapes import apply_blendshapes, sample_blendshape_weights
from exporters.gaussians import get_splat_normals
from exporters.validation import validate_file
from tests.exporters.helpers import (
    SCENE_SUFFIXES,
    assert_assets_equal,
    compute_covariances,
    get_corner_attributes,
    list_names,
    load_glb,
    round_trip,
    save_asset,
    save_glb,
)


def assert_transformed(actual, original, linear, offset):
    np.testing.assert_allclose(actual.splats.positions, original.splats.positions @ linear.T + offset, atol=1e-5)
    expected = linear @ compute_covariances(original.splats) @ linear.T
    np.testing.assert_allclose(compute_covariances(actual.splats), expected, atol=1e-8)


@pytest.mark.parametrize("suffix", [*SCENE_SUFFIXES, ".GLB", ".USDZ", ".Usda"])
def test_round_trip_preserves_everything(sh_avatar, animated_avatar, suffix, tmp_path, caplog):
    splats = replace(sh_avatar.splats, antialiased=True)
    expected = replace(animated_avatar, splats=splats, copyright="© Zoë")
    actual = round_trip(expected, tmp_path / "new dïrectory" / f"my avatar.v2{suffix}")
    assert_assets_equal(actual, expected)
    np.testing.assert_allclose(actual.splats.harmonics, splats.harmonics, atol=1e-6)
    assert (actual.splats.antialiased, actual.copyright, actual.nodes, actual.properties) == (True, "© Zoë", (), {})
    assert not caplog.records


@pytest.mark.parametrize("suffix", [".glb", ".usdz"])
@pytest.mark.parametrize("part", ["splats", "mesh"])
def test_unskinned_part_beside_a_skinned_one_round_trips(avatar, part, suffix, tmp_path):
    asset = replace(avatar, **{part: replace(getattr(avatar, part), skin=None)})
    actual = round_trip(asset, tmp_path / f"avatar{suffix}")
    assert (actual.splats.skin is None, actual.mesh.skin is None) == (part == "splats", part == "mesh")


@pytest.mark.parametrize("is_skinned", [False, True])
def test_gltf_node_transforms_apply(avatar, is_skinned, tmp_path):
    rotation = Rotation.random(rng=0)
    scale = (2, 2, 2) if is_skinned else (2, 1, -0.5)
    path = save_asset(avatar if is_skinned else Asset(replace(avatar.splats, skin=None)), tmp_path / "avatar.glb")
    document, binary = load_glb(path)
    parent = {"rotation": rotation.as_quat().tolist(), "scale": scale, "translation": (1, 2, 3)}
    document["nodes"].append(parent | {"children": document["scenes"][0]["nodes"]})
    document["scenes"][0]["nodes"] = [len(document["nodes"]) - 1]
    save_glb(path, document, binary)
    assert_transformed(read_asset(path), avatar, rotation.as_matrix() * scale, (1, 2, 3))


@pytest.mark.parametrize("suffix", [".glb", ".usdz"])
def test_joint_names_are_preserved(avatar, suffix, tmp_path):
    names = ("rig:Hips", "1 spine", "arm.L", "肩/手", "arm_L")
    renamed = replace(avatar, skeleton=replace(avatar.skeleton, names=names))
    assert round_trip(renamed, tmp_path / f"avatar{suffix}").skeleton.names == names


def test_a_texture_is_compressed_once_unless_it_changes(avatar, tmp_path):
    first = asset = round_trip(avatar, tmp_path / "first.glb")
    for suffix in SCENE_SUFFIXES:
        asset = round_trip(asset, tmp_path / f"again{suffix}")
        assert asset.mesh.texture_file.data == first.mesh.texture_file.data
    repainted = replace(asset, mesh=replace(asset.mesh, texture=np.zeros_like(asset.mesh.texture)))
    assert round_trip(repainted, tmp_path / "black.glb").mesh.texture.max() == 0


def test_usd_layer_references_its_texture_by_relative_path(avatar, tmp_path):
    write_asset(avatar, tmp_path / "made" / "hero.usdc")
    moved = (tmp_path / "made").rename(tmp_path / "moved")
    assert list_names(moved) == ["hero.usdc", "hero_texture.jpg"]
    assert read_asset(moved / "hero.usdc").mesh.texture.shape == avatar.mesh.texture.shape
    (moved / "hero_texture.jpg").unlink()
    with pytest.raises(AssetError, match=r"hero_texture\.jpg is missing"):
        read_asset(moved / "hero.usdc")


@pytest.mark.parametrize("suffix", [".glb", ".usdz"])
def test_newer_format_version_is_rejected(avatar, suffix, tmp_path, monkeypatch):
    with monkeypatch.context() as future:
        future.setattr(metadata, "FORMAT_VERSION", 7)
        write_asset(avatar, tmp_path / f"avatar{suffix}")
    with pytest.raises(AssetError, match="format version 7"):
        read_asset(tmp_path / f"avatar{suffix}")


@pytest.mark.parametrize("is_skinned", [False, True])
def test_usd_units_axes_and_transforms_apply(avatar, is_skinned, tmp_path):
    path = tmp_path / "avatar.usdc"
    write_asset(avatar if is_skinned else Asset(replace(avatar.splats, skin=None)), path)
    stage = Usd.Stage.Open(str(path))
    UsdGeom.SetStageUpAxis(stage, "Z")
    UsdGeom.SetStageMetersPerUnit(stage, 0.5)
    UsdGeom.Xformable(stage.GetDefaultPrim()).AddTranslateOp().Set(Gf.Vec3d(0, 0, 4))
    stage.Save()
    assert_transformed(
        read_asset(path), avatar, 0.5 * Rotation.from_euler("x", -90, degrees=True).as_matrix(), (0, 2, 0)
    )


def test_the_conformance_file_converts_but_does_not_validate(shared_data):
    path = shared_data / "splats" / "khr_conformance_matrix.glb"
    splats = read_asset(path).splats
    assert splats.harmonics.shape == (15, 15, 3)
    np.testing.assert_allclose(splats.scales[0], np.exp([0, 0.5, -0.5]), rtol=1e-6)
    np.testing.assert_allclose(splats.rotations_wxyz[:3], [[0, 1, 0, 0]] * 3)
    np.testing.assert_allclose(splats.opacities[8:11], [0.75, 0.25, 0.25], atol=2e-3)
    assert "logarithms" in validate_file(path).errors[0]


@pytest.mark.parametrize("fraction", [0, 0.001, 0.5, 0.97])
@pytest.mark.parametrize("suffix", [*SCENE_SUFFIXES, ".ply", ".spz"])
def test_truncated_file_raises_one_line_error(avatar, suffix, fraction, tmp_path):
    path = tmp_path / f"avatar{suffix}"
    write_asset(avatar, path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * fraction)])
    with pytest.raises(AssetError, match=r"\Acannot read .*avatar.*: [^\n]+\Z"):
        read_asset(path)


@pytest.mark.parametrize("suffix", [".glb", ".ply", ".spz"])
def test_damaged_headers_read_or_fail_cleanly(avatar, suffix, tmp_path):
    path = save_asset(avatar, tmp_path / f"avatar{suffix}")
    rng = np.random.default_rng(0)
    error_count = 0
    original = np.fromfile(path, np.uint8)
    for _ in range(60):
        damaged = original.copy()
        damaged[rng.integers(0, 4000 if suffix == ".glb" else 400)] = rng.choice(list(b"0179-x "))
        damaged.tofile(path)
        try:
            read_asset(path)
        except AssetError:
            error_count += 1
    assert error_count > 10


def test_declared_size_above_the_limit_is_rejected(tmp_path):
    (tmp_path / "big.ply").write_text("ply\nformat ascii 1.0\nelement vertex 900000000\nproperty float x\nend_header\n")
    (tmp_path / "big.spz").write_bytes(gzip.compress(struct.pack("<4sII4x", b"NGSP", 3, 900_000_000)))
    for name in ("big.ply", "big.spz"):
        with pytest.raises(AssetError, match="900,000,000 splats is past the limit"):
            read_asset(tmp_path / name)


@pytest.mark.parametrize("suffix", [".glb", ".usdc", ".usdz"])
def test_failed_write_keeps_the_existing_file(avatar, suffix, tmp_path):
    path = tmp_path / f"avatar{suffix}"
    path.write_text("old")
    with pytest.raises(AssetError, match="not JSON"):
        write_asset(replace(avatar, metadata={"height": float("nan")}), path, overwrite=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_write_asset_replaces_only_its_output_for_the_same_asset(avatar, tmp_path):
    source = save_asset(avatar, tmp_path / "source.glb")
    path = tmp_path / "copy.usdz"
    for _ in range(2):
        write_asset(read_asset(source), path)
    with pytest.raises(AssetError, match=r"copy\.usdz: it was written from a different input"):
        write_asset(replace(avatar, splats=None), path)
    assert read_asset(path).splats is not None
    write_asset(replace(avatar, splats=None), path, overwrite=True)
    assert read_asset(path).splats is None


@pytest.mark.parametrize("suffix", [".glb", ".usdz", ".usda"])
def test_maps_blendshapes_and_springs_round_trip(full_avatar, suffix, tmp_path, caplog):
    actual = round_trip(full_avatar, tmp_path / f"avatar{suffix}")
    expected = full_avatar
    assert not caplog.records
    assert (actual.spring_chains, actual.colliders, actual.nodes) == (expected.spring_chains, expected.colliders, ())
    assert (actual.splats.has_normals, actual.properties) == (True, {})
    for name, tolerance in (("alpha_map", 0), ("id_map", 0), ("normal_map", 2), ("roughness_map", 2)):
        assert np.abs(getattr(actual.mesh, name).astype(int) - getattr(expected.mesh, name)).mean() <= tolerance
    morphed = []
    for asset in (actual, expected):
        assert [shape.name for shape in asset.mesh.blendshapes] == ["jawOpen", "empty", "größe 2"]
        weights = sample_blendshape_weights(asset.clips[0], 0.1)
        mesh, splats = apply_blendshapes(asset.mesh, weights), apply_blendshapes(asset.splats, weights)
        corners = np.sort(get_corner_attributes(mesh).reshape(len(mesh.triangles), -1), axis=0)  # alpha reorders them
        morphed.append(np.concatenate([corners, splats.positions, splats.scales], axis=None))
    np.testing.assert_allclose(*morphed, atol=1e-5)
    copy = round_trip(actual, tmp_path / "copy.glb").mesh
    assert {file.data for file in copy.map_files} <= {file.data for file in actual.mesh.map_files}


def test_splat_only_glb_keeps_the_blendshape_weights(full_avatar, tmp_path):
    actual = round_trip(replace(full_avatar, mesh=None), tmp_path / "splats.glb")
    assert actual.properties == {}
    for name, expected in full_avatar.clips[0].blendshape_weights.items():
        np.testing.assert_allclose(actual.clips[0].blendshape_weights[name], expected, atol=1e-6)


def test_quantised_splats_take_48_bytes_and_stay_close(dense_avatar, tmp_path):
    expected = replace(dense_avatar.splats, is_quantised=True)
    path = save_asset(replace(dense_avatar, splats=expected), tmp_path / "avatar.glb")
    mesh_path = save_asset(replace(dense_avatar, splats=None), tmp_path / "mesh.glb")
    assert (path.stat().st_size - mesh_path.stat().st_size) / len(expected) == pytest.approx(48, abs=0.1)
    actual = read_asset(path).splats
    assert actual.is_quantised
    assert (get_splat_normals(actual) * get_splat_normals(expected)).sum(axis=1).min() > np.cos(np.radians(1))
    np.testing.assert_allclose(actual.scales, expected.scales, atol=1e-5)
    np.testing.assert_allclose(actual.skin.to_dense(5), expected.skin.to_dense(5), atol=1 / 255)


def test_packaged_texture_names_differ_between_avatars(avatar, tmp_path):
    inverted = replace(avatar, mesh=replace(avatar.mesh, texture=255 - avatar.mesh.texture))
    names = set()
    for index, asset in enumerate((avatar, inverted)):
        with zipfile.ZipFile(save_asset(asset, tmp_path / str(index) / "avatar.usdz")) as package:
            names.update(package.namelist()[1:])
    assert len(names) == 2
