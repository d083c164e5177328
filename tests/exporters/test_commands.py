import json
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from exporters import read_asset, write_asset
from tests.exporters.helpers import list_names
from toolkit.cli import main


@pytest.fixture
def directory(animated_avatar, tmp_path, monkeypatch):
    write_asset(animated_avatar, tmp_path / "hero.glb")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_export_writes_beside_the_input_and_names_omissions(directory, capsys):
    assert main(["export", "hero.glb", "--export", "usd,PLY,usdz"]) == 0
    assert list_names(directory) == ["hero.glb", "hero.ply", "hero.usdz"]
    assert "warning: hero.ply holds only the splats; omitted: mesh, skeleton" in capsys.readouterr().err


def test_output_name_records_the_options(directory):
    assert main(["export", "hero.glb", "--splats", "500", "--triangles", "300"]) == 0
    reduced = read_asset("hero_500splats_300triangles.glb")
    assert len(reduced.splats) == 500
    assert len(reduced.clips) == 3
    assert len(reduced.mesh.triangles) <= 300


def test_out_accepts_a_file_or_a_directory(directory):
    assert main(["export", "hero.glb", "--out", "new/body.usdz", "--content", "mesh"]) == 0
    assert main(["export", "hero.glb", "--out", "new", "--content", "splats"]) == 0
    assert read_asset("new/body.usdz").splats is None
    assert read_asset("new/hero_splats.glb").mesh is None


def test_input_is_replaced_only_in_place(directory, capsys):
    assert main(["export", "hero.glb", "--export", "usd,glb"]) == 1
    assert "overwrite the input" in capsys.readouterr().err
    assert main(["export", "hero.glb", "--export", "glb", "--overwrite"]) == 1
    assert main(["export", "hero.glb", "--splats", "500", "--in-place"]) == 0
    assert list_names(directory) == ["hero.glb"]
    assert len(read_asset("hero.glb").splats) == 500


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("missing.glb --export usd", "no such file"),
        ("hero.glb --export usd,ply --content mesh", "holds only splats"),
        ("hero.glb --content splats --triangles 9", "no mesh"),
        ("hero.glb --out hero.glb/a.usdz", "cannot write"),
        ("hero.glb --skeleton unreal", "skeleton"),
    ],
)
def test_failed_export_prints_one_line_and_writes_nothing(directory, capsys, arguments, cause):
    assert main(["export", *arguments.split()]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line
    assert list_names(directory) == ["hero.glb"]


@pytest.mark.parametrize("arguments", ["", "--export fbx", "--out a.fbx", "--out a.ply --export glb", "--splats 0"])
def test_usage_errors_exit_with_code_2(directory, arguments):
    with pytest.raises(SystemExit, match="2"):
        main(["export", "hero.glb", *arguments.split()])


def test_validate_reports_each_file(directory, avatar, capsys):
    write_asset(replace(avatar, mesh=replace(avatar.mesh, triangles=avatar.mesh.triangles[:, ::-1])), "mirrored.glb")
    assert main(["validate", "hero.glb", "mirrored.glb"]) == 0
    assert "warning: the triangles wind against their normals" in capsys.readouterr().out
    assert main(["validate", "--strict", "--json", "missing.glb", "mirrored.glb", "hero.glb"]) == 1
    assert [json.loads(line)["valid"] for line in capsys.readouterr().out.splitlines()] == [False, False, True]


def test_splat_conversion_imports_no_slow_library(directory, avatar):
    write_asset(avatar, "scan.ply")
    arguments = ["export", "scan.ply", "--export", "glb,usdc,ply", "--out", "o"]
    script = f"import sys, toolkit.cli; toolkit.cli.main({arguments}); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert (directory / "o" / "scan.usdc").exists()
    assert not {"numba", "scipy", "PIL", "cv2", "torch"} & set(modules)


def test_export_does_not_replace_the_avatar_with_its_bare_splats(directory, capsys):
    assert main(["export", "hero.glb", "--export", "spz"]) == 0
    assert main(["export", "hero.spz", "--export", "ply,glb"]) == 1
    assert "hero.glb" in capsys.readouterr().err.splitlines()[-1]
    assert list_names(directory) == ["hero.glb", "hero.spz"]
    assert read_asset("hero.glb").skeleton is not None
    assert main(["export", "hero.spz", "--export", "glb", "--overwrite"]) == 0
    assert read_asset("hero.glb").skeleton is None


@pytest.mark.parametrize("edited_name", ["copy.usdc", "copy_texture.jpg"])
def test_export_replaces_its_own_output_until_it_is_edited(directory, capsys, edited_name):
    for count in ("900", "500"):
        assert main(["export", "hero.glb", "--out", "copy.usdc", "--splats", count]) == 0
    (directory / edited_name).write_text("edited")
    assert main(["export", "hero.glb", "--out", "copy.usdc"]) == 1
    assert f"{edited_name}: it was modified" in capsys.readouterr().err
    assert (directory / edited_name).read_text() == "edited"


def test_in_place_does_not_permit_replacing_other_files(directory):
    (directory / "hero.usdz").write_text("mine")
    assert main(["export", "hero.glb", "--export", "glb,usd", "--splats", "500", "--in-place"]) == 1
    assert (directory / "hero.usdz").read_text() == "mine"
    assert len(read_asset("hero.glb").splats) > 500


def test_layers_of_one_avatar_use_the_same_texture(directory, avatar):
    write_asset(avatar, "layer.usdc")
    assert main(["export", "layer.usdc", "--export", "usda"]) == 0
    assert main(["export", "layer.usdc", "--splats", "500", "--in-place"]) == 0
    assert list_names(directory) == ["hero.glb", "layer.usda", "layer.usdc", "layer_texture.jpg"]


@pytest.mark.skipif(os.name == "nt", reason="needs a file size limit")
@pytest.mark.parametrize("suffix", [".usdz", ".usdc", ".usda", ".glb"])
def test_short_write_fails_and_keeps_the_only_copy(directory, animated_avatar, suffix):
    path = directory / f"only{suffix}"
    write_asset(animated_avatar, path)
    original = path.read_bytes()
    limit = len(original) - 1000  # in a usdz, the layer and the texture each fit, but not the package
    script = (
        f"import resource, sys, toolkit.cli; resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}));"
        f"sys.exit(toolkit.cli.main(['export', {path.name!r}, '--out', {path.name!r}, '--in-place']))"
    )
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.returncode == 1
    assert f"cannot write {path.name}" in process.stderr.splitlines()[-1]
    assert path.read_bytes() == original


def test_textures_are_written_losslessly(directory, full_avatar):
    write_asset(full_avatar, "full.glb")
    assert main(["export", "full.glb", "--export", "textures", "--out", "maps"]) == 0
    mesh = read_asset("full.glb").mesh
    maps = {"albedo": mesh.texture} | {
        name: getattr(mesh, f"{name}_map") for name in ("alpha", "id", "normal", "roughness")
    }
    assert list_names(directory / "maps") == [f"full_{name}.png" for name in maps]
    for name, expected in maps.items():
        np.testing.assert_array_equal(Image.open(f"maps/full_{name}.png"), expected)
