"""Correspondences between the photo's landmarks and points of the body."""

from dataclasses import dataclass

import numpy as np

from toolkit.body.model import Body
from toolkit.body.skeleton import JOINT_INDEX, SIDES
from toolkit.pipeline.fit.kinematics import SkinnedPoints
from toolkit.pipeline.preprocess import body_landmarks as lm
from toolkit.pipeline.preprocess.observation import Landmarks

# The left and right landmarks, their joint, the left one's offset from it in the A-pose, and their standard deviation.
# Lengths are in metres. The offsets are robust least-squares fits to the landmarks of synthetic people.
_PAIRED_KEYPOINTS = (
    (lm.EARS, "Head", (0.057, 0.082, 0.049), 0.025),
    (lm.MOUTH, "Head", (0.022, 0.031, 0.108), 0.02),
    (lm.SHOULDERS, "Arm", (-0.013, 0.026, 0.003), 0.016),
    (lm.ELBOWS, "ForeArm", (-0.005, 0.011, 0.016), 0.016),
    (lm.WRISTS, "Hand", (0.003, -0.003, 0.002), 0.013),
    (lm.PINKIES, "HandPinky1", (-0.012, 0.001, 0.026), 0.025),
    (lm.INDEXES, "HandIndex1", (-0.027, 0.002, -0.015), 0.025),
    (lm.HIPS, "UpLeg", (-0.017, -0.016, 0.032), 0.022),
    (lm.KNEES, "Leg", (-0.005, -0.012, 0.004), 0.02),
    (lm.ANKLES, "Foot", (0.001, 0.024, 0.004), 0.015),
    (lm.HEELS, "Foot", (-0.008, -0.038, -0.036), 0.022),
    (lm.TOES, "ToeBase", (-0.008, -0.002, 0.029), 0.017),
)
_NOSE_KEYPOINT = (lm.NOSE, JOINT_INDEX["Head"], (0.0, 0.066, 0.124), 0.015)
KEYPOINT_LANDMARKS = [lm.NOSE, *(index for pair, *_ in _PAIRED_KEYPOINTS for index in pair)]
BODY_KEYPOINT_COUNT = len(KEYPOINT_LANDMARKS)  # these precede the face's and the hands'
_MIN_VISIBILITY = 0.3  # a body landmark's standard deviation is divided by its visibility, down to this
_FINGERS = ("Thumb", "Index", "Middle", "Ring", "Pinky")
_HAND_JOINT_SUFFIXES = ("", *(f"{finger}{segment}" for finger in _FINGERS for segment in (1, 2, 3, 3)))
_FINGERTIP_LENGTH = 0.9  # of the segment before it; fingertips have no joint
_FACE_STRIDE = 6
_FACE_STD_M = 0.006
_HAND_STD_M = 0.012
_DEPTH_STD_FACTOR = 3


@dataclass(frozen=True)
class RelativeDepths:
    """The depths of the face's or a hand's landmarks, which are known up to a common offset."""

    points: SkinnedPoints
    depths_px: np.ndarray  # [N]
    std: float  # metres


@dataclass(frozen=True)
class Keypoints:
    points: SkinnedPoints
    pixels: np.ndarray  # [N, 2]
    stds: np.ndarray  # [N], metres
    relative_depths: list[RelativeDepths]


def match_keypoints(body: Body, landmarks: Landmarks) -> Keypoints:
    """Return the points of `body` that correspond to the body, face and hand `landmarks`."""
    rows = [_NOSE_KEYPOINT]
    for pair, name, (x, y, z), std in _PAIRED_KEYPOINTS:
        for index, side, sign in zip(pair, SIDES, (1, -1), strict=True):
            rows.append((index, JOINT_INDEX[name if name == "Head" else side + name], (sign * x, y, z), std))
    indices, joints, offsets, body_stds = map(np.array, zip(*rows, strict=True))

    details = []
    if landmarks.face is not None:
        sampled = slice(None, None, _FACE_STRIDE)
        face = SkinnedPoints.from_surface(body, body.face_triangle[sampled], body.face_barycentric[sampled])
        details.append((face, landmarks.face[sampled], _FACE_STD_M))
    for side, hand in zip(SIDES, (landmarks.left_hand, landmarks.right_hand), strict=True):
        if hand is not None:
            details.append((_create_hand_points(body, side), hand, _HAND_STD_M))
    body_stds /= landmarks.visibility[indices].clip(_MIN_VISIBILITY)
    return Keypoints(
        SkinnedPoints.from_parts([SkinnedPoints.from_joints(body, joints, offsets), *(each[0] for each in details)]),
        np.concatenate([landmarks.body[indices], *(xyz[:, :2] for _, xyz, _ in details)]),
        np.concatenate([body_stds, *(np.full(len(xyz), std) for _, xyz, std in details)]),
        [RelativeDepths(points, xyz[:, 2], _DEPTH_STD_FACTOR * std) for points, xyz, std in details],
    )


def _create_hand_points(body: Body, side: str) -> SkinnedPoints:
    joints = np.array([JOINT_INDEX[f"{side}Hand{suffix}"] for suffix in _HAND_JOINT_SUFFIXES])
    offsets = np.zeros((len(joints), 3))
    offsets[4::4] = _FINGERTIP_LENGTH * (body.joints[joints[3::4]] - body.joints[joints[2::4]])
    return SkinnedPoints.from_joints(body, joints, offsets)
