"""What headless Chromium shows, against our own renderer."""

import json
import struct
from dataclasses import replace

import numpy as np
import pytest

from exporters import read_asset, write_asset
from exporters.asset import Asset, Lod
from exporters.clips import joint_to_world_at
from exporters.gltf.container import GlbFile
from exporters.lod.merge_splats import merge_splats
from exporters.skinning import pose_asset
from toolkit.splats.meshes import draw
from toolkit.splats.playback import Playback

PLAIN_VIEW_KEYS = ("g", "l")  # no grid, white background


def pose_at_frame(asset, clip, frame):
    clip = asset.clips[clip]
    return pose_asset(asset, joint_to_world_at(asset.skeleton, clip, clip.times[frame]))


def compute_psnr(viewer, geometry, seconds=None):
    """Return the PSNR against splats, a mesh, or a Playback at `seconds`, over the pixels that either covers."""
    actual = viewer.capture_canvas().astype(float)
    camera = viewer.get_camera()
    rendering = draw(geometry, camera, device="cpu") if seconds is None else geometry.draw(seconds, camera, "cpu")
    expected = rendering.over()
    covered = (np.minimum(actual, expected) < 255).any(axis=2)
    assert covered.mean() > 0.03
    return 10 * np.log10(255**2 / np.mean((actual - expected)[covered] ** 2))


def test_splats_match_the_renderer_in_several_poses_and_views(open_viewer, animated_avatar):
    viewer = open_viewer(animated_avatar).press_keys(*PLAIN_VIEW_KEYS)
    viewer.page.get_by_label("Clip").select_option("Bind pose")
    assert compute_psnr(viewer.press_keys("f"), animated_avatar.splats) > 45
    assert compute_psnr(viewer.press_keys("3"), animated_avatar.splats) > 45

    viewer.page.get_by_label("Clip").select_option("twist")
    viewer.wait_until_idle().get_by_label("Frame", exact=True).fill("17")
    assert (
        compute_psnr(viewer, pose_at_frame(animated_avatar, 0, 17).splats) > 45
    )  # the order changes with the pose alone
    assert compute_psnr(viewer, pose_at_frame(animated_avatar, 0, 16).splats) < 25
    assert compute_psnr(viewer.press_keys("End", "2"), pose_at_frame(animated_avatar, 0, 20).splats) > 45
    viewer.page.locator("canvas").click()
    assert compute_psnr(viewer.press_keys("ArrowUp", "1"), animated_avatar.splats) > 45


def test_the_mouse_orbits_pans_and_zooms_on_a_dense_screen(open_viewer, animated_avatar):
    viewer = open_viewer(animated_avatar, device_scale_factor=2).press_keys(*PLAIN_VIEW_KEYS)
    cameras = [viewer.get_camera()]
    mouse = viewer.page.mouse
    for button in ("left", "right"):
        mouse.move(300, 200)
        mouse.down(button=button)
        mouse.move(330, 215)
        mouse.up(button=button)
        cameras.append(viewer.get_camera())
    with viewer.page.expect_console_message():  # a wheel event arrives later than its call returns
        viewer.page.evaluate("addEventListener('wheel', () => console.log('wheel'))")
        mouse.wheel(0, -2500)
    first, orbited, panned, zoomed = (camera.world_to_camera for camera in (*cameras, viewer.get_camera()))
    assert not np.allclose(first[:3, :3], orbited[:3, :3], atol=0.1)
    assert np.allclose(orbited[:3, :3], panned[:3, :3]) and not np.allclose(orbited, panned, atol=0.05)
    assert zoomed[2, 3] < 0.5 * panned[2, 3]
    assert compute_psnr(viewer, pose_at_frame(animated_avatar, 0, 0).splats) > 45


