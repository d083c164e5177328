"""Runs the parser network: foreground, material and limb, from a photo and its landmarks."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from exporters.threads import run_concurrently
from toolkit.models.onnx_files import run_onnx_file
from toolkit.pipeline.preprocess.body_landmarks import MIRRORED_LANDMARK
from toolkit.pipeline.preprocess.framing import measure_person
from toolkit.pipeline.preprocess.observation import MIRRORED_LIMB_LABELS
from toolkit.pipeline.preprocess.parser_inputs import PERSON_SIZE, SIZE_MULTIPLE, build_parser_inputs
from toolkit.pipeline.preprocess.roi import RotatedRoi

WEIGHTS = Path(__file__).with_name("parser.onnx")
OUTPUT_NAMES = ("foreground", "material", "limb")
# The network's limb channels in a mirror image. Its channels omit the background, label 0.
MIRRORED_LIMBS = MIRRORED_LIMB_LABELS[1:] - 1
MARGIN = 24  # network pixels around the person
MIN_LEAK_LENGTH = 80  # network pixels


@dataclass(frozen=True)
class ParserLogits:
    """Logits in a region of the image. Channel c is label c + 1."""

    roi: RotatedRoi
    foreground: np.ndarray  # float32 [h, w]
    material: np.ndarray  # float32 [h/4, w/4, 7]
    limb: np.ndarray  # float32 [h/4, w/4, 8]

    def compute_matte(self, image_shape: tuple[int, ...]) -> np.ndarray:
        return self.roi.paste_image(1 / (1 + np.exp(-self.foreground.clip(-20, 20))), image_shape)


def parse_person(rgb: np.ndarray, prior: np.ndarray, body: np.ndarray) -> ParserLogits:
    """Parse uint8 `rgb` [H, W, 3] and its mirror image, given a `prior` matte [H, W] and landmarks `body` [33, 2]."""
    roi = _compute_roi(prior, body)
    rgb = roi.crop_image(rgb)
    prior = roi.crop_image(prior, cv2.BORDER_CONSTANT)
    body = roi.from_image(body)
    mirrored_body = body[MIRRORED_LANDMARK] * (-1, 1) + (roi.width, 0)
    direct, mirrored = run_concurrently(
        partial(_run_network, rgb, prior, body),
        partial(_run_network, cv2.flip(rgb, 1), cv2.flip(prior, 1), mirrored_body),
    )
    mirrored[2] = mirrored[2][..., MIRRORED_LIMBS]
    foreground, material, limb = ((a + b[:, ::-1]) / 2 for a, b in zip(direct, mirrored, strict=True))
    return ParserLogits(roi, _remove_leaks(foreground[..., 0], prior), material, limb)


def _run_network(rgb: np.ndarray, prior: np.ndarray, body: np.ndarray) -> list[np.ndarray]:
    outputs = run_onnx_file(WEIGHTS, build_parser_inputs(rgb, prior, body))
    return [outputs[name].transpose(1, 2, 0).copy() for name in OUTPUT_NAMES]


def _remove_leaks(foreground: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Remove foreground outside `prior` that reaches a long stretch of the region's border: it is floor, not a hem."""
    grown = (foreground > 0) & (cv2.dilate(prior, np.ones((7, 7), np.uint8)) < 0.5)
    count, components = cv2.connectedComponents(grown.view(np.uint8))
    inset = MARGIN // 2
    border = np.concatenate(
        [components[inset], components[-inset], components[:, inset], components[:, -inset]]
    ).astype(int)
    is_leak = np.bincount(border, minlength=count) > MIN_LEAK_LENGTH
    is_leak[0] = False
    leaked = cv2.dilate(is_leak[components.astype(int)].view(np.uint8), np.ones((9, 9), np.uint8)) > 0
    return np.where(leaked, np.minimum(foreground, (prior - 0.5) * 16), foreground)


def _compute_roi(prior: np.ndarray, body: np.ndarray) -> RotatedRoi:
    centre, up, extent = measure_person(prior, body)
    pixel_size = extent.max() / PERSON_SIZE
    columns, rows = (np.ceil((extent / pixel_size + 2 * MARGIN) / SIZE_MULTIPLE - 0.25) * SIZE_MULTIPLE).astype(int)
    return RotatedRoi(centre, up * rows * pixel_size / 2, int(columns), int(rows))
