"""The Unity layer, run against stubs of the engine, with its command buffers replayed on a Vulkan device.

This checks the package's own logic and that its C# and shaders agree. It cannot show that Unity behaves like the stubs.
"""

import json
import re
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from exporters import read_asset
from exporters.asset import Splats
from exporters.blendshapes import apply_blendshapes
from exporters.clips import joint_to_world_at
from exporters.harmonics import linear_from_srgb
from exporters.skinning import pose_asset
from tests.engines.frames import (
    ALL_EXPRESSIONS,
    CAMERA,
    MIRROR,
    compute_psnr,
    create_face_camera,
    get_camera_to_clip,
    get_key_light,
    render_lit_expression,
    to_device_depth,
    to_metres,
)
from tests.engines.unity.replay import Project, Replay
from toolkit.splats import render

# In Unity's axes: position, rotation about Y, scale, and clip time in seconds. The two intersect each other and a wall.
INSTANCES = [((0, 0, 0), 0.0, 1.0, 0.95), ((-0.35, 0.1, 0.25), 1.2, 0.8, 0.0)]
WALL_METRES = 3.05
BACKGROUND = np.array([0.9, 0.95, 1.0])


def to_json_vector(values):
    return dict(zip("xyzw", map(float, values), strict=False))


def to_array(records):
    return np.array([list(record.values()) for record in records])


def describe_camera(camera):
    """Unity's cameras look along -Z, with OpenGL's clip space."""
    flip_yz = np.diag([1, -1, -1, 1])
    to_opengl_clip = np.array([[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, -2, 1], [0, 0, 0, 1]])
    return {
        "ViewColumns": list(map(to_json_vector, (flip_yz @ camera.world_to_camera @ MIRROR).T)),
        "ProjectionColumns": list(map(to_json_vector, (to_opengl_clip @ get_camera_to_clip(camera) @ flip_yz).T)),
        "Width": camera.width,
        "Height": camera.height,
    }


def describe_face_shot(glb, camera):
    direction, intensity, above, below = get_key_light(camera)
    rotation, _ = Rotation.align_vectors(-direction * (-1, 1, 1), (0, 0, 1))
    sun = {"SunRotation": to_json_vector(rotation.as_quat()), "SunIntensity": intensity}
    return {"Glb": str(glb), "AmbientAbove": above, "AmbientBelow": below} | sun | describe_camera(camera)


@pytest.fixture(scope="module")
def result(compiler, engine_samples, avatar_glb, props_glb, full_glb, full_asset, tmp_path_factory):
    package = engine_samples / "unity"
    core = "AvatarToolkit.Core"
    compiler.compile_sources("Stubs", Path(__file__).with_name("stubs").glob("*.cs"), [], "-t:library")
    compiler.compile_assembly(package / "Runtime", [core, "Stubs"])  # as in a player without URP
    compiler.compile_assembly(package / "Runtime", [core, "Stubs"], "-define:UNITY_6000_4_OR_NEWER;AVATAR_TOOLKIT_URP")
    compiler.compile_assembly(package / "Runtime", [core, "Stubs"], "-define:UNITY_EDITOR;AVATAR_TOOLKIT_URP")
    compiler.compile_assembly(package / "Editor", [core, "Stubs", "AvatarToolkit"])
    probe = compiler.compile_program("LayerProbe", [core, "Stubs", "AvatarToolkit", "AvatarToolkit.Editor"])

    directory = tmp_path_factory.mktemp("unity")
    (directory / "other.glb").write_bytes(avatar_glb.read_bytes().replace(b"avatarToolkit", b"anotherAuthor", 1))
    job = {
        "Face": describe_face_shot(full_glb, create_face_camera(full_asset)),
        "Glb": str(avatar_glb),
        "PropsGlb": str(props_glb),
        "Others": [str(directory / "other.glb")],
        "Instances": [
            {
                "Position": to_json_vector(position),
                "Rotation": to_json_vector(Rotation.from_euler("y", angle).as_quat()),
                "Scale": to_json_vector([scale] * 3),
                "Seconds": seconds,
            }
            for position, angle, scale, seconds in INSTANCES
        ],
        **describe_camera(CAMERA),
    }
    (directory / "job.json").write_text(json.dumps(job))
    return probe(directory / "job.json")[0]


@pytest.fixture(scope="module")
def instances(exported_asset):
    """What each instance should be, in the toolkit's axes."""
    posed = []
    for position, angle, scale, seconds in INSTANCES:
        instance_to_world = np.eye(4)
        instance_to_world[:3] = np.c_[scale * Rotation.from_euler("y", angle).as_matrix(), position]
        pose = joint_to_world_at(exported_asset.skeleton, exported_asset.clips[0], seconds)
        posed.append(pose_asset(exported_asset, MIRROR @ instance_to_world @ MIRROR @ pose))
    return posed


