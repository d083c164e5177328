import numpy as np
import pytest
from scipy.spatial import KDTree

from toolkit import BuildOptions, ToolkitError
from toolkit.body.skeleton import JOINT_INDEX
from toolkit.options import SHAPE_CONTROLS
from toolkit.pipeline.postprocess.proportions import apply_proportions


def measure_distance(asset, first, second):
    positions = asset.skeleton.joint_to_world[:, :3, 3]
    return np.linalg.norm(positions[JOINT_INDEX[first]] - positions[JOINT_INDEX[second]])


def compute_volume(asset):
    return np.linalg.det(asset.mesh.positions[asset.mesh.triangles]).sum() / 6


def test_every_control_adds_volume(avatar):
    volume = compute_volume(avatar.postprocessed.at_rest.asset)
    for control in SHAPE_CONTROLS:
        reshaped = apply_proportions(avatar.postprocessed, {control: 1}, keep_height=False)
        assert compute_volume(reshaped.at_rest.asset) > 1.003 * volume, control


def test_rig_mesh_and_splats_follow_together(avatar):
    original = avatar.postprocessed.at_rest.asset
    result = apply_proportions(avatar.postprocessed, {"leg-length": 2, "weight": 2}, keep_height=False)
    for asset in (result.at_rest.asset, result.in_photo_pose.asset):
        ratio = measure_distance(asset, "LeftLeg", "LeftFoot") / measure_distance(original, "LeftLeg", "LeftFoot")
        assert ratio == pytest.approx(np.exp(0.16), rel=0.01)
        assert asset.mesh.positions[:, 1].min() == pytest.approx(0, abs=1e-4)
        assert np.linalg.det(asset.skeleton.joint_to_world) == pytest.approx(1)
        assert KDTree(asset.mesh.positions).query(asset.splats.positions[::50])[0].max() < 0.06


def test_height_can_be_kept(avatar):
    result = apply_proportions(avatar.postprocessed, {"leg-length": 2}, keep_height=True)
    heights = [np.ptp(each.at_rest.asset.mesh.positions[:, 1]) for each in (result, avatar.postprocessed)]
    assert heights[0] == pytest.approx(heights[1], abs=1e-4)


def test_shape_option_is_parsed_as_users_write_it():
    assert BuildOptions(shape=["Leg_length = 0,5", "weight=-1"]).parse_shape() == {"leg-length": 0.5, "weight": -1}
    assert BuildOptions(shape={"muscle": 1}) == BuildOptions(shape="muscle=1")
    causes = {"girth=1": "one of weight", "weight": "from -2 to 2", "weight=80": "'80'", "weight=nan": "'nan'"}
    for text, cause in causes.items():
        with pytest.raises(ToolkitError, match=cause):
            BuildOptions(shape=text)
