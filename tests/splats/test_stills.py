"""Framing, sheets, and `toolkit render`."""

import contextlib
import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageSequence

from exporters import write_asset
from exporters.asset import Asset, Mesh, Skeleton
from tests.splats.helpers import list_files, read_pixels
from toolkit.cli import main
from toolkit.errors import ToolkitError
from toolkit.splats import stills
from toolkit.splats.film import Film, write_film
from toolkit.splats.sheets import (
    LABEL_HEIGHT,
    contact_sheet,
    head_camera,
    orbit_cameras,
    preview,
    sample_framing_points,
)

RED, GREEN, BLUE, YELLOW = (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 0)


@pytest.fixture
def asset(random_splats):
    """Splats in a column that is red on +X and blue on -X, and a square mesh with four colours."""
    splats = random_splats(3000, scale=(0.01, 0.02))
    positions = splats.positions * np.float32([0.4, 1, 0.4])
    colours = np.where(positions[:, :1] > 0, np.float32([1, 0, 0]), np.float32([0, 0, 1]))
    mesh = Mesh(
        np.float32([[-1, 1, 0], [1, 1, 0], [1, -1, 0], [-1, -1, 0]]),
        np.float32([[0, 0, 1]] * 4),
        np.float32([[0, 0], [1, 0], [1, 1], [0, 1]]),
        np.int32([[0, 2, 1], [0, 3, 2]]),
        np.uint8([[RED, GREEN], [BLUE, YELLOW]]).repeat(32, axis=0).repeat(32, axis=1),
    )
    return Asset(replace(splats, positions=positions, colours=colours), mesh)


@pytest.fixture
def run_render(asset, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_asset(asset, "column.glb")
    return lambda *arguments: main(["render", "column.glb", "--size", "64", *arguments])


@pytest.mark.parametrize("elevation", [0, 35, -90])
def test_orbit_cameras_frame_every_point_tightly(elevation):
    points = np.random.default_rng(0).normal((5, -2, 1), (3, 1, 0.2), (200, 3))
    cameras = orbit_cameras(points, [0, 70, 200], elevation, width=200, height=300)
    max_offset = max(abs(camera.project(points)[0] / (100, 150) - 1).max() for camera in cameras)
    assert 0.9 < max_offset < 1


def test_head_camera_follows_the_skeleton_rather_than_a_raised_hand():
    frames = np.tile(np.eye(4), (2, 1, 1))
    frames[:, 1, 3] = 1.45, 1.55
    points = np.array([[0, 0, 0], [0.4, 2.1, 0]])
    camera = head_camera(points, Skeleton(("neck", "head"), np.array([-1, 0]), frames), width=100, height=100)
    np.testing.assert_allclose(camera.project(np.array([0, 1.63, 0]))[0], 50, atol=5)


def test_contact_sheet_keeps_images_and_adds_labels():
    tall, short = np.full((30, 60, 3), 10, np.uint8), np.full((20, 40, 3), 90, np.uint8)
    sheet = contact_sheet([[("tall", tall), ("", short)], [("two\nlines é", short)]])
    assert sheet.shape == (50 + 2 * LABEL_HEIGHT, 100, 3)
    np.testing.assert_array_equal(sheet[:30, :60], tall)
    np.testing.assert_array_equal(sheet[10:30, 60:], short)
    labels = sheet[30 : 30 + LABEL_HEIGHT]
    assert labels[:, :60].min() < 200 < labels[:, 60:].min()


def test_preview_shows_front_left_side_and_back(asset):
    front, side, back, head = np.split(preview(asset, height=64)[:64].astype(int), 4, axis=1)
    redness = [(view[..., 0] - view[..., 2])[20:44] for view in (front, side, back)]
    assert redness[0][:, 26:30].mean() > 150 > -150 > redness[0][:, 18:22].mean()
    assert redness[1][:, 20:28].mean() > 150
    assert redness[2][:, 26:30].mean() < -150
    assert head.min() < 100


def test_still_has_the_requested_size_and_background(run_render):
    assert run_render("--size", "48x80", "--background", "#00ff00") == 0
    image = read_pixels("column-render.png")
    assert image.shape == (80, 48, 3)
    assert (image[0] == GREEN).all()
    assert image[40, 24, 1] < 60


def test_transparent_still_composites_to_the_opaque_one(run_render):
    assert run_render("--out", "clear.png", "--background", "transparent") == run_render("--out", "white.png") == 0
    rgba = read_pixels("clear.png")
    alpha = rgba[..., 3:] / 255
    assert alpha.min() == 0
    np.testing.assert_allclose(rgba[..., :3] * alpha + 255 * (1 - alpha), read_pixels("white.png"), atol=1.5)


def test_mesh_texture_orientation(run_render):
    assert run_render("--content", "mesh") == 0
    np.testing.assert_allclose(read_pixels("column-render.png")[16::32, 16::32], [[RED, GREEN], [BLUE, YELLOW]], atol=6)


def test_gif_loops_through_one_revolution(run_render):
    assert run_render("--turntable", "4", "--fps", "10") == 0
    with Image.open("column-render.gif") as gif:
        assert (gif.n_frames, gif.info["duration"], gif.info["loop"]) == (4, 100, 0)
        frames = [np.asarray(frame.convert("RGB")).astype(int) for frame in ImageSequence.Iterator(gif)]
    assert frames[1][32, 32, 0] > 150 > frames[3][32, 32, 0]
    assert all((frame[0, 0] == 255).all() for frame in frames)


@pytest.mark.parametrize("output_path", ["turn", "turn/frame_####.png"])
def test_shards_and_other_files_coexist(run_render, tmp_path, capsys, output_path):
    def render_shard(frames, *arguments):
        return run_render("--turntable", "8", "--frames", frames, "--out", output_path, *arguments)

    user_frame = tmp_path / "turn" / "frame_0005.png"
    user_frame.parent.mkdir()
    user_frame.write_text("plate")
    assert render_shard("0-1") == render_shard("2") == render_shard("0") == 0
    assert render_shard("3-5") == 1
    assert "frame_0005.png" in capsys.readouterr().err
    assert list_files("turn") == [f"frame_000{frame}.png" for frame in (0, 1, 2, 5)]
    assert user_frame.read_text() == "plate"
    assert render_shard("5", "--overwrite") == 0
    assert read_pixels(user_frame).shape[:2] == (64, 64)


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ("--out a.jpg", "a.jpg"),
        ("--turntable 2 --out a.gif", "a.gif"),
        ("--turntable 2 --out a.mp4", "a.mp4"),
        ("--turntable 2 --out a.#.exr", "a.1.exr"),
        ("--turntable 2 --out a.mp4 --depth z.#.exr", "z.1.exr"),
    ],
)
def test_only_own_unmodified_output_for_the_same_input_is_replaced(
    run_render, asset, tmp_path, capsys, arguments, name
):
    arguments = arguments.split()
    assert run_render(*arguments) == run_render(*arguments, "--azimuth", "10") == 0
    (tmp_path / name).write_text("edited")
    assert run_render(*arguments) == 1
    assert (tmp_path / name).read_text() == "edited"
    assert run_render(*arguments, "--overwrite") == 0
    write_asset(replace(asset, mesh=None), "column.glb", overwrite=True)
    assert run_render(*arguments) == 1
    assert "different input" in capsys.readouterr().err


