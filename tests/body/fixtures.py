"""Avatars and SMPL-family model files made from the native body, because real model files cannot be redistributed."""

import pickle

import fast_simplification
import numpy as np
from scipy import sparse
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from exporters.asset import Asset, Mesh, Skeleton, Splats
from exporters.meshes import compute_vertex_normals
from exporters.skinning import compute_skinning_matrices, transform_points
from toolkit.body.model import load_body
from toolkit.body.skeleton import JOINT_INDEX, JOINT_NAMES, PARENTS, get_t_pose, pose_joints
from toolkit.geometry.mesh import build_adjacency_matrix

SMPL_PARENTS = [-1, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 9, 9, 12, 13, 14, 16, 17, 18, 19]


def create_pose(**degrees):
    """Native local rotations from XYZ Euler angles by joint name."""
    pose = get_t_pose()
    for name, angles in degrees.items():
        pose[JOINT_INDEX[name]] = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
    return pose


# The left hand presses on the hip and the legs cross, so that limbs touch.
SELF_CONTACT_POSE = create_pose(
    Hips=(0, 25, 0),
    Spine1=(10, 10, 0),
    LeftArm=(0, 0, -86),
    RightArm=(0, 40, 60),
    RightForeArm=(0, 110, 0),
    LeftUpLeg=(-15, 0, -12),
    LeftLeg=(25, 0, 0),
    LeftHandIndex1=(0, 0, -50),
)


def create_avatar(pose, shape=(), points=None, skin=None):
    """The body as a mesh bound in `pose`, with splats on its vertices or on the given A-pose points."""
    body = load_body()
    shape = np.pad(np.array(shape, float), (0, body.shape_count - len(shape)))
    a_to_world, vertices = body.compute_bind_transforms(shape), body.compute_vertices(shape)
    joint_to_world = pose_joints(a_to_world, pose)
    a_to_bind = joint_to_world @ np.linalg.inv(a_to_world)
    if points is None:
        points, skin = vertices, body.skin
    points = transform_points(compute_skinning_matrices(skin, a_to_bind), points).astype(np.float32)
    vertices = transform_points(compute_skinning_matrices(body.skin, a_to_bind), vertices).astype(np.float32)
    grey = np.full((len(points), 3), 0.5, np.float32)
    rotations = np.tile(np.float32([1, 0, 0, 0]), (len(points), 1))
    splats = Splats(points, rotations, grey / 100, grey[:, 0], grey, skin)
    normals = compute_vertex_normals(vertices, body.triangles).astype(np.float32)
    uvs, texture = np.zeros((len(vertices), 2), np.float32), np.zeros((4, 4, 3), np.uint8)
    mesh = Mesh(vertices, normals, uvs, body.triangles, texture, body.skin)
    return Asset(splats, mesh, Skeleton(JOINT_NAMES, PARENTS, joint_to_world))


def apply_pose(asset, local_rotations):
    """The splats' centres and the joints' frames once each joint's local rotation is replaced, as an engine does."""
    skeleton = asset.skeleton
    frames = pose_joints(skeleton.joint_to_world, local_rotations, skeleton.parents)
    maps = compute_skinning_matrices(asset.splats.skin, frames @ np.linalg.inv(skeleton.joint_to_world))
    return transform_points(maps, asset.splats.positions), frames


