"""Finds the photo samples that do not show their texel's own colour: occluders, shadows, highlights and rim light."""

import numpy as np

from exporters.vectors import normalise_vectors
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.geometry.regions import get_region_masks
from toolkit.pipeline.geometry.surface import Surface
from toolkit.pipeline.preprocess.observation import Layer, Limb, Material
from toolkit.pipeline.texture.chart import compare_to_fabric
from toolkit.pipeline.texture.garment_texels import HEADWEAR, GarmentTexels
from toolkit.pipeline.texture.kernels import blend_colours
from toolkit.pipeline.texture.photo_sampling import OCCLUDING_LAYERS, PhotoSamples
from toolkit.pipeline.texture.seams import diffuse_texel_values

_MAX_EDGE_ERROR_M = 0.04  # of a garment's fitted boundary
_MAX_NECK_HEAD_WEIGHT = 0.4
_BELT_WIDTH_M = 0.05
_MIN_TURNED_FRACTION = 0.2  # of a garment's samples
_SHADOW_BRIGHTNESS = 0.6  # relative to the fabric's
_MIN_SHADOW_FRACTION = 0.4  # of the nearby samples
_SHADOW_RING_COUNT = 2
_MIN_SKIN_HUE_COSINE = 0.99
_MAX_EXCESS_CHROMA = 0.06  # sRGB, over the skin's
_GRAZING_FADE = 0.7
_ROTATED_FADE = 0.65
_SAME_HUE_COSINE_EDGES = (0.97, 0.99)
_HUE_BLACK_OFFSET = 0.1
_HIGHLIGHT_EDGES = (0.12, 0.45)  # sRGB of the darkest channel, over the cheeks'
_HIGHLIGHT_FADE = 0.7
_LIT_SKIN_GAIN = 1.15


