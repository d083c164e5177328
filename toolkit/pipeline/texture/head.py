"""Hair and head coverings: a library style in the colour of the little that the photo shows."""

from dataclasses import dataclass

import numpy as np

from toolkit.body.skeleton import JOINT_INDEX
from toolkit.geometry.mesh import build_averaging_matrix
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.geometry.clothing import MaterialWeights
from toolkit.pipeline.geometry.long_hair import compute_hem_distances
from toolkit.pipeline.geometry.projection import SurfaceSamples
from toolkit.pipeline.geometry.regions import get_region_masks
from toolkit.pipeline.geometry.surface import SubmeshId, Surface
from toolkit.pipeline.preprocess.observation import Layer
from toolkit.pipeline.texture import hair_library
from toolkit.pipeline.texture.chart import Chart, estimate_dominant_colour
from toolkit.pipeline.texture.hair_library import HEAD_CENTRE_M, HEAD_RADIUS_M, HairStyle, select_style, to_chart_pixels
from toolkit.pipeline.texture.seams import compute_inlier_weights, extend_colours
from toolkit.pipeline.texture.texels import Texels

_STRIDE = 16  # texels
_MIN_HEAD_WEIGHT = 0.01
_HEAD_WEIGHT_EDGES = (0.2, 0.7)
_MAX_HAIR_DISTANCE = 0.2  # sRGB
_SKIN_MARGIN_EDGES = (-0.06, 0.02)  # sRGB distance to the skin's colour minus that to the hair's
_HIGHLIGHT_TOLERANCE = 2.0  # relative to skin, hair varies this much in brightness
_MIN_VISIBLE_FRACTION = 0.03  # of the hair's texels, for the samples to decide its colour
# Strands. Shading is in log brightness.
_STRAIGHTNESS_EDGES = (0.6, 1.1)  # horizontal over vertical gradient
_MIN_CURLY_VOLUME_M = 0.13
_MAX_TIED_VOLUME_M = 0.112
_WAVY_STRAIGHTNESS = 0.7
_BRIGHTNESS_RANGE = (0.05, 0.7)  # sRGB
_CONTRAST_RANGE = (0.18, 0.1)  # standard deviations at the ends of that range
_CLOTH_CONTRAST = 0.06
_BLACK_OFFSET = 0.06
_RELIEF_M = 0.0005  # per standard deviation of the detail
_MAX_HIGHLIGHT = 1.8  # standard deviations
_SHEEN_SHADING = 0.12
_MEAN_SHADING = -0.14  # offsets the sheen and the skylight, which the visible hair has too
_SHEEN_ARC_M = (0.095, 0.035)  # centre and half width, from the crown
_NAPE_SHADING = -0.16
_NAPE_ARC_EDGES_M = (0.13, 0.22)
_CARD_STRAND_WEIGHT = 0.45  # a hair card has too few texels for more
# Outline
_HAIRLINE_EDGES = (0.2, 0.8)
_HAIRLINE_ROUGHNESS = 0.14  # change of the hair weight per standard deviation of the detail
_NAPE_EDGES_DEG = (105, 130)  # azimuth from the nose, beyond which the style's own hairline applies
_FRINGE_M = 0.02  # mean length that strand tips take off the hem of long hair
_FRINGE_ROUGHNESS = 0.6  # of that length, per standard deviation of the detail
_FRINGE_SOFTNESS_M = 0.004


@dataclass(frozen=True)
class HeadTexels:
    indices: np.ndarray  # [N], of the texels on the head, its hair and the top of the neck
    hair_weights: np.ndarray  # [N], in 0..1; 0 on a head covering, which is a garment
    detail_weights: np.ndarray  # [N], in 0..1, of the strands or a covering's folds
    own_weights: np.ndarray  # [N], in 0..1; 0 where the sample has the colour of a hat or a top, and not the hair's
    colour: np.ndarray  # [N, 3], the hair's sRGB in 0..1, without strands
    shading: np.ndarray  # [N], the change in log brightness that draws the strands
    alpha: np.ndarray  # [N]; below 1 only on long hair
    height: np.ndarray  # [N], metres of relief for the normal map
    style: HairStyle
    style_pixels: np.ndarray  # [N, 2], in the style's chart
    contrast: float  # of the shading, per standard deviation of the chart