def test_mesh_and_skeleton_follow_the_clip(open_viewer, animated_avatar):
    viewer = open_viewer(animated_avatar).press_keys(*PLAIN_VIEW_KEYS, "End", "1", "s", "m")
    expected = pose_at_frame(animated_avatar, 0, 20)
    assert compute_psnr(viewer, expected.mesh) > 30
    assert (viewer.press_keys("m").capture_canvas() == 255).all()

    rows, columns = np.nonzero((viewer.press_keys("k").capture_canvas() < 250).any(axis=2))
    joints = viewer.get_camera().project(expected.skeleton.joint_to_world[:, :3, 3])[0]
    bone_pixels = np.c_[columns, rows] + 0.5
    assert np.linalg.norm(joints[:, None] - bone_pixels, axis=2).min(axis=1).max() < 3
    surface = viewer.get_camera().project(expected.splats.positions)[0]
    assert np.linalg.norm(bone_pixels[:, None] - np.r_[surface[::5], joints], axis=2).min(axis=1).max() < 20


def test_head_bone_reaches_the_top_of_the_head(open_viewer, animated_avatar):
    names = ("Hips", "rig:Head", *animated_avatar.skeleton.names[2:])  # this joint skins the top of the torso tube
    viewer = open_viewer(
        replace(animated_avatar, skeleton=replace(animated_avatar.skeleton, names=names), clips=())
    ).press_keys(*PLAIN_VIEW_KEYS, "1", "s", "k")
    column, row = viewer.get_camera().project(np.array([0, 1.42, 0.02]))[0].astype(int)
    assert viewer.capture_canvas()[row, column - 1 : column + 2].min() < 200


def test_keys_zoom_and_pan(open_viewer, animated_avatar):
    viewer = open_viewer(animated_avatar).press_keys(*PLAIN_VIEW_KEYS, "1")
    start = viewer.get_camera()
    assert viewer.press_keys("+").get_camera().position[2] < start.position[2] - 0.3
    np.testing.assert_allclose(viewer.press_keys("-").get_camera().position, start.position, atol=1e-5)
    offset = viewer.press_keys("Shift+D", "Shift+S").get_camera().position - start.position
    np.testing.assert_allclose(offset / offset[0], (1, -1, 0), atol=1e-3)
    assert offset[0] > 0.05
    assert compute_psnr(viewer, pose_at_frame(animated_avatar, 0, 0).splats) > 45
    np.testing.assert_allclose(viewer.press_keys("f").get_camera().position, start.position, atol=1e-5)


@pytest.mark.parametrize(("keys", "clip_index"), [((), 0), (("ArrowDown",), 1), (("ArrowDown", "c"), 1)])
def test_framing_covers_the_whole_clip(open_viewer, animated_avatar, keys, clip_index):
    viewer = open_viewer(animated_avatar).press_keys(*keys)
    max_offsets = []
    for frame in range(0, len(animated_avatar.clips[clip_index]), 10):
        camera = viewer.get_camera()
        pixels = camera.project(pose_at_frame(animated_avatar, clip_index, frame).splats.positions)[0]
        max_offsets.append(abs(2 * pixels / (camera.width, camera.height) - 1).max())
        viewer.press_keys("Shift+ArrowRight")
    assert 0.8 < max(max_offsets) < 1


def test_camera_follows_only_root_motion_and_keeps_a_manual_view(open_viewer, animated_avatar):
    viewer = open_viewer(animated_avatar).press_keys("+")
    start = viewer.get_camera().position
    assert np.allclose(viewer.press_keys("End").get_camera().position, start)
    offset = (pose_at_frame(animated_avatar, 1, 30).skeleton.joint_to_world - animated_avatar.skeleton.joint_to_world)[
        1, :3, 3
    ] * (1, 0, 1)
    assert np.allclose(viewer.press_keys("ArrowDown", "End").get_camera().position - start, offset, atol=1e-4)
    assert np.allclose(viewer.press_keys("c", "Home").get_camera().position - start, offset, atol=1e-4)


def test_focused_control_keeps_its_keys_and_escape_closes_help(open_viewer, animated_avatar):
    viewer = open_viewer(animated_avatar)
    grid = viewer.page.get_by_role("button", name="Grid")
    grid.focus()
    assert viewer.press_keys("Space").wait_until_idle().inner_text("#play") == "Play"
    assert grid.get_attribute("aria-pressed") == "false"
    viewer.page.get_by_label("Speed").focus()
    assert viewer.press_keys("End", "g").get_frame() == 0
    assert viewer.page.get_by_label("Speed").input_value() == "2"
    assert grid.get_attribute("aria-pressed") == "false"
    viewer.page.get_by_label("Frame", exact=True).focus()
    assert viewer.press_keys("ArrowUp").get_frame() == 1
    assert viewer.page.get_by_label("Clip").input_value() == "twist"

    assert viewer.press_keys("?").page.is_visible("#keys")
    assert not viewer.press_keys("Escape", "Escape").page.is_visible("#keys")


