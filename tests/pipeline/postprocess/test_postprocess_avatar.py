"""The postprocess stage, on the example."""

import copy
import pickle
from dataclasses import astuple, replace

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tests.pipeline.geometry.helpers import create_orbit_camera, erode_mask
from toolkit.body.skeleton import JOINT_INDEX, get_a_pose
from toolkit.geometry.raster import rasterise_mesh
from toolkit.pipeline.geometry import build_geometry
from toolkit.pipeline.postprocess import postprocess_avatar
from toolkit.pipeline.texture import texture_avatar
from toolkit.splats import render


def test_flexed_knees_and_elbows_have_no_holes_or_spikes(avatar):
    pose = get_a_pose()
    flexion = {"LeftUpLeg": (-70, 0, 0), "LeftLeg": (100, 0, 0), "LeftForeArm": (0, -120, 0), "RightArm": (0, 0, -50)}
    rotations = Rotation.from_rotvec(list(flexion.values()), degrees=True)
    pose[[JOINT_INDEX[name] for name in flexion]] = rotations.as_matrix()
    posed = avatar.postprocessed.at_rest.bind_in_pose(pose).asset
    for camera in map(create_orbit_camera, (0, 60, 150)):
        covered = rasterise_mesh(posed.mesh.positions, posed.mesh.triangles, camera).covered
        alpha = render(posed.splats, camera).alpha
        assert alpha[erode_mask(covered)].min() > 0.9
        assert alpha[cv2.dilate(covered.view(np.uint8), np.ones((7, 7))) == 0].max() < 0.1


def test_stages_give_the_requested_height_and_do_not_modify_their_inputs(observation, fit):
    originals = copy.deepcopy([observation, fit])
    geometry = build_geometry(observation, fit)
    originals.append(copy.deepcopy(geometry))
    coarse = texture_avatar(geometry, observation, fit, splat_count=10_000, seed=0)
    originals.append(copy.deepcopy(coarse))
    heights = postprocess_avatar(coarse, observation, fit, height=1.5).at_rest.asset.mesh.positions[:, 1]
    assert (heights.min(), heights.max()) == pytest.approx((0, 1.5), abs=1e-5)
    for actual, expected in zip((observation, fit, geometry, coarse), originals, strict=True):
        np.testing.assert_equal(astuple(actual), astuple(expected))


def test_deferred_avatar_survives_pickling(avatar):
    result = replace(avatar.postprocessed)
    restored = pickle.loads(pickle.dumps(result))
    np.testing.assert_array_equal(restored.matched.asset.splats.positions, result.matched.asset.splats.positions)
    np.testing.assert_array_equal(restored.matched.asset.splats.colours, result.at_rest.asset.splats.colours)
