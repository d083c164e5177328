"""A reference motion, and a BVH writer for other tools' skeletons."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.spatial.transform import Rotation

from exporters.asset import Asset, Mesh, Skeleton, Splats
from exporters.clips import joint_to_world_at, local_to_world, world_to_local
from exporters.meshes import compute_vertex_normals
from exporters.vectors import normalise_vectors
from tests.body.fixtures import create_pose
from toolkit.body.model import load_body
from toolkit.body.rigs.convert import get_native_transforms
from toolkit.body.rigs.layouts import RIGS, SMPL_NAMES, recognise_rig
from toolkit.body.skeleton import JOINT_INDEX, JOINT_NAMES, PARENTS, get_t_pose, pose_joints
from toolkit.motion import add_motions

BODY = JOINT_NAMES[:22]


@cache
def create_avatar(height=1.0):
    """The mean body, with a splat on every fourth vertex."""
    body = load_body()
    floor = np.array([0, body.vertices[:, 1].min(), 0])
    positions = ((body.vertices - floor) * height).astype(np.float32)
    frames = body.compute_bind_transforms(np.zeros(body.shape_count))
    frames[:, :3, 3] = (frames[:, :3, 3] - floor) * height
    normals = compute_vertex_normals(positions, body.triangles).astype(np.float32)
    mesh = Mesh(positions, normals, positions[:, :2], body.triangles, np.full((2, 2, 3), 90, np.uint8), body.skin)
    count, skin = len(positions[::4]), type(body.skin)(body.skin.joints[::4], body.skin.weights[::4])
    rotations = Rotation.random(count, rng=0).as_quat().astype(np.float32)
    scales = np.tile(np.float32([0.02, 0.014, 0.008]), (count, 1))
    splats = Splats(positions[::4], rotations, scales, np.ones(count, np.float32), normals[::4] / 3 + 0.4, skin)
    return Asset(splats, mesh, Skeleton(JOINT_NAMES, PARENTS, frames))


def play_clip(asset, index=0):
    """The native joints' transforms [F, 4, 4] by name, whatever the rig."""
    clip, skeleton = asset.clips[index], asset.skeleton
    rig, bind = recognise_rig(skeleton), get_native_transforms(skeleton)
    skinning_matrices = joint_to_world_at(skeleton, clip, clip.times) @ np.linalg.inv(skeleton.joint_to_world)
    return {role: skinning_matrices[:, joint] @ bind[role] for joint, role in enumerate(rig.roles)}


@cache
def get_reference_motion():
    """Native transforms [F, 52, 4, 4]: an asymmetric walk, with a waving left arm and a rotating head."""
    walking = add_motions(create_avatar(), ["walk-forward"])
    clip = walking.clips[0]
    local = world_to_local(joint_to_world_at(walking.skeleton, clip, clip.times), PARENTS)
    rise = np.sin(np.linspace(0, np.pi, len(clip)))[:, None]
    for name, vector in (("LeftArm", (0, -0.4, 1.2)), ("LeftForeArm", (0, -1.2, 0)), ("Head", (0, 0.5, 0))):
        local[:, JOINT_INDEX[name], :3, :3] @= Rotation.from_rotvec(rise * vector).as_matrix()
    return local_to_world(local, PARENTS)


def create_frames(frame_count=4, forearm_scale=1.0, **degrees):
    """Native transforms [F, 52, 4, 4] of a held pose, given as XYZ Euler angles by joint name."""
    local = world_to_local(pose_joints(create_avatar().skeleton.joint_to_world, create_pose(**degrees)), PARENTS)
    local[[JOINT_INDEX["LeftHand"], JOINT_INDEX["RightHand"]], :3, 3] *= forearm_scale
    return np.tile(local_to_world(local, PARENTS), (frame_count, 1, 1, 1))


def retarget_bvh(text, directory, asset=None):
    (directory / "take.bvh").write_text(text)
    return add_motions(asset or create_avatar(), [directory / "take.bvh"])


def measure_lean(joints, start, end):
    """Degrees [F] between the vertical and the line through two joints."""
    direction = normalise_vectors(joints[end][:, :3, 3] - joints[start][:, :3, 3])
    return np.degrees(np.arccos(np.abs(direction[:, 1])))


