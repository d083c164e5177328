"""Motion file parsing: variants, extensions and corruption."""

import json
import struct
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from exporters import read_asset, write_asset
from exporters.asset import Asset
from exporters.clips import joint_to_world_at
from exporters.skinning import pose_asset
from tests.motion.fixtures import (
    STYLES,
    Style,
    build_names,
    create_avatar,
    create_frames,
    format_bvh,
    get_reference_motion,
    measure_lean,
    play_clip,
    retarget_bvh,
)
from toolkit.body.rigs import convert_skeleton
from toolkit.errors import ToolkitError
from toolkit.motion import add_motions, read_motions
from toolkit.motion.bvh_file import read_bvh

TEXT = format_bvh(STYLES["xsens"], get_reference_motion()[:5])


def write_and_read(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_motions([path])[0]


def edit_glb(data, edit_json):
    length = struct.unpack_from("<I", data, 12)[0]
    tree = json.loads(data[20 : 20 + length])
    edit_json(tree)
    text = json.dumps(tree).encode()
    body = struct.pack("<I4s", len(text), b"JSON") + text + data[20 + length :]
    return struct.pack("<4sII", b"glTF", 2, 12 + len(body)) + body


@pytest.fixture(scope="module")
def glb(tmp_path_factory):
    path = tmp_path_factory.mktemp("glb") / "two.glb"
    asset = add_motions(create_avatar(), ["walk", "walk-forward"])
    write_asset(Asset(asset.splats, None, asset.skeleton, clips=asset.clips), path)
    return path


@pytest.mark.parametrize(
    "content",
    [
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        "\ufeff" + TEXT,
        TEXT.replace(" ", "\t"),
        TEXT.replace("\n", " \n\n"),
        TEXT.replace("Chest4", "Brustkörper").encode("cp1252"),
        TEXT.lower(),
        TEXT.upper(),
        "Take 12, exported today\n" + TEXT.rstrip() + "\x1a",
        TEXT.replace("Hips\n{", "Hips {").replace("Frames: ", "Frames:"),
        TEXT.replace("Frames: 5", "Frames: 4"),
    ],
    ids=["crlf", "cr", "bom", "tabs", "blank", "cp1252", "lower", "upper", "title", "braces", "extra-frame"],
)
def test_bvh_reads_the_same_however_it_was_saved(content, tmp_path):
    clean, other = write_and_read(tmp_path / "a.bvh", TEXT), write_and_read(tmp_path / "B.BVH", content)
    np.testing.assert_array_equal(other.rotations, clean.rotations)
    np.testing.assert_array_equal(other.ankles, clean.ankles)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.c3d", "", "expected a .bvh"),
        ("a.FBX", "", "convert it to glb with: blender"),
        ("a.bvh", "", "no HIERARCHY"),
        ("a.bvh", TEXT[:900], "no MOTION"),
        ("a.bvh", TEXT[:-700], "declares 5 frames but has 4"),
        ("a.bvh", TEXT[:-30], "not a table"),
        ("a.bvh", TEXT.replace(".", ","), "0,033333"),
        ("a.bvh", TEXT.replace("}", "", 3), "hierarchy is damaged"),
        ("a.bvh", TEXT.replace("Frames: 5", "Frames: 900000"), "limit of 60,000"),
        ("a.bvh", TEXT.replace("0.033333", "0"), "frames per second"),
        ("a.bvh", TEXT.rsplit(" ", 1)[0] + " nan", "frame 5 has a NaN"),
        ("a.bvh", TEXT.replace("Wrist", "Paw"), "LeftHand, RightHand"),
        ("a.bvh", format_bvh(Style({k: v for k, v in STYLES["xsens"].names.items() if "Leg" not in k})), "LeftUpLeg"),
        ("a.npz", "poses", "zip"),
        ("a.glb", "glTF", "not a binary glTF"),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_a_bad_file_is_rejected_with_the_cause(name, content, cause, tmp_path):
    with pytest.raises(ToolkitError, match=f"cannot read the motion in .*{cause}"):
        write_and_read(tmp_path / name, content)


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"betas": np.zeros(10)}, "no poses"),
        ({"poses": np.zeros((4, 72)), "trans": np.zeros((3, 3))}, "4 frames"),
        ({"poses": np.full((4, 72), 90.0)}, "radians"),
        ({"poses": np.zeros((4, 72)), "fps": "fast"}, "numbers"),
        ({"poses": np.array([{}], object)}, "allow_pickle"),
    ],
)
def test_a_bad_npz_is_rejected_with_the_cause(arrays, cause, tmp_path):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(ToolkitError, match=cause):
        read_motions([tmp_path / "a.npz"])


