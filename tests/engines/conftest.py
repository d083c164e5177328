"""Exported avatars for the engine samples to load, and the external tools that compile the samples."""

import os
import shutil
import subprocess
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from exporters import read_asset, write_asset
from exporters.asset import Lod, Node
from exporters.clips import create_clip_from_world, local_to_world
from exporters.gaussians import orient_splats
from exporters.lod.merge_splats import merge_splats
from exporters.skinning import get_local_bind_transforms
from tests.engines.frames import ALL_EXPRESSIONS
from tests.engines.glb_files import convert_to_format_1
from tests.pipeline.rig.conftest import body_avatar  # noqa: F401 (a fixture)
from toolkit import BuildOptions, build_avatar
from toolkit.example import EXAMPLE_PHOTO
from toolkit.pipeline.rig import build_full_rig
from toolkit.splats import materials


@pytest.fixture(scope="session")
def engine_samples():
    return Path(__file__).parents[2] / "engine_samples"


@pytest.fixture(scope="session")
def avatar_glb(tmp_path_factory):
    """The example with 20,000 splats and "flail": one second of root translation and random joint rotations.

    The clip is asymmetric, so a mirrored, rotated or swapped axis changes the result.
    """
    asset = build_avatar(EXAMPLE_PHOTO, BuildOptions(splats=20_000, texture_size=512)).asset
    skeleton, progress = asset.skeleton, np.linspace(0, 1, 31)
    rotation_vectors = np.random.default_rng(0).normal(0, 0.25, (len(skeleton.names), 3))
    local = np.tile(get_local_bind_transforms(skeleton), (len(progress), 1, 1, 1))
    for frame, fraction in zip(local, progress, strict=True):
        frame[:, :3, :3] @= Rotation.from_rotvec(fraction * rotation_vectors).as_matrix()
        frame[0, :3, 3] += fraction * np.array([0.2, 0.05, 0.3])
    clip = create_clip_from_world("flail", 30.0, skeleton.parents, local_to_world(local, skeleton.parents))
    path = tmp_path_factory.mktemp("engines") / "avatar.glb"
    write_asset(replace(asset, clips=(clip,)), path)
    return path


@pytest.fixture(scope="session")
def exported_asset(avatar_glb):
    """`avatar_glb` as Python reads it back."""
    return read_asset(avatar_glb)


@pytest.fixture(scope="session")
def format_1_glb(avatar_glb):
    path = avatar_glb.with_name("format_1.glb")
    path.write_bytes(convert_to_format_1(avatar_glb.read_bytes()))
    return path


@pytest.fixture(scope="session")
def props_glb(avatar_glb, exported_asset):
    """`avatar_glb` with a socket on the left hand, and in it a scaled prop: an unskinned red copy of the body."""
    socket_to_hand = np.eye(4)
    socket_to_hand[:3] = np.c_[Rotation.from_rotvec([0.3, 0.5, -0.2]).as_matrix(), [0.05, -0.02, 0.01]]
    red = np.full((4, 4, 3), (255, 0, 0), np.uint8)
    prop = replace(exported_asset.mesh, skin=None, texture=red, texture_file=None, material=None)
    nodes = Node("Socket", "LeftHand", socket_to_hand), Node("Prop", 0, np.diag([0.1, 0.2, 0.3, 1]), (prop,))
    path = avatar_glb.with_name("props.glb")
    write_asset(replace(exported_asset, nodes=nodes), path)
    return path