def build_names(trunk, limbs, left, right, fingers=None):
    """Names by role. `left` and `right` are formats such as "{}_l"."""
    names = dict(zip(("Hips", "Spine", "Spine1", "Spine2", "Neck", "Head"), trunk.split(","), strict=True))
    parts = ("UpLeg", "Leg", "Foot", "ToeBase", "Shoulder", "Arm", "ForeArm", "Hand")
    limb_names = dict(zip(parts, limbs.split(","), strict=True))
    for finger, name in zip(("Thumb", "Index", "Middle", "Ring", "Pinky"), fingers or (), strict=False):
        limb_names |= {f"Hand{finger}{n}": name.format(n) for n in (1, 2, 3)}
    for side, style in (("Left", left), ("Right", right)):
        names |= {side + part: style.format(name) for part, name in limb_names.items() if name}
    return {role: name for role, name in names.items() if name}


@dataclass(frozen=True)
class Style:
    names: dict
    rest: str = "t"  # t, a, hanging, or folded (every bone along its own X)
    unit: float = 100
    z_up: bool = False
    order: str = "ZXY"
    six_channels: bool = False
    root: str = ""  # a fixed joint above the hips
    twists: bool = False  # an extra joint halfway along each limb bone
    heading: float = 0
    extras: tuple = ()  # joints beside the hips


FINGERS = ["Thumb{}", "Index{}", "Mid{}", "Ring{}", "Pinky{}"]
STYLES = {
    "mixamo": Style({role: f"mixamorig:{role}" for role in JOINT_NAMES}),
    "lafan": Style({role: role.replace("Base", "") for role in BODY}, rest="folded", order="ZYX", heading=90),
    "bandai": Style(
        build_names(
            "Hips,Spine,,Chest,Neck,Head", "UpperLeg,LowerLeg,Foot,Toes,Shoulder,UpperArm,LowerArm,Hand", "{}_L", "{}_R"
        ),
        rest="folded",
        six_channels=True,
        root="joint_Root",
    ),
    "unreal": Style(
        dict(zip(RIGS["unreal"].roles[1:], RIGS["unreal"].joint_names[1:], strict=True)),
        rest="a",
        z_up=True,
        root="root",
        extras=("ik_foot_l", "ik_foot_r", "ik_hand_l", "hand_r_target"),
    ),
    "xsens": Style(
        build_names(
            "Hips,Chest,Chest2,Chest4,Neck,Head", "Hip,Knee,Ankle,Toe,Collar,Shoulder,Elbow,Wrist", "Left{}", "Right{}"
        ),
        order="YXZ",
        heading=180,
    ),
    "biovision": Style(
        build_names("Hips,Chest,,,Neck,Head", "UpLeg,LowLeg,Foot,,Collar,UpArm,LowArm,Hand", "Left{}", "Right{}"),
        rest="hanging",
        unit=39.37,
    ),
    "rokoko": Style(
        build_names(
            "Hips,Spine1,Spine2,Spine4,Neck,Head",
            "Thigh,Shin,Foot,Toe,Shoulder,Arm,ForeArm,Hand",
            "Left{}",
            "Right{}",
            [f"Finger{finger}Part{{}}" for finger in range(1, 6)],
        ),
        six_channels=True,
        root="Root",
    ),
    "daz": Style(
        build_names(
            "hip,abdomen,abdomen2,chest,neck,head",
            "Thigh,Shin,Foot,Toe,Collar,Shldr,ForeArm,Hand",
            "l{}",
            "r{}",
            FINGERS,
        ),
        rest="a",
        twists=True,
    ),
    "biped": Style(
        build_names(
            "Bip01 Pelvis,Bip01 Spine,Bip01 Spine1,Bip01 Spine2,Bip01 Neck,Bip01 Head",
            "Thigh,Calf,Foot,Toe0,Clavicle,UpperArm,Forearm,Hand",
            "Bip01 L {}",
            "Bip01 R {}",
            [f"Finger{finger}{{}}" for finger in range(5)],
        ),
        rest="folded",
        z_up=True,
    ),
    "vroid": Style(
        build_names(
            ",".join(f"J_Bip_C_{name}" for name in ("Hips", "Spine", "Chest", "UpperChest", "Neck", "Head")),
            "UpperLeg,LowerLeg,Foot,ToeBase,Shoulder,UpperArm,LowerArm,Hand",
            "J_Bip_L_{}",
            "J_Bip_R_{}",
            ["Thumb{}", "Index{}", "Middle{}", "Ring{}", "Little{}"],
        ),
        unit=1,
    ),
    "acclaim": Style(
        build_names(
            "root,lowerback,upperback,thorax,lowerneck,head",
            "femur,tibia,foot,toes,clavicle,humerus,radius,wrist",
            "l{}",
            "r{}",
        ),
        unit=17.7,
    ),
    "smpl": Style({role: SMPL_NAMES[role] for role in JOINT_NAMES}, unit=1, z_up=True, order="XYZ"),
}


