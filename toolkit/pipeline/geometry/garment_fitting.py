"""Finds the garments on the body mesh, and closes each one's boundary around the occluded side.

Every edge is a curve in a cylindrical chart of the body. Where the photo shows the edge, the curve follows the labels.
Elsewhere it continues at the level of the flanks.
"""

from dataclasses import dataclass, replace

import numpy as np

from exporters.vectors import normalise_vectors
from toolkit.body.model import load_body
from toolkit.body.skeleton import JOINT_INDEX, SIDES
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.fit import BodyFit
from toolkit.pipeline.geometry.edge_fitting import EdgeChart
from toolkit.pipeline.geometry.garment import Edge, Garment
from toolkit.pipeline.geometry.label_samples import LabelSamples
from toolkit.pipeline.geometry.opening_fitting import fit_opening
from toolkit.pipeline.geometry.regions import get_geodesic_fields
from toolkit.pipeline.geometry.surface import SubmeshId, Surface
from toolkit.pipeline.preprocess.observation import Layer, Observation

THICKNESS_M = {Layer.INNER_TOP: 0.005, Layer.OUTER_TOP: 0.011, Layer.TROUSERS: 0.005, Layer.SHOES: 0.004}
_MIN_AREA_M2 = {Layer.INNER_TOP: 0.002, Layer.OUTER_TOP: 0.03, Layer.TROUSERS: 0.006, Layer.SHOES: 0.002}
_MIN_MIDRIFF_AREA_M2 = 0.002
_TOPS = (Layer.INNER_TOP, Layer.OUTER_TOP)
_BOTTOMS = (Layer.TROUSERS, Layer.SKIRT)
_EXPOSED_ABOVE_HEM_M = 0.12  # leg that a stride or a low camera can reveal
_ARM_WEIGHT_EDGES = (0.3, 0.9)
_FAR_M = 1.0  # moves a body part clear of an edge that does not apply to it
_TORSO_COLUMNS = 48
_LIMB_COLUMNS = 20
_MAX_ASYMMETRY_M = 0.09  # of a limb's edge, from the level of both limbs
_NECKLINE_STIFFNESS = 0.25
_TORSO_STIFFNESS = 1.0
_LIMB_STIFFNESS = 1.2
_DEFAULT_NECKLINE_M = 0.07  # along the surface, from the head
_NECKLINE_RANGE_M = (0.01, 0.36)
_OPEN_NECKLINE_RANGE_M = (0.01, 0.09)  # of an open jacket, whose front edges are the opening
_CUFF_RANGE_M = (-0.02, 0.66)  # along the surface, from the wrist
_WAIST_ABOVE_HIPS_M = 0.08
_MIN_TUCKED_ABOVE_HIPS_M = 0.1  # a top that ends higher than this, on trousers, is tucked in
_TORSO_RANGE_M = (-0.3, 0.36)  # above the hip joints
_MIN_INSEAM_M = 0.1  # below the hip joints
_DEFAULT_ANKLE_M = 0.085
_MIN_SHOE_HEIGHT_M = 0.035
_INSTEP_Z_M = 0.06  # in front of the leg's axis
_INSTEP_SLOPE = 1.5
_MIN_BOOT_HEIGHT_M = 0.18  # a taller shoe is worn over the trousers
_MAX_CONTACT_GAP_M = 0.02  # between two edges that are one boundary
_OVERLAP_M = 0.04  # of a garment, under its neighbour


def fit_garments(rest: Surface, matched: Surface, fit: BodyFit, observation: Observation) -> tuple[Garment, ...]:
    """Return the garments, from the innermost.

    `matched` is aligned with the photo once posed, and `rest` is the shape on which occluded edges are level.
    """
    fitter = _GarmentFitter(rest, fit.bind_to_world[:, :3, 3], LabelSamples.from_photo(matched, fit, observation))
    garments = [
        Garment(layer, SubmeshId.BODY, {edge: d[rest.is_body] for edge, d in edges.items()}, THICKNESS_M[layer])
        for layer, edges in fitter.fit_layers().items()
    ]
    outermost_top = Layer.OUTER_TOP if Layer.OUTER_TOP in fitter.samples.layers else Layer.INNER_TOP
    layers = {SubmeshId.SKIRT: Layer.SKIRT, SubmeshId.COAT_TAIL: Layer.COAT_TAIL, SubmeshId.CAPE: outermost_top}
    hanging = [_describe_submesh(rest, *entry) for entry in layers.items() if entry[0] in rest.submesh_ids]
    if SubmeshId.SKIRT in rest.submesh_ids:
        garments.append(_create_skirt_lining(rest, fit))
    return (*garments, *hanging)


