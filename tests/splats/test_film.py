"""Clips through `toolkit render` and `toolkit export`."""

import tracemalloc

import cv2
import numpy as np
import OpenEXR
import pytest
from PIL import Image, ImageSequence
from pxr import Gf, Usd, UsdGeom, UsdSkel

from exporters import read_asset, write_asset
from exporters.clips import joint_to_world_at
from exporters.harmonics import srgb_from_linear
from exporters.skinning import pose_asset
from tests.motion.fixtures import STYLES, create_avatar, format_bvh
from tests.splats.helpers import list_files, read_pixels
from toolkit.cli import main
from toolkit.motion import add_motions
from toolkit.splats import render
from toolkit.splats.film import Film, write_film
from toolkit.splats.stills import Shot
from toolkit.splats.usd_camera import UsdCamera


@pytest.fixture(scope="module")
def animated_avatar():
    return add_motions(create_avatar(), ["walk-forward", "idle"])


@pytest.fixture
def run_render(animated_avatar, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_asset(animated_avatar, "a.glb")
    return lambda arguments: main(["render", "a.glb", "--size", "96", "--device", "cpu", *arguments.split()])


def decode_video(path):
    """Decode with OpenCV's FFmpeg, not the build that encoded the file."""
    video = cv2.VideoCapture(str(path))
    frames = []
    while (frame := video.read()[1]) is not None:
        frames.append(frame[..., ::-1].astype(int))
    return frames, video.get(cv2.CAP_PROP_FPS)


def write_shot(path, cameras=("Cam",)):
    """Z up and in centimetres, with a camera that tracks sideways and whose aperture is off centre."""
    stage = Usd.Stage.CreateNew(str(path))
    UsdGeom.SetStageUpAxis(stage, "Z")
    UsdGeom.SetStageMetersPerUnit(stage, 0.01)
    stage.SetStartTimeCode(1001)
    stage.SetEndTimeCode(1010)
    stage.SetTimeCodesPerSecond(24)
    for name in cameras:
        camera = UsdGeom.Camera.Define(stage, f"/Shot/{name}")
        camera.CreateHorizontalApertureAttr(36)
        camera.CreateVerticalApertureAttr(24)
        camera.CreateHorizontalApertureOffsetAttr(3)
        camera.CreateVerticalApertureOffsetAttr(-2)
        translation = camera.AddTranslateOp()
        translation.Set((0, -500, 120), 1001)
        translation.Set((90, -500, 120), 1010)
        camera.AddRotateXYZOp().Set((90, 4, 3))
    stage.Save()
    return stage


def test_mp4_gif_and_frames_show_the_same_walk_in_full(run_render):
    for output_path in ("a.mp4", "a.gif", "frames"):
        assert run_render(f"--clip walk-forward --fps 25 --azimuth 90 --background #c04020 --out {output_path}") == 0
    video, fps = decode_video("a.mp4")
    with Image.open("a.gif") as gif:
        gif_frames = [np.asarray(frame.convert("RGB")).astype(int) for frame in ImageSequence.Iterator(gif)]
    assert (len(video), len(gif_frames), fps) == (28, 28, 25)
    for number in (0, 9, 27):
        exact = read_pixels(f"frames/frame_{number:04}.png")
        assert np.abs(video[number] - exact).mean() < 4
        assert np.abs(gif_frames[number] - exact).mean() < 2
        assert np.abs(video[number][2, 2] - (192, 64, 32)).max() <= 3
        assert (np.r_[exact[[0, -1]], exact[:, [0, -1]].swapaxes(0, 1)] == (192, 64, 32)).all()
    assert np.abs(video[0] - video[9]).mean() > 1


@pytest.mark.parametrize("content", ["splats", "mesh"])
def test_a_motion_file_plays_without_an_export(run_render, tmp_path, content):
    (tmp_path / "wave.bvh").write_text(format_bvh(STYLES["xsens"]))
    for frame in (0, 17):
        assert run_render(f"--motion wave.bvh --content {content} --frames {frame} --out {frame}.png") == 0
    lowered, raised = ((read_pixels(f"{frame}.png")[:30, 58:] < 250).sum() for frame in (0, 17))
    assert raised > lowered + 20


def test_usd_camera_projects_as_usd_does(tmp_path):
    stage = write_shot(tmp_path / "shot.usda")
    frustum = UsdGeom.Camera.Get(stage, "/Shot/Cam").GetCamera(1004).frustum
    x, y, _ = (frustum.ComputeViewMatrix() * frustum.ComputeProjectionMatrix()).Transform(Gf.Vec3d(30, -20, 150))
    expected = (x + 1) * 150, (1 - y) * 100
    actual = UsdCamera(tmp_path / "shot.usda").evaluate_frame(1004, 300, 200).project(np.array([0.3, 1.5, 0.2]))[0]
    np.testing.assert_allclose(actual, expected, atol=1e-3)

    skel_root = UsdSkel.Root.Define(stage, "/Shot/Avatar")
    skel_root.AddTranslateOp().Set((30, -20, 50))
    skel_root.AddRotateXOp().Set(90)
    skel_root.AddScaleOp().Set((100, 100, 100))
    stage.Save()
    actual = UsdCamera(tmp_path / "shot.usda").evaluate_frame(1004, 300, 200).project(np.array([0, 1.0, 0]))[0]
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_usd_camera_frames_match_the_posed_asset(run_render, animated_avatar, tmp_path):
    write_shot(tmp_path / "shot.usda")
    assert run_render("--camera shot.usda --frames 1001-1005x4 --out out/rgba.####.png --depth out/z.####.exr") == 0
    assert run_render("--camera shot.usda --frames 1005 --out out/all.####.exr") == 0
    names = ["all.1005.exr", "rgba.1001.png", "rgba.1005.png", "z.1001.exr", "z.1005.exr"]
    assert list_files("out") == names

    posed = pose_asset(animated_avatar, joint_to_world_at(animated_avatar.skeleton, animated_avatar.clips[0], 4 / 24))
    expected = render(posed.splats, UsdCamera("shot.usda").evaluate_frame(1005, 96, 64), device="cpu")
    is_opaque = expected.alpha > 0.99
    assert is_opaque.sum() > 100
    assert np.abs(read_pixels("out/rgba.1005.png") - expected.as_rgba()).mean() < 0.05
    depth, both = (OpenEXR.File(f"out/{name}.1005.exr").channels() for name in ("z", "all"))
    np.testing.assert_allclose(depth["Z"].pixels[is_opaque], expected.depth[is_opaque], atol=1e-3)
    assert 4.4 < np.median(both["Z"].pixels[is_opaque]) < 5
    colour = srgb_from_linear(both["RGBA"].pixels[..., :3].astype(float))
    np.testing.assert_allclose(colour[is_opaque], expected.colour[is_opaque], atol=0.01)


def test_ambiguous_camera_lists_the_prims(run_render, tmp_path, capsys):
    write_shot(tmp_path / "shot.usda", ("Wide", "Close"))
    assert run_render("--camera shot.usda") == 1
    assert "/Shot/Wide, /Shot/Close" in capsys.readouterr().err
    assert run_render("--camera shot.usda --camera-prim /Shot/Close") == 0
    assert len(decode_video("a-render.mp4")[0]) == 10


@pytest.mark.parametrize("suffix", [".mp4", ".gif"])
def test_memory_does_not_grow_with_frame_count(animated_avatar, suffix, tmp_path):
    def measure_peak_memory(count):
        tracemalloc.start()
        write_film(
            animated_avatar,
            tmp_path / f"a{suffix}",
            Shot(width=128, height=128),
            Film(clips=["idle"], frames=range(count)),
        )
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    measure_peak_memory(1)
    assert measure_peak_memory(70) < measure_peak_memory(10) + 60 * 128 * 128


def test_export_adds_chooses_and_bakes_clips(run_render, tmp_path):
    (tmp_path / "wave.bvh").write_text(format_bvh(STYLES["xsens"]))
    assert main(["export", "a.glb", "--motion", "wave.bvh", "--skeleton", "unreal", "--export", "usd"]) == 0
    assert [clip.name for clip in read_asset("a_unreal_animated.usdz").clips] == ["wave", "walk-forward", "idle"]
    assert main(["export", "a.glb", "--clip", "none"]) == main(["export", "a.glb", "--bake", "5"]) == 0
    assert read_asset("a_still.glb").clips == ()
    assert len(list((tmp_path / "a_baked_frames").glob("frame.*.usdc"))) == 6
    assert main(["export", "a_still.glb", "--bake"]) == main(["export", "a.glb", "--bake", "--export", "usdz"]) == 1
