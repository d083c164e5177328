"""Inpaints a garment on one cylindrical chart for each body part that it covers."""

from collections.abc import Iterator

import numpy as np

from toolkit.body.skeleton import SIDES
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.geometry.garment import Edge
from toolkit.pipeline.geometry.surface import SubmeshId, Surface
from toolkit.pipeline.preprocess.observation import Layer, Limb
from toolkit.pipeline.texture.chart import CELL_SIZE_M, Chart
from toolkit.pipeline.texture.detail_library import measure_radius
from toolkit.pipeline.texture.fabric import SUPERSAMPLING, inpaint_fabric
from toolkit.pipeline.texture.garment_texels import HEADWEAR, GarmentTexels
from toolkit.pipeline.texture.kernels import blend_colours
from toolkit.pipeline.texture.unwrap import ARM_JOINTS, LEG_JOINTS, unwrap_limb, unwrap_torso

_PART_SHARPNESS = 6  # exponent of the skin weights
_MIN_PART_WEIGHT = 0.02
_MIN_PART_TEXELS = 16
_RADIUS_STRIDE = 16  # texels
_LEVELLING_EDGES_M = (0.16, 0.04)  # from a hem or a waist, within which a chart's rows follow it


def inpaint_cloth(
    surface: Surface,
    joints: np.ndarray,
    region: GarmentTexels,
    colours: np.ndarray,
    weights: np.ndarray,
    fabric_colour: np.ndarray,
    rng: np.random.Generator,
    expects_pattern: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the predicted colours [N, 3] of the region's texels, and a mask [N] of those with a pattern."""
    assert region.garment is not None
    predicted = np.tile(fabric_colour.astype(np.float32), (len(colours), 1))
    total_weights = np.full(len(colours), 1e-6, np.float32)
    is_patterned = np.zeros(len(colours), bool)
    charts = list(_create_charts(surface, joints, region))
    # The creases of a lap look like a pattern, so the legs decide for the hips.
    is_trousers = region.layer == Layer.TROUSERS
    for limb, indices, chart, part_weights in reversed(charts) if is_trousers else charts:
        image, has_pattern = inpaint_fabric(
            chart.accumulate_texels(colours.take(indices, axis=0), weights[indices] * (part_weights > 0.2)),
            fabric_colour,
            rng,
            has_front=limb == Limb.TORSO and region.layer not in (Layer.SKIRT, *HEADWEAR),
            is_hanging=region.garment.submesh_id != SubmeshId.BODY,
            expects_pattern=expects_pattern,
            allows_pattern=expects_pattern or not (is_trousers and limb == Limb.TORSO),
        )
        is_patterned[indices] = has_pattern
        expects_pattern |= has_pattern
        total_weights[indices] += part_weights
        blend_colours(predicted, chart.sample_image(image), part_weights / total_weights[indices], indices)
    return predicted, is_patterned


def _create_charts(
    surface: Surface, joints: np.ndarray, region: GarmentTexels
) -> Iterator[tuple[Limb, np.ndarray, Chart, np.ndarray]]:
    """Yield each body part of `region`, with indices [N] into the region, their chart and their weights [N]."""
    vertices = surface.vertices
    torso = unwrap_torso(vertices, joints)
    hem_distances, waist_distances = (region.get_edge_distances(surface, edge) for edge in (Edge.HEM, Edge.WAIST))
    assert region.garment is not None
    if region.garment.submesh_id != SubmeshId.BODY:
        lengths = hem_distances + waist_distances
        torso[:, 1] = hem_distances / lengths * lengths.max()
        parts = [(Limb.TORSO, torso, 1.0 * (surface.submesh_ids == region.garment.submesh_id))]
    else:
        # A belt or a ribbed hem follows its edge, which need not be level.
        distances, sign = (waist_distances, -1) if region.layer == Layer.TROUSERS else (hem_distances, 1)
        weights = smoothstep(abs(distances), *_LEVELLING_EDGES_M)
        edge_heights = torso[:, 1] - sign * distances
        torso[:, 1] += weights * (np.average(edge_heights, weights=weights + 1e-9) - edge_heights)
        limbs = surface.limb_weights * surface.is_body[:, None]
        parts = [(Limb.TORSO, torso, limbs[:, Limb.TORSO] + limbs[:, Limb.HEAD])]
        for side in SIDES:
            arm, hand, leg = (Limb[f"{side.upper()}_{name}"] for name in ("ARM", "HAND", "LEG"))
            sleeve = limbs[:, arm] + limbs[:, hand]
            parts.append((arm, unwrap_limb(vertices, joints, side, ARM_JOINTS), sleeve))
            parts.append((leg, unwrap_limb(vertices, joints, side, LEG_JOINTS), limbs[:, leg]))
    sharpened = np.array([weights for *_, weights in parts]) ** _PART_SHARPNESS
    sharpened /= sharpened.sum(axis=0).clip(1e-4)
    for (limb, local, _), weights in zip(parts, sharpened, strict=True):
        indices = region.texels.find_indices(weights > _MIN_PART_WEIGHT)
        if len(indices) > _MIN_PART_TEXELS:
            values = region.texels.interpolate_values(np.column_stack([local, weights]), indices)
            x, y, z, part_weights = values.T
            radius = measure_radius(values[::_RADIUS_STRIDE])
            chart = Chart.from_cylinder(y, np.arctan2(x, z), radius, CELL_SIZE_M / SUPERSAMPLING)
            yield limb, indices, chart, part_weights
