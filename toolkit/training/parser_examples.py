"""Turns synthetic photos into the parser's training examples, varied until their origin is no help."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import cv2
import numpy as np
from PIL import Image

from toolkit.errors import ToolkitError
from toolkit.pipeline.preprocess import body_landmarks as at
from toolkit.pipeline.preprocess.observation import Limb, Material
from toolkit.pipeline.preprocess.parser import MIRRORED_LIMBS
from toolkit.pipeline.preprocess.parser_inputs import PERSON_SIZE, build_parser_inputs
from toolkit.pipeline.preprocess.photo import BACKGROUND_GREY
from toolkit.pipeline.preprocess.roi import RotatedRoi
from toolkit.training.parser_paint import (
    grade_colours,
    recolour_garments,
    sample_clutter,
    sample_noise_field,
    sample_surface,
)

CROP_WIDTH, CROP_HEIGHT = 192, 320
CUT_OUT_PROBABILITY = 0.22
NEIGHBOUR_PROBABILITY = 0.06
BAG_PROBABILITY = 0.08
FLOOR_PROBABILITY = 0.4


@dataclass(frozen=True)
class Sample:
    rgb: np.ndarray  # uint8 [H, W, 3]
    matte: np.ndarray  # float32 [H, W]
    coarse_matte: np.ndarray  # float32 [H, W], MediaPipe's
    material: np.ndarray  # uint8 [H, W]
    limb: np.ndarray  # uint8 [H, W]
    body: np.ndarray  # [33, 2], MediaPipe's

    @classmethod
    def from_file(cls, labels: Path) -> Self:
        with np.load(labels) as arrays, Image.open(labels.with_suffix(".jpg")) as photo:
            matte, coarse = (arrays[name].astype(np.float32) / 255 for name in ("matte", "coarse_matte"))
            return cls(np.array(photo), matte, coarse, arrays["material"], arrays["limb"], arrays["body"].astype(float))


def sample_files(samples: Path) -> list[Path]:
    files = sorted(samples.glob("[0-9]*.npz"))
    if not files:
        raise ToolkitError(f"no synthetic photos in {samples}")
    return files


def make_example(files: list[Path], rng: np.random.Generator) -> dict[str, np.ndarray]:
    """The network's inputs, and targets: `foreground` [1, H, W], and each label's share of every 4 x 4 cell."""
    sample = _crop_sample(Sample.from_file(files[rng.integers(len(files))]), rng)
    if rng.random() < BAG_PROBABILITY:
        sample = _add_bag(sample, rng)
    rgb = recolour_garments(sample.rgb, sample.material, rng)
    if rng.random() < CUT_OUT_PROBABILITY:
        guess = sample.matte
        rgb = _composite_over(grade_colours(rgb, rng), sample.matte, np.full_like(rgb, BACKGROUND_GREY))
    else:
        guess = _perturb_matte(sample, rng)
        if rng.random() < 0.35:
            rgb = _composite_over(rgb, sample.matte, sample_clutter(rgb, sample.matte, rng))
        if rng.random() < FLOOR_PROBABILITY:
            rgb = _composite_over(sample_surface(rgb.shape, rng), _add_floor(sample, rng) * (1 - sample.matte), rgb)
        if rng.random() < NEIGHBOUR_PROBABILITY:
            other = _crop_sample(Sample.from_file(files[rng.integers(len(files))]), rng)
            shift = np.array([[1, 0, rng.choice((-1, 1)) * rng.uniform(60, 110)], [0, 1, 0]])
            other_rgb, other_matte = (cv2.warpAffine(x, shift, rgb.shape[1::-1]) for x in (other.rgb, other.matte))
            rgb = _composite_over(other_rgb, other_matte * (1 - sample.matte), rgb)
        rgb = grade_colours(rgb, rng)
    targets = {
        "foreground": sample.matte[None],
        "material": _compute_label_fractions(sample.material, len(Material)),
        "limb": _compute_label_fractions(sample.limb, len(Limb)),
    }
    return build_parser_inputs(rgb, guess, _jitter_landmarks(sample.body, rng)) | targets


def _crop_sample(sample: Sample, rng: np.random.Generator) -> Sample:
    if rng.random() < 0.5:
        images = (cv2.flip(image, 1) for image in (sample.rgb, sample.matte, sample.coarse_matte, sample.material))
        limb = np.array([0, *np.add(MIRRORED_LIMBS, 1)], np.uint8)[sample.limb[:, ::-1]]
        rgb, matte, coarse, material = images
        body = sample.body[at.MIRRORED_LANDMARK] * (-1, 1) + (limb.shape[1], 0)
        sample = Sample(rgb, matte, coarse, material, limb, body)
    left, top, width, height = cv2.boundingRect(sample.material)
    pixel_size = max(width, height) / PERSON_SIZE * rng.uniform(0.85, 1.2)
    margin_px = np.abs(np.array([width + 30, height + 30]) - np.array([CROP_WIDTH, CROP_HEIGHT]) * pixel_size) / 2
    centre = (left + width / 2, top + height / 2) + margin_px * np.sin(rng.uniform(-np.pi, np.pi, 2))
    angle = rng.normal(0, 0.6 if rng.random() < 0.15 else 0.08)
    up = np.array([np.sin(angle), -np.cos(angle)]) * pixel_size * CROP_HEIGHT / 2
    window = RotatedRoi(centre, up, CROP_WIDTH, CROP_HEIGHT)

    # A smooth warp bends hems and hair into shapes that the wardrobe lacks. It is too slight to move the landmarks.
    columns, rows = np.meshgrid(*(np.arange(size, dtype=np.float32) + 0.5 for size in (CROP_WIDTH, CROP_HEIGHT)))
    grid = np.dstack([columns, rows]) + sample_noise_field(rows.shape, 28, rng, channels=2) * rng.uniform(0, 3.0)
    lookup = cv2.transform(grid, window.roi_to_image) - 0.5

    def crop_image(image: np.ndarray, method: int = cv2.INTER_LINEAR) -> np.ndarray:
        return cv2.remap(image, lookup, None, method, borderMode=cv2.BORDER_REPLICATE)

    material, limb = (crop_image(image, cv2.INTER_NEAREST) for image in (sample.material, sample.limb))
    body = window.from_image(sample.body)
    return Sample(
        crop_image(sample.rgb), crop_image(sample.matte), crop_image(sample.coarse_matte), material, limb, body
    )


def _add_bag(sample: Sample, rng: np.random.Generator) -> Sample:
    """Hang a soft, lumpy bag from a hand, in front of everything but the arms."""
    torso, hand = at.compute_torso_length(sample.body), sample.body[rng.choice(at.INDEXES)]
    radii = torso * rng.uniform(0.2, 0.42) * np.array([1, rng.uniform(0.8, 1.5)])
    angles = np.linspace(0, 2 * np.pi, 14, endpoint=False)
    rim = np.column_stack([np.cos(angles), np.sin(angles)])
    rim = np.sign(rim) * np.abs(rim) ** rng.uniform(0.4, 1) * rng.normal(1, 0.06, (len(rim), 1))
    bag = np.zeros(sample.limb.shape, np.uint8)
    cv2.fillPoly(bag, [(hand + (rim + np.array([0, 0.95])) * radii).astype(np.int32)], 1)
    bag[(sample.limb >= Limb.LEFT_ARM) & (sample.limb <= Limb.RIGHT_HAND)] = 0
    cover = cv2.GaussianBlur(bag.astype(np.float32), (3, 3), 0.6)
    rgb, matte = _composite_over(sample_surface(bag.shape, rng), cover, sample.rgb), np.maximum(sample.matte, cover)
    material = np.where(bag, np.uint8(Material.CARRIED), sample.material)
    return Sample(rgb, matte, sample.coarse_matte, material, sample.limb * (1 - bag), sample.body)


def _add_floor(sample: Sample, rng: np.random.Generator) -> np.ndarray:
    """The float32 matte of a floor or a rug that starts somewhere below the hips."""
    height, width = sample.matte.shape
    horizon = rng.uniform(min(sample.body[at.HIPS, 1].mean(), height - 60), height - 20)
    across = np.arange(width) - rng.uniform(0, width)
    edge = horizon + rng.normal(0, 0.12) * across + (rng.random() < 0.3) * rng.uniform(0, 1.2) * abs(across)
    return ((np.arange(height)[:, None] - edge) / rng.uniform(1, 6)).clip(0, 1).astype(np.float32)


def _perturb_matte(sample: Sample, rng: np.random.Generator) -> np.ndarray:
    """MediaPipe's matte or an earlier pass's, with the mistakes that they make."""
    shape = sample.matte.shape
    if rng.random() < 0.55:
        guess = sample.coarse_matte
    else:
        blurred = cv2.GaussianBlur(sample.matte, (0, 0), rng.uniform(1, 4))
        wobble = sample_noise_field(shape, rng.uniform(8, 30), rng) * rng.uniform(0.05, 0.25)
        guess = ((blurred - 0.5 + wobble * (blurred > 0.02)) * rng.uniform(1.5, 6) + 0.5).clip(0, 1)
    if rng.random() < 0.35:  # part of a garment, a bag or the hair is missed
        lost = sample.material == rng.choice([Material.HAIR, Material.TOP, Material.SKIRT, Material.CARRIED])
        patch = cv2.dilate(lost.view(np.uint8), np.ones((5, 5), np.uint8)) * (sample_noise_field(shape, 50, rng) > 0.3)
        guess = guess * (1 - cv2.blur(patch.astype(np.float32), (7, 7)))
    if rng.random() < 0.35:  # gaps are closed
        kernel = np.ones((2 * rng.integers(3, 10) + 1,) * 2, np.uint8)
        guess = cv2.blur(cv2.morphologyEx(guess, cv2.MORPH_CLOSE, kernel), (3, 3))
    if rng.random() < 0.15:  # something nearby is taken in
        near = cv2.blur(sample.matte, (31, 31)) > 0.08
        guess = np.maximum(
            guess, cv2.blur((near & (sample_noise_field(shape, 30, rng) > 1)).astype(np.float32), (7, 7))
        )
    return guess.astype(np.float32)


def _jitter_landmarks(body: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    torso = at.compute_torso_length(body)
    body = body + rng.normal(0, 0.015 * torso, body.shape)
    body[at.HIPS] += rng.normal(0, 0.04 * torso, 2)
    return body


def _composite_over(front: np.ndarray, matte: np.ndarray, back: np.ndarray) -> np.ndarray:
    return cv2.blendLinear(front, back, matte, 1 - matte)


def _compute_label_fractions(labels: np.ndarray, count: int) -> np.ndarray:
    """[count - 1, H/4, W/4], leaving out the background."""
    size = labels.shape[1] // 4, labels.shape[0] // 4
    planes = ((labels == label).view(np.uint8) * np.uint8(255) for label in range(1, count))
    return np.stack([cv2.resize(plane, size, interpolation=cv2.INTER_AREA) for plane in planes], dtype="f4") / 255
