"""The assignment of texels to garments."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from toolkit.pipeline.geometry.garment import Edge, Garment
from toolkit.pipeline.geometry.surface import Surface
from toolkit.pipeline.preprocess.observation import Layer
from toolkit.pipeline.texture.texels import Texels

HEADWEAR = (Layer.HAT, Layer.HEAD_COVERING)
_TRUNCATION_M = -0.001  # a hanging submesh's distances are 0 along its open edges
_MAX_OUTER_DISTANCE_M = 0.05  # a larger one is only known to exceed this


@dataclass(frozen=True)
class GarmentTexels:
    """The texels on which a garment, or the skin, is the outermost layer."""

    garment: Garment | None  # None for the skin
    indices: np.ndarray  # [N], into the atlas's texels
    texels: Texels  # only these
    distances: np.ndarray  # [N], metres to the garment's nearest edge
    outer_distances: np.ndarray  # [N], metres to the nearest garment that is worn over it

    @classmethod
    def from_garments(cls, surface: Surface, garments: Sequence[Garment], texels: Texels) -> list[Self]:
        """Partition `texels`. The skin is first, and garments that are fully covered are omitted."""
        outer_distances = np.ones(len(texels.triangle), np.float32)
        partition = []
        for garment in (*reversed(garments), None):
            field = garment.get_distances(surface) if garment else np.ones(len(surface.vertices))
            nearby = texels.find_indices(field > -_MAX_OUTER_DISTANCE_M)
            nearby = nearby[outer_distances[nearby] > -_TRUNCATION_M]
            distances = texels.interpolate_scalar(field, nearby)
            if (inside := distances >= _TRUNCATION_M).any():
                selected = nearby[inside]
                subset = texels.select_texels(selected)
                partition.append(cls(garment, selected, subset, distances[inside], outer_distances[selected]))
            outer_distances[nearby] = np.minimum(outer_distances[nearby], -distances)
        return partition[::-1]

    @property
    def layer(self) -> Layer:
        return self.garment.layer if self.garment else Layer.SKIN

    def get_edge_distances(self, surface: Surface, edge: Edge) -> np.ndarray:
        """Return signed metres [V] to one of the garment's edges, or 1 if it has no such edge."""
        if self.garment is None or edge not in self.garment.edge_distances:
            return np.ones(len(surface.vertices))
        return self.garment.get_distances(surface, edge)
