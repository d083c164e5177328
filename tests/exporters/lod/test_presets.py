"""Chains of levels of detail, through our own readers and those of others."""

import json
from dataclasses import replace

import numpy as np
import pytest
from pxr import Usd, UsdValidation

from exporters import read_asset
from exporters.asset import Asset, AssetError, Node
from exporters.blendshapes import apply_blendshapes
from exporters.lod import presets, select_lod
from exporters.lod.chain import apply_preset
from exporters.lod.joints import find_joint_targets, remap_joints, remove_unused_joints
from exporters.skinning import pose_asset
from tests.exporters.helpers import (
    READERS,
    assert_blender_played,
    compute_covariances,
    find_khronos_messages,
    get_clip_poses,
    round_trip,
    save_asset,
)
from toolkit.cli import main


@pytest.fixture(scope="module", params=presets.PRESETS)
def chain(request, full_avatar):
    return apply_preset(full_avatar, request.param)


def list_levels(asset):
    return [select_lod(asset, level) for level in range(len(asset.lods) + 1)]


def get_triangle_centres(mesh):
    """In an order that does not depend on that of the triangles or their corners."""
    return np.sort(np.hstack([mesh.positions, mesh.normals / 30, mesh.uvs])[mesh.triangles].mean(axis=1), axis=0)


@pytest.mark.parametrize("name", presets.PRESETS)
def test_levels_keep_their_budgets(dense_avatar, name):
    mesh = replace(dense_avatar.mesh, texture=np.zeros((1024, 2048, 3), np.uint8))
    levels = list_levels(apply_preset(replace(dense_avatar, mesh=mesh), name))
    for level, budget in zip(levels, presets.PRESETS[name].levels, strict=True):
        assert len(level.splats) == min(budget.splat_count, len(dense_avatar.splats))
        assert len(level.mesh.triangles) <= budget.triangle_count
        assert level.mesh.texture.shape[1] == min(budget.texture_size, 2048) == 2 * len(level.mesh.texture)


@pytest.mark.parametrize("suffix", [".glb", ".usdz", ".usda"])
def test_every_level_is_read_back_without_warnings(chain, suffix, tmp_path, caplog):
    result = round_trip(chain, tmp_path / f"chain{suffix}")
    assert not caplog.messages
    assert [lod.screen_height for lod in result.lods] == [lod.screen_height for lod in chain.lods]
    assert result.is_compressed == (suffix == ".glb")
    assert result.spring_chains == chain.spring_chains
    np.testing.assert_allclose(get_clip_poses(result), get_clip_poses(chain), atol=5e-3)
    for actual, expected in zip(list_levels(result), list_levels(chain), strict=True):
        assert actual.splats.has_normals
        assert (actual.mesh.normal_map is None) == (expected.mesh.normal_map is None)
        np.testing.assert_array_equal(actual.mesh.alpha_map, expected.mesh.alpha_map)
        np.testing.assert_allclose(actual.splats.colours, expected.splats.colours, atol=0.005)
        covariances = compute_covariances(expected.splats)
        errors = np.abs(compute_covariances(actual.splats) - covariances).max(axis=(1, 2))
        assert (errors < 0.1 * np.trace(covariances, axis1=1, axis2=2)).all()
        pose = get_clip_poses(expected)[3]
        actual, expected = (
            pose_asset(replace(each, mesh=apply_blendshapes(each.mesh, {"jawOpen": 1})), pose)
            for each in (actual, expected)
        )
        np.testing.assert_allclose(actual.splats.positions, expected.splats.positions, atol=6e-3)
        np.testing.assert_allclose(get_triangle_centres(actual.mesh), get_triangle_centres(expected.mesh), atol=3e-3)


def test_compression_shrinks_the_file_and_does_not_accumulate_error(dense_avatar, tmp_path):
    chain = apply_preset(dense_avatar, "mobile")
    first = round_trip(chain, tmp_path / "first.glb")
    second = round_trip(first, tmp_path / "second.glb")
    plain = save_asset(replace(chain, is_compressed=False), tmp_path / "plain.glb")
    assert (tmp_path / "first.glb").stat().st_size < plain.stat().st_size / 3
    np.testing.assert_allclose(second.splats.positions, first.splats.positions, atol=1e-6)
    np.testing.assert_allclose(second.splats.colours, first.splats.colours, atol=1e-6)


def test_unskinned_splats_get_a_chain(sh_avatar, tmp_path):
    result = round_trip(apply_preset(Asset(replace(sh_avatar.splats, skin=None)), "mobile"), tmp_path / "scan.glb")
    assert [len(level.splats) for level in list_levels(result)] == [4800, 4800, 4000]
    assert result.lods[-1].splats.harmonics.shape == (4000, 15, 3)