def test_playback_keys_work_after_a_click(open_viewer, animated_avatar):
    viewer = open_viewer(animated_avatar, reduced_motion="no-preference")
    viewer.page.locator("#time", has_text=" 1.").wait_for()
    grid = viewer.page.get_by_role("button", name="Grid")
    grid.click()
    viewer.press_keys("Space").wait_until_idle()
    assert grid.get_attribute("aria-pressed") == "false"
    assert (
        compute_psnr(viewer.press_keys("l"), pose_at_frame(animated_avatar, 0, viewer.get_frame()).splats) > 45
    )  # at full resolution again
    assert viewer.press_keys("Home", "Shift+ArrowRight", "ArrowLeft").get_frame() == 9
    assert viewer.press_keys("End", "ArrowRight").get_frame() == 0
    viewer.press_keys("Space").page.get_by_role("button", name="Pause").wait_for()


def test_format_version_1_glb_plays(open_viewer, animated_avatar, tmp_path):
    """There the splats are on a skinned node of the scene."""
    viewer = open_viewer(animated_avatar)
    path = tmp_path / "avatar.glb"
    document = GlbFile(path).json
    document["asset"]["extras"]["avatarToolkit"]["formatVersion"] = 1
    document["scenes"][0]["nodes"].append(len(document["nodes"]))
    document["nodes"].append({"name": "Splats", "mesh": 0, "skin": 0})
    json_chunk = json.dumps(document).encode()
    json_chunk += b" " * (-len(json_chunk) % 4)
    original = path.read_bytes()
    body = json_chunk + original[20 + int.from_bytes(original[12:16], "little") :]
    path.write_bytes(struct.pack("<4sIII4s", b"glTF", 2, 20 + len(body), len(json_chunk), b"JSON") + body)
    viewer.page.reload()
    viewer.wait_until_idle()
    assert compute_psnr(viewer.press_keys(*PLAIN_VIEW_KEYS, "End"), pose_at_frame(animated_avatar, 0, 20).splats) > 45


@pytest.mark.parametrize("has_mesh", [True, False])
def test_blendshapes_and_lighting_match_the_renderer(open_viewer, full_avatar, tmp_path, has_mesh):
    viewer = open_viewer(full_avatar if has_mesh else replace(full_avatar, mesh=None))
    asset = read_asset(tmp_path / "avatar.glb")
    viewer.press_keys(*PLAIN_VIEW_KEYS, "Shift+ArrowRight")
    assert compute_psnr(viewer, Playback(asset, ["twist"]), 1) > 45
    viewer.page.get_by_label("Blendshape").select_option("<b>bulge</b>")
    expression = {"<b>bulge</b>": 1}
    assert compute_psnr(viewer.press_keys("t"), Playback(asset, ["twist"], "splats", "studio", expression), 1) > 40
    if has_mesh:
        viewer.press_keys("s", "m")
        assert compute_psnr(viewer, Playback(asset, ["twist"], "mesh", "studio", expression), 1) > 30
        viewer.page.get_by_label("Blendshape").select_option("No expression")
        assert compute_psnr(viewer.press_keys("t"), Playback(asset, ["twist"], "mesh"), 1) > 30


def test_lod_menu_selects_a_level(open_viewer, animated_avatar):
    lod = Lod(merge_splats(animated_avatar.splats, 1000), animated_avatar.mesh, 0.5)
    viewer = open_viewer(replace(animated_avatar, lods=(lod,)))
    assert viewer.wait_until_idle().inner_text("#contents").startswith("4,800 splats")
    with viewer.page.expect_navigation():
        viewer.page.get_by_label("Level of detail").select_option("LOD 1")
    assert viewer.wait_until_idle().inner_text("#contents").startswith(f"{len(lod.splats):,} splats")


