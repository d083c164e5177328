"""Colours the accessories, and the side of a beard that the photo does not show."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from toolkit.geometry.image import sample_linear
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.geometry import AvatarGeometry
from toolkit.pipeline.geometry.glasses import BELOW_EYES
from toolkit.pipeline.geometry.hair_cards import CARD_ROW_COUNT
from toolkit.pipeline.geometry.surface import SubmeshId, Surface
from toolkit.pipeline.preprocess.observation import Layer, Observation
from toolkit.pipeline.texture.texels import Texels

# The layers whose nearest texel an accessory takes its colour from. It takes that texel's layer too.
_SOURCE_LAYERS = {
    SubmeshId.HAIR_CARDS: (Layer.HAIR, Layer.BEARD),
    SubmeshId.HAT_BRIM: (Layer.HAT,),
    SubmeshId.SOLES: (Layer.SHOES,),
    SubmeshId.COLLAR: (Layer.OUTER_TOP, Layer.INNER_TOP),
}
_SOURCE_STRIDE = 5
_BRIM_COLOUR_DISTANCE_EDGES_M = (0.0, 0.02)  # from the crown, beyond which a brim has the hat's median colour
_COLLAR_OUTLIER_EDGES = (0.1, 0.25)  # sRGB distance from its median
# Strands. Lengths are fractions of a card's.
_STRANDS_PER_CARD = 4
_ROOT_RANGE = (-0.1, 0.1)
_TIP_RANGE = (0.7, 1)
_TAPER_LENGTH = 0.45
_MAX_HALF_WIDTH = 0.62  # of a strand's spacing, so that the strands merge in the middle of a card
_EDGE_SOFTNESS = 0.15
_STRAND_CONTRAST = 0.08  # standard deviation of log brightness
_BLACK_OFFSET = 0.05
_BEARD_EDGES = (0.3, 0.7)
_BEARD_CONTRAST = 0.12
_FRAME_FRACTION = 0.25  # of the pixels labelled as glasses: those least like the skin


@dataclass(frozen=True)
class TexelChannels:
    colour: np.ndarray  # [N, 3], sRGB in 0..1
    alpha: np.ndarray  # [N]
    layer: np.ndarray  # [N] of Layer
    visibility: np.ndarray  # [N], in 0..1


def paint_accessories(
    geometry: AvatarGeometry, observation: Observation, texels: Texels, channels: TexelChannels, skin_colour: np.ndarray
) -> None:
    """Write the colour, alpha and layer of the accessories and the beard into `channels`."""
    surface = geometry.surface
    _paint_beard(surface.pad_body_values(geometry.material_weights.beard), observation, texels, channels)
    for submesh_id in map(SubmeshId, np.unique(surface.submesh_ids[surface.is_accessory])):
        if not len(indices := texels.find_indices(surface.submesh_ids == submesh_id)):  # in a very small atlas
            continue
        if submesh_id in _SOURCE_LAYERS:
            _copy_nearest_texels(surface, texels, channels, indices, submesh_id)
        else:
            channels.layer[indices] = Layer.GLASSES
            channels.colour[indices] = _estimate_glasses_colour(observation, skin_colour, submesh_id)
        if submesh_id == SubmeshId.HAIR_CARDS:
            _paint_strands(surface, texels, channels, indices)


def _paint_beard(beard: np.ndarray, observation: Observation, texels: Texels, channels: TexelChannels) -> None:
    if not len(indices := texels.find_indices(beard > 0)):
        return
    weights = smoothstep(texels.interpolate_scalar(beard, indices), *_BEARD_EDGES)
    channels.layer[indices[weights > 0.5]] = Layer.BEARD
    colour = np.median(observation.colour[observation.layer == Layer.BEARD], axis=0) / 255
    grain = np.exp(np.random.default_rng(0).normal(0, _BEARD_CONTRAST, (len(indices), 1)))
    weights *= 1 - channels.visibility[indices]
    channels.colour[indices] += weights[:, None] * (colour * grain - channels.colour[indices])


def _copy_nearest_texels(
    surface: Surface, texels: Texels, channels: TexelChannels, indices: np.ndarray, submesh_id: SubmeshId
) -> None:
    is_anchor = np.zeros(len(surface.vertices), bool)
    is_anchor[surface.anchor_indices[surface.submesh_ids == submesh_id]] = True
    sources = texels.find_indices(is_anchor)[::_SOURCE_STRIDE]
    layers = _SOURCE_LAYERS[submesh_id]
    if submesh_id == SubmeshId.COLLAR and Layer.OUTER_TOP in channels.layer[sources]:
        layers = layers[:1]
    if (is_source := np.isin(channels.layer[sources], layers)).any():
        sources = sources[is_source]
    if not len(sources):
        return
    tree = KDTree(texels.interpolate_values(surface.vertices, sources), balanced_tree=False, compact_nodes=False)
    distances, nearest = tree.query(texels.interpolate_values(surface.vertices, indices), eps=0.1)
    colours = channels.colour[sources[nearest]]
    if submesh_id == SubmeshId.HAT_BRIM:
        median = np.median(channels.colour[channels.layer == channels.layer[sources[0]]], axis=0)
        colours += smoothstep(distances, *_BRIM_COLOUR_DISTANCE_EDGES_M)[:, None] * (median - colours)
    elif submesh_id == SubmeshId.SOLES:
        colours[:] = np.median(colours, axis=0)
    elif submesh_id == SubmeshId.COLLAR:  # the shirt's collar often overlaps the jacket's in the photo
        differences = np.median(colours, axis=0) - colours
        colours += smoothstep(np.linalg.norm(differences, axis=1), *_COLLAR_OUTLIER_EDGES)[:, None] * differences
    channels.colour[indices] = colours
    channels.layer[indices] = channels.layer[sources[nearest]]


def _paint_strands(surface: Surface, texels: Texels, channels: TexelChannels, indices: np.ndarray) -> None:
    """Cut each card into strands that taper at both ends, and vary their brightness."""
    first = np.argmax(surface.submesh_ids == SubmeshId.HAIR_CARDS)
    card, row, column = np.unravel_index(
        (np.arange(len(surface.vertices)) - first).clip(0), (1 << 16, CARD_ROW_COUNT, 2)
    )
    coordinates = np.column_stack([(card + 0.001 + 0.998 * column) * _STRANDS_PER_CARD, row / (CARD_ROW_COUNT - 1)])
    across, along = texels.interpolate_values(coordinates, indices).T
    strand = across.astype(int)
    rng = np.random.default_rng(0)
    count = strand.max(initial=0) + 1
    roots, tips = (rng.uniform(low, high, count)[strand] for low, high in (_ROOT_RANGE, _TIP_RANGE))
    half_widths = _MAX_HALF_WIDTH * np.minimum(np.minimum(2 * (along - roots), tips - along) / _TAPER_LENGTH, 1)
    channels.alpha[indices] = smoothstep(half_widths - abs(across - strand - 0.5), -_EDGE_SOFTNESS, _EDGE_SOFTNESS)
    gains = np.exp(rng.normal(0, _STRAND_CONTRAST, count))[strand, None]
    channels.colour[indices] = (channels.colour[indices] + _BLACK_OFFSET) * gains - _BLACK_OFFSET


def _estimate_glasses_colour(observation: Observation, skin_colour: np.ndarray, submesh_id: SubmeshId) -> np.ndarray:
    assert observation.landmarks.face is not None
    if submesh_id == SubmeshId.LENSES:
        return np.median(sample_linear(observation.colour, observation.landmarks.face[BELOW_EYES, :2]), axis=0) / 255
    colours = observation.colour[observation.layer == Layer.GLASSES] / 255
    distances = np.linalg.norm(colours - skin_colour, axis=1)
    return np.median(colours[distances >= np.quantile(distances, 1 - _FRAME_FRACTION)], axis=0)