@pytest.fixture(scope="module")
def expected(instances):
    columns = [np.concatenate([getattr(i.splats, field.name) for i in instances]) for field in fields(Splats)[:5]]
    in_front_of_wall = CAMERA.project(columns[0])[1] < WALL_METRES
    assert 0.5 < in_front_of_wall.mean() < 0.95
    return render(Splats(*(column[in_front_of_wall] for column in columns)), CAMERA, device="cpu")


@pytest.fixture(scope="module")
def project(device, engine_samples, tmp_path_factory):
    return Project(device, engine_samples, tmp_path_factory.mktemp("project"))


@pytest.mark.parametrize(
    ("pipeline", "flip_y", "gamma", "depth_format"),
    [("builtIn", False, True, "depth32float"), ("universal", True, False, "r32float")],
    ids=["built-in, gamma, into the back buffer", "URP, linear, into a texture"],
)
def test_frame_matches_the_toolkit_renderer(result, expected, project, device, pipeline, flip_y, gamma, depth_format):
    size = CAMERA.width, CAMERA.height
    wall = to_device_depth(WALL_METRES), 0, 0, 0
    textures = {
        "CameraColour": device.create_texture("rgba32float", *size, fill=(*BACKGROUND, 1)),
        "CameraDepth": device.create_texture("depth32float", *size, fill=wall),
        "Depth": device.create_texture(depth_format, *size, fill=wall),
    }
    flags = ["-DUNITY_COLORSPACE_GAMMA"] * gamma
    Replay(project, result["buffers"], textures, flip_y=flip_y, flags=flags).run(result[pipeline])
    colour, depth_buffer, depth_texture = (
        device.read_texture(texture)[:: -1 if flip_y or name == "Depth" else 1] for name, texture in textures.items()
    )

    alpha = expected.alpha[..., None]
    straight = (expected.colour / np.maximum(alpha, 1e-6)).clip(0, 1)
    over = alpha * (straight if gamma else linear_from_srgb(straight)) + (1 - alpha) * BACKGROUND
    assert compute_psnr(colour[..., :3], over, expected.alpha > 0) > 45
    outline = (expected.alpha > 0) & (expected.alpha < 0.9)
    assert abs((colour[..., :3] - over)[outline].mean()) < 1 / 255
    for depth in (depth_buffer, depth_texture):
        assert np.median(np.abs(to_metres(depth[..., 0]) - expected.depth)[expected.alpha > 0.6]) < 5e-4
        assert np.allclose(to_metres(depth[expected.alpha < 0.4]), WALL_METRES)


@pytest.mark.usefixtures("no_rim_light")
def test_lit_expression_matches_the_toolkit_renderer(result, full_asset, project, device):
    camera = create_face_camera(full_asset)
    formats = {"CameraColour": "rgba32float", "CameraDepth": "depth32float", "Depth": "depth32float"}
    textures = {name: device.create_texture(kind, camera.width, camera.height) for name, kind in formats.items()}
    replay = Replay(project, result["buffers"], textures, flip_y=False, flags=["-DUNITY_COLORSPACE_GAMMA"])
    replay.run(result["fullRig"]["near"])
    expected = render_lit_expression(full_asset.splats, camera)
    colour = device.read_texture(textures["CameraColour"])[..., :3]
    assert compute_psnr(colour, expected.colour, expected.alpha > 0) > 45


def test_full_rig_is_imported_whole(result, full_asset):
    rig, mesh, names = result["fullRig"], full_asset.mesh, full_asset.skeleton.names
    expected_offsets = apply_blendshapes(mesh, ALL_EXPRESSIONS).positions - mesh.positions
    np.testing.assert_allclose(to_array(rig["offsets"]) * (-1, 1, 1), expected_offsets, atol=1e-6)
    assert rig["curveJoints"] == list(names[52:])  # beside the muscle curves
    assert rig["accessoryBoneCount"] == len(names) + 1 and rig["messages"] == []
    assert rig["material"] == {
        "_NormalMap": {"name": "Body Normal", "IsLinear": True},
        "_RoughnessMap": {"name": "Body Roughness", "IsLinear": True},
        "_NormalScale": 1,
        "_Roughness": 1,
        "_Cutoff": 0,
    }


def test_levels_form_a_lod_group_that_the_splats_follow(result, full_asset):
    rig = result["fullRig"]
    assert rig["lods"] == [["Body", 0.25], ["Body_LOD1", 0]] and rig["shadows"] == ["ShadowsOnly"] * 2
    for shot, expected_count in (("near", len(full_asset.splats)), ("far", 1000)):
        assert ["set_parameter", "AvatarToolkit/Project", "SplatCount", expected_count] in rig[shot][0]


