import subprocess
import sys
from functools import cache

import numpy as np
import pytest
import smplx
import torch
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from exporters.skinning import select_top_influences
from tests.body.fixtures import SELF_CONTACT_POSE, apply_pose, create_avatar, create_model_arrays, write_model
from toolkit.body.model import load_body
from toolkit.body.rigs import convert_skeleton
from toolkit.body.skeleton import JOINT_INDEX, get_a_pose
from toolkit.body.smpl import check_body_model, transfer_body
from toolkit.errors import ToolkitError

SHAPE = (-1, 1, 0.5, 0, -1, 0, 0, 0, 0, 0, 1, 1)  # its last components are outside the test models' shape space
KINDS = ("smpl", "smplh", "smplx")


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    directory = tmp_path_factory.mktemp("models")
    return cache(lambda kind: write_model(kind, directory))


@pytest.fixture(scope="module")
def transferred(model_file):
    return cache(lambda kind: transfer_model(create_avatar(SELF_CONTACT_POSE, SHAPE), kind, model_file(kind)))


def transfer_model(asset, kind, path):
    return transfer_body(asset, asset.mesh.positions, asset.mesh.triangles, asset.mesh.skin, kind, path)


def evaluate_reference_model(path, fit, pose):
    """Vertices, joints and weights from the kind's own smplx class, at the recorded shape and the pose [J, 3]."""
    model = getattr(smplx, fit["kind"].upper())(str(path), ext=path.suffix[1:], use_pca=False, flat_hand_mean=True)
    row = torch.tensor(np.reshape(pose, (1, -1)), dtype=torch.float32)
    parts = {"global_orient": row[:, :3], "body_pose": row[:, 3 : 72 if fit["kind"] == "smpl" else 66]}
    if fit["kind"] != "smpl":
        parts |= {"left_hand_pose": row[:, -90:-45], "right_hand_pose": row[:, -45:]}
    if fit["kind"] == "smplx":
        parts |= {"jaw_pose": row[:, 66:69], "leye_pose": row[:, 69:72], "reye_pose": row[:, 72:75]}
    with torch.no_grad():
        output = model(betas=torch.tensor([fit["betas"]]), **parts)
    vertices, joints = (
        fit["scale"] * found[0].numpy() + fit["translation"] for found in (output.vertices, output.joints)
    )
    return vertices, joints[: row.shape[1] // 3], model.lbs_weights.numpy()


@pytest.mark.parametrize("kind", KINDS)
def test_raw_poses_move_the_avatar_as_they_move_the_model(kind, transferred, model_file):
    asset = transferred(kind)
    pose = np.random.default_rng(0).normal(0, 0.3, (len(asset.skeleton.names), 3))
    vertices, joints, _ = evaluate_reference_model(model_file(kind), asset.metadata["body_model"], pose)
    points, frames = apply_pose(asset, Rotation.from_rotvec(pose).as_matrix())
    np.testing.assert_allclose(frames[:, :3, 3], joints, atol=1e-5)
    distances = KDTree(vertices).query(points)[0]
    assert distances.mean() < 0.007 and np.percentile(distances, 99) < 0.025


def test_weights_approach_the_model_weights(transferred, model_file):
    asset = transferred("smplh")
    fit = asset.metadata["body_model"]
    vertices, _, weights = evaluate_reference_model(model_file("smplh"), fit, fit["pose"])
    expected = weights[KDTree(vertices).query(asset.splats.positions)[1]]
    is_not_hand = load_body().skin.joints[:, 0] < 20  # among fingers, the nearest vertex is often another finger's
    before, after = (
        np.abs(skin.to_dense(52) - expected)[is_not_hand].sum(axis=1).mean()
        for skin in (load_body().skin, asset.mesh.skin)
    )
    assert after < 0.4 * before


def test_touching_limbs_keep_separate_weights(transferred):
    before, after = load_body().skin.to_dense(52), transferred("smplh").splats.skin.to_dense(52)
    limbs = [[1, 4, 7, 10], [2, 5, 8, 11], [18, 20, *range(22, 37)], [19, 21, *range(37, 52)], [0, 3, 6]]
    clear_of_crotch = np.abs(load_body().vertices[:, 1] - 0.82) > 0.08  # there the model itself blends the thighs
    before, after = before[clear_of_crotch], after[clear_of_crotch]
    for own in limbs[:4]:
        others = [joint for limb in limbs[:4] if limb is not own for joint in limb]
        assert after[before[:, own].sum(axis=1) > 0.999][:, others].max() < 1e-3
    assert after[before[:, limbs[4]].sum(axis=1) > 0.999][:, limbs[2]].max() == 0
    assert after[before[:, 22:25].sum(axis=1) > 0.999][:, 25:37].max() < 0.05  # the index finger


def test_skirt_does_not_tear(model_file):
    height, angle = np.meshgrid(np.linspace(0.98, 0.4, 60), np.linspace(0, 2 * np.pi, 160), indexing="ij")
    flare = 1 + 0.5 * (0.98 - height)
    skirt = np.stack([0.18 * flare * np.cos(angle), height, 0.125 * flare * np.sin(angle)], axis=-1).reshape(-1, 3)
    legs, left = np.clip((0.98 - skirt[:, 1]) / 0.4, 0, 0.9), 0.5 + 0.5 * np.cos(angle).ravel()
    weights = np.zeros((len(skirt), 52))
    weights[:, :3] = np.column_stack([1 - legs, legs * left, legs * (1 - left)])
    native = create_avatar(get_a_pose(), points=skirt, skin=select_top_influences(weights))
    stride = np.zeros((24, 3))
    stride[[1, 2, 5], 0] = -0.6, 0.4, 0.6

    def measure_longest_edge(asset):
        cloth = apply_pose(asset, Rotation.from_rotvec(stride).as_matrix())[0].reshape(60, 160, 3)
        return max(np.linalg.norm(np.diff(cloth, axis=axis), axis=2).max() for axis in (0, 1))

    fitted = transfer_model(native, "smpl", model_file("smpl"))
    assert measure_longest_edge(fitted) < 1.3 * measure_longest_edge(convert_skeleton(native, "smpl"))


@pytest.mark.parametrize("kind", KINDS)
def test_the_result_converts_to_engine_rigs(kind, transferred):
    asset = transferred(kind)
    mixamo = convert_skeleton(convert_skeleton(asset, "unreal"), "mixamo")
    assert len(mixamo.skeleton.names) == (22 if kind == "smpl" else 52)
    np.testing.assert_allclose(mixamo.skeleton.joint_to_world[:22, :, 3], asset.skeleton.joint_to_world[:22, :, 3])
    native = create_avatar(SELF_CONTACT_POSE, SHAPE).skeleton.joint_to_world[JOINT_INDEX["RightForeArm"], :3, :3]
    rotation = native.T @ mixamo.skeleton.joint_to_world[JOINT_INDEX["RightForeArm"], :3, :3]
    assert Rotation.from_matrix(rotation).magnitude() < np.radians(15)
    assert len(convert_skeleton(asset, "smpl").skeleton.names) == 24


def test_invalid_model_files_are_rejected_with_the_cause(model_file, tmp_path):
    (tmp_path / "junk.pkl").write_bytes(b"junk")
    (tmp_path / "chumpy.pkl").write_bytes(b"cchumpy.ch\nCh\n.")
    arrays = create_model_arrays("smpl")
    np.savez(tmp_path / "objects.npz", **arrays | {"weights": np.array([{}], object)})
    np.savez(tmp_path / "short.npz", **arrays | {"weights": arrays["weights"][:-1]})
    cases = {
        "needs --body-model": None,
        "does not exist": tmp_path / "absent.npz",
        "is a directory": tmp_path,
        "is a smplh model, not smpl": model_file("smplh"),
        "not a readable SMPL-family model": tmp_path / "junk.pkl",
        "holds chumpy objects": tmp_path / "chumpy.pkl",
        "allow_pickle=False": tmp_path / "objects.npz",
        "damaged: lbs_weights": tmp_path / "short.npz",
    }
    for message, path in cases.items():
        with pytest.raises(ToolkitError, match=message):
            check_body_model("smpl", path)


def test_model_with_excessive_fit_error_is_rejected(tmp_path):
    arrays = create_model_arrays("smpl")
    np.savez(tmp_path / "z_up.npz", **arrays | {"v_template": arrays["v_template"][:, [1, 2, 0]]})
    with pytest.raises(ToolkitError, match="does not fit"):
        transfer_model(create_avatar(get_a_pose()), "smpl", tmp_path / "z_up.npz")


def test_missing_extra_reports_the_install_command(model_file):
    script = "import sys; sys.modules.update(torch=None, smplx=None)\n"
    script += "from toolkit.body.smpl import check_body_model; check_body_model('smpl', sys.argv[1])"
    result = subprocess.run([sys.executable, "-c", script, model_file("smpl")], capture_output=True, text=True)
    assert ".[smpl]" in result.stderr
