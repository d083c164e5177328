"""The parser network's inputs, in training and in inference. The cues generalise from renders to photos."""

import cv2
import numpy as np

from toolkit.pipeline.preprocess import body_landmarks as lm
from toolkit.pipeline.preprocess.push_pull import fill_push_pull

PERSON_SIZE = 384  # the person's longer side, in the network's pixels
SIZE_MULTIPLE = 32
CUE_CHANNELS = 3
SKELETON_CHANNELS = 12
COLOUR_BINS = 16


def build_parser_inputs(rgb: np.ndarray, matte: np.ndarray, body: np.ndarray) -> dict[str, np.ndarray]:
    """float32 `image` [3, H, W], `cues` [3, H/2, W/2] and `skeleton` [12, H/4, W/4].

    From a uint8 image [H, W, 3], a float32 prior matte [H, W], and body landmarks [33, 2].
    """
    height, width = matte.shape
    half_rgb, half_matte = (cv2.resize(x, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for x in (rgb, matte))
    return {
        "image": rgb.transpose(2, 0, 1).astype(np.float32) / 255,
        "cues": _compute_colour_cues(half_rgb, half_matte),
        "skeleton": _draw_skeleton(body / 4, height // 4, width // 4),
    }


def _compute_colour_cues(rgb: np.ndarray, matte: np.ndarray) -> np.ndarray:
    """The prior matte; how likely each colour is to be the person's; and how far it is from the background nearby."""
    inside = cv2.erode((matte > 0.6).astype(np.uint8), np.ones((3, 3), np.uint8))
    outside = cv2.erode((matte < 0.2).astype(np.uint8), np.ones((7, 7), np.uint8))
    red, green, blue = cv2.split(rgb // (256 // COLOUR_BINS))
    bins = (red.astype(np.int32) * COLOUR_BINS + green) * COLOUR_BINS + blue
    person, background = (
        np.bincount(bins[region > 0], minlength=COLOUR_BINS**3) / max(int(region.sum()), 1) + 1e-4
        for region in (inside, outside)
    )
    difference = cv2.absdiff(rgb.astype(np.float32), fill_push_pull(rgb, outside))
    distance = cv2.transform(difference, np.full((1, 3), 1 / 3))
    return np.stack([matte * 2 - 1, np.log(person / background)[bins] / 4, np.log1p(distance / 3) / 2], dtype="f4")


def _draw_skeleton(body: np.ndarray, height: int, width: int) -> np.ndarray:
    """Head, torso, waist and the span between the legs; then an arm, hand, leg and foot for each side."""
    torso = lm.compute_torso_length(body)
    channels = np.zeros((SKELETON_CHANNELS, height, width), np.uint8)

    def to_fixed_point(points: np.ndarray) -> np.ndarray:
        return np.round((points - 0.5) * 16).clip(-1e6, 1e6).astype(np.int32)

    def draw_line(channel: int, points: np.ndarray, thickness: float, value: int = 255) -> None:
        pixels = max(round(thickness * torso), 1)
        cv2.polylines(channels[channel], [to_fixed_point(points)], False, value, pixels, cv2.LINE_AA, 4)

    def draw_polygon(channel: int, points: np.ndarray, value: int = 255) -> None:
        cv2.fillPoly(channels[channel], [to_fixed_point(points)], value, cv2.LINE_AA, 4)

    draw_line(0, body[lm.EARS], 0.4, 110)
    draw_line(0, body[lm.EYES + lm.MOUTH[::-1] + lm.EYES[:1]], 0.08)
    draw_polygon(1, body[lm.TRUNK_POLYGON], 150)
    draw_line(1, body[lm.SHOULDERS], 0.12)
    draw_polygon(2, body[lm.KNEES + lm.ANKLES[::-1]], 130)
    draw_polygon(2, body[lm.HIPS + lm.KNEES[::-1]])
    draw_line(3, body[lm.HIPS], 0.3)
    for side in (0, 1):
        arm, hand, leg, foot = range(4 + 4 * side, 8 + 4 * side)
        draw_line(arm, body[[lm.SHOULDERS[side], lm.ELBOWS[side]]], 0.12, 160)
        draw_line(arm, body[[lm.ELBOWS[side], lm.WRISTS[side]]], 0.1)
        draw_line(hand, body[[lm.WRISTS[side], lm.PINKIES[side], lm.INDEXES[side], lm.THUMBS[side]]], 0.1)
        draw_line(leg, body[[lm.HIPS[side], lm.KNEES[side]]], 0.16, 160)
        draw_line(leg, body[[lm.KNEES[side], lm.ANKLES[side]]], 0.12)
        draw_line(foot, body[[lm.ANKLES[side], lm.HEELS[side], lm.TOES[side]]], 0.1)
    return channels.astype(np.float32) / 255
