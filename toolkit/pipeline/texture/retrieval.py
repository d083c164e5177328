"""Selects a library exemplar for each garment, and warps it from boundary to boundary."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from toolkit.body.skeleton import JOINT_INDEX, SIDES
from toolkit.geometry.image import sample_linear
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.geometry.garment import Edge
from toolkit.pipeline.geometry.surface import SubmeshId, Surface
from toolkit.pipeline.preprocess.observation import Layer
from toolkit.pipeline.texture import detail_library as library
from toolkit.pipeline.texture.chart import Chart
from toolkit.pipeline.texture.garment_texels import GarmentTexels
from toolkit.pipeline.texture.kernels import accumulate_cells
from toolkit.pipeline.texture.texels import Texels
from toolkit.pipeline.texture.unwrap import ARM_JOINTS, LEG_JOINTS, unwrap_feet, unwrap_limb, unwrap_torso

_SLEEVE_WEIGHT_EDGES = (0.3, 0.6)  # of the arms' skin weights
_EDGE_VERTEX_COUNT = 24  # nearest to an edge, which give its position
_MAX_NECKLINE_DROP_M = 0.02  # a lower neckline crops the exemplar instead of compressing it
_MAX_TROUSER_HEM_M = 0.2  # above the ground; likewise
_MIN_SLEEVE_M = 0.1
_MAX_SHORT_SLEEVE_FRACTION = 0.5  # of the arm
_MIN_DENIM_BLUENESS = 0.08  # blue minus red, over their mean
_MIN_DENIM_DIFFERENCE = 0.03  # sRGB; a smaller one is a cast on black
_MAX_LEGGINGS_RADIUS_M = 0.056
_MAX_LEGGINGS_BRIGHTNESS = 0.2  # sRGB; paler trousers that are as slim are tailored
_MIN_BLAZER_DROP_M = 0.09  # from the hip joint to the hem


@dataclass(frozen=True)
class WarpedPart:
    """An exemplar's chart for one body part, placed on a surface."""

    chart: np.ndarray  # [H, W, 2], from `load_chart`
    points: np.ndarray  # [V, 3], the unwrapped vertices
    knots: Sequence[float]
    name: str  # a key of `CHART_SHAPES`
    weights: np.ndarray  # [V]

    def sample_chart(self, texels: Texels) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices [N] of the `texels` on the part, and their weighted shading and relief [N, 2]."""
        indices = texels.find_indices(self.weights > 0)
        points = texels.interpolate_values(np.column_stack([self.points, self.weights]), indices)
        values = sample_linear(self.chart, library.to_chart_pixels(points, self.knots, self.name), wrap=True)
        return indices, values * points[:, 3].repeat(2).reshape(-1, 2)


def retrieve_parts(
    surface: Surface,
    joints: np.ndarray,
    region: GarmentTexels,
    partition: Sequence[GarmentTexels],
    colour: np.ndarray,
    folds: np.ndarray,
) -> Iterator[WarpedPart]:
    """Yield the parts for a garment of sRGB `colour` [3]. `folds` [N] is the photo's shading, or NaN where unknown."""
    assert region.garment is not None
    vertices = surface.vertices
    on_submesh = 1.0 * (surface.submesh_ids == region.garment.submesh_id)
    hem_distances = region.get_edge_distances(surface, Edge.HEM)
    if region.garment.submesh_id != SubmeshId.BODY:
        lengths = hem_distances + region.get_edge_distances(surface, Edge.WAIST)
        local = unwrap_torso(vertices, joints)
        local[:, 1] = hem_distances / lengths
        exemplar = library.select_exemplar("skirt", [lengths.max()])
        yield WarpedPart(library.load_chart(exemplar, "skirt"), local, [0, 1], "skirt", on_submesh)
    elif region.layer == Layer.SHOES:
        collar = _measure_edge(vertices[:, 1], hem_distances, on_submesh > 0)
        exemplar = library.select_exemplar("shoes", [collar, colour.mean() / 10])
        yield WarpedPart(
            library.load_chart(exemplar, "foot"), unwrap_feet(vertices, joints), [0, collar], "foot", on_submesh
        )
    elif region.layer == Layer.TROUSERS:
        yield from _retrieve_trousers(surface, joints, region, colour)
    elif region.layer in (Layer.INNER_TOP, Layer.OUTER_TOP):
        layers = [other.layer for other in partition]
        is_tucked = Layer.TROUSERS in layers[layers.index(region.layer) :]
        is_coat = region.layer == Layer.OUTER_TOP and Layer.COAT_TAIL in layers
        yield from _retrieve_top(surface, joints, region, folds, is_tucked=is_tucked, is_coat=is_coat)


