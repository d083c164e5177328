"""The ONNX models and their decoding. The expected values are outputs of the mediapipe 0.10.14 package."""

import numpy as np
from numpy.testing import assert_allclose

from toolkit.pipeline.preprocess.detectors import merge_overlapping_boxes
from toolkit.pipeline.preprocess.face import detect_face
from toolkit.pipeline.preprocess.hands import detect_hands
from toolkit.pipeline.preprocess.pose import detect_pose

TOLERANCE_PX = 0.3  # each model's crop follows the previous model's output, and is rounded to 8 bits


def test_landmarks_of_the_example_match_mediapipe(photo):
    rgb = np.asarray(photo)
    landmarks, matte = detect_pose(rgb)
    expected_body = [(383.03, 130.24), (485.73, 248.92), (203.45, 524.99), (438.06, 539.29), (303.18, 1000.54)]
    assert_allclose(landmarks.body[[0, 11, 16, 23, 28]], expected_body, atol=TOLERANCE_PX)
    expected_metres = [(0.0056, -0.6195, -0.2463), (-0.2939, -0.0084, -0.0835)]
    assert_allclose(landmarks.body_metres[[0, 16]], expected_metres, atol=0.002)
    assert_allclose(matte.sum(), 214481, rtol=0.001)

    # The nose, then a point of each attention crop: the lips and both eyes.
    expected_face = [(384.96, 137.72, -18.73), (384.6, 151.49, -3.45), (363.78, 108.64, -2.03), (404.21, 109.04, -0.83)]
    assert_allclose(detect_face(rgb, landmarks.body)[[1, 13, 159, 386]], expected_face, atol=TOLERANCE_PX)

    index_fingertips = [hand[8] for hand in detect_hands(rgb, landmarks.body, matte)]
    assert_allclose(index_fingertips, [(565.05, 629.36, -13.47), (203.45, 630.7, -8.3)], atol=TOLERANCE_PX)


def test_overlapping_boxes_are_averaged_by_score():
    boxes = np.array([[(10, 10), (8, 8)], [(50, 10), (8, 8)], [(12, 10), (8, 8)]], float)
    merged = merge_overlapping_boxes(boxes, np.array([0.6, 0.7, 0.9]))
    assert_allclose(merged, [[(11.2, 10), (8, 8)], [(50, 10), (8, 8)]])