def test_write_film_keeps_a_frame_that_it_did_not_write(asset, tmp_path):
    (tmp_path / "frame_0002.png").write_text("plate")
    for _ in range(2):
        write_film(asset, tmp_path, stills.Shot(width=8, height=8), Film(turntable=2))
    with pytest.raises(ToolkitError, match=r"frame_0002\.png"):
        write_film(asset, tmp_path, stills.Shot(width=8, height=8), Film(turntable=3))


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.gif", "a.mp4", "a.#.exr"])
def test_short_write_fails_and_keeps_the_previous_file(run_render, tmp_path, name):
    resource = pytest.importorskip("resource")
    arguments = ["--frames", "0", "--out", name] if name[2:] in ("gif", "mp4", "#.exr") else ["--out", name]
    assert run_render(*arguments) == 0
    path = tmp_path / name.replace("#", "0")
    expected = path.read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with contextlib.redirect_stderr(io.StringIO()):  # pytest's capture file would exceed the limit too
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(expected) - 10, limits[1]))
        try:
            exit_code = run_render(*arguments)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert exit_code == 1
    assert path.read_bytes() == expected


@pytest.mark.parametrize(("count", "distance"), [(1, 300), (1, 4), (150, 50)])
def test_floaters_do_not_affect_framing(asset, count, distance):
    positions = asset.splats.positions.copy()
    positions[:count, 0] = distance
    expected = sample_framing_points(asset.splats)[6 * count :]
    np.testing.assert_array_equal(sample_framing_points(replace(asset.splats, positions=positions)), expected)


def test_splat_axes_option_reorients_a_ply(run_render, asset):
    write_asset(asset, "column.ply")
    assert main(["render", "column.ply", "--size", "64", "--splat-axes", "LDF"]) == 0
    assert read_pixels("column-render.png")[32, 26, 0] > 150


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--size 100000", "4096"),
        ("--size 0x5", "4096"),
        ("--elevation 120", "elevation"),
        ("--azimuth nan", "azimuth"),
        ("--background tartan", "background is 'tartan'"),
        ("--out a.jpg --background transparent", "no alpha"),
        ("--out a.gif --background transparent", "no alpha"),
        ("--out a.avi --turntable", "frames go in"),
        ("--out a.mp4 --size 33", "even"),
        ("--clip jig", "no clip"),
        ("--motion walk", "no skeleton"),
        ("--out a#b#.png", "name the frames"),
        ("--depth z.png", "name the frames"),
        ("--camera column.glb", "not USD"),
        ("--frames 0-999999", "100,000"),
        ("--out a.exr", "suffix"),
        ("--turntable 0", "frames"),
        ("--turntable 3000 --size 2000", "megapixels"),
        ("--turntable --fps 0", "frames per second"),
        ("--out column.glb/a.png", "cannot write"),
    ],
)
def test_invalid_arguments_give_one_line_and_no_file(run_render, tmp_path, capsys, arguments, cause):
    assert run_render(*arguments.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert list_files(tmp_path) == ["column.glb"]


def test_missing_content_is_named(asset, tmp_path):
    with pytest.raises(ToolkitError, match="no mesh to render"):
        stills.write_still(replace(asset, mesh=None), tmp_path / "a.png", stills.Shot(content="mesh"))
