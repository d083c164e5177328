"""Runs the geometry stage: clothing offsets, inflation, hanging submeshes, silhouette warp and relaxation."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from exporters.threads import run_concurrently
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.fit import BodyFit
from toolkit.pipeline.fit.silhouette import MatteContour
from toolkit.pipeline.geometry import atlas
from toolkit.pipeline.geometry.avatar_geometry import AvatarGeometry
from toolkit.pipeline.geometry.cape import build_cape, detect_cape
from toolkit.pipeline.geometry.clothing import MaterialWeights, apply_clothing_offsets, estimate_material_weights
from toolkit.pipeline.geometry.details import add_details
from toolkit.pipeline.geometry.garment_fitting import fit_garments
from toolkit.pipeline.geometry.hair_cards import HairVolume
from toolkit.pipeline.geometry.hat import HatOutline
from toolkit.pipeline.geometry.head_frame import unproject_to_head_frame
from toolkit.pipeline.geometry.headwear_fitting import fit_headwear
from toolkit.pipeline.geometry.long_hair import (
    HangingHair,
    build_loose_hair,
    build_ponytail,
)
from toolkit.pipeline.geometry.regions import get_geodesic_fields, get_region_masks
from toolkit.pipeline.geometry.relaxation import relax_surface
from toolkit.pipeline.geometry.shoes import apply_heels, detect_heels
from toolkit.pipeline.geometry.silhouette import (
    clamp_to_matte,
    extract_contour,
    inflate_to_silhouette,
    resolve_arm_penetration,
    warp_to_silhouette,
)
from toolkit.pipeline.geometry.skirt import SkirtShape, build_skirt, measure_skirts
from toolkit.pipeline.geometry.surface import SubmeshId, Surface
from toolkit.pipeline.preprocess.observation import Material, Observation

# Offsets along the body's normals. The limits of cloth, hair and shoes add to the base limit.
_DEFAULT_CLOTH_OFFSET_M = 0.008
_DEFAULT_HAIR_OFFSET_RANGE_M = (0.008, 0.05)
_BASE_OFFSET_LIMIT_M = 0.012
_CLOTH_OFFSET_LIMIT_M = 0.07
_UNDER_CAPE_OFFSET_LIMIT_M = 0.01
_HAIR_OFFSET_LIMIT_M = 0.1
_SHOE_OFFSET_LIMIT_M = 0.003
_SKIN_FALLOFF_M = 0.03
_CLOTH_EXTRA_FALLOFF_M = 0.17
_FIXED_REGION_DAMPING = 0.98  # fraction of the falloff radius removed on the hands, face and exposed ears
_SOLE_DAMPING = 0.9
# Heights above the head joint between which the hair's contour applies to both the scalp and long hair.
_MIN_SCALP_CONTOUR_HEIGHT_M = 0.02
_MAX_LONG_HAIR_CONTOUR_HEIGHT_M = 0.08
# Skirts and long hair are pinned at the top, and long hair also along its front edges.
_PINNED_HEIGHT_M = 0.08
_PINNED_HAIR_DEPTH_M = 0.03
_PINNED_FALLOFF_M = 0.005
_SUBMESH_EXTRA_FALLOFF_M = 0.2
_SUBMESH_OFFSET_LIMIT_M = 0.3
_SKIRT_WARP_TOLERANCE_M = 0.1


def build_geometry(
    observation: Observation, fit: BodyFit, other_photos: Sequence[tuple[Observation, BodyFit]] = ()
) -> AvatarGeometry:
    """Deform the fitted body to the photo's silhouette, and add the cloth, hair and accessories that it shows.

    `other_photos`, from the sides or from behind, add a ponytail that the head hides from the front.
    """
    unclothed = Surface.from_fit(fit)
    hat_outline = HatOutline.from_photo(observation, fit)
    headwear = fit_headwear(unclothed, fit, observation, has_hat=hat_outline is not None)
    materials, contour, _ = run_concurrently(
        partial(estimate_material_weights, unclothed, fit, observation, headwear),
        partial(_extract_contour_without_brim, observation, fit, hat_outline),
        get_geodesic_fields,  # fills its cache
    )
    clothed = apply_clothing_offsets(unclothed, materials, fit)
    if has_heels := detect_heels(observation, fit.px_per_metre):
        clothed = replace(clothed, vertices=apply_heels(clothed.vertices))
    has_cape = detect_cape(clothed, fit, observation)

    on_skirt = contour.material == Material.SKIRT
    on_hair = (contour.material == Material.HAIR) & (not materials.is_head_covered)
    heights = unproject_to_head_frame(contour.pixels, fit)[:, 1]
    hair = None if materials.is_head_covered else HangingHair.from_photo(observation, fit, has_hat=bool(headwear))
    if hair is None and not materials.is_head_covered:
        hair = next(
            filter(None, (HangingHair.from_extra_photo(*each, has_hat=bool(headwear)) for each in other_photos)), None
        )
    volume = HairVolume()
    if not headwear and (hair is None or hair.is_loose):
        volume = HairVolume.from_contour(unclothed, fit, contour.select_points(on_hair))
    body_contour = contour.select_points(~on_skirt & ~(on_hair & (heights < _MIN_SCALP_CONTOUR_HEIGHT_M)))
    body = _inflate_body(clothed, materials, fit, body_contour, volume.thickness, has_cape=has_cape)

    hair_contour = contour.select_points(on_hair & (heights < _MAX_LONG_HAIR_CONTOUR_HEIGHT_M))
    (cloth, skirt_shapes), long_hair = run_concurrently(
        partial(_build_hanging_cloth, body, fit, observation, contour.select_points(on_skirt), has_cape=has_cape),
        partial(_build_hanging_hair, body, hair, fit, hair_contour),
    )
    surface = body
    for part in cloth + long_hair:
        surface = surface.append_submesh(part.fitted, part.region)
    symmetric_vertices = np.concatenate([clothed.vertices, *(part.symmetric.vertices for part in cloth + long_hair)])

    if not cloth:  # what is labelled as a skirt is then a seat or another object
        contour = contour.select_points(~on_skirt)
    matched = warp_to_silhouette(surface, fit, contour, observation.landmarks.face)
    relaxed = relax_surface(matched, symmetric_vertices, materials.exposed_feet, fit)
    for shape in skirt_shapes:
        relaxed = relaxed.replace_submesh(build_skirt(relaxed, shape, fit.bind_to_world[:, :3, 3]))
    if observation.landmarks.face is None:  # no landmarks constrained the warp, so undo it on the face
        face = surface.pad_body_values(get_region_masks().face)[:, None]
        relaxed = relaxed.displace_vertices(face * (symmetric_vertices - relaxed.vertices))
    garments, matched = run_concurrently(
        partial(fit_garments, relaxed, matched, fit, observation),
        partial(resolve_arm_penetration, matched, fit, observation.limb),
    )
    geometry = AvatarGeometry(relaxed, matched, materials, (*garments, *headwear))
    geometry = add_details(geometry, observation, fit, volume, hat_outline, has_heels=has_heels)
    is_clamped = np.isin(geometry.surface.submesh_ids, (SubmeshId.COLLAR, SubmeshId.SOLES))
    return replace(geometry, matched_surface=clamp_to_matte(geometry.matched_surface, fit, contour, is_clamped))


class _HangingPart(NamedTuple):
    symmetric: Surface
    fitted: Surface  # to the silhouette
    region: atlas.AtlasRegion


def _extract_contour_without_brim(observation: Observation, fit: BodyFit, hat: HatOutline | None) -> MatteContour:
    contour = extract_contour(observation, fit)
    if hat is None:
        return contour
    return contour.select_points((contour.material != Material.HAIR) | ~hat.find_brim_points(contour.pixels, fit))


def _build_hanging_cloth(
    body: Surface, fit: BodyFit, observation: Observation, contour: MatteContour, *, has_cape: bool
) -> tuple[list[_HangingPart], list[SkirtShape]]:
    """Return the skirt, coat tail and cape that the photo shows, and the rest shapes of the first two."""
    shapes = measure_skirts(body, fit, observation)
    regions = atlas.HANGING_CLOTH.split_columns(len(shapes) + has_cape)
    parts: list[_HangingPart] = []
    for (photo_shape, _), region in zip(shapes, regions, strict=False):
        beneath = body.append_submesh(parts[0].fitted, region) if parts else body
        skirt = build_skirt(beneath, photo_shape, fit.bind_to_world[:, :3, 3])
        is_outermost = photo_shape is shapes[-1][0]
        parts.append(_HangingPart(skirt, _fit_skirt(skirt, fit, contour) if is_outermost else skirt, region))
    if has_cape:
        cape = build_cape(body, fit, observation)
        parts.append(_HangingPart(cape, cape, regions[-1]))
    return parts, [rest_shape for _, rest_shape in shapes]


def _build_hanging_hair(
    body: Surface, hair: HangingHair | None, fit: BodyFit, contour: MatteContour
) -> list[_HangingPart]:
    if hair is None:
        return []
    mesh = (build_loose_hair if hair.is_loose else build_ponytail)(body, hair, fit)
    return [_HangingPart(mesh, _fit_long_hair(mesh, fit, contour) if hair.is_loose else mesh, atlas.HAIR)]


def _inflate_body(
    body: Surface,
    materials: MaterialWeights,
    fit: BodyFit,
    contour: MatteContour,
    hair_thickness: float,
    *,
    has_cape: bool,
) -> Surface:
    regions = get_region_masks()
    cloth_offsets = _DEFAULT_CLOTH_OFFSET_M * materials.cloth * (1 - materials.exposed_feet)
    hair = np.maximum(materials.hair, materials.hat)
    hair_offset = np.clip(hair_thickness, *_DEFAULT_HAIR_OFFSET_RANGE_M)
    default_offsets = np.maximum(cloth_offsets.clip(0, _BASE_OFFSET_LIMIT_M), hair_offset * hair)

    fixed = np.maximum.reduce([regions.hands, regions.face, regions.ears * (1 - hair)])
    falloff_radii = _SKIN_FALLOFF_M + _CLOTH_EXTRA_FALLOFF_M * np.maximum(materials.cloth, hair)
    falloff_radii = falloff_radii * (1 - _FIXED_REGION_DAMPING * fixed) * (1 - _SOLE_DAMPING * regions.soles)

    cloth_limit = _UNDER_CAPE_OFFSET_LIMIT_M if has_cape else _CLOTH_OFFSET_LIMIT_M
    limits = np.maximum(cloth_limit * materials.cloth * (1 - materials.exposed_feet), _HAIR_OFFSET_LIMIT_M * hair)
    max_offsets = _BASE_OFFSET_LIMIT_M + limits + _SHOE_OFFSET_LIMIT_M * materials.shoes
    return inflate_to_silhouette(body, fit, contour, default_offsets, falloff_radii, max_offsets)


def _fit_skirt(skirt: Surface, fit: BodyFit, contour: MatteContour) -> Surface:
    if not len(contour.pixels):
        return skirt
    mobility = _compute_mobility(skirt)
    skirt = _inflate_submesh(skirt, fit, contour, mobility)
    # A swinging hem moves sideways and up, which offsets along the normals cannot represent.
    warped = warp_to_silhouette(skirt, fit, contour, tolerance=_SKIRT_WARP_TOLERANCE_M)
    return skirt.displace_vertices(mobility[:, None] * (warped.vertices - skirt.vertices))


def _fit_long_hair(hair: Surface, fit: BodyFit, contour: MatteContour) -> Surface:
    if not len(contour.pixels):
        return hair
    z = hair.vertices[:, 2]
    mobility = _compute_mobility(hair) * smoothstep(z.max() - z, 0, _PINNED_HAIR_DEPTH_M)
    return _inflate_submesh(hair, fit, contour, mobility)


def _compute_mobility(submesh: Surface) -> np.ndarray:
    """Return [V]: 0 along the pinned top edge, rising to 1 below it."""
    heights = submesh.vertices[:, 1]
    return smoothstep(heights, heights.max(), heights.max() - _PINNED_HEIGHT_M)


def _inflate_submesh(submesh: Surface, fit: BodyFit, contour: MatteContour, mobility: np.ndarray) -> Surface:
    falloff_radii = _PINNED_FALLOFF_M + _SUBMESH_EXTRA_FALLOFF_M * mobility
    max_offsets = _SUBMESH_OFFSET_LIMIT_M * mobility
    return inflate_to_silhouette(submesh, fit, contour, np.zeros_like(mobility), falloff_radii, max_offsets)
