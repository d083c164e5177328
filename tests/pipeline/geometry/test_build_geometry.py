"""The geometry stage, on the example's observation with one garment added at a time."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from exporters.skinning import compute_skinning_matrices, transform_points
from tests.pipeline.geometry.helpers import add_green_polygon
from toolkit.body.skeleton import JOINT_INDEX, get_a_pose, pose_joints
from toolkit.pipeline.geometry import build_geometry
from toolkit.pipeline.geometry.surface import SubmeshId
from toolkit.pipeline.preprocess.observation import Layer, Limb


def test_trousers_and_short_hair_add_no_hanging_submesh(observation, fit):
    surface = build_geometry(observation, fit).surface
    assert (surface.is_body | surface.is_accessory).all()


def test_skirt_stretches_without_tearing_in_a_stride(observation, fit):
    corners = [(-0.17, 1.0, 0), (0.17, 1.0, 0), (0.36, 0.4, 0), (-0.36, 0.4, 0)]
    surface = build_geometry(add_green_polygon(observation, fit, corners, Layer.SKIRT, Limb.TORSO), fit).surface
    on_skirt = surface.submesh_ids == SubmeshId.SKIRT
    hem = surface.vertices[on_skirt & surface.is_hem]
    assert np.median(hem[:, 1]) == pytest.approx(0.42, abs=0.06)
    assert np.ptp(hem[:, 0]) > 0.6 and np.ptp(hem[:, 2]) > 0.4

    stride = get_a_pose()
    thighs = [JOINT_INDEX["LeftUpLeg"], JOINT_INDEX["RightUpLeg"]]
    stride[thighs] = Rotation.from_rotvec([(-0.5, 0, 0), (0.35, 0, 0)]).as_matrix()
    bind_to_posed = pose_joints(fit.bind_to_world, stride) @ np.linalg.inv(fit.bind_to_world)
    posed = transform_points(compute_skinning_matrices(surface.skin, bind_to_posed), surface.vertices)
    edges = surface.triangles[on_skirt[surface.triangles[:, 0]], :2]
    rest_lengths, posed_lengths = (
        np.linalg.norm(np.diff(points[edges], axis=1), axis=2) for points in (surface.vertices, posed)
    )
    assert (posed_lengths / rest_lengths).max() < 2.5


@pytest.mark.parametrize("sides", [(1,), (1, -1)], ids=["tied", "loose"])
def test_long_hair_has_no_coincident_vertices(observation, fit, sides):
    """Exporters weld coincident vertices, which would leave faces that repeat an index."""
    head = fit.joint_to_world[JOINT_INDEX["Head"], :3, 3]
    lock = np.array([(0.06, 0.1, 0), (0.11, 0.1, 0), (0.13, -0.2, 0), (0.06, -0.2, 0)])
    for side in sides:
        observation = add_green_polygon(observation, fit, head + lock * (side, 1, 1), Layer.HAIR, Limb.HEAD)
    geometry = build_geometry(observation, fit)
    for surface in (geometry.surface, geometry.matched_surface):
        hair = surface.vertices[surface.submesh_ids == SubmeshId.LONG_HAIR]
        assert len(hair) and not KDTree(hair).query_pairs(1e-6)


def test_cloth_under_both_arms_adds_a_cape(observation, fit):
    fit = replace(fit, joint_to_world=fit.bind_to_world)  # the example's own arms lie against its sides
    joints = fit.joint_to_world[:, :3, 3]
    hem_height = joints[JOINT_INDEX["Hips"], 1] - 0.1
    outline = joints[[JOINT_INDEX[name] for name in ("LeftHand", "LeftArm", "RightArm", "RightHand")]]
    corners = [*outline, outline[3] * (1, 0, 1) + (0, hem_height, 0), outline[0] * (1, 0, 1) + (0, hem_height, 0)]
    surface = build_geometry(add_green_polygon(observation, fit, corners, Layer.INNER_TOP, Limb.TORSO), fit).surface
    cape = surface.vertices[surface.submesh_ids == SubmeshId.CAPE]
    assert len(cape) and np.ptp(cape[:, 0]) > 0.7
