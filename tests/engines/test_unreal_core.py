"""The Unreal plugin's engine-free C++, compiled and run on an exported avatar."""

import copy
import json
import struct
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from exporters import read_asset, write_asset
from exporters.asset import Lod, Skin
from exporters.blendshapes import create_blendshape
from exporters.clips import joint_to_world_at
from exporters.gaussians import compute_covariance_factors
from exporters.lod.merge_splats import merge_splats
from exporters.skinning import compute_skinning_matrices, pose_asset, transform_points
from tests.engines.glb_files import assemble_glb, split_glb, write_numbered_files
from tests.engines.unreal_core import GLTF_TO_UNREAL, UnrealCore, convert_like_interchange
from toolkit.body.rigs import convert_skeleton


@pytest.fixture(scope="module")
def core(run_tool, report_missing_tool, tmp_path_factory):
    return UnrealCore(run_tool, report_missing_tool, tmp_path_factory)


@pytest.fixture(scope="module")
def bones(exported_asset):
    return convert_like_interchange(exported_asset.skeleton.joint_to_world, exported_asset.skeleton.parents)


@pytest.fixture(scope="module")
def small_glb(exported_asset, tmp_path_factory):
    path = tmp_path_factory.mktemp("unreal") / "small.glb"
    splats = replace(merge_splats(exported_asset.splats, 100), is_quantised=False)  # so that tests can edit floats
    offsets = np.eye(100, 3) / 100
    shapes = (create_blendshape("jawOpen", position_offsets=offsets, scale_offsets=offsets),)
    parts = {"splats": replace(splats, blendshapes=shapes), "mesh": None, "lods": (Lod(splats, None, 0.3),)}
    write_asset(replace(exported_asset, **parts, clips=(), metadata={}), path)
    return path.read_bytes()


@pytest.mark.parametrize("rig", ["mixamo", "unreal", "smpl"])
def test_posed_splats_match_python(core, exported_asset, rig, tmp_path):
    write_asset(convert_skeleton(exported_asset, rig), tmp_path / "avatar.glb")
    asset = read_asset(tmp_path / "avatar.glb")
    skeleton = asset.skeleton
    pose = joint_to_world_at(skeleton, asset.clips[0], 0.9)
    reference, posed_transforms = (
        convert_like_interchange(p, skeleton.parents) for p in (skeleton.joint_to_world, pose)
    )
    # The mesh has its own order, letter case and bone axes.
    order = np.random.default_rng(0).permutation(len(pose))
    axes = np.tile(np.eye(4), (len(pose), 1, 1))
    axes[:, :3, :3] = Rotation.random(len(pose), rng=1).as_matrix()
    names = [skeleton.names[joint].upper() for joint in order]
    result = core.bind_and_pose(tmp_path / "avatar.glb", names, reference[order] @ axes, posed_transforms[order] @ axes)
    assert result.error == ""

    splats = result.splats
    expected = pose_asset(asset, pose).splats
    skin = Skin(np.hstack([splats["joints01"], splats["joints23"]]), splats["weights"])
    maps = compute_skinning_matrices(skin, result.rows["JointRows"].reshape(-1, 3, 4))
    centres = transform_points(maps, splats["centre"])
    assert np.linalg.norm(expected.positions - asset.splats.positions, axis=1).max() > 0.3
    assert np.linalg.norm(centres - expected.positions @ GLTF_TO_UNREAL, axis=1).max() < 1e-4 * 100

    factors = maps[:, :, :3] @ compute_covariance_factors(np.roll(splats["xyzw"], 1, axis=1), splats["scale"])
    expected_factors = GLTF_TO_UNREAL @ compute_covariance_factors(expected.rotations_wxyz, expected.scales)
    np.testing.assert_allclose(factors @ factors.mT, expected_factors @ expected_factors.mT, atol=1e-3)
    np.testing.assert_allclose(splats["colour"], expected.colours, atol=1e-6)
    np.testing.assert_array_equal(splats["opacity"], expected.opacities)

    low, high = result.rows["Bounds"].reshape(2, 3)
    extents = 3 * np.linalg.norm(factors, axis=2)
    margins = np.concatenate([(centres - extents).min(axis=0) - low, high - (centres + extents).max(axis=0)])
    assert margins.min() >= 0 and margins.max() < 40