def inpaint_head(
    surface: Surface,
    materials: MaterialWeights,
    joints: np.ndarray,
    texels: Texels,
    samples: SurfaceSamples,
    skin_colour: np.ndarray,
    *,
    is_tied: bool = False,
) -> HeadTexels:
    """Predict the hair's texels. `joints` [52, 3] are in the A-pose. Short hair that `is_tied` gets a bun."""
    is_card = surface.submesh_ids == SubmeshId.HAIR_CARDS
    head_weights = surface.head_weights + is_card
    indices = texels.find_indices(head_weights > _MIN_HEAD_WEIGHT)
    texels = texels.select_texels(indices)
    is_long_hair = surface.submesh_ids == SubmeshId.LONG_HAIR
    average = build_averaging_matrix(surface.triangles, len(is_long_hair))
    hair = texels.interpolate_scalar(
        average @ (average @ (surface.pad_body_values(materials.hair) + is_long_hair + is_card))
    )
    local = surface.vertices - joints[JOINT_INDEX["Head"]] - HEAD_CENTRE_M
    points = texels.interpolate_values(local)
    azimuths = np.arctan2(points[:, 0], points[:, 2])
    style_pixels = to_chart_pixels(points)
    arc_lengths = style_pixels[:, 1] * hair_library.CELL_SIZE_M

    is_cloth = materials.is_head_covered
    colours = samples.colour.take(indices, axis=0)
    weights = samples.visibility[indices] * (
        samples.layer[indices] == (Layer.HEAD_COVERING if is_cloth else Layer.HAIR)
    )
    hair_colour = skin_colour if materials.hair_colour is None else materials.hair_colour
    own_weights = np.ones(len(indices), np.float32)
    if not is_cloth:
        own_weights = _reject_clothes(colours, hair_colour, samples)
        weights *= own_weights * _reject_skin(colours, hair_colour, skin_colour)
    if weights.sum() > _MIN_VISIBLE_FRACTION * hair.sum() + 1:
        visible = np.flatnonzero(weights)[::4]
        hair_colour = estimate_dominant_colour(colours[visible], weights[visible])
    base_colours = texels.interpolate_values(
        extend_colours(texels, np.tile(hair_colour, (len(local), 1)), colours, weights, _HIGHLIGHT_TOLERANCE)
    )

    chart = Chart.from_cylinder(arc_lengths, azimuths, HEAD_RADIUS_M)
    straightness = 1.0 if is_cloth else _measure_straightness(chart.accumulate_texels(colours, weights))
    length = float(arc_lengths[(hair > 0.5) & (points[:, 2] < 0)].max(initial=0))
    on_skull = (surface.head_weights > 0.5) & (local[:, 1] > 0.02) & (local[:, 2] < 0)
    volume = float(np.linalg.norm(local[on_skull], axis=1).mean())
    kind = (
        "cloth"
        if is_cloth
        else "long"
        if is_long_hair.any()
        else "tied"
        if is_tied and volume < _MAX_TIED_VOLUME_M
        else "short"
    )
    if kind == "long" and volume < _MIN_CURLY_VOLUME_M:  # strands that run across the chart also look like curls
        straightness = max(straightness, _WAVY_STRAIGHTNESS)
    style = select_style(kind, length, volume, straightness)
    if is_long_hair.any():
        style_pixels = style.stretch_pixels(style_pixels, length)
    detail, coverage = style.sample_chart(style_pixels)

    if kind == "short":
        scalp = texels.interpolate_scalar(surface.pad_body_values(get_region_masks().scalp))
        hair += smoothstep(np.degrees(abs(azimuths)), *_NAPE_EDGES_DEG) * (np.maximum(coverage, hair - scalp) - hair)
    hair = smoothstep(hair + _HAIRLINE_ROUGHNESS * detail * 4 * hair * (1 - hair), *_HAIRLINE_EDGES)
    hair *= smoothstep(texels.interpolate_scalar(head_weights), *_HEAD_WEIGHT_EDGES)
    hair *= texels.interpolate_scalar(1 - surface.pad_body_values(materials.hat)) * (materials.hair_colour is not None)
    contrast = _CLOTH_CONTRAST if is_cloth else float(np.interp(hair_colour.mean(), _BRIGHTNESS_RANGE, _CONTRAST_RANGE))
    shading = contrast * np.minimum(detail, _MAX_HIGHLIGHT) + (not is_cloth) * _compute_sheen(arc_lengths, detail)
    fringe = _FRINGE_M * (1 - _FRINGE_ROUGHNESS * detail).clip(0.1)
    hem_distances = texels.interpolate_scalar(compute_hem_distances(surface))
    alpha = smoothstep(hem_distances - fringe, -_FRINGE_SOFTNESS_M, _FRINGE_SOFTNESS_M)
    return HeadTexels(
        indices,
        hair * (not is_cloth),
        hair * texels.interpolate_scalar(np.where(is_card, _CARD_STRAND_WEIGHT, 1)),
        own_weights,
        base_colours,
        shading,
        alpha,
        _RELIEF_M * detail,
        style,
        style_pixels,
        contrast,
    )


