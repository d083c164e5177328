from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from smplx.joint_names import JOINT_NAMES as SMPLX_NAMES

from exporters.asset import Skeleton, Skin
from tests.body.fixtures import SELF_CONTACT_POSE, SMPL_PARENTS, apply_pose, create_avatar, create_pose
from toolkit.body.rigs import convert_skeleton
from toolkit.body.skeleton import JOINT_INDEX, get_a_pose
from toolkit.errors import ToolkitError

FULL_RIGS = ("mixamo", "smplh", "unreal")


@pytest.fixture(scope="module")
def posed_avatar():
    return create_avatar(SELF_CONTACT_POSE)


def assert_same_rig(first, second):
    assert first.skeleton.names == second.skeleton.names
    np.testing.assert_array_equal(first.skeleton.parents, second.skeleton.parents)
    np.testing.assert_allclose(first.skeleton.joint_to_world, second.skeleton.joint_to_world, atol=1e-9)
    count = len(first.skeleton.names)
    for part in ("splats", "mesh"):
        skins = getattr(first, part).skin, getattr(second, part).skin
        np.testing.assert_allclose(skins[0].to_dense(count), skins[1].to_dense(count), atol=1e-6)


def get_zero_pose(asset):
    return np.tile(np.eye(3), (len(asset.skeleton.names), 1, 1))


def test_mixamo_is_the_native_rig(posed_avatar):
    assert convert_skeleton(posed_avatar, "mixamo") is posed_avatar


@pytest.mark.parametrize(("via", "target"), list(product(FULL_RIGS, (*FULL_RIGS, "smpl"))))
def test_conversion_is_path_independent(posed_avatar, via, target):
    assert_same_rig(
        convert_skeleton(convert_skeleton(posed_avatar, via), target), convert_skeleton(posed_avatar, target)
    )


@pytest.mark.parametrize("name", ["smpl", "smplh", "unreal"])
def test_results_keep_the_asset_contract(posed_avatar, name):
    converted = convert_skeleton(posed_avatar, name)
    skeleton, skin = converted.skeleton, converted.splats.skin
    assert (skeleton.parents < np.arange(len(skeleton.names))).all() and (skeleton.parents < 0).sum() == 1
    np.testing.assert_allclose(np.linalg.det(skeleton.joint_to_world), 1)
    np.testing.assert_allclose(skin.weights.sum(axis=1), 1, atol=1e-6)
    assert (skin.joints.dtype, skin.weights.dtype) == (np.uint16, np.float32)
    assert (np.diff(skin.weights) <= 0).all() and not skin.joints[skin.weights == 0].any()
    assert ((skin.to_dense(len(skeleton.names)) > 0).sum(axis=1) == (skin.weights > 0).sum(axis=1)).all()


def test_smpl_names_and_order_are_those_of_smplx(posed_avatar):
    smpl, smplh = convert_skeleton(posed_avatar, "smpl").skeleton, convert_skeleton(posed_avatar, "smplh").skeleton
    assert list(smpl.names) == [*SMPLX_NAMES[:22], "left_hand", "right_hand"]
    assert smpl.parents.tolist() == [*SMPL_PARENTS, 20, 21]
    assert list(smplh.names) == SMPLX_NAMES[:22] + SMPLX_NAMES[25:55]


def test_smpl_pose_is_independent_of_the_bind_pose(posed_avatar):
    raw = Rotation.from_rotvec(np.random.default_rng(0).normal(0, 0.4, (24, 3))).as_matrix()
    first, second = (
        apply_pose(convert_skeleton(asset, "smpl"), raw)[1] for asset in (posed_avatar, create_avatar(get_a_pose()))
    )
    np.testing.assert_allclose(first, second, atol=1e-9)


def test_zero_pose_matches_smpl_stance(posed_avatar):
    asset = convert_skeleton(posed_avatar, "smplh")
    positions = dict(zip(asset.skeleton.names, apply_pose(asset, get_zero_pose(asset))[1][:, :3, 3], strict=True))
    assert 0.16 < positions["left_ankle"][0] - positions["right_ankle"][0] < 0.2
    assert 0.005 < positions["left_shoulder"][1] - positions["left_elbow"][1] < 0.02
    assert 0.015 < positions["right_shoulder"][2] - positions["right_elbow"][2] < 0.035
    assert positions["left_middle3"][1] == pytest.approx(positions["left_middle1"][1], abs=1e-6)


