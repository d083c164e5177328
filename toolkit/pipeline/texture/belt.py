"""Continues a belt around the waist. It straddles two garments, so neither one's chart has it whole."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.geometry.garment import Edge
from toolkit.pipeline.geometry.projection import SurfaceSamples
from toolkit.pipeline.geometry.surface import Surface
from toolkit.pipeline.preprocess.observation import Layer
from toolkit.pipeline.texture.chart import CELL_SIZE_M, Chart, compare_to_fabric, estimate_dominant_colour
from toolkit.pipeline.texture.garment_texels import GarmentTexels
from toolkit.pipeline.texture.unwrap import unwrap_torso

_LAYERS = (Layer.INNER_TOP, Layer.TROUSERS)
_REACH_M = 0.06  # above and below the boundary
_WIDTH_RANGE_M = (0.015, 0.06)
_EDGE_SOFTNESS_M = 0.002
_COLUMN_RADIUS_M = 0.08  # gives the chart 100 columns
_MIN_CONTRAST = 0.25  # sRGB distance from either fabric
_MAX_COLOUR_SPREAD = 0.55  # within a belt, relative to its distance from the nearer fabric
_MIN_KNOWN_ROW_FRACTION = 0.6  # of a column, for it to count as visible
_MIN_VISIBLE_FRACTION = 0.15  # of the circumference
_MIN_BELTED_FRACTION = 0.65  # of the visible columns; a buckle and loops take the rest


@dataclass(frozen=True)
class Belt:
    indices: np.ndarray  # [N], of the texels near the waist
    weights: np.ndarray  # [N], in 0..1
    colour: np.ndarray  # sRGB [3]

    @classmethod
    def from_samples(
        cls, surface: Surface, joints: np.ndarray, partition: Sequence[GarmentTexels], samples: SurfaceSamples
    ) -> Self | None:
        """Return the band of one colour, unlike either fabric's, that `samples` show where a top meets trousers."""
        regions = [region for region in partition if region.layer in _LAYERS]
        fabrics = [_estimate_colour(samples, region.indices[::16]) for region in regions]
        if len(regions) < len(_LAYERS) or any(fabric is None for fabric in fabrics):
            return None
        outer = regions[-1]
        edge, sign = (Edge.WAIST, -1) if outer.layer == Layer.TROUSERS else (Edge.HEM, 1)
        x, _, z = unwrap_torso(surface.vertices, joints).T
        attributes = np.column_stack([sign * outer.get_edge_distances(surface, edge), x, z])
        subsets = [region.texels.find_indices(abs(attributes[:, 0]) < _REACH_M) for region in regions]
        pairs = list(zip(regions, subsets, strict=True))
        indices = np.concatenate([region.indices[subset] for region, subset in pairs])
        if not len(indices):
            return None
        values = [region.texels.interpolate_values(attributes, subset) for region, subset in pairs]
        heights, x, z = np.concatenate(values).T
        heights = heights.clip(-_REACH_M, _REACH_M)
        weights = samples.visibility[indices] * np.isin(samples.layer[indices], _LAYERS)
        chart = Chart.from_cylinder(heights, np.arctan2(x, z), _COLUMN_RADIUS_M)
        band = _find_band(chart.accumulate_texels(samples.colour[indices], weights), np.array(fabrics))
        if band is None:
            return None
        colour, centres, half_width = band
        columns, rows = chart.pixels.T
        distances = CELL_SIZE_M * (abs(rows - np.interp(columns, np.arange(len(centres)) + 0.5, centres)) - half_width)
        return cls(indices, smoothstep(distances, _EDGE_SOFTNESS_M, -_EDGE_SOFTNESS_M), colour)


def _estimate_colour(samples: SurfaceSamples, indices: np.ndarray) -> np.ndarray | None:
    indices = indices[samples.visibility[indices] > 0]
    return estimate_dominant_colour(samples.colour[indices], samples.visibility[indices]) if len(indices) else None


def _find_band(known: np.ndarray, fabrics: np.ndarray) -> tuple[np.ndarray, np.ndarray, float] | None:
    """Return a belt's colour [3], its central row [W] and its half width in rows, in the chart `known` [H, W, 4]."""
    colours = known[..., :3]
    is_known = known[..., 3] > 0.5
    is_visible = is_known.mean(axis=0) > _MIN_KNOWN_ROW_FRACTION
    is_foreign = is_known & is_visible
    for fabric in fabrics:
        is_foreign &= np.linalg.norm(colours - fabric, axis=2) > _MIN_CONTRAST
        is_foreign &= compare_to_fabric(colours, fabric[None, None])[1] < 0.5
    if is_visible.mean() < _MIN_VISIBLE_FRACTION or not is_foreign.any():
        return None
    colour = np.median(colours[is_foreign], axis=0)
    tolerance = _MAX_COLOUR_SPREAD * np.linalg.norm(fabrics - colour, axis=1).min()
    is_belt = is_foreign & (np.linalg.norm(colours - colour, axis=2) < tolerance)
    widths = is_belt.sum(axis=0)
    columns = np.flatnonzero(widths * CELL_SIZE_M >= _WIDTH_RANGE_M[0])
    if len(columns) < _MIN_BELTED_FRACTION * is_visible.sum():
        return None
    width = float(np.percentile(widths[columns], 75))
    if width * CELL_SIZE_M > _WIDTH_RANGE_M[1]:
        return None
    centres = (np.arange(len(known)) + 0.5) @ is_belt[:, columns] / widths[columns]
    column_count = known.shape[1]
    smooth = np.convolve(np.pad(centres, 2, "edge"), np.ones(5) / 5, "valid")
    return colour, np.interp(np.arange(column_count), columns, smooth, period=column_count), width / 2