def test_format_1_and_props_give_the_same_splats(core, avatar_glb, format_1_glb, props_glb, exported_asset, bones):
    expected, *results = (
        core.bind_and_pose(path, exported_asset.skeleton.names, bones, bones)
        for path in (avatar_glb, format_1_glb, props_glb)
    )
    for result in results:
        assert result.error == "" and len(result.splats) == len(exported_asset.splats)
        np.testing.assert_allclose(result.splats["centre"], expected.splats["centre"], atol=1e-4)
        np.testing.assert_allclose(result.splats["weights"], expected.splats["weights"], atol=1e-6)


def test_full_rig_has_its_levels_and_blendshapes(core, full_glb, full_asset):
    skeleton = full_asset.skeleton
    bones = convert_like_interchange(skeleton.joint_to_world, skeleton.parents)
    result = core.bind_and_pose(full_glb, skeleton.names, bones, bones)
    assert result.error == "" and result.rows["Levels"].tolist() == [len(full_asset.splats), 1, 1000, 0.25]
    assert result.blendshape_names == [shape.name for shape in full_asset.splats.blendshapes]


@pytest.mark.parametrize("change", [(-1, 1, 1), (1, -1, 1), (-1, -1, 1), (0.01, 0.01, 0.01), (1.02, 1.02, 1.02)])
def test_mirrored_rotated_or_scaled_mesh_is_rejected(core, avatar_glb, exported_asset, bones, change):
    changed = np.diag([*change, 1]) @ bones
    assert (
        "is over 1 mm from the splats' joint"
        in core.bind_and_pose(avatar_glb, exported_asset.skeleton.names, changed, changed).error
    )


def test_missing_bones_are_named(core, avatar_glb, exported_asset, bones):
    names = [name.replace("Foot", "Paw") for name in exported_asset.skeleton.names]
    assert "lacks the bones LeftFoot, RightFoot:" in core.bind_and_pose(avatar_glb, names, bones, bones).error
    assert "Hips, LeftUpLeg" in (error := core.bind_and_pose(avatar_glb, [], [], []).error) and "and 47 more" in error


@pytest.mark.parametrize(("part", "message"), [("splats", "it has no splats"), ("skeleton", "are not skinned")])
def test_incomplete_avatar_is_rejected(core, exported_asset, part, message, tmp_path):
    bare = replace(exported_asset, splats=replace(exported_asset.splats, skin=None), mesh=None, skeleton=None, clips=())
    write_asset(replace(exported_asset, splats=None) if part == "splats" else bare, tmp_path / "part.glb")
    assert message in core.read(tmp_path / "part.glb")[0]


def test_invalid_files_report_the_cause(core, small_glb, tmp_path):
    document, data = split_glb(small_glb)
    primitive = document["meshes"][0]["primitives"][0]
    accessors = {name.split(":")[-1]: index for name, index in primitive["attributes"].items()}
    accessors["binds"] = document["skins"][0]["inverseBindMatrices"]

    def edit_accessor(name, **fields):
        edited = copy.deepcopy(document)
        edited["accessors"][accessors[name]].update(fields)
        return assemble_glb(edited, data)

    def edit_values(name, layout, *values):
        edited, view = data.copy(), document["accessors"][accessors[name]]["bufferView"]
        struct.pack_into(layout, edited, document["bufferViews"][view]["byteOffset"], *values)
        return assemble_glb(document, edited)

    cases = [
        (small_glb, "ok"),
        (b"", "not a binary glTF 2 file"),
        (json.dumps(document).encode(), "not a binary glTF 2 file"),
        (small_glb[:-1], "truncated"),
        (small_glb[:12] + b"\xff" * 4 + small_glb[16:], "a chunk extends past the end"),
        (assemble_glb(b"[" * 1_000_000, data), "JSON does not parse"),
        (assemble_glb(b"[" * 200_000 + b"]" * 200_000, data), "it has no splats"),
        (assemble_glb(b" " * (33 << 20), data), "exceeds the limit of 32 MiB"),
        (small_glb.replace(b'"formatVersion":2', b'"formatVersion":3'), "formatVersion is 3, expected at most 2"),
        (small_glb.replace(b"srgb_rec709", b" lin_rec709"), "not sRGB"),
        (assemble_glb({**document, "meshes": document["meshes"] * 2}, data), "several splat primitives"),
        (assemble_glb({**document, "skins": document["skins"] * 2}, data), "2 skins, expected 1"),
        (assemble_glb({**document, "buffers": [{"uri": "other.bin"}]}, data), "outside the glb"),
        (assemble_glb({**document, "extensionsRequired": ["EXT_meshopt_compression"]}, data), "with import_avatars.py"),
        (small_glb.replace(b'"lod":1', b'"lod":2'), "one of its levels of detail has no splats"),
        (small_glb.replace(b'"screenHeight":0.3', b'"screenHeight":1.3'), "screenHeight values do not decrease"),
        (small_glb.replace(b"targetNames", b"targetNamez"), "blendshape 0 needs a name"),
        (edit_accessor("POSITION", count=2**31), "exceed the limit of 16,000,000"),
        (edit_accessor("POSITION", count=15_000_000), "POSITION lies outside the data"),
        (edit_accessor("SCALE", count=99), "SCALE and POSITION differ in length"),
        (edit_accessor("WEIGHTS_0", type="VEC3"), "WEIGHTS_0 is not a supported VEC4"),
        (edit_accessor("binds", count=3), "fewer inverse bind matrices"),
        (edit_values("binds", "<16f", *[0] * 16), "joint 0 has no inverse"),
        (edit_values("POSITION", "<f", np.nan), "splat 0 has a value that is not finite"),
        (edit_values("SCALE", "<f", -5), "splat 0 has a negative scale"),
        (edit_values("OPACITY", "<f", 4), "splat 0 has an opacity outside"),
        (edit_values("ROTATION", "<4f", 0, 0, 0, 0), "splat 0 has a rotation that is not"),
        (edit_values("WEIGHTS_0", "<4f", 0, 0, 0, 0), "splat 0 has weights that do not sum"),
        (edit_values("JOINTS_0", "B", 52), "splat 0 has a joint that is not in the skeleton"),
    ]
    files, messages = zip(*cases, strict=True)
    for message, result in zip(messages, core.read(*write_numbered_files(tmp_path, files)), strict=True):
        assert message in result