def test_smpl_hand_joint_takes_finger_weights_and_wrist_takes_thumb_weights(posed_avatar):
    before, after = (
        posed_avatar.splats.skin.to_dense(52),
        convert_skeleton(posed_avatar, "smpl").splats.skin.to_dense(24),
    )
    np.testing.assert_allclose(after[:, 23], before[:, 37:49].sum(axis=1), atol=1e-6)
    np.testing.assert_allclose(after[:, 21], before[:, [21, 49, 50, 51]].sum(axis=1), atol=1e-6)


def test_unreal_has_a_root_on_the_floor_and_x_along_its_bones(posed_avatar):
    converted = convert_skeleton(posed_avatar, "unreal")
    skeleton = converted.skeleton
    assert skeleton.names[:2] == ("root", "pelvis") and skeleton.parents[1] == 0
    np.testing.assert_array_equal(skeleton.joint_to_world[0], np.eye(4))
    assert not converted.splats.skin.to_dense(53)[:, 0].any()
    signs = {"lowerarm_l": 1, "hand_r": -1, "calf_l": -1, "foot_r": 1, "spine_02": 1, "middle_02_l": 1}
    for name, sign in signs.items():
        joint = skeleton.names.index(name)
        offset = np.linalg.solve(skeleton.joint_to_world[skeleton.parents[joint]], skeleton.joint_to_world[joint])
        assert sign * offset[0, 3] > 0.9 * np.linalg.norm(offset[:3, 3]), name


def test_unreal_elbows_and_knees_flex_about_y_on_both_sides():
    bent = create_pose(LeftForeArm=(0, -60, 0), RightForeArm=(0, 60, 0), LeftLeg=(60, 0, 0), RightLeg=(60, 0, 0))
    skeleton = convert_skeleton(create_avatar(bent), "unreal").skeleton
    for name in ("lowerarm_l", "lowerarm_r", "calf_l", "calf_r"):
        joint = skeleton.names.index(name)
        parent, child = skeleton.joint_to_world[[skeleton.parents[joint], joint], :3, :3]
        np.testing.assert_allclose(
            Rotation.from_matrix(parent.T @ child).as_rotvec(degrees=True), (0, -60, 0), atol=1e-6
        )


def test_joints_are_found_by_name_in_any_order(posed_avatar):
    order = np.array([0, 2, 1, *range(3, 52)])
    skeleton = posed_avatar.skeleton
    swapped = Skeleton(
        tuple(skeleton.names[joint] for joint in order),
        np.append(-1, order[skeleton.parents[order][1:]]),
        skeleton.joint_to_world[order],
    )
    skin = Skin(order[posed_avatar.mesh.skin.joints].astype(np.uint16), posed_avatar.mesh.skin.weights)
    splats, mesh = replace(posed_avatar.splats, skin=skin), replace(posed_avatar.mesh, skin=skin)
    assert_same_rig(
        convert_skeleton(replace(posed_avatar, splats=splats, mesh=mesh, skeleton=swapped), "mixamo"), posed_avatar
    )


def test_smpl_converts_to_engine_rigs_without_fingers_and_not_to_smplh(posed_avatar):
    smpl = convert_skeleton(posed_avatar, "smpl")
    mixamo = convert_skeleton(convert_skeleton(smpl, "unreal"), "mixamo")
    assert mixamo.skeleton.names == posed_avatar.skeleton.names[:22]
    np.testing.assert_allclose(mixamo.skeleton.joint_to_world, posed_avatar.skeleton.joint_to_world[:22], atol=1e-9)
    hand = posed_avatar.splats.skin.to_dense(52)[:, [20, *range(22, 37)]].sum(axis=1)
    np.testing.assert_allclose(mixamo.splats.skin.to_dense(22)[:, JOINT_INDEX["LeftHand"]], hand, atol=1e-6)
    with pytest.raises(ToolkitError, match="no joint for left_index1"):
        convert_skeleton(smpl, "smplh")


def test_unsupported_skeletons_are_rejected(posed_avatar):
    skeleton = posed_avatar.skeleton
    other_axes = skeleton.joint_to_world[:, :, [1, 2, 0, 3]]
    cases = {
        "has no skeleton": None,
        "not those of a rig": replace(skeleton, names=("Tail", *skeleton.names[1:])),
        "another tool's joint axes": replace(skeleton, joint_to_world=other_axes),
    }
    for message, wrong in cases.items():
        with pytest.raises(ToolkitError, match=message):
            convert_skeleton(replace(posed_avatar, skeleton=wrong), "smpl")
    with pytest.raises(ToolkitError, match="unknown skeleton"):
        convert_skeleton(posed_avatar, "biped")
