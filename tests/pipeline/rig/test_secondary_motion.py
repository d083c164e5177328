from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree

from exporters.clips import joint_to_world_at
from exporters.skinning import pose_asset
from tests.body.fixtures import SELF_CONTACT_POSE, create_pose
from toolkit.body.model import get_mean_joints
from toolkit.body.rigs import convert_skeleton
from toolkit.body.skeleton import ANKLES, HIPS, JOINT_NAMES, compute_forward_kinematics, compute_leg_length, pose_joints
from toolkit.geometry.rotations import compute_angle_degrees
from toolkit.motion import Motion, add_motions
from toolkit.motion.measurements import compute_joint_positions
from toolkit.pipeline.geometry.surface import SubmeshId
from toolkit.pipeline.rig import pose_full_rig


def create_motion(poses):
    rotations = compute_forward_kinematics(np.array(poses))
    positions = compute_joint_positions(get_mean_joints(), rotations, np.zeros(3)) / compute_leg_length(
        get_mean_joints()
    )
    return Motion("test", 30, rotations, positions[:, HIPS].mean(axis=1), positions[:, ANKLES])


def create_run():
    """One cycle, with the hip from 25 degrees of extension to 55 of flexion, and 105 degrees at the knee."""
    poses = []
    for phase in np.linspace(0, 2 * np.pi, 22):
        angles = {"Hips": (8, 8 * np.sin(phase), 0), "Head": (0, 25 * np.sin(phase), 0)}
        for side, leg_phase in (("Left", phase), ("Right", phase + np.pi)):
            angles[f"{side}UpLeg"] = (-23 - 40 * np.sin(leg_phase), 0, 0)
            angles[f"{side}Leg"] = (60 + 45 * np.cos(leg_phase), 0, 0)
        poses.append(create_pose(**angles))
    return create_motion(poses)


def compute_vertex_frames(asset, step=2):
    clip = asset.clips[0]
    frames = joint_to_world_at(asset.skeleton, clip, clip.times[::step])
    return np.array([pose_asset(replace(asset, splats=None), frame).mesh.positions for frame in frames])


def count_intersections(vertices, edges, triangles):
    starts, ends = vertices[edges.T].astype(float)
    corners = vertices[triangles]
    corners = corners[KDTree(corners.mean(axis=1)).query(starts, 16)[1]]
    columns = np.broadcast_arrays(
        *(corners[:, :, 1:] - corners[:, :, :1]).transpose(2, 0, 1, 3), (starts - ends)[:, None]
    )
    solution = np.linalg.solve(
        np.stack(columns, axis=-1) + 1e-9 * np.eye(3), (starts[:, None] - corners[:, :, 0])[..., None]
    )[..., 0]
    return ((solution >= 0).all(axis=2) & (solution[..., :2].sum(axis=2) <= 1) & (solution[..., 2] <= 1)).sum()


def test_appended_joints_do_not_change_the_skinning_until_driven(body_avatar, full_asset):
    assert full_asset.skeleton.names[:55] == (*JOINT_NAMES, "Jaw", "LeftEye", "RightEye")
    transforms = pose_joints(body_avatar.asset.skeleton.joint_to_world, SELF_CONTACT_POSE)
    is_body = np.flatnonzero(body_avatar.submesh_ids == SubmeshId.BODY)
    actual, expected = (
        asset.mesh.positions[is_body]
        for asset in (pose_full_rig(full_asset, transforms), pose_asset(body_avatar.asset, transforms))
    )
    assert np.percentile(np.linalg.norm(actual - expected, axis=1), 99.5) < 0.001


def test_legs_stay_inside_a_long_skirt_in_a_run(body_avatar, full_asset):
    mesh = body_avatar.asset.mesh
    is_leg = (body_avatar.submesh_ids == SubmeshId.BODY) & (mesh.positions[:, 1] < 0.7)
    edges = mesh.triangles[is_leg[mesh.triangles].all(axis=1), :2]
    skirt = mesh.triangles[(body_avatar.submesh_ids == SubmeshId.SKIRT)[mesh.triangles[:, 0]]]
    without_springs, with_springs = (
        sum(
            count_intersections(vertices, edges, skirt)
            for vertices in compute_vertex_frames(add_motions(asset, [create_run()]))
        )
        for asset in (replace(full_asset, spring_chains=()), full_asset)
    )
    assert without_springs > 100
    assert with_springs == 0


def test_chains_rest_in_a_still_pose_and_loop_in_a_cycle(full_asset):
    still = compute_vertex_frames(add_motions(full_asset, [create_motion([create_pose()] * 5)]))
    rigid = compute_vertex_frames(
        add_motions(replace(full_asset, spring_chains=()), [create_motion([create_pose()] * 5)])
    )
    assert np.abs(still - rigid).max() < 0.01
    (clip,) = add_motions(full_asset, ["walk-forward"]).clips
    np.testing.assert_allclose(abs(np.vecdot(clip.rotations_wxyz[0], clip.rotations_wxyz[-1])), 1, atol=1e-5)
    hair = [index for index, name in enumerate(full_asset.skeleton.names) if name.startswith("Hair")]
    assert 0.005 < np.ptp(clip.rotations_wxyz[:, hair], axis=0).max() < 0.3


@pytest.mark.parametrize(
    ("joint", "twist", "degrees"), [("LeftHand", "LeftForeArmTwist", 56), ("RightArm", "RightArmTwist", 40)]
)
def test_twist_joint_takes_a_fraction_of_the_roll(full_asset, joint, twist, degrees):
    asset = add_motions(full_asset, [create_motion([create_pose(**{joint: (80, 0, 0)})] * 2)])
    rotations = joint_to_world_at(asset.skeleton, asset.clips[0], 0)[:, :3, :3]
    assert compute_angle_degrees(rotations[asset.skeleton.names.index(twist)], np.eye(3)) == pytest.approx(
        degrees, abs=1
    )


def test_result_is_independent_of_skeleton_and_bind_pose(body_avatar, full_asset):
    animated = add_motions(full_asset, [create_run()])
    expected = compute_vertex_frames(animated, 7)
    for asset in (
        convert_skeleton(animated, "unreal"),
        add_motions(convert_skeleton(full_asset, "unreal"), [create_run()]),
    ):
        np.testing.assert_allclose(compute_vertex_frames(asset, 7), expected, atol=1e-3)
    posed = pose_full_rig(full_asset, pose_joints(body_avatar.asset.skeleton.joint_to_world, SELF_CONTACT_POSE))
    (actual_clip,), (expected_clip,) = add_motions(posed, [create_run()]).clips, animated.clips
    assert abs(np.vecdot(actual_clip.rotations_wxyz, expected_clip.rotations_wxyz)).min() > 0.99


def test_sockets_are_in_the_palms_and_on_the_head(full_asset):
    skeleton = full_asset.skeleton
    positions = {
        node.name: (skeleton.joint_to_world[skeleton.names.index(node.parent)] @ node.node_to_parent)[:3, 3]
        for node in full_asset.nodes
    }
    np.testing.assert_allclose(positions["LeftHandSocket"] * (-1, 1, 1), positions["RightHandSocket"], atol=1e-3)
    assert KDTree(full_asset.mesh.positions).query(positions["LeftHandSocket"])[0] < 0.025
    assert positions["HeadSocket"][1] == pytest.approx(1.7, abs=0.01)
