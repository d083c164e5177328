"""The layout of the texture atlas: a unit square, with v running downwards."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

BODY_UV_SCALE = 0.75  # the body model's UVs times this are atlas UVs
ATLAS_MARGIN = 0.004  # inside each region's border, so that filtering does not mix regions


@dataclass(frozen=True)
class AtlasRegion:
    u0: float
    v0: float
    u1: float
    v1: float

    @property
    def inner_size(self) -> np.ndarray:
        """Width and height without the margin."""
        return np.array([self.u1 - self.u0, self.v1 - self.v0]) - 2 * ATLAS_MARGIN

    def to_atlas_uvs(self, uvs: np.ndarray) -> np.ndarray:
        """Map `uvs` [N, 2] from 0..1 into this region."""
        return uvs * self.inner_size + (self.u0 + ATLAS_MARGIN, self.v0 + ATLAS_MARGIN)

    def split_columns(self, count: int) -> list[Self]:
        """Return `count` regions of equal width, from left to right."""
        edges = np.linspace(self.u0, self.u1, count + 1).tolist()
        return [replace(self, u0=edges[index], u1=edges[index + 1]) for index in range(count)]


HAIR = AtlasRegion(BODY_UV_SCALE, 0, 1, 0.36)
HAIR_CARDS = AtlasRegion(BODY_UV_SCALE, 0.36, 1, 0.5)
SOLES = AtlasRegion(BODY_UV_SCALE, 0.5, 1, 0.555)
HAT_BRIM = AtlasRegion(BODY_UV_SCALE, 0.555, 1, 0.605)
COLLAR = AtlasRegion(BODY_UV_SCALE, 0.605, 1, 0.65)
GLASSES = AtlasRegion(BODY_UV_SCALE, 0.65, 0.92, 0.6875)
LENSES = AtlasRegion(0.92, 0.65, 1, 0.6875)
EYES_AND_MOUTH = AtlasRegion(BODY_UV_SCALE, 0.6875, 1, BODY_UV_SCALE)
HANGING_CLOTH = AtlasRegion(0, BODY_UV_SCALE, 1, 1)
