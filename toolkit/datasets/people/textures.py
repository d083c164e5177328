"""Photographed fabrics, panoramas and the normal maps of real garments."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

import cv2
import numpy as np
from PIL import Image

from toolkit.datasets.sampling import RandomSampler
from toolkit.datasets.split import is_held_out

NORMAL_MAP_Y_SIGN = -1  # the green channel points up the image, against v


@dataclass(frozen=True)
class TextureLibrary:
    fabrics: list[Path]
    panoramas: list[Path]
    garment_normal_maps: list[Path]

    @classmethod
    def from_directory(cls, data_directory: Path) -> Self:
        normal_maps = sorted(data_directory.glob("rocketbox/normals/*_body.webp"))
        return cls(
            sorted(data_directory.glob("fabrics/*.webp")),
            sorted(data_directory.glob("panoramas/*.webp")),
            [path for path in normal_maps if not is_held_out(Path(path.stem))],
        )


@cache
def read_rgb(path: Path) -> np.ndarray:
    return np.asarray(Image.open(path).convert("RGB"))


def sample_crop(paths: list[Path], size: tuple[int, int], rng: RandomSampler) -> np.ndarray:
    """Return a random crop of one of the images, resized to `size` (width, height): float32 sRGB in 0..1."""
    image = read_rgb(rng.sample_item(paths))
    extent = np.array(size) * (image.shape[1::-1] / np.array(size)).min() * rng.uniform(0.45, 1)
    left, top = (rng.random(2) * (image.shape[1::-1] - extent)).astype(int)
    crop = image[top : top + int(extent[1]), left : left + int(extent[0])]
    return cv2.resize(crop, size, interpolation=cv2.INTER_CUBIC) * np.float32(1 / 255)
