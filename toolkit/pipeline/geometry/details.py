"""The geometry stage's last step."""

from dataclasses import replace

import numpy as np

from toolkit.pipeline.fit import BodyFit
from toolkit.pipeline.geometry.accessory import attach_accessory
from toolkit.pipeline.geometry.avatar_geometry import AvatarGeometry
from toolkit.pipeline.geometry.beard import compute_beard_displacements
from toolkit.pipeline.geometry.collar import build_collar
from toolkit.pipeline.geometry.garment import Edge
from toolkit.pipeline.geometry.glasses import build_glasses, has_glasses
from toolkit.pipeline.geometry.hair_cards import HairVolume, build_hair_cards, compute_scalp_sink
from toolkit.pipeline.geometry.hat import HatOutline, build_brim
from toolkit.pipeline.geometry.long_hair import (
    attach_hair_roots,
)
from toolkit.pipeline.geometry.regions import get_region_masks
from toolkit.pipeline.geometry.shoes import build_soles
from toolkit.pipeline.preprocess.observation import Layer, Observation

_MIN_BEARD_LOCK_M = 0.012  # a beard that hangs this far has cards


def add_details(
    geometry: AvatarGeometry,
    observation: Observation,
    fit: BodyFit,
    hair_volume: HairVolume,
    hat_outline: HatOutline | None,
    *,
    has_heels: bool,
) -> AvatarGeometry:
    """Add the beard's volume and the accessories, which no silhouette constrains."""
    rest, matched, materials = geometry.surface, geometry.matched_surface, geometry.material_weights
    displacements, beard = compute_beard_displacements(matched, rest.pad_body_values(materials.beard), fit, observation)
    hair = rest.pad_body_values(materials.hair * (1 - get_region_masks().face)) * hair_volume.is_rough
    displacements += compute_scalp_sink(rest, hair, hair_volume)
    materials = replace(materials, beard=beard[rest.is_body])
    rest, matched = (attach_hair_roots(shape.displace_vertices(displacements)) for shape in (rest, matched))

    long_beard = beard * (displacements[:, 1] < -_MIN_BEARD_LOCK_M)
    accessories = [build_hair_cards(rest, np.maximum(hair, long_beard), hair_volume, fit)]
    for garment in geometry.garments:
        if garment.layer == Layer.HAT and hat_outline is not None:
            accessories.append(build_brim(rest, garment, hat_outline, fit))
    tops = [garment for garment in geometry.garments if Edge.NECKLINE in garment.edge_distances]
    if tops and not materials.is_head_covered:
        accessories.append(build_collar(rest, max(tops, key=lambda top: top.layer), fit, observation))
    if not has_heels and materials.shoes.max() > 0.5 and any(each.layer == Layer.SHOES for each in geometry.garments):
        accessories.append(build_soles(rest))
    if has_glasses(observation, fit):
        accessories += build_glasses(rest, observation, fit)
    for accessory in filter(None, accessories):
        rest, matched = attach_accessory(rest, matched, accessory)
    return AvatarGeometry(rest, matched, materials, geometry.garments)
