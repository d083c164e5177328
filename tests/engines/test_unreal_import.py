"""The Unreal editor's batch script. A stub for the `unreal` module shows its logic, not that the editor agrees."""

import importlib
import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest

from exporters import read_asset, write_asset
from exporters.asset import AssetError
from exporters.gltf.container import GlbFile
from tests.engines.unreal_core import PLUGIN, UnrealCore


@pytest.fixture
def import_module(monkeypatch):
    monkeypatch.syspath_prepend(PLUGIN / "Content" / "Python")
    yield importlib.import_module
    for name in ("avatar_batch", "avatar_meshopt", "import_avatars"):
        sys.modules.pop(name, None)


def create_avatar_directory(directory, glb=None, report=True):
    directory.mkdir(parents=True, exist_ok=True)
    if glb is not None:
        (directory / "avatar.glb").write_bytes(glb)
    if report:
        (directory / "report.json").write_text("{}")


def test_only_complete_avatars_are_found(import_module, tmp_path):
    batch = tmp_path / ".hidden parent" / "out"
    for name in ("ann", "day2/ann", "day2/ann/again", ".ann.partial", "day2/.staging/bob"):
        create_avatar_directory(batch / name, b"")
    create_avatar_directory(batch / "interrupted", b"", report=False)
    create_avatar_directory(batch / "usd_only")
    create_avatar_directory(batch / "outdated", b"")
    (batch / "outdated" / "report.json").write_text('{"outdated_files": ["avatar.glb"]}')
    find_avatars = import_module("avatar_batch").find_avatars
    avatars, skipped = find_avatars(batch)
    assert [avatar.names for avatar in avatars] == [("ann",), ("day2", "ann"), ("day2", "ann", "again")]
    assert skipped.keys() == {batch / "interrupted", batch / "usd_only", batch / "outdated"}
    assert "incomplete" in skipped[batch / "interrupted"] and "--export glb" in skipped[batch / "usd_only"]
    assert [avatar.names for avatar in find_avatars(batch / "ann")[0]] == [("ann",)]


def test_names_that_differ_only_in_case_are_not_merged(import_module, tmp_path):
    for name in ("Ann", "ann", "bob"):
        create_avatar_directory(tmp_path / name, b"")
    if len(list(tmp_path.iterdir())) < 3:
        pytest.skip("this file system ignores case")
    avatars, skipped = import_module("avatar_batch").find_avatars(tmp_path)
    assert [avatar.names for avatar in avatars] == [("bob",)]
    assert skipped.keys() == {tmp_path / "Ann", tmp_path / "ann"}


def test_asset_names_are_valid_and_distinct(import_module):
    texts = ["a b", "a_b", "a.b", "a'b (1)", "None", "", "Zoë", "x" * 200, "x" * 201]
    names = list(map(import_module("avatar_batch").make_asset_name, texts))
    assert len({name.lower() for name in names}) == len(texts)
    assert names[1] == "a_b" and names[6] == "Zoë"
    for name in names:
        assert 0 < len(name) < 50 and name != "None" and not set(name) & set("\"' ,/.:|&!~\n\r\t@#(){}[]=;^%$`\\*?<>")


def test_compressed_glb_is_decoded_for_the_core_and_for_interchange(
    import_module, compressed_glb, avatar_glb, run_tool, report_missing_tool, tmp_path_factory, tmp_path
):
    decompress_glb = import_module("avatar_batch").decompress_glb
    assert decompress_glb(avatar_glb, tmp_path / "unused.glb") == avatar_glb
    path = decompress_glb(compressed_glb, tmp_path / "decoded.glb")
    actual, expected = GlbFile(path), GlbFile(compressed_glb)
    assert actual.json["extensionsRequired"] == ["KHR_mesh_quantization"]
    for index, accessor in enumerate(expected.json["accessors"]):
        difference = actual.read_accessor(index).astype(float) - expected.read_accessor(index)
        assert abs(difference).max() <= accessor.get("normalized", 0)  # filters are exact to one step
    assert UnrealCore(run_tool, report_missing_tool, tmp_path_factory).read(path) == ["ok"]


@pytest.mark.parametrize("fixture", ["avatar_glb", "format_1_glb", "props_glb"])
def test_mesh_glb_is_valid_and_keeps_all_but_the_splats(
    import_module, fixture, request, exported_asset, run_tool, tmp_path
):
    source = request.getfixturevalue(fixture)
    path = tmp_path / "mesh.glb"
    import_module("avatar_batch").write_mesh_glb(source, path)
    asset = read_asset(path)
    assert asset.splats is None and asset.skeleton.names == exported_asset.skeleton.names
    np.testing.assert_array_equal(asset.mesh.positions, exported_asset.mesh.positions)
    np.testing.assert_allclose(asset.mesh.skin.weights, exported_asset.mesh.skin.weights, atol=1e-6)
    np.testing.assert_allclose(asset.clips[0].rotations_wxyz, exported_asset.clips[0].rotations_wxyz, atol=1e-6)
    assert {node.name for node in asset.nodes} >= {node.name for node in read_asset(source).nodes}
    validator = Path(__file__).parents[1] / "exporters" / "readers" / "khronos.cjs"
    codes = {message["code"] for message in json.loads(run_tool("gltf-validator-node", validator, path))}
    assert codes <= {"UNUSED_OBJECT", "NODE_EMPTY", "IMAGE_NPOT_DIMENSIONS", "MESH_PRIMITIVE_GENERATED_TANGENT_SPACE"}