def _retrieve_trousers(
    surface: Surface, joints: np.ndarray, region: GarmentTexels, colour: np.ndarray
) -> Iterator[WarpedPart]:
    x, y, _ = surface.vertices.T
    hip = joints[JOINT_INDEX["LeftUpLeg"], 1]
    on_legs = surface.is_body & (surface.arm_weights < 0.1)
    hem, waist = (_measure_edge(y, region.get_edge_distances(surface, e), on_legs) for e in (Edge.HEM, Edge.WAIST))
    knots = library.compute_leg_knots(min(hem, _MAX_TROUSER_HEM_M) - hip, waist - library.WAISTBAND_M - hip)
    legs = [unwrap_limb(surface.vertices, joints, side, LEG_JOINTS) for side in SIDES]
    radius = library.measure_radius(legs[0][on_legs & (x > 0) & (legs[0][:, 1] < knots[2]) & (y > _MAX_TROUSER_HEM_M)])
    is_denim = colour[2] - colour[0] > max(_MIN_DENIM_BLUENESS * colour.mean(), _MIN_DENIM_DIFFERENCE)
    is_leggings = radius < _MAX_LEGGINGS_RADIUS_M and colour.mean() < _MAX_LEGGINGS_BRIGHTNESS
    kind = "leggings" if is_leggings else "jeans" if is_denim else "trousers"
    exemplar = library.select_exemplar(kind, [radius])
    left_weights = smoothstep(x, -1e-3, 1e-3)
    for side, local, weights in zip(SIDES, legs, (left_weights, 1 - left_weights), strict=True):
        yield WarpedPart(library.load_chart(exemplar, "leg", side), local, knots, "leg", weights)


def _retrieve_top(
    surface: Surface, joints: np.ndarray, region: GarmentTexels, folds: np.ndarray, *, is_tucked: bool, is_coat: bool
) -> Iterator[WarpedPart]:
    sleeves = smoothstep(surface.arm_weights, *_SLEEVE_WEIGHT_EDGES)
    torso = unwrap_torso(surface.vertices, joints)
    neck = joints[JOINT_INDEX["Neck"], 1]
    flattened = library.flatten_shoulders(torso, neck)
    on_back = surface.is_body & (torso[:, 2] < 0) & (sleeves == 0)
    hem, neckline = (
        _measure_edge(flattened[:, 1], region.get_edge_distances(surface, e), on_back)
        for e in (Edge.HEM, Edge.NECKLINE)
    )
    arms = [unwrap_limb(surface.vertices, joints, side, ARM_JOINTS) for side in SIDES]
    is_left = surface.vertices[:, 0] > 0
    side_masks = is_left, ~is_left
    cuff_distances = region.get_edge_distances(surface, Edge.CUFF)
    cuffs = [
        min(_measure_edge(arm[:, 1], cuff_distances, surface.is_body & mask), -_MIN_SLEEVE_M)
        for arm, mask in zip(arms, side_masks, strict=True)
    ]
    arm_length = np.linalg.norm(joints[JOINT_INDEX["LeftHand"]] - joints[JOINT_INDEX["LeftArm"]])
    if is_coat:
        kind = "coat"
    elif region.layer == Layer.OUTER_TOP:
        kind = "blazer" if hem < joints[JOINT_INDEX["LeftUpLeg"], 1] - _MIN_BLAZER_DROP_M else "jacket"
    elif -min(cuffs) < _MAX_SHORT_SLEEVE_FRACTION * arm_length:
        kind = "tee"
    else:
        kind = "shirt" if is_tucked else "sweater"
    chest_width = library.measure_chest_width(torso[surface.is_body & (sleeves == 0)], neck)
    exemplar = library.select_exemplar(kind, [chest_width, _measure_photo_folds(region, torso, sleeves == 0, folds)])
    knots = [min(hem, joints[JOINT_INDEX["Spine"], 1]), max(neckline, neck - _MAX_NECKLINE_DROP_M)]
    yield WarpedPart(library.load_chart(exemplar, "torso"), flattened, knots, "torso", 1 - sleeves)
    for side, local, cuff, mask in zip(SIDES, arms, cuffs, side_masks, strict=True):
        yield WarpedPart(
            library.load_chart(exemplar, "arm", side), local, [cuff, library.SLEEVE_START_M], "arm", sleeves * mask
        )


def _measure_photo_folds(region: GarmentTexels, torso: np.ndarray, on_torso: np.ndarray, folds: np.ndarray) -> float:
    """Return the fold direction of the photo's `folds` [N] around the vertices `on_torso` of the unwrapped `torso`."""
    indices = region.texels.find_indices(on_torso)
    indices = indices[np.isfinite(folds[region.indices[indices]])]
    if not len(indices):
        return 0
    points = region.texels.interpolate_values(torso, indices)
    x, y, z = points.T
    chart = Chart.from_cylinder(y, np.arctan2(x, z), library.measure_radius(points[::16]), library.FOLD_CELL_SIZE_M)
    sums = accumulate_cells(chart.pixels, points, folds[region.indices[indices]], chart.shape)
    return library.measure_fold_direction(sums[..., 3] / sums[..., 4].clip(1), sums[..., 4] > 0)


def _measure_edge(positions: np.ndarray, distances: np.ndarray, candidates: np.ndarray) -> float:
    """Return the median of `positions` [V] over the `candidates` (bool [V]) nearest to the zero of `distances` [V]."""
    return float(np.median(positions[candidates][np.argsort(abs(distances[candidates]))[:_EDGE_VERTEX_COUNT]]))