def test_bvh_channels_apply_in_file_order(tmp_path):
    (tmp_path / "a.bvh").write_text(
        "HIERARCHY\nROOT a {\nOFFSET 0 0 0\nCHANNELS 4 Zrotation Xposition Xrotation Yrotation\n"
        "End Site {\nOFFSET 1 2 3\n}}\nMOTION\nFrames: 1\nFrame Time: 0.04\n10 5 20 30"
    )
    expected = Rotation.from_euler("ZXY", (10, 20, 30), degrees=True).apply((1, 2, 3)) + np.array([5, 0, 0])
    np.testing.assert_allclose(read_bvh(tmp_path / "a.bvh").joint_to_world[0, 1, :3, 3], expected)


@pytest.mark.parametrize("degrees", [15, 55])
@pytest.mark.parametrize(("rig", "tolerance"), [("mixamo", 0.5), ("unreal", 7)])
def test_glb_without_skin_keeps_the_posture_in_which_its_nodes_were_saved(rig, tolerance, degrees, tmp_path):
    frames = create_frames(Spine2=(degrees, 0, 0), LeftArm=(0, 0, -82), RightArm=(0, 0, 82))
    source = convert_skeleton(retarget_bvh(format_bvh(STYLES["mixamo"], frames), tmp_path), rig)
    posed = pose_asset(source, joint_to_world_at(source.skeleton, source.clips[0], 0))
    write_asset(replace(posed, clips=source.clips), tmp_path / "source.glb")
    motion = write_and_read(
        tmp_path / "a.glb", edit_glb((tmp_path / "source.glb").read_bytes(), lambda tree: tree.pop("skins"))
    )
    actual, expected = (
        measure_lean(play_clip(asset), "Spine2", "Neck") for asset in (add_motions(create_avatar(), [motion]), source)
    )
    np.testing.assert_allclose(actual, expected, atol=2 * tolerance)


def test_vrma_joints_are_identified_by_the_humanoid_extension(glb, tmp_path):
    names = build_names(
        "hips,spine,chest,upperChest,neck,head",
        "UpperLeg,LowerLeg,Foot,Toes,Shoulder,UpperArm,LowerArm,Hand",
        "left{}",
        "right{}",
    )

    def convert_to_vrma(tree):
        bones = {}
        for index, node in enumerate(tree["nodes"]):
            if (role := node.pop("name", None)) in names:
                bones[names[role]] = {"node": index}
        tree["extensions"] = {"VRMC_vrm_animation": {"specVersion": "1.0", "humanoid": {"humanBones": bones}}}

    (tmp_path / "a.vrma").write_bytes(edit_glb(glb.read_bytes(), convert_to_vrma))
    actual, expected = read_motions([f"{tmp_path / 'a.vrma'}#walk", f"{glb}#walk"])
    np.testing.assert_allclose(actual.rotations[:, :20], expected.rotations[:, :20], atol=1e-5)


def test_sparse_gltf_keys_are_resampled(tmp_path):
    asset = add_motions(create_avatar(), ["walk"])
    write_asset(replace(asset, clips=(replace(asset.clips[0], frames_per_second=2.0),)), tmp_path / "a.glb")
    (motion,) = read_motions([tmp_path / "a.glb"])
    assert motion.frames_per_second >= 8
    assert (len(motion.hips) - 1) / motion.frames_per_second == pytest.approx((len(asset.clips[0]) - 1) / 2)


def test_a_glb_gives_all_its_animations_or_the_one_named(glb):
    assert [motion.name for motion in read_motions([glb])] == ["walk", "walk-forward"]
    assert [motion.name for motion in read_motions([f"{glb}#walk-forward"])] == ["walk-forward"]
    with pytest.raises(ToolkitError, match="only walk, walk-forward"):
        read_motions([f"{glb}#run"])


