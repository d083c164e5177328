import numpy as np
import pytest

from toolkit.pipeline.preprocess import pose
from toolkit.pipeline.preprocess.body_landmarks import HIPS, SHOULDERS
from toolkit.pipeline.preprocess.observation import Landmarks

TORSO_PX = 100


@pytest.mark.parametrize(("widths", "expected"), [((70, 5, 6, 8), 70), ((30, 4, 4, 4), 4)])
def test_averaging_drops_collapsed_shoulders_except_in_a_side_view(monkeypatch, widths, expected):
    remaining = list(widths)

    def estimate_pose(rgb, roi):
        body = np.zeros((33, 2))
        body[SHOULDERS, 0] = np.array([0.5, -0.5]) * remaining.pop()
        body[HIPS, 1] = TORSO_PX
        return pose.PoseEstimate(Landmarks(body, np.ones(33), np.zeros((33, 3))), np.zeros((8, 8)), roi)

    monkeypatch.setattr(pose, "estimate_pose", estimate_pose)
    monkeypatch.setattr(pose, "_estimate_mirrored_pose", estimate_pose)
    result = pose.estimate_pose_with_tta(np.zeros((8, 8, 3), np.uint8), pose.create_body_roi(np.zeros(2), np.ones(2)))
    assert np.ptp(result.landmarks.body[SHOULDERS, 0]) == pytest.approx(expected, abs=8)
