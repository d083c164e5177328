"""The geometry stage's output."""

from dataclasses import dataclass

from toolkit.pipeline.geometry.clothing import MaterialWeights
from toolkit.pipeline.geometry.garment import Garment
from toolkit.pipeline.geometry.surface import Surface


@dataclass(frozen=True)
class AvatarGeometry:
    """Two shapes of one mesh, both in the A-pose on the fit's skeleton."""

    surface: Surface  # relaxed, for every pose but the photo's
    matched_surface: Surface  # matches the photo's silhouette once posed
    material_weights: MaterialWeights
    garments: tuple[Garment, ...]  # from the innermost