def test_antialiased_flag_is_applied(open_viewer, animated_avatar):
    splats = replace(animated_avatar.splats, scales=animated_avatar.splats.scales / 3, antialiased=True)
    viewer = open_viewer(replace(animated_avatar, splats=splats, clips=())).press_keys(*PLAIN_VIEW_KEYS)
    assert compute_psnr(viewer, splats) > 40 > compute_psnr(viewer, replace(splats, antialiased=False))


def test_view_dependent_colour_rotates_with_the_skin(open_viewer, animated_avatar):
    harmonics = np.random.default_rng(3).normal(0, 0.03, (len(animated_avatar.splats), 15, 3)).astype(np.float32)
    splats = replace(animated_avatar.splats, colours=0.3 + 0.4 * animated_avatar.splats.colours, harmonics=harmonics)
    sh_avatar = replace(animated_avatar, splats=splats)
    viewer = open_viewer(sh_avatar).press_keys(*PLAIN_VIEW_KEYS, "End", "1")
    expected = pose_at_frame(sh_avatar, 0, 20).splats
    assert compute_psnr(viewer, expected) > 45 > compute_psnr(viewer, replace(expected, harmonics=None))


def test_scan_is_framed_without_its_floaters(open_viewer, animated_avatar, tmp_path):
    positions = animated_avatar.splats.positions.copy()
    positions[::200] *= 500
    viewer = open_viewer(Asset(replace(animated_avatar.splats, positions=positions, skin=None)), "scan.ply").press_keys(
        *PLAIN_VIEW_KEYS
    )
    assert compute_psnr(viewer, read_asset(tmp_path / "scan.ply").splats) > 45
    assert "no skin" in viewer.page.inner_text("footer")
    assert viewer.page.get_by_role("button", name="Skeleton").is_disabled()


def test_reload_reads_the_file_again(open_viewer, animated_avatar, tmp_path):
    viewer = open_viewer(animated_avatar)
    assert viewer.page.title() == viewer.page.inner_text("#name") == f"{tmp_path.name}/avatar.glb"
    write_asset(replace(animated_avatar, splats=None, clips=()), tmp_path / "avatar.glb", overwrite=True)
    viewer.page.reload()
    notes = viewer.wait_until_idle().inner_text("footer")
    assert "no splats" in notes and "no clips" in notes
    assert (
        compute_psnr(viewer.press_keys(*PLAIN_VIEW_KEYS, "Space", "ArrowRight", "ArrowDown"), animated_avatar.mesh) > 30
    )

    (tmp_path / "avatar.glb").write_text("not a glb")
    viewer.page.reload()
    assert "not a binary glTF" in viewer.wait_until_idle().get_by_role("status").inner_text()
    assert "422" in viewer.errors.pop()


def test_names_stay_text_and_a_one_frame_clip_is_a_pose(open_viewer, animated_avatar):
    clip = animated_avatar.clips[0]
    name = "<b>Zoë</b> & co"
    pose = replace(clip, name=name, rotations_wxyz=clip.rotations_wxyz[9:10], translations=clip.translations[9:10])
    viewer = open_viewer(replace(animated_avatar, clips=(pose,)), "Zoë &lt; 100%.glb").press_keys(
        *PLAIN_VIEW_KEYS, "Space"
    )
    assert viewer.page.title() == viewer.page.inner_text("#name") == "Zoë &lt; 100%.glb"
    assert viewer.page.locator("#clip option").all_text_contents() == ["Bind pose", name]
    assert compute_psnr(viewer, pose_at_frame(animated_avatar, 0, 9).splats) > 45


@pytest.fixture(scope="module")
def browser_without_webgl2(launch_browser):
    with launch_browser("--disable-webgl2") as browser:
        yield browser


def test_missing_webgl2_is_reported(browser_without_webgl2, open_viewer, animated_avatar):
    viewer = open_viewer(animated_avatar, browser=browser_without_webgl2)
    assert "needs WebGL2" in viewer.page.get_by_role("status").inner_text()