def create_model_arrays(kind):
    """A model unlike the native body in topology, size, origin, zero pose, joints and weights."""
    body = load_body()
    zero_pose = create_pose(LeftArm=(0, 4, -6), RightArm=(0, -4, 6), LeftUpLeg=(2, 0, -1), RightUpLeg=(2, 0, 1))
    source = create_avatar(zero_pose, (0.5, -0.5))
    vertices, triangles = fast_simplification.simplify(source.mesh.positions, body.triangles, target_count=20000)
    nearest = KDTree(source.mesh.positions).query(vertices)[1]
    a_to_zero = source.skeleton.joint_to_world @ np.linalg.inv(body.compute_bind_transforms(np.zeros(body.shape_count)))
    shapedirs = (compute_skinning_matrices(body.skin, a_to_zero)[:, :, :3] @ body.vertex_basis[:, :, :10])[nearest]

    weights, neighbours = body.skin.to_dense(52)[nearest], build_adjacency_matrix(triangles, len(vertices))
    for _ in range(6):
        weights = (weights + neighbours @ weights) / (1 + neighbours.sum(axis=1))[:, None]
    rise = np.clip((vertices[:, 1] - 1.0) / 0.3, 0, 1)
    moved = 0.6 * rise * weights[:, JOINT_INDEX["Spine1"]]
    weights[:, JOINT_INDEX["Spine1"]] -= moved
    weights[:, JOINT_INDEX["Spine2"]] += moved
    joints = source.skeleton.joint_to_world[:, :3, 3].copy()
    joints[[1, 2]] += [(-0.03, -0.03, 0), (0.03, -0.03, 0)]
    joints[[3, 6, 9], 1] += (0.03, 0.05, -0.02)

    parents = SMPL_PARENTS + [
        wrist if n % 3 == 0 else 21 + 15 * (wrist - 20) + n for wrist in (20, 21) for n in range(15)
    ]
    if kind == "smpl":
        parents, joints = [*SMPL_PARENTS, 20, 21], joints[[*range(22), 25, 40]]
        weights[:, [20, 21]] += np.stack([weights[:, 34:37].sum(1), weights[:, 49:52].sum(1)], axis=1)
        weights = np.column_stack([weights[:, :22], weights[:, 22:34].sum(1), weights[:, 37:49].sum(1)])
    if kind == "smplx":
        parents = [*SMPL_PARENTS, 15, 15, 15, *(parent + 3 * (parent > 21) for parent in parents[22:])]
        face = joints[15] + np.array([(0, 0, 0.02), (0.03, 0.05, 0.07), (-0.03, 0.05, 0.07)])
        jaw = weights[:, 15] * ((vertices[:, 1] < face[0, 1]) & (vertices[:, 2] > face[0, 2]))
        weights[:, 15] -= jaw
        joints = np.insert(joints, 22, face, axis=0)
        weights = np.column_stack([weights[:, :22], jaw, 0 * jaw, 0 * jaw, weights[:, 22:]])

    regressor = np.zeros((len(joints), len(vertices)))
    for row, joint, around in zip(regressor, joints, KDTree(vertices).query(joints, 300)[1], strict=True):
        row[around] = np.linalg.pinv(np.vstack([vertices[around].T, np.ones(300)])) @ np.append(joint, 1)
    return {
        "v_template": 1.04 * vertices - (0, 1.2, 0),
        "f": triangles.astype(np.uint32),
        "shapedirs": np.dstack([shapedirs, 0 * shapedirs]) if kind == "smplx" else shapedirs,
        "posedirs": np.zeros((len(vertices), 3, 9 * (len(joints) - 1)), np.float16),
        "J_regressor": regressor,
        "kintree_table": np.array([parents, range(len(parents))]).astype(np.uint32),
        "weights": weights,
        "lmk_faces_idx": np.arange(51),
        "lmk_bary_coords": np.full((51, 3), 1 / 3),
        **{f"hands_components{side}": np.eye(45) for side in "lr"},
        **{f"hands_mean{side}": np.zeros(45) for side in "lr"},
    }


def write_model(kind, directory):
    """SMPL as a pickle with a sparse regressor and the others as .npz, which is how each is published."""
    arrays = create_model_arrays(kind)
    path = directory / (f"{kind}.pkl" if kind == "smpl" else f"{kind}.npz")
    if kind == "smpl":
        path.write_bytes(pickle.dumps(arrays | {"J_regressor": sparse.csc_matrix(arrays["J_regressor"])}))
    else:
        np.savez(path, **arrays, joint2num=np.array({"Pelvis": 0}, object))
    return path
