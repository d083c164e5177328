"""Shoes: a sole, an upper and a sock or shaft, each in one colour. A photo shows their sides at a grazing angle."""

import cv2
import numpy as np

from exporters.meshes import compute_vertex_normals
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.geometry.surface import Surface
from toolkit.pipeline.preprocess.observation import Layer, Observation
from toolkit.pipeline.texture.chart import compute_weighted_median
from toolkit.pipeline.texture.kernels import blend_colours
from toolkit.pipeline.texture.seams import extend_colours
from toolkit.pipeline.texture.texels import Texels

_RIM_RANGE_M = (0.005, 0.018)  # above the shoes' lower outline in the photo
_MIN_WEIGHT = 2.0  # texels
_MIN_RIM_PIXELS = 20
_SOLE_HEIGHT_M = 0.024
_TOP_VOTE = 0.1  # relative to the sides'
_TOE_CAP_EDGES_M = (0.03, 0.08)
_SOCK_EDGES_M = (0.05, 0.065)  # above the sole
_WELT_HALF_WIDTH_M = 0.003
_WELT_OPACITY = 0.4
_UNDERSIDE_NORMAL_Y_EDGES = (-0.6, -0.9)
_UNDERSIDE_OPACITY = 0.45
_TREAD_PERIOD_M = 0.018
_TREAD_OPACITY = 0.3
_SHADOW_COLOUR = np.full(3, 0.06)


def estimate_sole_colour(observation: Observation, px_per_metre: float) -> np.ndarray | None:
    """Return the median sRGB [3] just above the shoes' lower outline, or None if the photo does not show it."""
    is_shoe = (observation.layer == Layer.SHOES).view(np.uint8)
    left, top, width, height = cv2.boundingRect(is_shoe)
    near, far = (max(round(distance * px_per_metre), 1) for distance in _RIM_RANGE_M)
    box = np.s_[top : top + height, left : left + width]
    is_person = np.pad(observation.matte[:, box[1]] > 0.5, ((0, far), (0, 0)))[top : top + height + far]
    on_rim = (is_shoe[box] > 0) & is_person[near : near + height] & ~is_person[far:]
    return np.median(observation.colour[box][on_rim], axis=0) / 255 if on_rim.sum() > _MIN_RIM_PIXELS else None


def inpaint_shoes(
    surface: Surface,
    texels: Texels,
    colours: np.ndarray,
    weights: np.ndarray,
    shoe_colour: np.ndarray,
    sole_colour: np.ndarray | None,
) -> np.ndarray:
    """Predict the colours [N, 3] of the shoes' `texels` from their sampled `colours` [N, 3], with `weights` [N]."""
    x, y, z = texels.interpolate_values(surface.vertices).T
    normal_x, normal_y, _ = texels.interpolate_values(compute_vertex_normals(surface.vertices, surface.triangles)).T
    above_sole = y - y.min() - _SOLE_HEIGHT_M
    # The sides show the upper's colour; a toe cap and laces may have others.
    weights = weights * smoothstep(above_sole, 0, _SOLE_HEIGHT_M)
    votes = weights * (_TOP_VOTE + normal_x**2) * smoothstep(z.max() - z, *_TOE_CAP_EDGES_M)
    sock_weights = smoothstep(above_sole, *_SOCK_EDGES_M)
    upper_colour = _estimate_median_colour(colours, votes * (1 - sock_weights), shoe_colour)
    sock_colour = _estimate_median_colour(colours, weights * sock_weights, upper_colour)
    vertex_sock_weights = smoothstep(surface.vertices[:, 1:2] - y.min() - _SOLE_HEIGHT_M, *_SOCK_EDGES_M)
    base = upper_colour + vertex_sock_weights * (sock_colour - upper_colour)
    predicted = texels.interpolate_values(extend_colours(texels, base, colours, weights))
    if sole_colour is not None:
        blend_colours(predicted, sole_colour, smoothstep(above_sole, _WELT_HALF_WIDTH_M, 0))
        blend_colours(predicted, _SHADOW_COLOUR, _WELT_OPACITY * smoothstep(abs(above_sole), _WELT_HALF_WIDTH_M, 0))
    grooves = smoothstep(np.sin(2 * np.pi * (z + abs(abs(x) - np.median(abs(x))) / 2) / _TREAD_PERIOD_M), 0, 0.8)
    underside = smoothstep(normal_y, *_UNDERSIDE_NORMAL_Y_EDGES)
    blend_colours(predicted, _SHADOW_COLOUR, underside * (_UNDERSIDE_OPACITY + _TREAD_OPACITY * grooves))
    return predicted


def _estimate_median_colour(colours: np.ndarray, weights: np.ndarray, default: np.ndarray) -> np.ndarray:
    visible = np.flatnonzero(weights)[::4]
    return compute_weighted_median(colours[visible], weights[visible, None]) if weights.sum() > _MIN_WEIGHT else default
