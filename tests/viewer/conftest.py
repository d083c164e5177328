"""The asymmetric avatar with clips, and headless Chromium to show it in."""

import contextlib
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from exporters import write_asset
from exporters.blendshapes import create_blendshape
from exporters.clips import create_clip_from_world, local_to_world
from exporters.skinning import get_local_bind_transforms
from tests.exporters.conftest import build_avatar
from tests.viewer.viewer_page import ViewerPage
from toolkit.edit import resample_splats
from toolkit.viewer import serving

BROWSERS = ("chromium", "chromium-browser", "google-chrome")


def create_clip(name, skeleton, *, frames, metres, seed):
    """Each joint rotates about its own axis, enough to reorder the splats, while the root moves along +X."""
    progress = np.linspace(0.2, 1, frames)
    rotation_vectors = progress[:, None, None] * np.random.default_rng(seed).normal(0, 0.8, (len(skeleton.names), 3))
    rotation_vectors[:, 0] = progress[:, None] * (0.1, 2.8, 0.1)
    local = np.tile(get_local_bind_transforms(skeleton), (frames, 1, 1, 1))
    matrices = Rotation.from_rotvec(rotation_vectors.reshape(-1, 3)).as_matrix().reshape(frames, -1, 3, 3)
    local[..., :3, :3] = matrices @ local[..., :3, :3]
    local[:, 0, 0, 3] += metres * progress
    return create_clip_from_world(name, 10, skeleton.parents, local_to_world(local, skeleton.parents))


@pytest.fixture(scope="session")
def animated_avatar():
    avatar = build_avatar()
    # Names that three.js's track syntax reserves, and one that the mesh has too.
    skeleton = replace(avatar.skeleton, names=("rig:Hips", "Body", "arm.L", "hand[L] é", "armL"))
    clips = (
        create_clip("twist", skeleton, frames=21, metres=0, seed=4),
        create_clip("leave", skeleton, frames=31, metres=6, seed=5),
    )
    # Noise reveals a wrong sort order, which smooth colours would hide.
    noise = np.random.default_rng(6).uniform(-0.1, 0.1, avatar.splats.colours.shape).astype(np.float32)
    splats = replace(avatar.splats, colours=avatar.splats.colours + noise)
    return replace(avatar, splats=splats, skeleton=skeleton, clips=clips)


@pytest.fixture(scope="session")
def full_avatar(animated_avatar):
    """With alpha, normal and roughness maps, and quantised splats that have the mesh's two blendshapes."""
    mesh = animated_avatar.mesh
    bulge = mesh.normals * 0.1 * np.exp(-np.square((mesh.positions[:, 1:2] - 0.6) / 0.2))
    blendshapes = (
        create_blendshape("<b>bulge</b>", position_offsets=bulge, tolerance=1e-4),
        create_blendshape("grow", position_offsets=mesh.positions * (0.2, 0, 0)),
    )
    alpha_map = np.full(mesh.texture.shape[:2], 255, np.uint8)
    alpha_map[20:40, 32:64] = 0
    maps = {"normal_map": mesh.texture // 2 + np.uint8([64, 64, 128]), "roughness_map": mesh.texture[..., 0] // 2 + 100}
    weights = {"grow": np.linspace(0, 1, 21, dtype=np.float32)}
    clips = (replace(animated_avatar.clips[0], blendshape_weights=weights),)
    mesh = replace(mesh, blendshapes=blendshapes, alpha_map=alpha_map, **maps)
    return resample_splats(replace(animated_avatar, mesh=mesh, clips=clips), 5000)


@pytest.fixture(scope="module")
def launch_browser():
    """Starts the browser with extra flags."""
    names = [os.environ["TOOLKIT_BROWSER"]] if os.environ.get("TOOLKIT_BROWSER") else BROWSERS
    executable = next(filter(None, map(shutil.which, names)), None)
    if executable is None:
        skip_or_fail = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        skip_or_fail("needs Chromium: run .ci/install-browser, or set TOOLKIT_BROWSER")
    from playwright.sync_api import sync_playwright

    software_gl = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader", "--disable-quic"]
    with sync_playwright() as playwright:
        yield lambda *flags: playwright.chromium.launch(executable_path=executable, args=[*software_gl, *flags])


@pytest.fixture(scope="module")
def browser(launch_browser):
    with launch_browser() as browser:
        yield browser


@pytest.fixture
def open_viewer(browser, tmp_path):
    """Opens an asset, paused unless `reduced_motion` says otherwise. The page must request only its own server."""
    with contextlib.ExitStack() as stack:
        viewers = []

        def open_page(asset, name="avatar.glb", *, browser=browser, **options):
            write_asset(asset, tmp_path / name)
            address = stack.enter_context(serving(tmp_path / name))
            options = {"viewport": {"width": 600, "height": 400}, "reduced_motion": "reduce", **options}
            viewers.append(ViewerPage(stack.enter_context(browser.new_page(**options)), address))
            return viewers[-1]

        yield open_page
        assert not [error for viewer in viewers for error in viewer.errors]