def find_occlusions(
    surface: Surface, photos: PhotoSamples, region: GarmentTexels, skin_colour: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return masks [N] of the samples that show something in front of the region, and of those that may."""
    layers = photos.combined.layer[region.indices]
    is_occluded = np.isin(np.arange(len(Layer)), OCCLUDING_LAYERS).take(layers) & (layers != region.layer)
    if region.layer in HEADWEAR:
        return is_occluded, layers != region.layer
    is_suspect = photos.near_occluder[region.indices]
    is_rotated = photos.is_rotated[region.indices]  # the fit of a bent or turned limb is inexact
    if region.garment is None:
        head_weights = region.texels.interpolate_scalar(surface.head_weights)
        on_limb = region.texels.interpolate_scalar(surface.limb_weights[:, Limb.TORSO]) + head_weights == 0
        below_head = head_weights < _MAX_NECK_HEAD_WEIGHT
        is_occluded = (is_occluded & below_head) | (is_rotated & on_limb & (layers != Layer.SKIN))
        is_occluded |= _find_vivid_samples(surface, photos, region, skin_colour)
        is_suspect &= below_head
    elif region.layer != Layer.SHOES:  # a raised foot or an arm, well inside the garment
        is_limb = (layers == Layer.SHOES) | (layers == Layer.SKIN)
        is_suspect |= is_limb & (np.minimum(region.distances, region.outer_distances) > _MAX_EDGE_ERROR_M)
        is_occluded |= is_limb & is_rotated
    return is_occluded, is_occluded | is_suspect


def find_deep_shadows(
    photos: PhotoSamples, region: GarmentTexels, colours: np.ndarray, weights: np.ndarray, fabric_colour: np.ndarray
) -> np.ndarray:
    """Return a mask [N] of broad dark areas that a bent or turned body shows. Near an edge they may be a belt."""
    is_rotated = photos.is_rotated[region.indices] & (region.distances > _BELT_WIDTH_M)
    if is_rotated.sum() < _MIN_TURNED_FRACTION * np.count_nonzero(weights):
        return np.zeros_like(is_rotated)
    is_dark = colours @ np.ones(3, np.float32) < _SHADOW_BRIGHTNESS * fabric_colour.sum()
    dark, total = diffuse_texel_values(
        region.texels, np.column_stack([is_dark * weights, weights]), _SHADOW_RING_COUNT
    ).T
    return is_rotated & (region.texels.interpolate_scalar(dark / total.clip(1e-3)) > _MIN_SHADOW_FRACTION)


def compute_skin_confidence(
    surface: Surface,
    photos: PhotoSamples,
    skin: GarmentTexels,
    direct_shares: np.ndarray,
    colours: np.ndarray,
    predicted: np.ndarray,
) -> np.ndarray:
    """Hair, straps and the face are trusted unless they are stretched. Fingers are too small to align."""
    regions = get_region_masks()
    face, features, hands = (
        skin.texels.interpolate_scalar(surface.pad_body_values(mask))
        for mask in (regions.face, regions.features, regions.hands)
    )
    grazing = photos.grazing[skin.indices]
    is_brighter = (colours - predicted) @ np.ones(3, np.float32) > 0
    face *= 1 - grazing * np.maximum(is_brighter, direct_shares * (1 - features))
    layers = photos.combined.layer[skin.indices]
    # On a bent or turned limb, the edges of clothes land on the skin and the shadows are not the A-pose's.
    head_weights = skin.texels.interpolate_scalar(surface.head_weights)
    directness = (1 - grazing) * (1 - photos.rotation[skin.indices] * (head_weights == 0))
    is_trusted = (layers == Layer.BEARD) | ((layers == Layer.HAIR) & (direct_shares < 0.5))
    is_other = (layers != Layer.SKIN) * np.maximum(directness, is_trusted)
    # A top is a misaligned collar or sleeve if it lands on the jaw's edge, or if another photo puts it on the neck.
    is_other_photo = (photos.front.visibility[skin.indices] < 0.5) & (direct_shares > 0.5)
    is_misaligned = ((head_weights > 0) & is_other_photo) | ((head_weights > 0.5) & (grazing > 0))
    is_misaligned &= photos.combined.material[skin.indices] == Material.TOP
    return np.maximum(np.maximum(direct_shares * directness, face), is_other) * (1 - hands) * ~is_misaligned


def _find_vivid_samples(surface: Surface, photos: PhotoSamples, skin: GarmentTexels, tone: np.ndarray) -> np.ndarray:
    """Return a mask [N] of objects over the arms that are labelled as skin. A tattoo or a watch is duller than skin."""
    indices = skin.texels.find_indices(surface.arm_weights > 0.5)
    colours = photos.combined.colour.take(skin.indices[indices], axis=0)
    is_vivid = np.zeros(len(skin.indices), bool)
    is_vivid[indices] = (normalise_vectors(colours) @ normalise_vectors(tone) < _MIN_SKIN_HUE_COSINE) & (
        np.ptp(colours, axis=1) > np.ptp(tone) + _MAX_EXCESS_CHROMA
    )
    return is_vivid & (photos.combined.layer[skin.indices] == Layer.SKIN)


def compress_face_highlights(
    surface: Surface, photos: PhotoSamples, skin: GarmentTexels, colours: np.ndarray, tone: np.ndarray
) -> np.ndarray:
    """Return `colours` [N, 3] with a turned face's highlights dimmed, since mirroring joins them into a stripe."""
    regions = get_region_masks()
    face = surface.pad_body_values(regions.face * (1 - regions.eyes))
    indices = skin.texels.find_indices(face > 0)
    weights = skin.texels.interpolate_scalar(face, indices) * photos.head_rotation
    weights *= _HIGHLIGHT_FADE * smoothstep(colours[indices].min(axis=1) - tone.min(), *_HIGHLIGHT_EDGES)
    colours = colours.copy()
    blend_colours(colours, _LIT_SKIN_GAIN * tone, weights, indices)
    return colours


def fade_pose_shading(
    photos: PhotoSamples, indices: np.ndarray, colours: np.ndarray, predicted: np.ndarray
) -> np.ndarray:
    """Return factors [N] that fade the stretched samples of cloth, and the shadows of another pose than the A-pose.

    A trim of another colour is kept.
    """
    factors = np.ones(len(indices), np.float32)
    grazing = photos.grazing[indices]
    rotation = photos.rotation[indices]
    subset = np.flatnonzero((grazing + rotation) * photos.combined.visibility[indices])
    colours, predicted = (each.take(subset, axis=0) for each in (colours, predicted))
    hues = (normalise_vectors(each + _HUE_BLACK_OFFSET) for each in (colours, predicted))
    factors[subset] -= np.maximum(
        _GRAZING_FADE * grazing[subset] * compare_to_fabric(colours, predicted)[1],
        _ROTATED_FADE * rotation[subset] * smoothstep(np.einsum("nc,nc->n", *hues), *_SAME_HUE_COSINE_EDGES),
    )
    return factors