def test_small_joints_merge_into_their_parents_and_leave_the_skeleton(animated_avatar):
    asset = replace(animated_avatar, splats=None)
    targets = find_joint_targets(asset.skeleton, asset.mesh, min_radius=0.225)
    assert targets.tolist() == [0, 1, 2, 2, 4]  # only the hand is that small
    asset = replace(asset, mesh=remap_joints(asset.mesh, targets))
    reduced = remove_unused_joints(asset)
    assert reduced.skeleton.names == ("Hips", "Spine", "LeftArm", "RightArm")
    actual, expected = (pose_asset(each, get_clip_poses(each)[3]).mesh.positions for each in (reduced, asset))
    np.testing.assert_allclose(actual, expected, atol=1e-5)
    with_socket = replace(asset, nodes=(Node("Socket", "LeftHand", np.eye(4)),))
    assert remove_unused_joints(with_socket).skeleton.names == asset.skeleton.names


def test_export_keeps_a_chain_until_level_0_changes(full_avatar, tmp_path, caplog, capsys):
    source = save_asset(full_avatar, tmp_path / "a.glb")
    assert main(["export", str(source), "--preset", "crowd"]) == 0
    for tag, options in {
        "mesh": ["--content", "mesh"],
        "uncompressed": ["--no-compress"],
        "lod2": ["--lod", "2"],
        "900triangles": ["--triangles", "900"],
    }.items():
        assert main(["export", str(tmp_path / "a_crowd.glb"), *options]) == 0
        result = read_asset(tmp_path / f"a_crowd_{tag}.glb")
        assert len(result.lods) == (2 if tag in ("mesh", "uncompressed") else 0)
        assert result.is_compressed == (tag in ("mesh", "900triangles"))
        assert all((lod.splats is None) == (tag == "mesh") for lod in result.lods)
    assert "lower levels of detail are omitted" in caplog.text + capsys.readouterr().err
    assert len(read_asset(tmp_path / "a_crowd_lod2.glb").splats) == 800
    with pytest.raises(AssetError, match="expected 0 to 0"):
        select_lod(full_avatar, 1)


def test_validators_find_no_error(chain, run_reader, tmp_path):
    expected_codes = {"UNUSED_OBJECT", "UNSUPPORTED_EXTENSION", "MESH_PRIMITIVE_GENERATED_TANGENT_SPACE"}
    for is_compressed in (True, False):  # the validator does not decode meshopt
        path = save_asset(replace(chain, is_compressed=is_compressed), tmp_path / f"{is_compressed}.glb")
        assert {code for code, _ in find_khronos_messages(run_reader, path)} <= expected_codes
    path = save_asset(chain, tmp_path / "chain.usdz")
    stage = Usd.Stage.Open(str(path))
    variants = stage.GetDefaultPrim().GetVariantSet("lod")
    assert variants.GetVariantSelection() == "lod0"
    assert len(variants.GetVariantNames()) == len(chain.lods) + 1
    validators = UsdValidation.ValidationRegistry().GetOrLoadAllValidators()
    assert [error.GetMessage() for error in UsdValidation.ValidationContext(validators).Validate(stage)] == []
    assert json.loads(run_reader("usd-validation-python", READERS / "nvidia.py", path)) == []


def test_gltfpack_decodes_the_compressed_mesh(animated_avatar, run_reader, tmp_path):
    """Without blendshapes, because gltfpack cannot read compressed sparse accessors."""
    chain = apply_preset(animated_avatar, "mobile")
    path = save_asset(replace(chain, splats=None, lods=()), tmp_path / "compressed.glb")
    run_reader("gltfpack", "-i", path, "-o", tmp_path / "decoded.glb", "-noq")
    actual, expected = (read_asset(each).mesh for each in (tmp_path / "decoded.glb", path))
    np.testing.assert_allclose(np.unique(actual.positions, axis=0), np.unique(expected.positions, axis=0), atol=1e-5)


def test_blender_plays_level_0_alone(full_avatar, run_reader, tmp_path):
    paths = [
        save_asset(apply_preset(full_avatar, name), tmp_path / f"{name}{suffix}")
        for name in presets.PRESETS
        for suffix in (".glb", ".usdz")
    ]
    run_reader("blender-python", READERS / "blender.py", 24, "0,3", *paths)
    for path in paths:
        assert list(assert_blender_played(path, (0, 3))["drawables"]) == ["Body"]


def test_chain_shrinks_to_its_size_limit(dense_avatar, tmp_path, monkeypatch):
    size = save_asset(apply_preset(dense_avatar, "crowd"), tmp_path / "default.glb").stat().st_size
    monkeypatch.setitem(presets.PRESETS, "crowd", replace(presets.PRESETS["crowd"], max_bytes=size - 20_000))
    shrunk_size = save_asset(apply_preset(dense_avatar, "crowd"), tmp_path / "shrunk.glb").stat().st_size
    assert size - 40_000 < shrunk_size <= size - 20_000
