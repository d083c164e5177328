import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tests.body.fixtures import apply_pose, create_avatar
from toolkit.body import pose_file
from toolkit.body.pose_file import read_pose
from toolkit.body.rigs import convert_skeleton
from toolkit.body.skeleton import JOINT_INDEX, compute_forward_kinematics, get_a_pose
from toolkit.errors import ToolkitError

RAW = np.random.default_rng(0).normal(0, 0.4, (52, 3))
BODY, HANDS, FACE = RAW[:22], RAW[22:], np.full((3, 3), 0.2)


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, suffix=".json"):
        path = tmp_path / f"pose{suffix}"
        if isinstance(content, bytes):
            path.write_bytes(content)
        elif suffix == ".npz":
            np.savez(path, **content)
        else:
            path.write_text(json.dumps(content, default=np.ndarray.tolist))
        return read_pose(path)

    return write_and_read


def test_a_file_poses_the_native_rig_as_its_raw_vector_poses_the_smplh_rig(read):
    asset = create_avatar(get_a_pose())
    upright = Rotation.from_rotvec([(0, 0, 0), *RAW[1:]]).as_matrix()
    expected = apply_pose(convert_skeleton(asset, "smplh"), upright)[0]
    np.testing.assert_allclose(apply_pose(asset, read(RAW.ravel()))[0], expected, atol=1e-5)


@pytest.mark.parametrize("suffix", [".json", ".npz"])
@pytest.mark.parametrize(
    "content",
    [
        {"poses": np.stack([RAW.ravel(), -RAW.ravel()]), "mocap_framerate": 120},
        {"pose": RAW},
        {"full_pose": np.vstack([BODY, FACE, HANDS])[None]},
        {"root_orient": BODY[:1], "pose_body": BODY[1:].reshape(1, -1), "pose_hand": HANDS.reshape(1, -1)},
        {
            "body_pose": BODY[1:],
            "left_hand_pose": HANDS[:15],
            "right_hand_pose": HANDS[15:].ravel(),
            "flat_hand_mean": True,
        },
    ],
)
def test_every_layout_gives_the_same_pose(read, content, suffix):
    np.testing.assert_allclose(read(content, suffix), read(RAW))


@pytest.mark.parametrize("joints", [slice(0, 24), slice(0, 22), slice(1, 24), slice(1, 22)])
def test_vectors_without_fingers_leave_the_hands_relaxed(read, joints):
    pose = read(RAW[joints].ravel())
    np.testing.assert_allclose(pose[:22], read(RAW)[:22])
    np.testing.assert_array_equal(pose[22:], get_a_pose()[22:])


def test_named_joints_are_relative_to_their_rigs_zero_pose(read):
    np.testing.assert_allclose(read({"LeftArm": [0, 0, -np.pi / 4], "RightArm": [0, 0, np.pi / 4]}), get_a_pose())
    vector = np.zeros((24, 3))
    vector[18] = 0, -1, 0
    np.testing.assert_allclose(read({"left_elbow": [0, -1, 0]}), read(vector))


@pytest.mark.parametrize("suffix", [".json", ".npz"])
def test_smplx_hand_arguments_are_offsets_from_a_half_closed_hand(read, suffix):
    content = {"body_pose": np.zeros(63), "left_hand_pose": np.zeros(45), "right_hand_pose": np.zeros(45)}
    default = read(content, suffix)
    flat = read(content | {"flat_hand_mean": True}, suffix)
    np.testing.assert_allclose(flat, read(np.zeros(156)))
    np.testing.assert_allclose(default, read({"poses": np.zeros(156), "flat_hand_mean": False}, suffix))
    for name, sign in (("LeftHandMiddle2", 1), ("RightHandMiddle2", -1)):
        closed, straight = (compute_forward_kinematics(pose)[JOINT_INDEX[name]] for pose in (default, flat))
        curl = Rotation.from_matrix(closed @ straight.T).as_rotvec(degrees=True)
        np.testing.assert_allclose(curl, (0, 0, -70 * sign), atol=1)


def test_objects_that_are_not_the_pose_are_never_loaded(read):
    np.testing.assert_allclose(read({"poses": RAW, "labels": np.array({}, object)}, ".npz"), read(RAW))


@pytest.mark.parametrize(
    ("content", "suffix", "message"),
    [
        ([0.0] * 70, ".json", "63 or 66 or 69 or 72 or 156 or 165"),
        (np.tile(np.eye(3), (24, 1, 1)), ".json", r"shape \[24, 3, 3\]"),
        ({"LeftArm": [0, 0, -45]}, ".json", "radians"),
        ({"LeftArm": [0, 0, float("nan")]}, ".json", "not finite"),
        ({"LeftArm": [0, 0, 0], "LeftElbow": [0, 0, 1]}, ".json", "'LeftElbow' is not a joint"),
        ({"LeftArm": ["0", "0", "1"]}, ".json", "list of numbers"),
        ([[0, 0, 0], [0]], ".json", "different lengths"),
        ({"body_pose": BODY[1:], "left_hand_pose": np.zeros(12)}, ".json", "left_hand_pose has shape"),
        ({"pose": RAW, "flat_hand_mean": "no"}, ".json", "expected true or false"),
        ({}, ".json", "none of the keys"),
        (b"[0, 0,", ".json", "line 1"),
        (b"not an archive", ".npz", "not a zip"),
        ({"poses": np.array([{}], object)}, ".npz", "allow_pickle"),
        ({"poses": np.zeros((0, 156))}, ".npz", "list of numbers"),
        (b"", ".pkl", "expected a .npz or .json"),
    ],
)
def test_bad_files_are_rejected_with_the_cause(read, content, suffix, message):
    with pytest.raises(ToolkitError, match=message):
        read(content, suffix)


def test_missing_and_oversized_files_are_rejected(tmp_path, monkeypatch):
    with pytest.raises(ToolkitError, match="No such file"):
        read_pose(tmp_path / "absent.json")
    monkeypatch.setattr(pose_file, "MAX_BYTES", 2**20)
    np.savez_compressed(tmp_path / "long.npz", poses=np.zeros((2000, 156)))
    with pytest.raises(ToolkitError, match="more than 1 MB"):
        read_pose(tmp_path / "long.npz")