@pytest.fixture(scope="session")
def full_glb(body_avatar, tmp_path_factory):  # noqa: F811
    """A full rig with every map, a skinned accessory and a lower level. Its clip ends on `ALL_EXPRESSIONS`.

    The splats have random colours, so that a misplaced one changes the image.
    """
    rng = np.random.default_rng(0)
    source = body_avatar.asset
    splats = replace(source.splats, scales=source.splats.scales * np.float32([2, 2, 0.3]))
    source = replace(source, splats=orient_splats(splats, source.mesh.normals))
    asset = build_full_rig(replace(body_avatar, asset=source), 2000)
    splats = replace(asset.splats, colours=rng.uniform(0.1, 0.8, (len(asset.splats), 3)).astype(np.float32))
    normal_map = np.full((8, 8, 3), (160, 100, 245), np.uint8)
    mesh = replace(asset.mesh, normal_map=normal_map, roughness_map=np.full((8, 8), 100, np.uint8))
    plain_mesh = replace(mesh, blendshapes=(), triangles=mesh.triangles[::8])
    lod = Lod(merge_splats(replace(splats, blendshapes=()), 1000), plain_mesh, 0.25)
    accessory = Node("Accessory", None, np.eye(4), (replace(plain_mesh, texture=mesh.texture // 2),))
    skeleton = asset.skeleton
    clip = create_clip_from_world("act", 1.0, skeleton.parents, np.stack([skeleton.joint_to_world] * 2))
    weights = {name: np.float32([0, weight]) for name, weight in ALL_EXPRESSIONS.items()}
    clips = (replace(clip, blendshape_weights=weights),)
    path = tmp_path_factory.mktemp("engines") / "full.glb"
    write_asset(
        replace(asset, splats=splats, mesh=mesh, clips=clips, lods=(lod,), nodes=(*asset.nodes, accessory)), path
    )
    return path


@pytest.fixture(scope="session")
def full_asset(full_glb):
    return read_asset(full_glb)


@pytest.fixture(scope="session")
def compressed_glb(full_asset, tmp_path_factory):
    path = tmp_path_factory.mktemp("engines") / "compressed.glb"
    mesh, splats = (replace(part, blendshapes=part.blendshapes[:3]) for part in (full_asset.mesh, full_asset.splats))
    clips = tuple(replace(clip, blendshape_weights={}) for clip in full_asset.clips)
    write_asset(replace(full_asset, mesh=mesh, splats=splats, clips=clips, nodes=(), is_compressed=True), path)
    return path


@pytest.fixture
def no_rim_light(monkeypatch):
    """Leaves the toolkit's studio lighting with its key light alone, since the engines take one light."""
    monkeypatch.setattr(materials, "LIGHT_INTENSITIES", materials.LIGHT_INTENSITIES * np.float32([1, 0]))


@pytest.fixture(scope="session")
def report_missing_tool():
    """Skips the test, or in CI fails it."""

    def skip_or_fail(name):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {name}: run .ci/install-engine-tools")

    return skip_or_fail


@pytest.fixture(scope="session")
def run_tool(report_missing_tool):
    """Runs a program that .ci/install-engine-tools installs or that is on PATH, and returns its stdout."""
    directory = Path(os.environ.get("TOOLKIT_READERS") or Path.home() / ".cache" / "avatar-toolkit-readers") / "bin"
    # Each .NET process exits before recompiling its hot methods would save any time.
    environment = os.environ | {"DOTNET_TC_CallCounting": "0", "DOTNET_TieredPGO": "0"}

    def run(name, *arguments):
        program = shutil.which(name, path=directory) or shutil.which(name) or report_missing_tool(name)
        process = subprocess.run(
            [program, *map(str, arguments)], capture_output=True, text=True, timeout=300, env=environment
        )
        assert process.returncode == 0, process.stdout + process.stderr
        return process.stdout

    return run


@pytest.fixture(scope="session")
def device(run_tool, report_missing_tool, tmp_path_factory):
    """A software Vulkan device that runs HLSL; see vulkan.py."""
    if not find_spec("wgpu"):
        report_missing_tool("wgpu, from the dev extra")
    import wgpu

    from tests.engines.vulkan import Device

    adapters = {(a.info["adapter_type"], a.info["backend_type"]): a for a in wgpu.gpu.enumerate_adapters_sync()}
    adapter = adapters.get(("CPU", "Vulkan")) or report_missing_tool("a software Vulkan device")
    return Device(adapter, run_tool, tmp_path_factory.mktemp("spirv"))
