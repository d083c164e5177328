from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from toolkit import ToolkitError
from toolkit.body.model import load_body
from toolkit.body.skeleton import JOINT_INDEX, PARENTS
from toolkit.pipeline.fit import fit_body, joint_limits, orient_back_view, orient_front_view
from toolkit.pipeline.fit.kinematics import POSE, SHAPE, PosedBody, SkinnedPoints


def test_jacobian_matches_finite_differences():
    body = load_body()
    rng = np.random.default_rng(0)
    parameters = np.concatenate([rng.normal(0, 0.3, 3 + 156), rng.normal(size=body.shape_count)])
    rigid = np.flatnonzero(body.skin.weights[:, 0] > 0.999)
    points = SkinnedPoints.from_vertices(body, rng.choice(rigid, 60))
    directions = rng.normal(size=(60, 3))
    jacobian = PosedBody(body, parameters).compute_jacobian(points, directions)
    for block in (slice(0, 3), POSE, SHAPE):
        step = np.zeros_like(parameters)
        step[block] = rng.normal(0, 1e-3, len(step[block]))
        ahead, behind = (PosedBody(body, parameters + sign * step).compute_positions(points) for sign in (1, -1))
        np.testing.assert_allclose(jacobian @ step, ((ahead - behind) * directions).sum(axis=1) / 2, atol=1e-5)


def test_a_standing_person_stands_upright_inside_the_matte(fit):
    joints = fit.joint_to_world[:, :3, 3]
    ankles = joints[[JOINT_INDEX["LeftFoot"], JOINT_INDEX["RightFoot"]]].mean(axis=0)
    assert abs(joints[JOINT_INDEX["Neck"], 2] - ankles[2]) < 0.12
    assert joints[JOINT_INDEX["LeftHand"], 0] > 0 > joints[JOINT_INDEX["RightHand"], 0]
    assert fit.scores["body_in_matte"] > 0.97 and fit.joint_to_world[0, 2, 2] > 0.9


def test_joints_keep_their_limits(fit):
    frames = fit.joint_to_world[:, :3, :3]
    pose = Rotation.from_matrix(frames[PARENTS[1:]].transpose(0, 2, 1) @ frames[1:]).as_rotvec().ravel()
    assert (pose > joint_limits.MIN_ANGLES[3:] - 0.1).all() and (pose < joint_limits.MAX_ANGLES[3:] + 0.1).all()


def test_focal_length_sets_the_distance(observation, fit):
    focal_px = 2 * fit.camera.focal_px / observation.crop_scale
    further = fit_body(replace(observation, photo_focal_px=focal_px))
    assert further.camera.position[2] == pytest.approx(2 * fit.camera.position[2], rel=0.05)


def test_front_view_detected_as_a_back_view_is_corrected(observation):
    faceless = replace(observation, landmarks=replace(observation.landmarks, face=None))
    back = orient_back_view(faceless)
    assert back.landmarks.body[11, 0] < back.landmarks.body[12, 0]
    with pytest.raises(ToolkitError, match="faces away"):
        orient_front_view(back)
    restored = orient_front_view(replace(back, landmarks=replace(back.landmarks, face=observation.landmarks.face)))
    np.testing.assert_array_equal(restored.landmarks.body, observation.landmarks.body)
    np.testing.assert_array_equal(restored.limb, observation.limb)


def test_scrambled_landmarks_are_rejected(observation):
    body = np.random.default_rng(0).uniform(0, observation.matte.shape[::-1], (33, 2))
    landmarks = replace(observation.landmarks, body=body, face=None, left_hand=None, right_hand=None)
    with pytest.raises(ToolkitError, match="does not fit the photo"):
        fit_body(replace(observation, landmarks=landmarks))