@pytest.mark.parametrize(
    ("interpolation", "keys", "midway"),
    [("STEP", [0, 1, 1], 0), ("LINEAR", [0, 1, 1], 0.5), ("CUBICSPLINE", [0, 0, 4, 0, 1, 0, 0, 1, 0], 1)],
)
def test_uneven_gltf_keys_are_interpolated_as_the_specification_says(glb, interpolation, keys, midway, tmp_path):
    data, times = glb.read_bytes(), np.float32([0, 1, 1.5])
    values = np.float32(keys)[:, None] * np.float32([1, 0, 0])
    binary_start = 28 + struct.unpack_from("<I", data, 12)[0]
    view = {"buffer": 0, "byteOffset": len(data) - binary_start, "byteLength": times.nbytes + values.nbytes}
    binary = data[binary_start:] + times.tobytes() + values.tobytes()
    data = data[: binary_start - 8] + struct.pack("<I4s", len(binary), b"BIN") + binary

    def edit_json(tree):
        tree["buffers"][0]["byteLength"] = len(binary)
        accessor = {"bufferView": len(tree["bufferViews"]), "componentType": 5126, "count": 3, "type": "SCALAR"}
        sampler = {
            "input": len(tree["accessors"]),
            "output": len(tree["accessors"]) + 1,
            "interpolation": interpolation,
        }
        tree["bufferViews"].append(view)
        tree["accessors"] += [accessor, accessor | {"byteOffset": 12, "count": len(keys), "type": "VEC3"}]
        tree["animations"] = [
            {"samplers": [sampler], "channels": [{"sampler": 0, "target": {"node": 0, "path": "translation"}}]}
        ]

    (tmp_path / "a.glb").write_bytes(edit_glb(data, edit_json))
    (clip,) = read_asset(tmp_path / "a.glb").clips
    np.testing.assert_allclose(clip.translations[[0, 15, 30, 45], 0, 0], [0, midway, 1, 1], atol=1e-5)


def corrupt_file(suffix, data, rng):
    if suffix == "bvh":
        words = data.replace(b"\n", b" \n ").split(b" ")
        for index in rng.integers(0, len(words), rng.integers(1, 3)):
            invalid_values = [
                b"",
                b"0",
                b"-1",
                b"1e30",
                b"1e8",
                b"nan",
                b"{",
                b"}",
                b"\n",
                b"\xff",
                b"JOINT",
                words[index - 7],
            ]
            words[index] = invalid_values[rng.integers(len(invalid_values))]
        return b" ".join(words)
    if suffix == "npz":
        data = bytearray(data)
        data[rng.choice([rng.integers(200), -rng.integers(1, 200), rng.integers(len(data))])] = rng.integers(256)
        return bytes(data)

    def edit_json(tree):
        node = tree[rng.choice(["nodes", "animations", "accessors", "bufferViews", "skins", "scenes"])]
        while True:
            key = list(node)[rng.integers(len(node))] if isinstance(node, dict) else rng.integers(len(node))
            if not (node[key] and isinstance(node[key], dict | list)) or rng.random() < 0.15:
                break
            node = node[key]
        invalid_values = [None, -1, 0, 3, 10**12, 1e300, float("nan"), "x", [], {}, [0, 0, 0, 0]]
        node[key] = invalid_values[rng.integers(len(invalid_values))]

    return edit_glb(data, edit_json)


@pytest.mark.parametrize("suffix", ["bvh", "npz", "glb"])
def test_corrupt_file_gives_a_one_line_error_or_a_valid_clip(suffix, glb, tmp_path, trials=50):
    rng = np.random.default_rng(0)
    np.savez_compressed(tmp_path / "a.npz", poses=rng.normal(0, 0.2, (3, 72)), trans=np.zeros((3, 3)), fps=30)
    data = {"bvh": TEXT.encode(), "npz": (tmp_path / "a.npz").read_bytes(), "glb": glb.read_bytes()}[suffix]
    errors = []
    for _ in range(trials):
        try:
            motion = write_and_read(tmp_path / f"a.{suffix}", corrupt_file(suffix, data, rng))
        except ToolkitError as error:
            errors.append(str(error))
            continue
        (clip,) = add_motions(create_avatar(), [motion]).clips
        assert np.isfinite(clip.translations).all()
        np.testing.assert_allclose(np.linalg.norm(clip.rotations_wxyz, axis=2), 1, atol=1e-4)
    assert errors
    assert all("\n" not in line and len(line) < 500 for line in errors)
