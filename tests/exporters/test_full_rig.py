"""A built avatar with the full rig: its VRM in @pixiv/three-vrm, and its blendshapes in Blender."""

import numpy as np
import pytest
from PIL import Image

from exporters import read_asset, write_asset
from exporters.asset import AssetError
from exporters.validation import validate_file
from tests.exporters.helpers import READERS, assert_blender_played, decode_png, find_khronos_messages, open_web_reader
from tests.viewer.conftest import browser, launch_browser  # noqa: F401
from toolkit.cli import main

SCRIPT = """async (url) => {
  const player = await loadVrm(document.querySelector("canvas"), url);
  const { vrm } = player;
  const result = { shoulder: player.getBonePosition("leftUpperArm"), hand: player.getBonePosition("leftHand") };
  player.simulateMotion(3);
  result.restTips = player.getSpringTips();
  result.images = { rest: player.renderBone("hips", 2), open: player.renderBone("leftEye", 0.25) };
  for (const name of ["blink", "aa", "happy"]) {
    vrm.expressionManager.setValue(name, 1);
    vrm.update(0);
    result.images[name] = player.renderBone("leftEye", 0.25);
    vrm.expressionManager.setValue(name, 0);
  }
  vrm.lookAt.yaw = 30;
  vrm.update(0);
  result.eyeRotation = vrm.humanoid.getRawBoneNode("leftEye").rotation.y;
  player.simulateMotion(0.3, 3);
  result.runningTips = player.getSpringTips();
  player.simulateMotion(0.25, 0.8, vrm.humanoid.getNormalizedBoneNode("hips"));
  result.movingTips = player.getSpringTips();
  result.images.moving = player.renderBone("hips", 2);
  player.simulateMotion(4);
  result.settledTips = player.getSpringTips();
  return result;
}"""


@pytest.fixture(scope="module")
def vrm_path(shared_data, tmp_path_factory):
    directory = tmp_path_factory.mktemp("full_rig")
    photo = shared_data / "photos" / "long_blue_skirt.jpg"
    assert main(["build-avatar", str(photo), "--rig", "full", "--export", "glb,usd,vrm", "--out", str(directory)]) == 0
    return directory / "avatar.vrm"


def test_three_vrm_blinks_looks_and_swings_the_skirt(vrm_path, run_reader, browser, tmp_path):  # noqa: F811
    with open_web_reader(browser, run_reader, "vrm", vrm_path, 256) as (page, url):
        result = page.evaluate(SCRIPT, url)
    images = {name: decode_png(text).astype(int) for name, text in result["images"].items()}
    Image.fromarray(np.hstack(list(images.values())).astype(np.uint8)).save(tmp_path / "vrm.png")

    arm = np.subtract(result["hand"], result["shoulder"])
    assert arm[0] > 0.98 * np.linalg.norm(arm)
    rows = np.nonzero(np.abs(images["blink"] - images["open"]).max(axis=2) > 30)[0]
    assert len(rows) > 50
    assert np.abs(np.median(rows) - 128) < 10  # the height of the eyes
    assert result["eyeRotation"] > 0.1
    skirt_offsets = np.subtract(result["movingTips"], result["restTips"])[np.array(result["restTips"])[:, 1] < -0.3]
    assert skirt_offsets[:, 0].mean() < -0.02
    np.testing.assert_allclose(result["runningTips"], result["restTips"], atol=0.01)
    # A chain can settle on the other side of a collider.
    assert np.quantile(np.abs(np.subtract(result["settledTips"], result["restTips"])), 0.9) < 0.01


def test_vrm_is_valid_and_reads_back(vrm_path, run_reader):
    codes = {code for code, _ in find_khronos_messages(run_reader, vrm_path)}
    assert codes <= {"NODE_EMPTY", "UNSUPPORTED_EXTENSION", "UNUSED_OBJECT", "MESH_PRIMITIVE_GENERATED_TANGENT_SPACE"}
    assert validate_file(vrm_path).errors == []
    assert read_asset(vrm_path).spring_chains


def test_blender_plays_the_blinks(vrm_path, run_reader):
    paths = [vrm_path.with_suffix(suffix) for suffix in (".glb", ".usdz")]
    blink_frame = int(read_asset(paths[0]).clips[0].blendshape_weights["eyeBlinkLeft"].argmax())
    run_reader("blender-python", READERS / "blender.py", 30, blink_frame, *paths)
    for path in paths:
        assert list(assert_blender_played(path, [blink_frame])["drawables"]) == ["Body"]


def test_other_skeletons_are_rejected(avatar, tmp_path):
    with pytest.raises(AssetError, match="mixamo skeleton, but there is no joint Head"):
        write_asset(avatar, tmp_path / "avatar.vrm")
