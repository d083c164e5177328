"""A garment layer: its type, and its closed boundary as signed distance fields on the surface."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from toolkit.geometry.raster import interpolate_attributes
from toolkit.pipeline.geometry.surface import SubmeshId, Surface
from toolkit.pipeline.preprocess.observation import Layer

OUTSIDE_DISTANCE_M = -1.0  # on the submeshes that a garment is not part of


class Edge(Enum):
    NECKLINE = auto()
    CUFF = auto()  # also an armhole
    HEM = auto()  # also the end of a trouser leg, the collar of a shoe and the band of a hat
    WAIST = auto()
    OPENING = auto()  # the open front of a jacket or coat, and the edge of a headscarf around the face


@dataclass(frozen=True)
class Garment:
    """One garment on one submesh. It covers the points whose distance to every edge is positive."""

    layer: Layer
    submesh_id: SubmeshId
    edge_distances: dict[Edge, np.ndarray]  # signed metres at the submesh's vertices, also under outer garments
    thickness: float  # metres between its surface and what lies beneath, at its edges

    def get_distances(self, surface: Surface, edge: Edge | None = None) -> np.ndarray:
        """Return signed metres [V] to `edge`, or by default to the nearest edge. They are positive inside."""
        distances = np.full(len(surface.vertices), OUTSIDE_DISTANCE_M)
        fields = list(self.edge_distances.values()) if edge is None else [self.edge_distances[edge]]
        distances[surface.submesh_ids == self.submesh_id] = np.min(fields, axis=0)
        return distances


def classify_points(
    surface: Surface, garments: Sequence[Garment], triangle: np.ndarray, barycentric: np.ndarray
) -> np.ndarray:
    """Return the outermost `Layer`, uint8 [N], at points on `surface`; `SKIN` where no garment covers them.

    `garments` are ordered from the innermost. `triangle` is [N] and `barycentric` is [N, 3].
    """
    layers = np.full(len(triangle), Layer.SKIN, np.uint8)
    for garment in garments:
        distances = garment.get_distances(surface)[:, None]
        layers[interpolate_attributes(surface.triangles, distances, triangle, barycentric)[:, 0] >= 0] = garment.layer
    return layers