def _reject_skin(colours: np.ndarray, hair_colour: np.ndarray, skin_colour: np.ndarray) -> np.ndarray:
    """Return weights [N]. Cropped hair and the edges of ears are labelled as hair but have the skin's colour."""
    to_hair, to_skin = (
        np.sqrt(np.einsum("nc,nc->n", offsets, offsets)) for offsets in (colours - hair_colour, colours - skin_colour)
    )
    return 0.02 + 0.98 * smoothstep(to_skin - np.minimum(to_hair, _MAX_HAIR_DISTANCE), *_SKIN_MARGIN_EDGES)


def _reject_clothes(colours: np.ndarray, hair_colour: np.ndarray, samples: SurfaceSamples) -> np.ndarray:
    """Return weights [N]. The edge of a hat or of a hood is often labelled as hair."""
    weights = np.ones(len(colours), np.float32)
    outliers = 1 - compute_inlier_weights(colours, hair_colour)
    for layer in (Layer.HAT, Layer.INNER_TOP, Layer.OUTER_TOP):
        indices = _STRIDE * np.flatnonzero((samples.layer[::_STRIDE] == layer) & (samples.visibility[::_STRIDE] > 0.5))
        if len(indices):
            weights *= 1 - outliers * compute_inlier_weights(colours, np.median(samples.colour[indices], axis=0))
    return weights


def _compute_sheen(arc_lengths: np.ndarray, detail: np.ndarray) -> np.ndarray:
    """Return shading [N]: a highlight on the raised strands around the crown, and shade where the skull curves in."""
    centre, half_width = _SHEEN_ARC_M
    highlight = np.exp(-(((arc_lengths - centre) / half_width) ** 2)) * (1 + detail / 2).clip(0)
    start, end = _NAPE_ARC_EDGES_M
    nape = smoothstep(arc_lengths, start, end) * smoothstep(arc_lengths, 2 * end - start, end)
    return _MEAN_SHADING + _SHEEN_SHADING * highlight + _NAPE_SHADING * nape


def _measure_straightness(known: np.ndarray) -> float:
    """Return 0 for curls, which vary in every direction of the chart [H, W, 4], to 1 for strands, which vary across."""
    weights = known[..., 3]
    log_brightness = np.log(known[..., :3].mean(axis=2) + _BLACK_OFFSET)
    across, along = (
        np.sqrt(np.average(np.diff(log_brightness, axis=axis) ** 2, weights=pair_weights + 1e-9))
        for axis, pair_weights in ((1, weights[:, 1:] * weights[:, :-1]), (0, weights[1:] * weights[:-1]))
    )
    return float(smoothstep(np.array([across / (along + 1e-6)]), *_STRAIGHTNESS_EDGES)[0])
