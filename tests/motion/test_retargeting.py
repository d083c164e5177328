"""Retargeting reproduces the reference motion from any source skeleton, on every rig."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from exporters import write_asset
from exporters.clips import joint_to_world_at, local_to_world, world_to_local
from exporters.skinning import compute_skinning_matrices, pose_asset, transform_points
from tests.body.fixtures import SELF_CONTACT_POSE
from tests.motion.fixtures import (
    BODY,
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
from toolkit.body.rigs.layouts import RIGS
from toolkit.body.rigs.rest_frames import get_joint_axes
from toolkit.body.skeleton import JOINT_INDEX, JOINT_NAMES, PARENTS, get_t_pose, pose_joints
from toolkit.errors import ToolkitError
from toolkit.geometry.rotations import compute_angle_degrees
from toolkit.motion import add_motions, read_motions


def assert_matches_reference(asset, *, metres, degrees, roles=BODY):
    reference, result = get_reference_motion(), play_clip(asset)
    start = reference[0, 1:3, :3, 3].mean(axis=0) * (1, 0, 1)
    for role in roles:
        actual, expected = result[role], reference[:, JOINT_INDEX[role]]
        assert np.linalg.norm(actual[:, :3, 3] - expected[:, :3, 3] + start, axis=1).max() < metres, role
        assert compute_angle_degrees(actual[:, :3, :3], expected[:, :3, :3]).max() < degrees, role


def compute_vertex_frames(asset, index=0):
    """Mesh vertices [F, V, 3] through a clip."""
    clip, skeleton = asset.clips[index], asset.skeleton
    skinning_matrices = joint_to_world_at(skeleton, clip, clip.times[:: 1 + len(clip) // 50]) @ np.linalg.inv(
        skeleton.joint_to_world
    )
    return np.stack(
        [
            transform_points(compute_skinning_matrices(asset.mesh.skin, move), asset.mesh.positions)
            for move in skinning_matrices
        ]
    )


@pytest.mark.parametrize("style", STYLES)
def test_source_skeleton_reproduces_reference_motion(style, tmp_path):
    style = STYLES[style]
    asset = retarget_bvh(format_bvh(style), tmp_path)
    # Without a rest pose, or with joints missing, the neutral posture is an estimate.
    is_estimated = style.rest == "folded" or "LeftToeBase" not in style.names
    assert asset.clips[0].frames_per_second == 30
    limits = {"metres": 0.05, "degrees": 15} if is_estimated else {"metres": 0.015, "degrees": 12}
    assert_matches_reference(asset, roles=[role for role in style.names if "Toe" not in role], **limits)


@pytest.mark.parametrize("rig", ["mixamo", "smpl", "smplh", "unreal"])
def test_exported_glb_is_a_motion_file(rig, tmp_path):
    source = convert_skeleton(retarget_bvh(format_bvh(STYLES["mixamo"]), tmp_path), rig)
    write_asset(source, tmp_path / "jig.glb")
    asset = add_motions(create_avatar(), [tmp_path / "jig.glb"])
    assert [clip.name for clip in asset.clips] == ["jig"]
    assert_matches_reference(asset, metres=0.025, degrees=14)


def retarget_smpl(frames, to_file, directory, *, origin=(0, 0, 0), unit=1):
    """Save native `frames` as an AMASS file whose axes are rotated by the Euler angles `to_file`, and retarget it."""
    axes = get_joint_axes(RIGS["smplh"])
    rotation = Rotation.from_euler("yxz", to_file, degrees=True).as_matrix()
    world = frames.copy()
    world[..., :3, :3] = rotation @ frames[..., :3, :3] @ axes
    poses = Rotation.from_matrix(world_to_local(world, PARENTS)[..., :3, :3]).as_rotvec().reshape(-1, 156)
    translations = unit * (frames[:, 0, :3, 3] @ rotation.T + (0, 0.23, 0) + origin)
    np.savez(directory / "take.npz", poses=poses, trans=translations, mocap_framerate=30.0, gender="male")
    return add_motions(create_avatar(), [directory / "take.npz"])


@pytest.mark.parametrize("unit", [1, 100, 1000])
@pytest.mark.parametrize(
    ("to_file", "origin"),
    [((180, 90, 0), (0, 0, 0)), ((180, 0, 0), (0, 0, 0)), ((0, 0, 0), (0, -0.9, 0)), ((0, 180, 0), (0, 1, 40))],
    ids=["z-up", "y-up", "pelvis-origin", "camera"],
)
def test_smpl_plays_in_any_units_and_axes(to_file, origin, unit, tmp_path):
    asset = retarget_smpl(get_reference_motion(), to_file, tmp_path, origin=origin, unit=unit)
    assert_matches_reference(asset, metres=0.025, degrees=12, roles=JOINT_NAMES)


@pytest.mark.parametrize("to_file", [(0, 200, 0), (0, 174, 0), (40, 150, 10), (0, 20, 0)])
def test_smpl_from_a_tilted_camera_is_upright(to_file, tmp_path):
    joints = play_clip(retarget_smpl(get_reference_motion(), to_file, tmp_path, origin=(0, 1.5, 4)))
    assert measure_lean(joints, "Hips", "Neck").max() < 8
    np.testing.assert_allclose(joints["Hips"][:, 1, 3], get_reference_motion()[:, 0, 1, 3], atol=0.04)


@pytest.mark.parametrize("heading", [0, 90])
@pytest.mark.parametrize("pitch", [0, 90], ids=["y-up", "z-up"])
def test_lying_smpl_stays_on_the_floor(pitch, heading, tmp_path):
    frames = create_frames(Hips=(-90, 0, 0), **ARMS_DOWN)
    frames[2] = create_frames(Hips=(-90, 0, 0), LeftUpLeg=(10, 0, 0), **ARMS_DOWN)[0]  # a heel below the floor
    frames[..., :3, 3] += (0, 0.12, 0) - frames[0, 0, :3, 3]
    joints = play_clip(retarget_smpl(frames, (heading, pitch, 0), tmp_path))
    np.testing.assert_allclose(joints["Hips"][:, 1, 3], 0.13, atol=0.04)
    assert joints["Hips"][:, 1, 2].min() > 0.99  # face up


@pytest.mark.parametrize("unit", [1, 100, 1000])
def test_smpl_units_without_steps_follow_from_the_pelvis_height(unit, tmp_path):
    frames = create_frames(30, **ARMS_DOWN)
    frames[..., 0, 3] += np.linspace(0, 0.05, 30)[:, None]
    hips = play_clip(retarget_smpl(frames, (0, 90, 0), tmp_path, unit=unit))["Hips"]
    assert hips[-1, 0, 3] - hips[0, 0, 3] == pytest.approx(0.05, abs=0.002)


@pytest.mark.parametrize("rig", ["mixamo", "smpl", "smplh", "unreal"])
@pytest.mark.parametrize("bind", [get_t_pose(), SELF_CONTACT_POSE], ids=["t", "self-contact"])
def test_rig_and_bind_pose_do_not_change_the_motion(rig, bind, tmp_path):
    text, plain = format_bvh(STYLES["xsens"]), create_avatar()
    rebound = pose_asset(plain, pose_joints(plain.skeleton.joint_to_world, bind))
    expected = play_clip(retarget_bvh(text, tmp_path))
    added_after = retarget_bvh(text, tmp_path, convert_skeleton(rebound, rig))
    converted_after = convert_skeleton(retarget_bvh(text, tmp_path, rebound), rig)
    for result in map(play_clip, (added_after, converted_after)):
        for role in BODY:
            np.testing.assert_allclose(result[role], expected[role], atol=0.02, err_msg=role)


def test_unreal_root_takes_the_travel_but_not_a_sway():
    asset = add_motions(convert_skeleton(create_avatar(), "unreal"), ["walk-forward", "idle"])
    forward, idle = (clip.translations[:, 0] for clip in asset.clips)
    assert forward[-1, 2] > 1
    assert not forward[:, 1].any()
    assert not idle.any()


def test_travel_scales_with_the_avatar(tmp_path):
    text = format_bvh(STYLES["xsens"])
    small, tall = (
        play_clip(retarget_bvh(text, tmp_path, create_avatar(height)))["Hips"][:, :3, 3] for height in (0.6, 1.2)
    )
    np.testing.assert_allclose(tall, 2 * small, atol=1e-4)


def test_jump_keeps_its_height_and_lying_pose_stays_on_the_floor(tmp_path):
    frames = np.tile(get_reference_motion()[9], (60, 1, 1, 1))
    frames[20:40, :, 1, 3] += 0.4 * np.sin(np.linspace(0, np.pi, 20))[:, None]
    heights = compute_vertex_frames(retarget_bvh(format_bvh(STYLES["xsens"], frames), tmp_path))[..., 1].min(axis=1)
    np.testing.assert_allclose([heights[0], heights.max(), heights[-1]], [0, 0.4, 0], atol=0.03)

    frames = frames[:10]
    frames[..., :3, :] = Rotation.from_euler("x", -90, degrees=True).as_matrix() @ frames[..., :3, :]
    frames[..., 1, 3] += 0.1
    heights = compute_vertex_frames(retarget_bvh(format_bvh(STYLES["mixamo"], frames), tmp_path))[..., 1]
    assert -0.08 < heights.min() < 0.05
    assert heights.max() < 0.8


ARMS_DOWN = {"LeftArm": (0, 0, -82), "RightArm": (0, 0, 82)}


@pytest.mark.parametrize("forearm_scale", [0.6, 1.15, 1.5])
@pytest.mark.parametrize("style", ["mixamo", "xsens", "unreal", "numbered"])
def test_upper_arm_is_found_for_any_forearm_length(style, forearm_scale, tmp_path):
    numbered = build_names("Hips,Spine,,Chest,Neck,Head", "b1,b2,Foot,Toe,a1,a2,a3,Hand", "{}_L", "{}_R")
    text = format_bvh(STYLES.get(style, Style(numbered)), create_frames(forearm_scale=forearm_scale, **ARMS_DOWN))
    joints = play_clip(retarget_bvh(text, tmp_path))
    np.testing.assert_allclose(measure_lean(joints, "LeftArm", "LeftForeArm"), 8, atol=0.5)


@pytest.mark.parametrize("joint", ["Spine", "Spine2"])
@pytest.mark.parametrize("style", ["mixamo", "lafan", "biped"])
def test_sustained_bow_is_kept_with_or_without_a_rest_pose(style, joint, tmp_path):
    frames = create_frames(forearm_scale=1.15, **ARMS_DOWN, **{joint: (55, 0, 0)})
    expected = measure_lean(dict(zip(JOINT_NAMES, frames.swapaxes(0, 1), strict=True)), "Hips", "Neck")
    joints = play_clip(retarget_bvh(format_bvh(STYLES[style], frames), tmp_path))
    np.testing.assert_allclose(measure_lean(joints, "Hips", "Neck"), expected, atol=7)


def test_pelvis_pitch_follows_a_lumbar_joint_at_the_pelvis(tmp_path):
    # As in CMU's files: the root pitches forward, and a spine joint at the same position pitches back.
    local = world_to_local(
        create_frames(Hips=(30, 0, 0), Spine=(-30, 0, 0), LeftUpLeg=(-30, 0, 0), RightUpLeg=(-30, 0, 0)), PARENTS
    )
    local[:, JOINT_INDEX["Spine"], :3, 3] = 0
    local[:, JOINT_INDEX["Spine1"], :3, 3] = 0, 0.2, 0
    joints = play_clip(retarget_bvh(format_bvh(STYLES["acclaim"], local_to_world(local, PARENTS)), tmp_path))
    assert measure_lean(joints, "Hips", "Spine").max() < 1


@pytest.mark.parametrize("neck_names", [{"Neck": "Neck", "Head": "Neck1"}, {"Neck": "Neck"}, {}])
def test_skeleton_without_a_head_joint_plays(neck_names, tmp_path):
    names = {role: role for role in BODY if role not in ("Neck", "Head")} | neck_names
    asset = retarget_bvh(format_bvh(Style(names)), tmp_path)
    assert_matches_reference(asset, metres=0.015, degrees=12, roles=[role for role in names if "Toe" not in role])


def test_a_leading_t_pose_is_dropped(tmp_path):
    frames = np.concatenate(
        [pose_joints(create_avatar().skeleton.joint_to_world, get_t_pose())[None], get_reference_motion()]
    )
    assert_matches_reference(retarget_bvh(format_bvh(STYLES["xsens"], frames), tmp_path), metres=0.015, degrees=12)


@pytest.mark.parametrize("height", [0.55, 1.15])
@pytest.mark.parametrize("name", ["idle", "walk", "walk-forward"])
def test_builtin_cycles_loop_and_stay_on_the_floor(name, height):
    asset = add_motions(create_avatar(height), [name])
    (clip,), joints = asset.clips, play_clip(asset)
    np.testing.assert_allclose(clip.rotations_wxyz[0], clip.rotations_wxyz[-1], atol=1e-5)
    travel = clip.translations[-1, 0] - clip.translations[0, 0]
    assert (travel[2] > height) if name == "walk-forward" else (np.abs(travel).max() < 1e-6)
    assert np.abs(compute_vertex_frames(asset)[..., 1].min(axis=1)).max() < 0.012
    # No velocity discontinuity, including at the loop point.
    steps = np.diff(joints["LeftLeg"][:, :3, 3], axis=0)
    assert np.linalg.norm(steps - np.roll(steps, 1, axis=0), axis=1).max() < 0.03 * height


def test_walk_plants_its_feet_and_counter_swings_its_arms():
    asset = add_motions(create_avatar(), ["walk-forward"])
    vertices, joints = compute_vertex_frames(asset), play_clip(asset)
    touching = (vertices[1:, :, 1] < 0.003) & (vertices[:-1, :, 1] < 0.003)
    assert touching.any(axis=1).mean() > 0.8
    # The body advances 35 mm a frame. Only skin that rolls over the heel or the ball moves at all.
    slides = np.linalg.norm(np.diff(vertices, axis=0)[touching][:, ::2], axis=1)
    assert np.median(slides) < 1e-4
    assert np.percentile(slides, 95) < 0.003
    hand, foot = (joints[role][:, 2, 3] - joints["Hips"][:, 2, 3] for role in ("LeftHand", "LeftFoot"))
    assert np.corrcoef(hand, foot)[0, 1] < -0.8


def test_new_clips_come_first_and_replace_clips_of_the_same_name():
    asset = add_motions(add_motions(create_avatar(), ["idle", "walk"]), read_motions(["walk", "walk"]))
    assert [clip.name for clip in asset.clips] == ["walk", "walk_2", "idle"]
    with pytest.raises(ToolkitError, match="no skeleton"):
        add_motions(replace(create_avatar(), skeleton=None), ["idle"])


def test_real_captures_are_upright_on_the_floor(shared_data):
    asset = add_motions(create_avatar(), sorted((shared_data / "motions").iterdir()))
    assert len(asset.clips) >= 9
    for index, clip in enumerate(asset.clips):
        lowest, joints = compute_vertex_frames(asset, index)[..., 1].min(axis=1), play_clip(asset, index)
        assert lowest.min() > -0.02, clip.name
        assert np.percentile(lowest, 30) < 0.01, clip.name
        assert joints["Head"][:, 1, 3].min() > 1.1, clip.name
        assert joints["Hips"][0, 2, 2] > 0.5, clip.name
        shins = joints["LeftUpLeg"][:, :3, :3].mT @ joints["LeftLeg"][:, :3, :3]
        assert shins[:, 2, 1].min() > -0.2, f"{clip.name} bends a knee backwards"
