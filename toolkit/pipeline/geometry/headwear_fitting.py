"""Finds the boundaries of a hat, and of a headscarf or a raised hood."""

import numpy as np

from toolkit.pipeline.fit import BodyFit
from toolkit.pipeline.geometry.edge_fitting import EdgeChart
from toolkit.pipeline.geometry.garment import Edge, Garment
from toolkit.pipeline.geometry.hat import MIN_HAT_AREA_M2
from toolkit.pipeline.geometry.head_frame import get_skull_centre
from toolkit.pipeline.geometry.label_samples import LabelSamples
from toolkit.pipeline.geometry.regions import get_geodesic_fields
from toolkit.pipeline.geometry.surface import SubmeshId, Surface
from toolkit.pipeline.preprocess.observation import Layer, Observation

_THICKNESS_M = 0.008
_COLUMN_COUNT = 32
_STIFFNESS = 1.0
_BARE_HEAD = (Layer.SKIN, Layer.HAIR, Layer.BEARD, Layer.GLASSES)
# A hat's band, above the skull's centre
_BAND_SLOPE = 0.18  # it descends towards the back
_BAND_RANGE_M = (-0.03, 0.085)
_DEFAULT_BAND_M = 0.015
# The opening around the face, as a radius in the frontal plane
_FACE_CENTRE_M = (0, -0.04, 0)  # from the skull's centre
_FACE_ASPECT = 1.25
_OPENING_RANGE_M = (0.045, 0.09)
_DEFAULT_OPENING_M = 0.062
_OPENING_DEPTH_M = 0.06  # in front of the skull's centre; behind this the radius grows, so the ears are covered
_OPENING_DEPTH_GAIN = 1.0
_HEM_RANGE_M = (0.075, 0.3)  # along the surface, from the head: the neck is always covered
_DEFAULT_HEM_M = 0.1


def fit_headwear(body: Surface, fit: BodyFit, observation: Observation, *, has_hat: bool) -> list[Garment]:
    """Return the head covering and the hat on `body`, or as many of them as the labels show."""
    hair_area, covering_area = (
        np.count_nonzero(observation.layer == each) for each in (Layer.HAIR, Layer.HEAD_COVERING)
    )
    is_covered = covering_area > max(float(hair_area), MIN_HAT_AREA_M2 * fit.px_per_metre**2)
    fitters = [_fit_head_covering] * bool(is_covered) + [_fit_hat] * has_hat
    if not fitters:
        return []
    samples = LabelSamples.from_photo(body, fit, observation)
    return [fit_garment(body, samples, fit) for fit_garment in fitters]


def _fit_hat(body: Surface, samples: LabelSamples, fit: BodyFit) -> Garment:
    """Return the crown of the hat that `samples` of `body` show."""
    x, y, z = (body.vertices - get_skull_centre(fit)).T
    positions = y - _BAND_SLOPE * z - (body.head_weights < 0.5)
    chart = EdgeChart(positions, x, z, _BAND_RANGE_M, _COLUMN_COUNT)
    votes = samples.compute_votes([Layer.HAT], _BARE_HEAD)
    band = chart.fit_closed_edge(samples, votes, _DEFAULT_BAND_M, _STIFFNESS)
    return Garment(Layer.HAT, SubmeshId.BODY, {Edge.HEM: band}, _THICKNESS_M)


def _fit_head_covering(body: Surface, samples: LabelSamples, fit: BodyFit) -> Garment:
    """Return the headscarf or hood that `samples` of `body` show."""
    x, y, z = (body.vertices - get_skull_centre(fit) - _FACE_CENTRE_M).T
    radii = np.hypot(x, y / _FACE_ASPECT) + _OPENING_DEPTH_GAIN * (_OPENING_DEPTH_M - z).clip(0)
    votes = samples.compute_votes([Layer.HEAD_COVERING], _BARE_HEAD)
    face = EdgeChart(radii, x, y, _OPENING_RANGE_M, _COLUMN_COUNT)
    opening = face.fit_closed_edge(samples, votes, _DEFAULT_OPENING_M, _STIFFNESS)
    votes = samples.compute_votes([Layer.HEAD_COVERING], (Layer.SKIN, Layer.INNER_TOP, Layer.OUTER_TOP))
    neck = EdgeChart(get_geodesic_fields()[0], x, z, _HEM_RANGE_M, _COLUMN_COUNT).reverse_positions()
    hem = neck.fit_closed_edge(samples, votes * ~samples.on_arm, -_DEFAULT_HEM_M, _STIFFNESS)
    return Garment(Layer.HEAD_COVERING, SubmeshId.BODY, {Edge.OPENING: opening, Edge.HEM: hem}, _THICKNESS_M)
