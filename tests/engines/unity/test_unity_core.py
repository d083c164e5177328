"""The engine-free C# core, compiled and run on exported avatars."""

import copy
import io
import struct
from base64 import b64decode
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from exporters import read_asset, write_asset
from exporters.asset import Asset
from exporters.blendshapes import create_blendshape
from exporters.gaussians import compute_covariance_factors
from exporters.skinning import pose_asset
from tests.engines.frames import MIRROR, SKINNED_SPLAT, get_last_pose
from tests.engines.glb_files import assemble_glb, split_glb, write_numbered_files
from toolkit.body.rigs import convert_skeleton
from toolkit.motion import add_motions

RIGS = ("mixamo", "smplh", "unreal", "smpl")
MIRROR_XYZ = MIRROR.diagonal()[:3]


@pytest.fixture(scope="module")
def probe(compiler):
    return compiler.compile_program("CoreProbe", ["AvatarToolkit.Core"])


@pytest.fixture
def probe_assets(probe, tmp_path):
    def probe_assets(*assets):
        paths = [tmp_path / f"{n}.glb" for n in range(len(assets))]
        for asset, path in zip(assets, paths, strict=True):
            write_asset(asset, path)
        return probe(*paths)

    return probe_assets


@pytest.fixture(scope="module")
def report(probe, avatar_glb):
    return probe(avatar_glb)[0]


def decode_floats(text, *shape):
    return np.frombuffer(b64decode(text), "<f4").reshape(-1, *shape)


def apply_t_pose(asset, report):
    """The asset in the core's T-pose, back in the toolkit's axes."""
    return pose_asset(asset, MIRROR @ decode_floats(report["tPose"], 4, 4)[:-1].mT @ MIRROR)


def test_posed_positions_match_python(report, exported_asset):
    posed = pose_asset(exported_asset, get_last_pose(exported_asset))
    assert np.abs(decode_floats(report["splats"], 3) - posed.splats.positions * MIRROR_XYZ).max() < 1e-4
    assert np.abs(decode_floats(report["vertices"], 3) - posed.mesh.positions * MIRROR_XYZ).max() < 1e-4
    assert report["clips"] == [{"Name": "flail", "FramesPerSecond": pytest.approx(30), "Loops": False}]


def test_compressed_file_matches_python(probe, compressed_glb, tmp_path):
    write_asset(replace(read_asset(compressed_glb), is_compressed=False), tmp_path / "decoded.glb")
    glb = compressed_glb.read_bytes()
    document, binary = split_glb(glb)
    for view in document["bufferViews"]:
        view.get("extensions", {}).get("EXT_meshopt_compression", view)["byteLength"] -= 9
    (tmp_path / "truncated.glb").write_bytes(assemble_glb(document, binary))
    actual, expected, truncated = probe(compressed_glb, tmp_path / "decoded.glb", tmp_path / "truncated.glb")
    assert actual["blendshapes"] == expected["blendshapes"] and "compressed view" in truncated["error"]
    for key in ("splats", "vertices", "normals", "triangles"):
        np.testing.assert_allclose(decode_floats(actual[key]), decode_floats(expected[key]), atol=0.01, err_msg=key)


def test_format_1_gives_the_same_model(probe, format_1_glb, report):
    assert probe(format_1_glb) == [report]


def test_sockets_and_props_do_not_replace_the_body(probe, props_glb, report, exported_asset):
    (result,) = probe(props_glb)
    joint_names = exported_asset.skeleton.names
    socket, prop = result["nodes"]
    assert (socket["Name"], socket["ParentIndex"]) == ("Socket", joint_names.index("LeftHand"))
    assert (prop["Name"], prop["ParentIndex"]) == ("Prop", socket["Index"])
    assert result["texture"] == report["texture"] != prop["textures"][0]
    for part in ("splats", "vertices"):
        np.testing.assert_allclose(decode_floats(result[part]), decode_floats(report[part]), atol=1e-5)


def test_solid_colour_mesh_has_no_texture(probe, avatar_glb, tmp_path):
    document, binary = split_glb(avatar_glb.read_bytes())
    document["materials"] = [{"pbrMetallicRoughness": {"baseColorFactor": [0.5, 0.25, 1, 1]}}]
    del document["images"], document["textures"], document["meshes"][1]["primitives"][1:]
    (result,) = probe(*write_numbered_files(tmp_path, [assemble_glb(document, binary)]))
    assert result["texture"] is None and decode_floats(result["baseColour"]).tolist() == [0.5, 0.25, 1]


