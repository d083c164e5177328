"""A renderer's output buffers."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

WHITE = (1.0, 1.0, 1.0)


@dataclass(frozen=True)
class Rendering:
    colour: np.ndarray  # float32 [H, W, 3], sRGB, premultiplied by alpha
    alpha: np.ndarray  # float32 [H, W]
    depth: np.ndarray  # float32 [H, W], camera z averaged with the colour's weights; 0 where alpha is 0

    def over(self, background: ArrayLike = WHITE) -> np.ndarray:
        """Return uint8 [H, W, 3] composited over a colour [3] or an image [H, W, 3] in 0..1."""
        image = (1 - self.alpha)[..., None] * np.asarray(background, np.float32)
        image += self.colour
        return _quantise_in_place(image)

    def as_rgba(self) -> np.ndarray:
        """Return uint8 [H, W, 4] with straight alpha, as PNG stores it."""
        return _quantise_in_place(np.dstack([self.colour / np.maximum(self.alpha, 1e-6)[..., None], self.alpha]))


def _quantise_in_place(image: np.ndarray) -> np.ndarray:
    image *= 255
    image += 0.5
    return image.clip(0, 255, out=image).astype(np.uint8)
