"""Scores the estimated matte against a photo's own alpha channel, with the person composited over backgrounds."""

import tempfile
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from toolkit.errors import ToolkitError
from toolkit.evaluate.images import compute_iou
from toolkit.pipeline.preprocess import preprocess_photo, write_corrections
from toolkit.pipeline.preprocess.photo import read_photo

JPEG_QUALITY = 90
LEAF_COUNT = 1500
MIN_LEAF_RADIUS = 0.012  # as a fraction of the longer side
MIN_TO_MAX_LEAF_AREA = 0.002


def score_matte(photo_path: Path) -> dict[str, float]:
    """Return the IoU in the photo's own pixels, over white and over clutter. Raises ToolkitError without alpha."""
    photo = read_photo(photo_path)
    pixels = photo.create_crop(np.zeros(2), np.array(photo.image.size), 1.0)
    if pixels.alpha is None:
        raise ToolkitError(f"{photo_path} has no alpha channel to score a matte against")
    backgrounds = {"iou_white": np.full_like(pixels.rgb, 255), "iou_cluttered": draw_dead_leaves(*photo.image.size)}
    scores = {}
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        for key, background in backgrounds.items():
            composite = cv2.blendLinear(pixels.rgb, background, pixels.alpha, 1 - pixels.alpha)
            Image.fromarray(composite).save(directory / "composite.jpg", quality=JPEG_QUALITY)
            write_corrections(preprocess_photo(directory / "composite.jpg"), directory)
            with Image.open(directory / "matte.png") as matte:
                scores[key] = compute_iou(np.asarray(matte) >= 128, pixels.alpha >= 0.5)
    return scores


def draw_dead_leaves(width: int, height: int) -> np.ndarray:
    """Return uint8 [H, W, 3] of the dead-leaves model of clutter: overlapping discs with power-law radii."""
    rng = np.random.default_rng((width, height))
    image = np.full((height, width, 3), 128, np.uint8)
    radii = max(width, height) * MIN_LEAF_RADIUS / np.sqrt(rng.uniform(MIN_TO_MAX_LEAF_AREA, 1, LEAF_COUNT))
    for radius in radii:
        centre = rng.integers((width, height)).tolist()
        colour = (rng.uniform(20, 235) + rng.normal(0, 35, 3)).clip(0, 255).tolist()
        cv2.circle(image, centre, round(radius), colour, -1, cv2.LINE_AA)
    return cv2.convertScaleAbs(image + rng.normal(0, 3, image.shape))