def _describe_submesh(surface: Surface, submesh_id: SubmeshId, layer: Layer) -> Garment:
    selected = surface.submesh_ids == submesh_id
    grid = surface.vertices[selected].reshape(-1, surface.is_hem[selected].sum(), 3)
    lengths = np.linalg.norm(np.diff(grid, axis=0, prepend=grid[:1]), axis=2).cumsum(axis=0)
    edges = {Edge.WAIST: lengths.ravel(), Edge.HEM: (lengths[-1] - lengths).ravel()}
    return Garment(layer, submesh_id, edges, 0.0)


def _create_skirt_lining(surface: Surface, fit: BodyFit) -> Garment:
    """The hips and thighs under a skirt take its fabric, which hides intersections in motion."""
    on_skirt = surface.submesh_ids == SubmeshId.SKIRT
    heights = surface.vertices[:, 1]
    hem = np.median(heights[on_skirt & surface.is_hem])
    bottom = min(hem + _EXPOSED_ABOVE_HEM_M, fit.bind_to_world[JOINT_INDEX["LeftUpLeg"], 1, 3] - _MIN_INSEAM_M)
    top = heights[on_skirt].max() - _OVERLAP_M / 2
    waist = top - heights - _FAR_M * smoothstep(surface.arm_weights, *_ARM_WEIGHT_EDGES)
    edges = {Edge.WAIST: waist[surface.is_body], Edge.HEM: heights[surface.is_body] - bottom}
    return Garment(Layer.SKIRT, SubmeshId.BODY, edges, 0.0)