def _compute_rest_axes(style, t_joints):
    """Each native frame [52, 3, 3] in the file's rest pose, in which the file's own frames are the world's."""
    pose = get_t_pose()
    for side, sign in (("Left", -1), ("Right", 1)):
        degrees = {"a": 50, "hanging": 90}.get(style.rest, 0)
        pose[JOINT_INDEX[f"{side}Arm"]] = Rotation.from_euler("z", sign * degrees, degrees=True).as_matrix()
        if style.rest == "a":
            pose[JOINT_INDEX[f"{side}ForeArm"]] = Rotation.from_euler("y", sign * 30, degrees=True).as_matrix()
    axes = local_to_world(pose, PARENTS)
    for joint in range(len(PARENTS)) if style.rest == "folded" else ():
        children = np.flatnonzero(joint == PARENTS)
        bone = t_joints[children[0]] - t_joints[joint] if len(children) == 1 else None
        if bone is None:
            bone = (
                (0, 1, 0)
                if JOINT_NAMES[joint] in ("Hips", "Spine2", "Head")
                else t_joints[joint] - t_joints[PARENTS[joint]]
            )
        axes[joint] = Rotation.align_vectors([(1, 0, 0), (0, 1, 0)], [bone, (0, 0.01, 1)], [np.inf, 1])[0].as_matrix()
    return axes


def format_bvh(style, frames=None):
    frames = get_reference_motion() if frames is None else frames
    t_joints = pose_joints(create_avatar().skeleton.joint_to_world, get_t_pose())[:, :3, 3]
    to_file = Rotation.from_euler("yx", (style.heading, 90 * style.z_up), degrees=True).as_matrix()
    rest_axes = _compute_rest_axes(style, t_joints)
    if style.rest == "a" and style.z_up:  # the other Z-up styles lie down at rest
        rest_axes = to_file @ rest_axes
    world = frames.copy()
    world[..., :3, :3] = to_file @ frames[..., :3, :3] @ rest_axes.mT
    world[..., :3, 3] = style.unit * frames[..., :3, 3] @ to_file.T
    origin, columns = np.tile(np.eye(4), (len(frames), 1, 1)), []

    def format_joint(name, transforms, parent, children):
        local = np.linalg.inv(parent) @ transforms if parent is not None else transforms
        channels = [f"{axis}rotation" for axis in style.order]
        if parent is None or style.six_channels:
            channels = ["Xposition", "Yposition", "Zposition", *channels]
            columns.append(local[:, :3, 3])
        columns.append(
            Rotation.from_matrix(local[:, :3, :3]).as_euler(style.order, degrees=True, suppress_warnings=True)
        )
        head = [
            f"{'ROOT' if parent is None else 'JOINT'} {name}",
            "{",
            "OFFSET {:.6f} {:.6f} {:.6f}".format(*local[0, :3, 3]),
        ]
        body_lines = [line for child in children for line in child(transforms)] or [
            "End Site",
            "{",
            "OFFSET 0 0 0",
            "}",
        ]
        return [*head, f"CHANNELS {len(channels)} {' '.join(channels)}", *(f"\t{line}" for line in body_lines), "}"]

    def find_children(joint):
        children = []
        for child in np.flatnonzero(joint == PARENTS):
            children += [child] if JOINT_NAMES[child] in style.names else find_children(child)
        return children

    def create_formatter(joint):
        name, children = style.names[JOINT_NAMES[joint]], [create_formatter(child) for child in find_children(joint)]
        if style.twists and JOINT_NAMES[joint].endswith(("Arm", "UpLeg")):
            halfway, inner = world[:, joint].copy(), children
            halfway[:, :3, 3] = (halfway[:, :3, 3] + world[:, find_children(joint)[0], :3, 3]) / 2
            children = [lambda parent: format_joint(f"{name}Twist", halfway, parent, inner)]
        return lambda parent: format_joint(name, world[:, joint], parent, children)

    extras = [lambda parent, name=name: format_joint(name, origin, parent, []) for name in style.extras]
    if style.root:
        find_target_joint = origin if style.six_channels else origin.copy()
        if not style.six_channels:
            find_target_joint[:, :3, 3] = world[:, 0, :3, 3]
        lines = format_joint(style.root, find_target_joint, None, [*extras, create_formatter(0)])
    else:
        lines = create_formatter(0)(None)
    rows = [" ".join(f"{value:.5f}" for value in row) for row in np.hstack(columns)]
    return "\n".join(["HIERARCHY", *lines, "MOTION", f"Frames: {len(rows)}", "Frame Time: 0.033333", *rows, ""])