def test_alpha_becomes_a_submesh_and_keeps_the_blendshapes(probe_assets, exported_asset):
    mesh = exported_asset.mesh
    height, width = mesh.texture.shape[:2]
    column, row = (mesh.uvs[mesh.triangles[0]].mean(axis=0) * (width, height)).astype(int)
    alpha_map = np.full((height, width), 255, np.uint8)
    alpha_map[row, column] = 0
    shapes = (create_blendshape("jawOpen", position_offsets=mesh.normals / 100),)
    clip = replace(exported_asset.clips[0], blendshape_weights={"jawOpen": np.ones(31, np.float32)})
    mesh = replace(mesh, alpha_map=alpha_map, blendshapes=shapes)
    (result,) = probe_assets(replace(exported_asset, mesh=mesh, clips=(clip,)))
    opaque, masked = result["submeshes"]
    assert opaque["Length"] + masked["Length"] == mesh.triangles.size
    assert (opaque["AlphaCutoff"], masked["AlphaCutoff"]) == (0, 0.5)
    scale, offset = decode_floats(masked["transform"], 2)
    alpha = np.asarray(Image.open(io.BytesIO(b64decode(masked["Texture"]))))[::-1, :, 3]
    uv = np.array([(column + 0.5) / width, 1 - (row + 0.5) / height]) * scale + offset
    assert alpha[tuple((uv[::-1] * alpha.shape).astype(int))] == 0
    assert result["warnings"] == [] and result["blendshapes"] == ["jawOpen"]


def test_built_in_clips_loop(probe_assets, exported_asset):
    (result,) = probe_assets(add_motions(replace(exported_asset, clips=()), ["idle", "walk"]))
    assert [(clip["Name"], clip["Loops"]) for clip in result["clips"]] == [("idle", True), ("walk", True)]


def test_gpu_buffer_holds_mirrored_covariances(report, exported_asset):
    records = np.frombuffer(b64decode(report["packed"]), SKINNED_SPLAT)
    splats = exported_asset.splats
    factors = compute_covariance_factors(np.roll(records["xyzw"], 1, axis=1), records["scale"]) * MIRROR_XYZ[:, None]
    expected = compute_covariance_factors(splats.rotations_wxyz, splats.scales)
    np.testing.assert_allclose(factors @ factors.mT, expected @ expected.mT, atol=1e-9)
    np.testing.assert_allclose(records["colour"], splats.colours, atol=1e-6)
    assert np.array_equal(np.hstack([records["joints01"], records["joints23"]]), splats.skin.joints)


def test_every_rig_and_bind_pose_gives_the_same_t_pose(probe_assets, report, exported_asset):
    upright = apply_t_pose(exported_asset, report)
    root_transform = np.eye(4)
    root_transform[:3] = np.c_[Rotation.from_rotvec([0.5, 2, -0.3]).as_matrix(), [1, -0.4, 2]]
    rebound = replace(pose_asset(exported_asset, root_transform @ get_last_pose(exported_asset)), clips=())
    assets = [convert_skeleton(rebound, rig) for rig in RIGS]
    for rig, asset, result in zip(RIGS, assets, probe_assets(*assets), strict=True):
        assert len(result["bones"]) == (22 if rig == "smpl" else 52)
        errors = np.linalg.norm(apply_t_pose(asset, result).mesh.positions - upright.mesh.positions, axis=1)
        # Skinning twice loses a little volume at the bends, and SMPL's zero pose has its feet closer together.
        median, maximum = (0.02, 0.08) if "smpl" in rig else (0.002, 0.015)
        assert np.median(errors) < median and np.quantile(errors, 0.99) < maximum, rig