@dataclass(frozen=True)
class _GarmentFitter:
    """Each `_fit_*` method returns signed distances [V]."""

    surface: Surface
    joints: np.ndarray  # [52, 3], in the A-pose
    samples: LabelSamples

    def fit_layers(self) -> dict[Layer, dict[Edge, np.ndarray]]:
        edges = {}
        if self._has_layer(Layer.SHOES):
            edges[Layer.SHOES] = {Edge.HEM: self._fit_shoe_collars()}
        if self._has_layer(Layer.TROUSERS):
            edges[Layer.TROUSERS] = {Edge.WAIST: self._fit_waist(), Edge.HEM: self._fit_trouser_hems()}
        for layer in _TOPS:
            if self._has_layer(layer):
                edges[layer] = self._fit_top(layer)
        order = list(edges)
        if Layer.TROUSERS in edges:
            self._overlap_trousers(edges, order)
        self._overlap_hanging_cloth(edges)
        arms = _FAR_M * smoothstep(self.surface.arm_weights, *_ARM_WEIGHT_EDGES)
        for layer in edges.keys() & _TOPS:
            edges[layer][Edge.HEM] += arms
        if Layer.TROUSERS in edges:
            edges[Layer.TROUSERS][Edge.WAIST] -= arms
        return {layer: edges[layer] for layer in order}

    def _overlap_trousers(self, edges: dict[Layer, dict[Edge, np.ndarray]], order: list[Layer]) -> None:
        """Where trousers meet a top or shoes, decide which is outside and extend the other. Modifies both arguments."""
        trousers = edges[Layer.TROUSERS]
        heights = self.surface.vertices[:, 1]
        if Layer.SHOES in edges:
            collar = edges[Layer.SHOES][Edge.HEM]
            collar_height, hem_height = self._measure_height(collar), self._measure_height(trousers[Edge.HEM])
            if hem_height - collar_height < _MAX_CONTACT_GAP_M and collar_height > _MIN_BOOT_HEIGHT_M:
                trousers[Edge.HEM] = _OVERLAP_M - collar
                order.insert(1, order.pop(0))
            elif hem_height - collar_height < _MAX_CONTACT_GAP_M:
                edges[Layer.SHOES][Edge.HEM] = np.maximum(collar, _OVERLAP_M - trousers[Edge.HEM])
        for layer in (layer for layer in _TOPS if layer in edges):
            hem = edges[layer][Edge.HEM]
            hem_height = self._measure_height(hem)
            if hem_height - self._measure_height(trousers[Edge.WAIST]) > _MAX_CONTACT_GAP_M and self._shows_skin(
                hem, trousers[Edge.WAIST]
            ):
                continue
            if layer == Layer.INNER_TOP and hem_height > self._hip_height + _MIN_TUCKED_ABOVE_HIPS_M:
                edges[layer][Edge.HEM] = _OVERLAP_M - trousers[Edge.WAIST]
                order.remove(layer)
                order.insert(0, layer)
                return
            default_waist = self._hip_height + _WAIST_ABOVE_HIPS_M - heights
            trousers[Edge.WAIST] = np.maximum(default_waist, _OVERLAP_M - hem)
            return

    def _overlap_hanging_cloth(self, edges: dict[Layer, dict[Edge, np.ndarray]]) -> None:
        """End the tops just inside the skirt or coat tail that continues them. Modifies `edges`."""
        tops = [layer for layer in _TOPS if layer in edges]
        for submesh_id, layers in ((SubmeshId.SKIRT, tops), (SubmeshId.COAT_TAIL, tops[-1:])):
            if submesh_id not in self.surface.submesh_ids:
                continue
            waist_height = self.surface.vertices[self.surface.submesh_ids == submesh_id, 1].max()
            if Layer.TROUSERS in edges:
                waist = edges[Layer.TROUSERS][Edge.WAIST]
                edges[Layer.TROUSERS][Edge.WAIST] = np.maximum(
                    waist, waist_height - _OVERLAP_M / 2 - self.surface.vertices[:, 1]
                )
            for layer in layers:
                if self._measure_height(edges[layer][Edge.HEM]) < waist_height + 2 * _MAX_CONTACT_GAP_M:
                    edges[layer][Edge.HEM] = self.surface.vertices[:, 1] - waist_height + _OVERLAP_M

    def _shows_skin(self, *edges: np.ndarray) -> bool:
        """Return whether the photo shows mostly skin outside all of `edges`, on the torso."""
        outside = self.samples.interpolate_values(np.max(edges, axis=0)) < 0
        votes = self.samples.compute_votes([Layer.SKIN], [*_TOPS, *_BOTTOMS]) * outside * self.samples.on_torso
        return bool(votes.sum() > 0 and self.samples.measure_area(votes > 0) > _MIN_MIDRIFF_AREA_M2)

    def _has_layer(self, layer: Layer) -> bool:
        return self.samples.measure_area(self.samples.layers == layer) > _MIN_AREA_M2[layer]

    @property
    def _hip_height(self) -> float:
        return float(self.joints[JOINT_INDEX["LeftUpLeg"], 1])

    def _measure_height(self, distances: np.ndarray) -> float:
        """Return the median height of an edge around the torso or the legs."""
        candidates = np.flatnonzero(self.surface.is_body & (self.surface.arm_weights < 0.1))
        return float(np.median(self.surface.vertices[candidates[np.argsort(abs(distances[candidates]))[:60]], 1]))

    def _fit_top(self, layer: Layer) -> dict[Edge, np.ndarray]:
        inside = [layer, Layer.COAT_TAIL] if layer == Layer.OUTER_TOP else [layer]
        # A top continues under a skirt's submesh, wherever the labels put the boundary.
        bottoms = [Layer.TROUSERS] if SubmeshId.SKIRT in self.surface.submesh_ids else _BOTTOMS
        outside = [Layer.SKIN, *bottoms, *([Layer.INNER_TOP] if layer == Layer.OUTER_TOP else [])]
        votes = self.samples.compute_votes(inside, outside)
        edges = {}
        if layer == Layer.OUTER_TOP and self._has_layer(Layer.INNER_TOP):
            edges[Edge.OPENING] = fit_opening(
                self.surface,
                self.joints,
                self.samples,
                self.samples.compute_votes(inside, [Layer.INNER_TOP, *_BOTTOMS]),
            )
            votes = votes * (self.samples.interpolate_values(edges[Edge.OPENING]) > 0)

        from_head, from_wrists = map(self._pad_far, get_geodesic_fields())
        x, _, z = (self.surface.vertices - self.joints[JOINT_INDEX["Neck"]] * (0, 0, 1)).T
        on_chest = (self.samples.interpolate_values(from_wrists) > _CUFF_RANGE_M[1] - 0.08) & ~self.samples.on_arm
        neck = EdgeChart(
            from_head, x, z, _OPEN_NECKLINE_RANGE_M if Edge.OPENING in edges else _NECKLINE_RANGE_M, _TORSO_COLUMNS
        )
        edges[Edge.NECKLINE] = neck.fit_closed_edge(
            self.samples, votes * on_chest, _DEFAULT_NECKLINE_M, _NECKLINE_STIFFNESS, is_neckline=True
        )

        below_neckline = self.samples.interpolate_values(edges[Edge.NECKLINE]) > 0
        arms = [self._get_limb_chart(side, "Arm", "Hand", from_wrists, _CUFF_RANGE_M) for side in SIDES]
        edges[Edge.CUFF] = self._fit_limb_edges(arms, votes * below_neckline, default=0)

        covered = below_neckline & (self.samples.interpolate_values(edges[Edge.CUFF]) > 0) & ~self.samples.on_arm
        default_hem = self._hip_height + _WAIST_ABOVE_HIPS_M / 2
        edges[Edge.HEM] = self._get_torso_chart().fit_closed_edge(
            self.samples, votes * covered, default_hem, _TORSO_STIFFNESS
        )
        return edges

    def _fit_waist(self) -> np.ndarray:
        votes = self.samples.compute_votes([Layer.TROUSERS], [Layer.SKIN, Layer.INNER_TOP]) * ~self.samples.on_arm
        chart = replace(self._get_torso_chart(), position_range=(self._hip_height - 0.05, self._hip_height + 0.3))
        default = -(self._hip_height + _WAIST_ABOVE_HIPS_M)
        return chart.reverse_positions().fit_closed_edge(self.samples, votes, default, _TORSO_STIFFNESS)

    def _fit_trouser_hems(self) -> np.ndarray:
        votes = self.samples.compute_votes([Layer.TROUSERS], [Layer.SKIN, Layer.SHOES]) * ~self.samples.on_arm
        charts = self._get_leg_charts(self._hip_height - _MIN_INSEAM_M)
        # Trousers break on the instep, and never cover the toes.
        charts = [
            replace(
                c,
                positions=c.positions
                - _INSTEP_SLOPE * (c.z - _INSTEP_Z_M).clip(0) * (c.positions < _MIN_BOOT_HEIGHT_M),
            )
            for c in charts
        ]
        return self._fit_limb_edges(charts, votes, _DEFAULT_ANKLE_M)

    def _fit_shoe_collars(self) -> np.ndarray:
        votes = self.samples.compute_votes([Layer.SHOES], [Layer.SKIN, Layer.TROUSERS]) * ~self.samples.on_arm
        charts = self._get_leg_charts(float(self.joints[JOINT_INDEX["LeftLeg"], 1]))
        return self._fit_limb_edges([chart.reverse_positions() for chart in charts], votes, -_DEFAULT_ANKLE_M)

    def _fit_limb_edges(self, charts: list[EdgeChart], votes: np.ndarray, default: float) -> np.ndarray:
        """`charts` are the left limb's and the right's, mirrored so that their columns correspond."""
        is_left = self.surface.pad_body_values(load_body().vertices[:, 0]) > 0
        on_left = self.samples.interpolate_values(is_left * 1.0) > 0.5
        costs = [
            chart.compute_costs(self.samples, votes * side)
            for chart, side in zip(charts, (on_left, ~on_left), strict=True)
        ]
        # Garments are symmetric, and labels on a foreshortened or occluded limb are often wrong.
        level = costs[0].add_costs(costs[1].costs).fit_level(default)
        limit = _FAR_M * (abs(costs[0].positions - level) > _MAX_ASYMMETRY_M)
        curves = [own.add_costs(limit).fit_curve(level, _LIMB_STIFFNESS, closed=True) for own in costs]
        distances = [chart.compute_distances(curve) for chart, curve in zip(charts, curves, strict=True)]
        return np.where(is_left, *distances)

    def _get_torso_chart(self) -> EdgeChart:
        x, y, z = (self.surface.vertices - self.joints[JOINT_INDEX["Spine"]] * (0, 0, 1)).T
        low, high = _TORSO_RANGE_M
        return EdgeChart(y, x, z, (self._hip_height + low, self._hip_height + high), _TORSO_COLUMNS)

    def _get_leg_charts(self, max_height: float) -> list[EdgeChart]:
        # Heights on the mean body, which are above the sole even in heels.
        heights = self._pad_far(load_body().vertices[:, 1])
        return [
            self._get_limb_chart(side, "UpLeg", "Foot", heights, (_MIN_SHOE_HEIGHT_M, max_height)) for side in SIDES
        ]

    def _get_limb_chart(
        self, side: str, root: str, end: str, positions: np.ndarray, position_range: tuple[float, float]
    ) -> EdgeChart:
        origin = self.joints[JOINT_INDEX[side + root]]
        axis = normalise_vectors(self.joints[JOINT_INDEX[side + end]] - origin)
        sideways = normalise_vectors(np.cross(axis, (0, 0, 1)))
        x, z = np.array([sideways, np.cross(sideways, axis)]) @ (self.surface.vertices - origin).T
        return EdgeChart(positions, x if side == SIDES[0] else -x, z, position_range, _LIMB_COLUMNS)

    def _pad_far(self, body_values: np.ndarray) -> np.ndarray:
        return self.surface.pad_body_values(body_values) + _FAR_M * ~self.surface.is_body
