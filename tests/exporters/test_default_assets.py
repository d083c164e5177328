"""In tools that do not skin splats, each default file of a build shows exactly one animated, textured figure."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from exporters import read_asset
from exporters.clips import find_clip, joint_to_world_at
from exporters.skinning import pose_asset
from tests.exporters.helpers import READERS, assert_blender_played, decode_png, open_web_reader
from tests.viewer.conftest import browser, launch_browser  # noqa: F401
from toolkit.cli import main

IMAGE_SIDE = 384
VIEW = {"eye": [2.4, 0.9, 3.2], "target": [0, 0.9, 0], "fovDegrees": 28}
PLAY_SCRIPT = """async ({ url, view, times }) => {
  const canvas = document.querySelector("canvas");
  const player = await createPlayer(canvas, url, "walk", view);
  const images = times.map((seconds) => (player.renderFrame(seconds), canvas.toDataURL().split(",")[1]));
  return { drawableCount: player.drawableCount, images };
}"""


def build_directory(directory, photo_argument):
    assert main(["build-avatar", photo_argument, "--out", str(directory)]) == 0
    return directory


@pytest.fixture(scope="module")
def example_directory(tmp_path_factory):
    return build_directory(tmp_path_factory.mktemp("example"), "--example")


@pytest.fixture(scope="module")
def long_hair_directory(shared_data, tmp_path_factory):
    return build_directory(tmp_path_factory.mktemp("long_hair"), str(shared_data / "photos" / "floral_dress.jpg"))


def rasterise_mesh(mesh):
    """Return unlit RGBA [H, W, 4] from VIEW, by the painter's algorithm with one colour per triangle."""
    forward = np.subtract(VIEW["target"], VIEW["eye"])
    forward /= np.linalg.norm(forward)
    points = (mesh.positions - VIEW["eye"]) @ np.array([np.cross(forward, (0, 1, 0)), (0, -1, 0), forward]).T
    pixels = (points[:, :2] / points[:, 2:] / np.tan(np.radians(VIEW["fovDegrees"] / 2)) + 1) * IMAGE_SIDE / 2 - 0.5
    columns, rows = (mesh.uvs[mesh.triangles].mean(axis=1) * mesh.texture.shape[1::-1]).astype(int).T
    colours = mesh.texture[rows, columns].tolist()
    corners = (pixels[mesh.triangles] * 16).round().astype(np.int32)
    image = np.zeros((IMAGE_SIDE, IMAGE_SIDE, 4), np.uint8)
    for triangle in np.argsort(-points[mesh.triangles, 2].mean(axis=1)):
        cv2.fillConvexPoly(image, corners[triangle], (*colours[triangle], 255), shift=4)
    return image


def compute_overlap(first, second):
    """Return the intersection over union of two RGBA images' silhouettes."""
    masks = first[..., 3] > 127, second[..., 3] > 127
    return np.logical_and(*masks).sum() / np.logical_or(*masks).sum()


def test_default_glb_is_at_most_12_megabytes(example_directory, long_hair_directory):
    assert max((d / "avatar.glb").stat().st_size for d in (example_directory, long_hair_directory)) <= 12e6


def test_blender_plays_two_avatars_from_glb_and_usdz_in_one_scene(example_directory, long_hair_directory, run_reader):
    paths = [d / name for name in ("avatar.glb", "avatar.usdz") for d in (example_directory, long_hair_directory)]
    run_reader("blender-python", READERS / "blender.py", 30, "0,45", *paths)
    results = [assert_blender_played(path, (0, 45)) for path in paths]
    for result in results:
        assert list(result["drawables"]) == ["Body"]
        assert np.ptp(result["corners"], axis=0).max() > 0.005
    assert len({result["texture_file"].tobytes() for result in results}) == 2


@pytest.mark.parametrize("engine", ["babylon", "playcanvas", "three"])
def test_web_engine_draws_one_walking_figure(engine, example_directory, run_reader, browser, tmp_path):  # noqa: F811
    path = example_directory / "avatar.glb"
    asset = read_asset(path)
    assert asset.splats.skin is not None
    clip = find_clip(asset, "walk")
    times = [0.1 * clip.duration, 0.6 * clip.duration]
    with open_web_reader(browser, run_reader, engine, path, IMAGE_SIDE) as (page, url):
        result = page.evaluate(PLAY_SCRIPT, {"url": url, "view": VIEW, "times": times})

    images = list(map(decode_png, result["images"]))
    for seconds, actual in zip(times, images, strict=True):
        Image.fromarray(actual).save(tmp_path / f"{engine}_{seconds:.2f}.png")
        posed = pose_asset(replace(asset, splats=None), joint_to_world_at(asset.skeleton, clip, seconds))
        expected = rasterise_mesh(posed.mesh)
        is_covered = np.minimum(actual[..., 3], expected[..., 3]) == 255
        assert compute_overlap(actual, expected) > 0.94
        assert np.corrcoef(actual[is_covered, :3].ravel(), expected[is_covered, :3].ravel())[0, 1] > 0.9
    assert compute_overlap(*images) < 0.85
    assert result["drawableCount"] == 1
