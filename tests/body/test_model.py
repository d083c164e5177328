import numpy as np
import trimesh

from exporters.meshes import compute_area_normals
from toolkit.body.model import STATURE, load_body
from toolkit.body.skeleton import JOINT_INDEX, MIRRORED_JOINT_INDICES, get_a_pose, get_t_pose, pose_joints
from toolkit.geometry.raster import rasterise_projected


def sample_shapes():
    return np.random.default_rng(0).normal(size=(5, load_body().shape_count))


def test_every_shape_is_a_closed_symmetric_mesh_of_one_stature():
    body = load_body()
    for shape in sample_shapes():
        vertices = body.compute_vertices(shape)
        mesh = trimesh.Trimesh(vertices, body.triangles, process=False)
        assert mesh.is_watertight and mesh.is_winding_consistent and mesh.euler_number == 2 and mesh.volume > 0.03
        np.testing.assert_allclose(vertices[body.mirror_indices] * (-1, 1, 1), vertices, atol=2e-3)
        np.testing.assert_allclose(mesh.bounds[:, 1], (0, STATURE), atol=5e-3)


def test_mirrored_joint_indices_pair_left_and_right():
    joints = load_body().joints
    assert MIRRORED_JOINT_INDICES[JOINT_INDEX["LeftHandThumb2"]] == JOINT_INDEX["RightHandThumb2"]
    np.testing.assert_allclose(joints[MIRRORED_JOINT_INDICES] * (-1, 1, 1), joints, atol=1e-4)


def test_arms_are_straight_at_45_degrees_in_the_a_pose_and_level_in_the_t_pose():
    arm = [JOINT_INDEX[name] for name in ("LeftArm", "LeftForeArm", "LeftHand")]
    for shape in sample_shapes():
        bind = load_body().compute_bind_transforms(shape)
        np.testing.assert_allclose(pose_joints(bind, get_a_pose()), bind, atol=1e-9)
        for frames, direction in ((bind, (0.5**0.5, -(0.5**0.5), 0)), (pose_joints(bind, get_t_pose()), (1, 0, 0))):
            bones = np.diff(frames[arm, :3, 3], axis=0)
            np.testing.assert_allclose(bones / np.linalg.norm(bones, axis=1, keepdims=True), [direction] * 2, atol=0.01)


def test_the_atlas_has_no_overlaps_and_higher_texel_density_on_the_face():
    body = load_body()
    flat = abs(compute_area_normals(np.pad(body.uvs, ((0, 0), (0, 1))), body.uv_triangles)[:, 2])
    fragments = rasterise_projected(body.uvs * 1024, np.ones(len(body.uvs)), body.uv_triangles, 1024, 1024)
    assert abs(fragments.covered.mean() - flat.sum()) < 1e-3
    density = flat / np.linalg.norm(compute_area_normals(body.vertices, body.triangles), axis=1)
    on_trunk = abs(body.vertices[body.triangles[:, 0]] - (0, 1.1, 0)).max(axis=1) < 0.2
    assert np.median(density[body.face_triangle]) > 2.5 * np.median(density[on_trunk])


def test_eye_sockets_are_closed():
    body = load_body()
    corners = body.vertices[body.triangles[body.face_triangle[[159, 145]], 0]]
    behind_lids = body.vertices - corners.mean(axis=0)
    assert not ((np.hypot(behind_lids[:, 0], behind_lids[:, 1]) < 0.006) & (abs(behind_lids[:, 2] + 0.03) < 0.02)).any()
