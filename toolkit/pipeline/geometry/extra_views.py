"""Gives the surface the front-to-back profile that side photos show."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from toolkit.pipeline.fit import BodyFit
from toolkit.pipeline.geometry.avatar_geometry import AvatarGeometry
from toolkit.pipeline.geometry.head_frame import unproject_to_head_frame
from toolkit.pipeline.geometry.regions import get_region_masks
from toolkit.pipeline.geometry.silhouette import extract_contour, warp_to_silhouette
from toolkit.pipeline.preprocess.observation import Material, Observation

_COARSE_TOLERANCE_M = 0.06
_MIN_SCALP_HEIGHT_M = 0.06  # above the head joint


def conform_to_side_views(geometry: AvatarGeometry, views: Sequence[tuple[Observation, BodyFit]]) -> AvatarGeometry:
    """Warp `geometry` onto the silhouettes of `views`, along z only, so that it still matches the front photo."""
    if not views:
        return geometry
    surface = geometry.matched_surface
    warps = []
    for observation, fit in views:
        contour = extract_contour(observation, fit)
        # Hanging hair has its own submesh, and must not attract the neck or a collar.
        is_low = unproject_to_head_frame(contour.pixels, fit)[:, 1] < _MIN_SCALP_HEIGHT_M
        contour = contour.select_points(~(is_low & (contour.material == Material.HAIR)))
        coarse = warp_to_silhouette(surface, fit, contour, tolerance=_COARSE_TOLERANCE_M)
        warps.append(warp_to_silhouette(coarse, fit, contour).vertices)
    displacements = (np.mean(warps, axis=0) - surface.vertices) * (0, 0, 1)
    # The face moves rigidly: a small misalignment would deform a profile.
    face = surface.pad_body_values(get_region_masks().face)
    displacements += face[:, None] * (np.average(displacements, axis=0, weights=face) - displacements)
    return replace(
        geometry,
        surface=geometry.surface.displace_vertices(displacements),
        matched_surface=surface.displace_vertices(displacements),
    )