def test_corrupted_files_do_not_crash_the_reader(core, small_glb, tmp_path):
    """The sanitisers stop the program at a bad read or an allocation over 64 MB."""
    random = np.random.default_rng(0)
    document, data = split_glb(small_glb)
    document["nodes"] = [
        {key: node[key] for key in ("name", "mesh", "skin") if key in node} for node in document["nodes"]
    ]

    def iterate_entries(tree):
        """Of a list, only the first 20 items: later joints and nodes repeat them."""
        for key in tree if isinstance(tree, dict) else range(len(tree))[:20] if isinstance(tree, list) else ():
            yield tree, key
            yield from iterate_entries(tree[key])

    for view in document["bufferViews"]:
        if "target" in view:
            view["byteStride"] = view["byteLength"] // 100
    files = [assemble_glb(document, data)]
    for tree, key in list(iterate_entries(document)):
        original = tree[key]
        for invalid in (
            [None, "x", [], {}, 0.5][random.integers(5)],
            [-1, 2**32 - 1, 2**63][random.integers(3)],
            0,
            101,
        ):
            tree[key] = invalid
            files.append(assemble_glb(document, data))
        tree[key] = original
    for _ in range(200):
        corrupted = np.frombuffer(small_glb, np.uint8).copy()
        corrupted[random.integers(0, random.choice([32, len(corrupted)]), 3)] = random.integers(0, 256, 3)
        files.append(corrupted.tobytes())
    results = core.read(*write_numbered_files(tmp_path, files))
    assert len(results) == len(files) and results[0] == "ok"
    assert len(set(results)) > 25


@pytest.mark.parametrize("side", ["l", "r"])
@pytest.mark.parametrize(("joint", "end", "forward"), [("calf", "foot", -1), ("lowerarm", "hand", 1)])
def test_ik_rig_preferred_angle_flexes_knees_and_elbows(exported_asset, side, joint, end, forward):
    """Unreal's automatic IK rig bends these bones by a positive yaw. The avatar faces +Y."""
    skeleton = convert_skeleton(exported_asset, "unreal").skeleton
    frames = dict(zip(skeleton.names, convert_like_interchange(skeleton.joint_to_world, skeleton.parents), strict=True))
    frame = frames[f"{joint}_{side}"]
    limb = frames[f"{end}_{side}"][:3, 3] - frame[:3, 3]
    bent = Rotation.from_rotvec(np.pi / 2 * frame[:3, 2]).apply(limb / np.linalg.norm(limb))
    assert forward * bent[1] > 0.8