class EditorObject(dict):
    get_editor_property, set_editor_property, set_editor_properties = dict.get, dict.__setitem__, dict.update

    apply_lod_screen_sizes = MagicMock()

    def get_objects(self):
        return self["objects"]


@pytest.fixture
def editor(monkeypatch):
    """A stub editor that imports with the toolkit's reader into a dictionary of assets, by path."""
    unreal = MagicMock(Factory=object)
    assets = {}
    for name in ("AssetImportTask", "AvatarSplatAsset", "SkeletalMesh"):
        setattr(unreal, name, type(name, (EditorObject,), {}))

    def run_tasks(tasks):
        for task in tasks:
            task["objects"] = []
            try:
                asset = read_asset(task["filename"])
            except AssetError:
                continue
            assert (asset.splats is None and not asset.lods) == (task["factory"] is None)
            objects = {task["destination_name"]: unreal.AvatarSplatAsset()}
            if asset.splats is None:
                objects = {"Materials/Body": EditorObject(), task["destination_name"]: unreal.SkeletalMesh()}
            assets.update({f"{task['destination_path']}/{name}": value for name, value in objects.items()})
            task["objects"] = list(objects.values())

    def import_lod(mesh, level, file):
        mesh[level] = read_asset(file)
        return level

    unreal.SkeletalMeshEditorSubsystem.import_lod = import_lod
    unreal.AssetToolsHelpers.get_asset_tools().import_asset_tasks = run_tasks
    unreal.ScopedSlowTask().__enter__().should_cancel.return_value = False
    subsystem = unreal.get_editor_subsystem()
    subsystem.does_asset_exist = assets.__contains__
    subsystem.load_asset = assets.__getitem__
    subsystem.delete_asset = assets.pop
    subsystem.list_assets = lambda directory, recursive: [path for path in assets if path.startswith(f"{directory}/")]
    monkeypatch.setitem(sys.modules, "unreal", unreal)
    return SimpleNamespace(assets=assets, log_error=unreal.log_error, save_asset=subsystem.save_asset)


@pytest.fixture
def import_batch(import_module, editor):
    return import_module("import_avatars").import_folder


def test_batch_continues_after_an_invalid_file_and_resumes(import_batch, editor, avatar_glb, format_1_glb, tmp_path):
    create_avatar_directory(tmp_path / "ann", avatar_glb.read_bytes()[:1000])
    create_avatar_directory(tmp_path / "ann" / "bob", format_1_glb.read_bytes())
    with pytest.raises(RuntimeError, match="1 of 2 avatars failed"):
        import_batch(tmp_path)
    assert str(tmp_path / "ann") in editor.log_error.call_args.args[0]
    bob = "/Game/Avatars/ann/bob"
    assert editor.assets.keys() == {f"{bob}/bob", f"{bob}/bob_Splats", f"{bob}/Materials/Body"}
    assert editor.assets[f"{bob}/bob_Splats"]["skeletal_mesh"] is editor.assets[f"{bob}/bob"]
    assert {call.args[0] for call in editor.save_asset.call_args_list} == editor.assets.keys()

    shutil.copy(avatar_glb, tmp_path / "ann")
    assert import_batch(tmp_path) == ["/Game/Avatars/ann/ann_Splats"]
    assert editor.save_asset.call_count == len(editor.assets)  # the nested avatar is not saved again
    assert import_batch(tmp_path) == []
    assert len(import_batch(tmp_path, replace=True)) == 2


def test_lower_levels_become_the_meshs_lods(import_batch, editor, full_glb, full_asset, tmp_path):
    create_avatar_directory(tmp_path / "ann", full_glb.read_bytes())
    import_batch(tmp_path)
    ((level, asset),) = editor.assets["/Game/Avatars/ann/ann"].items()
    assert level == 1 and asset.splats is None and not asset.lods and not asset.clips
    assert len(asset.mesh.triangles) == len(full_asset.lods[0].mesh.triangles)
    assert asset.skeleton.names == full_asset.skeleton.names


@pytest.mark.parametrize("name", ["ann", "ann_Splats", "Materials/Body"])
def test_existing_assets_are_replaced_only_on_request(import_batch, editor, avatar_glb, tmp_path, name):
    create_avatar_directory(tmp_path / "ann", avatar_glb.read_bytes())
    path = f"/Game/Avatars/ann/{name}"
    original = editor.assets[path] = EditorObject()
    with pytest.raises(RuntimeError, match="1 of 1 avatars failed"):
        import_batch(tmp_path)
    assert f"{path} exists" in editor.log_error.call_args.args[0]
    assert editor.assets.keys() == {path} and editor.assets[path] is original and not editor.save_asset.called
    assert import_batch(tmp_path, replace=True) == ["/Game/Avatars/ann/ann_Splats"]


def test_failed_import_deletes_only_the_assets_that_it_created(import_batch, editor, exported_asset, tmp_path):
    create_avatar_directory(tmp_path / "ann")
    write_asset(replace(exported_asset, mesh=None), tmp_path / "ann" / "avatar.glb")
    editor.assets["/Game/Avatars/ann/Notes"] = EditorObject()
    with pytest.raises(RuntimeError, match="1 of 1 avatars failed"):
        import_batch(tmp_path, replace=True)
    assert "no skinned mesh" in editor.log_error.call_args.args[0]
    assert editor.assets.keys() == {"/Game/Avatars/ann/Notes"}


def test_directory_without_avatars_is_an_error(import_batch, tmp_path):
    with pytest.raises(RuntimeError, match="holds no complete avatar"):
        import_batch(tmp_path)
    with pytest.raises(RuntimeError, match="is not a directory"):
        import_batch(tmp_path / "absent")