def test_mesh_follows_the_splats_and_faces_outwards(result, instances, exported_asset):
    mesh = result["mesh"]
    rows = np.array([to_array(rows) for rows in result["boneRows"]])
    vertices, normals, skin = to_array(mesh["vertices"]), to_array(mesh["normals"]), to_array(mesh["boneWeights"])
    posed = np.einsum("nk,nkij,nj->ni", skin[:, 4:], rows[skin[:, :4].astype(int)], np.c_[vertices, np.ones(len(skin))])
    assert np.abs((posed @ MIRROR)[:, :3] - instances[0].mesh.positions).max() < 1e-4
    triangles = np.reshape(mesh["triangles"], (-1, 3))
    a, b, c = vertices[triangles.T]
    assert (np.einsum("ni,ni->n", np.cross(b - a, c - a), normals[triangles[:, 0]]) > 0).mean() > 0.95
    np.testing.assert_allclose(to_array(mesh["uv"]), exported_asset.mesh.uvs * (1, -1) + (0, 1), atol=1e-6)
    assert result["shadows"] == ["ShadowsOnly", "On"]


def test_bounds_contain_the_posed_splats(result, instances):
    for bounds, instance in zip(result["bounds"], instances, strict=True):
        low, high = to_array(bounds.values())
        centres = instance.splats.positions * (-1, 1, 1)
        assert (low < centres).all() and (centres < high).all()
        assert (high - low - np.ptp(centres, axis=0)).max() < 1


def test_mecanim_gets_the_t_pose_and_the_prefab_the_bind_pose(result, exported_asset):
    description, skeleton = result["description"], exported_asset.skeleton
    bones = {bone["humanName"]: bone["boneName"] for bone in description["human"]}
    assert bones["LeftUpperArm"] == "LeftArm" and bones["Right Little Distal"] == "RightHandPinky3"
    assert [bone["name"] for bone in description["skeleton"]] == ["Avatar", *skeleton.names]
    assert abs(description["skeleton"][1 + skeleton.names.index("LeftArm")]["rotation"]["w"]) > 0.999
    np.testing.assert_allclose(
        to_array(result["prefabJoints"])[:-1] * (-1, 1, 1), skeleton.joint_to_world[:, :3, 3], atol=1e-5
    )
    assert {"RootQ.w", "Left Arm Down-Up", "LeftHand.Thumb.1 Stretched", "RightHand.Little.Spread"} < {
        *result["muscleCurves"]
    }
    assert result["muscleCurves"]["RootT.x"] == pytest.approx(-exported_asset.clips[0].translations[-1, 0, 0])


def test_importer_is_selected_only_for_toolkit_files(result, avatar_glb):
    assert result["overridden"] == [str(avatar_glb)] and result["messages"] == []
    ((message,),) = result["otherMessages"]
    assert "other.glb: another tool wrote it" in message


def test_props_follow_their_joint(result, props_glb):
    asset = read_asset(props_glb)
    socket, prop = asset.nodes
    hand = asset.skeleton.joint_to_world[asset.skeleton.names.index("LeftHand")]
    expected = MIRROR @ hand @ socket.node_to_parent @ prop.node_to_parent @ MIRROR
    np.testing.assert_allclose(to_array(result["propRows"]), expected, atol=1e-5)
    assert result["propParents"] == ["Prop", "Socket", "LeftHand"]


def test_urp_shows_the_mesh_where_it_cannot_draw_splats(result):
    mesh = {"passCount": 0, "shadowCastingMode": "On"}
    splats = {"passCount": 1, "shadowCastingMode": "ShadowsOnly"}
    assert result["urpCameras"] == {"depthOnly": mesh, "stereo": mesh, "compatibilityMode": mesh, "normal": splats}
    (warning,) = result["warnings"]
    assert "shows its mesh" in warning and "Compatibility Mode" in warning


def test_urp_pass_is_skipped_without_a_depth_texture(result):
    assert result["commandsWithoutDepthTexture"] == 0


def test_layers_are_culled_and_resources_are_released(result):
    assert result["maskedBuffers"] == 0 and result["leakedResources"] == 0


def test_mesh_shader_compiles_and_casts_shadows(result, project):
    shader = project.directory / result["shader"]
    passes = project.get_passes(shader)
    assert any('"LightMode" = "ShadowCaster"' in text for text in passes)
    for text in passes:
        project.compile_stages(shader, text)


def test_every_file_has_a_unique_meta_file(engine_samples):
    """Unity ignores a file without one in a package that came from git."""
    paths = {path for package in ("shaders", "unity") for path in (engine_samples / package).rglob("*")}
    metas = {path for path in paths if path.suffix == ".meta"}
    assert {meta.with_suffix("") for meta in metas} == paths - metas
    assert len({re.search(r"^guid: ([0-9a-f]{32})$", meta.read_text(), re.MULTILINE)[1] for meta in metas}) == len(
        metas
    )