@pytest.mark.parametrize("axes", ["toolkit", "random"])
def test_t_pose_follows_mecanim_conventions(probe_assets, exported_asset, axes):
    frames = exported_asset.skeleton.joint_to_world.copy()
    if axes == "random":
        frames[:, :3, :3] = Rotation.random(len(frames), rng=0).as_matrix()
    asset = replace(exported_asset, skeleton=replace(exported_asset.skeleton, joint_to_world=frames), clips=())
    (result,) = probe_assets(asset)
    positions = decode_floats(result["tPose"], 4, 4)[:, 3, :3]
    bone_positions = {bone: positions[joint] for bone, joint in result["bones"].items()}
    for side, outward in (("Left", -1), ("Right", 1)):
        arm = [
            bone_positions[side + bone]
            for bone in ("UpperArm", "LowerArm", "Hand", " Middle Proximal", " Middle Distal")
        ]
        bones = np.diff(arm, axis=0)
        np.testing.assert_allclose(bones / np.linalg.norm(bones, axis=1)[:, None], [[outward, 0, 0]] * 4, atol=1e-3)
        assert (
            bone_positions[f"{side} Thumb Distal"][2]
            > bone_positions[f"{side} Index Proximal"][2]
            > bone_positions[f"{side} Little Proximal"][2]
        )
        assert bone_positions[f"{side}Toes"][2] > bone_positions[f"{side}Foot"][2]
    assert apply_t_pose(asset, result).mesh.positions[:, 1].min() == pytest.approx(0, abs=1e-5)


def test_partial_assets_load(probe_assets, exported_asset):
    harmonics = np.ones((len(exported_asset.splats), 3, 3), np.float32)
    scan = Asset(splats=replace(exported_asset.splats, skin=None, harmonics=harmonics))
    names = tuple(name.replace("Head", "Skull") for name in exported_asset.skeleton.names)
    headless = replace(exported_asset, splats=None, skeleton=replace(exported_asset.skeleton, names=names))
    scan_result, headless_result = probe_assets(scan, headless)
    assert np.array_equal(decode_floats(scan_result["splats"], 3), scan.splats.positions * MIRROR_XYZ)
    assert scan_result["warnings"] == ["spherical harmonics above degree 0 are ignored"]
    assert headless_result["missing"] == ["Head"] and headless_result["splats"] is None


def test_invalid_files_are_rejected_with_their_cause(probe, avatar_glb, tmp_path):
    glb = avatar_glb.read_bytes()
    document, binary = split_glb(glb)
    attributes = document["meshes"][0]["primitives"][0]["attributes"]

    def edit_json(*keys, value):
        edited = branch = copy.deepcopy(document)
        for key in keys[:-1]:
            branch = branch[key]
        branch[keys[-1]] = value
        return assemble_glb(edited, binary)

    def edit_attribute(name, data):
        start = document["bufferViews"][document["accessors"][attributes[name]]["bufferView"]]["byteOffset"]
        return assemble_glb(document, binary[:start] + data + binary[start + len(data) :])

    unrecognised = {
        "not a glTF 2": b"version https://git-lfs.github.com/spec/v1\n",
        "truncated": glb[:-100],
        "invalid file": glb[:20] + b"[" + glb[21:],
        "another tool wrote it": edit_json("asset", "extras", value=None),
    }
    files = unrecognised | {
        "is 3, expected at most 2": edit_json("asset", "extras", "avatarToolkit", "formatVersion", value=3),
        "requires KHR_draco": edit_json("extensionsRequired", value=["KHR_draco_mesh_compression"]),
        "exceed the limit": edit_json("accessors", attributes["POSITION"], "count", value=2_000_000_000),
        "outside the file": edit_json("bufferViews", 0, "byteLength", value=2_000_000_000),
        "no Node 3": edit_json("nodes", 3, value=None),
        "node 5 has the child 0": edit_json("nodes", 5, "children", value=[0]),
        "node 5 has the child 99": edit_json("nodes", 5, "children", value=[99]),
        "unsupported transform": edit_json("nodes", -1, "translation", value=[1, 0, 0]),
        "several splat primitives": edit_json("meshes", value=document["meshes"] * 2),
        "not linear joint channels": edit_json("animations", 0, "samplers", 2, "interpolation", value="STEP"),
        "NaN": edit_attribute("POSITION", struct.pack("<f", np.nan)),
        "index 52, expected less than 52": edit_attribute("JOINTS_0", bytes([52])),
    }
    for cause, result in zip(files, probe(*write_numbered_files(tmp_path, files.values())), strict=True):
        assert cause in result["error"] and "\n" not in result["error"]
        assert result["isToolkitFile"] == (cause not in unrecognised)
