import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.spatial import KDTree

from exporters import read_asset, write_asset
from exporters.lod.chain import apply_preset
from toolkit import BuildOptions, ToolkitError, build_avatar
from toolkit.body.skeleton import JOINT_INDEX, JOINT_NAMES
from toolkit.cli import main
from toolkit.example import EXAMPLE_PHOTO
from toolkit.geometry.camera import Camera
from toolkit.pipeline.preprocess import detect_face
from toolkit.splats import render

SMALL_BUILD = ["--splats", "20000", "--export", "glb"]


def test_command_writes_every_file_quietly_without_torch(tmp_path):
    script = "import sys; from toolkit.cli import main; sys.exit(main(sys.argv[1:]) or 'torch' in sys.modules)"
    command = [sys.executable, "-c", script, "build-avatar", "--example", "--device", "cpu"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (process.returncode, process.stdout, len(process.stderr.splitlines())) == (0, "", 1), process.stderr
    directory = tmp_path / "out" / "example"
    report = json.loads((directory / "report.json").read_text())
    names = {"avatar.glb", "avatar.usdz", "preview.png", "matte.png", "labels.png", "landmarks.json"}
    assert set(report["files"]) == names == {path.name for path in directory.iterdir()} - {"report.json", ".provenance"}
    assert set(report["seconds"]) == {"observe", "fit", "draft", "networks", "refine", "finish"}
    assert read_asset(directory / "avatar.usdz").skeleton.names == JOINT_NAMES
    assert not any(
        os.fsencode(EXAMPLE_PHOTO.parent) in path.read_bytes() for path in filter(Path.is_file, directory.rglob("*"))
    )


def test_the_asset_follows_the_conventions(avatar):
    splats = avatar.asset.splats
    mesh = avatar.asset.mesh
    joints = avatar.asset.skeleton.joint_to_world[:, :3, 3]
    assert mesh.positions[:, 1].min() == pytest.approx(0, abs=1e-5)
    assert splats.positions[:, 1].min() == pytest.approx(0, abs=0.01)
    assert joints[JOINT_INDEX["LeftHand"], 0] > 0.4
    assert joints[JOINT_INDEX["LeftToeBase"], 2] > joints[JOINT_INDEX["LeftFoot"], 2]
    np.testing.assert_allclose(splats.skin.weights.sum(axis=1), 1, atol=1e-5)
    assert (np.diff(splats.skin.weights, axis=1) <= 0).all()
    assert np.percentile(np.linalg.norm(splats.positions - joints[splats.skin.joints[:, 0]], axis=1), 99.9) < 0.5


def test_the_input_view_matches_the_photo(avatar):
    rendering = render(avatar.photo_asset.splats, avatar.photo_camera)
    matte = avatar.observation.matte
    assert ((rendering.alpha > 0.5) & (matte > 0.5)).sum() / ((rendering.alpha > 0.5) | (matte > 0.5)).sum() > 0.97
    error = rendering.colour - avatar.observation.colour / 255 * matte[..., None]
    assert 10 * np.log10(1 / (error**2).mean()) > 28


def test_the_face_is_on_the_front_and_hair_on_the_back(avatar):
    front, back = (
        render(avatar.asset.splats, Camera.from_orbit((0, 1.6, 0), 2, azimuth, focal_px=1200, width=300, height=300))
        for azimuth in (0, 180)
    )
    assert detect_face(front.over()) is not None and detect_face(back.over()) is None
    assert back.colour[120:160, 130:170].mean() < 0.5 * front.colour[150:170, 140:160].mean()  # dark hair, light skin


def test_the_same_seed_gives_the_same_avatar(avatar):
    rebuilt = build_avatar(EXAMPLE_PHOTO).asset.splats
    np.testing.assert_array_equal(rebuilt.positions, avatar.asset.splats.positions)
    np.testing.assert_array_equal(rebuilt.colours, avatar.asset.splats.colours)


def test_height_pose_and_skeleton_are_honoured():
    asset = build_avatar(EXAMPLE_PHOTO, BuildOptions(height=1.9, pose="t", skeleton="unreal", splats=20_000)).asset
    assert np.ptp(asset.mesh.positions[:, 1]) == pytest.approx(1.9, abs=1e-3)
    heights = dict(zip(asset.skeleton.names, asset.skeleton.joint_to_world[:, 1, 3], strict=True))
    assert heights["hand_l"] == pytest.approx(heights["upperarm_l"], abs=0.01)


def test_a_pose_file_sets_the_bind_pose_and_keeps_the_ground(tmp_path):
    (tmp_path / "kick.json").write_text('{"LeftUpLeg": [-1.5, 0, 0]}')
    asset = build_avatar(EXAMPLE_PHOTO, BuildOptions(pose=tmp_path / "kick.json", splats=20_000)).asset
    assert asset.skeleton.joint_to_world[JOINT_INDEX["LeftFoot"], 2, 3] > 0.7
    assert asset.mesh.positions[:, 1].min() == pytest.approx(0, abs=1e-5)


def test_saved_corrections_are_read_back_and_kept(avatar, tmp_path):
    avatar.save(tmp_path, ["ply"])
    (tmp_path / "notes.txt").write_text("mine")
    before = {name: (tmp_path / name).read_bytes() for name in ("matte.png", "landmarks.json", "notes.txt")}
    corrections = ["--mask", str(tmp_path / "matte.png"), "--landmarks", str(tmp_path / "landmarks.json")]
    assert main(["build-avatar", "--example", "--out", str(tmp_path), *corrections, *SMALL_BUILD]) == 0
    assert before == {name: (tmp_path / name).read_bytes() for name in before}
    rebuilt = read_asset(tmp_path / "avatar.glb").mesh.positions
    # Cutting the mesh along garment edges can change its vertex count.
    assert KDTree(avatar.asset.mesh.positions).query(rebuilt)[0].mean() < 0.003


@pytest.mark.parametrize(("preset", "max_bytes"), [("mobile", 3_000_000), ("crowd", 500_000)])
def test_preset_of_a_built_avatar_keeps_its_size_and_appearance(avatar, tmp_path, preset, max_bytes):
    write_asset(apply_preset(avatar.asset, preset), tmp_path / "chain.glb")
    assert (tmp_path / "chain.glb").stat().st_size <= max_bytes
    camera = Camera.from_orbit((0, 0.9, 0), 4, 30, focal_px=260, width=128, height=128)
    actual, expected = (render(asset.splats, camera) for asset in (read_asset(tmp_path / "chain.glb"), avatar.asset))
    assert np.abs(actual.colour - expected.colour)[expected.alpha > 0.9].mean() < 0.04


def test_report_holds_file_names_only(avatar, tmp_path):
    avatar.save(tmp_path, ["glb"])
    (tmp_path / "pose.json").write_text('{"LeftArm": [0, 0, 0.5]}')
    paths = {"mask": "matte.png", "landmarks": "landmarks.json", "pose": "pose.json", "motion": "avatar.glb#walk"}
    options = BuildOptions(splats=10_000, **{option: str(tmp_path / name) for option, name in paths.items()})
    report = build_avatar(str(EXAMPLE_PHOTO), options).report
    assert report["options"]["mask"] == "matte.png"
    assert tmp_path.name not in json.dumps(report)


def test_rebuild_keeps_edits_and_refreshes_the_other_formats(avatar, tmp_path, caplog):
    avatar.save(tmp_path, ["glb", "usd", "spz"])
    for name in ("matte.png", "avatar.spz"):
        (tmp_path / name).write_text("edited")
    assert main(["build-avatar", "--example", "--out", str(tmp_path), "--height", "1.2", *SMALL_BUILD]) == 0
    assert np.ptp(read_asset(tmp_path / "avatar.usdz").mesh.positions[:, 1]) == pytest.approx(1.2, abs=1e-3)
    for name in ("matte.png", "avatar.spz"):
        assert (tmp_path / name).read_text() == "edited"
        assert f"{name} was kept" in caplog.text
    assert json.loads((tmp_path / "report.json").read_text())["outdated_files"] == ["avatar.spz"]


@pytest.mark.parametrize(
    ("arguments", "edited_file", "cause"),
    [
        (["other.png"], None, "avatar.glb: it was written from a different input"),
        (["--example", "--person", "2"], None, "avatar.glb: it was written from a different input"),
        (["--example"], "avatar.glb", "avatar.glb: it was modified"),
        (["out/preview.png", "--overwrite"], None, "preview.png: it is an input"),
    ],
)
def test_conflict_stops_the_command_before_it_builds(
    avatar, tmp_path, monkeypatch, capsys, arguments, edited_file, cause
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("toolkit.pipeline.build.build_avatar", None)
    avatar.save("out", ["glb"])
    (tmp_path / "other.png").write_text("another photo")
    if edited_file:
        (tmp_path / "out" / edited_file).write_text("edited")
    assert main(["build-avatar", *arguments, "--out", "out"]) == 1
    assert cause in capsys.readouterr().err


def test_save_replaces_an_edited_file_only_with_overwrite(avatar, tmp_path):
    (tmp_path / "avatar.ply").write_text("the user's")
    with pytest.raises(ToolkitError, match=r"avatar\.ply"):
        avatar.save(tmp_path, ["ply"])
    assert [path.name for path in tmp_path.iterdir()] == ["avatar.ply"]
    avatar.save(tmp_path, ["ply"], overwrite=True)
    assert len(read_asset(tmp_path / "avatar.ply").splats) == len(avatar.asset.splats)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.jpg"], "missing.jpg"),
        (["blank.png"], "no person"),
        (["cut.jpg"], "cut.jpg"),
        (["photo.jpg", "--out", "photo.jpg/inside"], "cannot write"),
        (["photo.jpg", "--body", "smpl", "--body-model", "none.npz"], "does not exist"),
        (["photo.jpg", "--pose", "none.json"], "none.json"),
        (["photo.jpg", "--back", "blank.png"], "--back photo"),
        (["photo.jpg", "--back", "photo.jpg"], "from behind"),
    ],
)
def test_bad_input_gives_a_one_line_error_and_no_output(arguments, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(EXAMPLE_PHOTO, "photo.jpg")
    (tmp_path / "cut.jpg").write_bytes(EXAMPLE_PHOTO.read_bytes()[:9000])
    Image.new("RGB", (400, 600), "grey").save("blank.png")
    before = set(tmp_path.rglob("*"))
    assert main(["build-avatar", *arguments]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line and set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("arguments", [["--export", "fbx"], ["--splats", "5"], ["--height", "180"], ["also.jpg"]])
def test_wrong_usage_exits_with_2(arguments):
    with pytest.raises(SystemExit, match="2"):
        main(["build-avatar", "--example", *arguments])


@pytest.mark.parametrize("name", ["floral_dress.jpg", "kick_sky.png", "wedding_gown.png", "hard_seated_stool.png"])
def test_real_photos_build(shared_data, name):
    built = build_avatar(shared_data / "photos" / name, BuildOptions(splats=50_000))
    assert 1.6 < np.ptp(built.asset.splats.positions[:, 1]) < 1.9
    assert built.report["fit"]["body_in_matte"] > 0.9
