"""Locks of hair as alpha-tested cards over the scalp, long hair and a long beard. They break the hair's outline."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from exporters.meshes import compute_area_normals
from exporters.vectors import normalise_vectors
from toolkit.geometry.mesh import compute_smoothed_normals
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.fit import BodyFit
from toolkit.pipeline.fit.silhouette import MatteContour
from toolkit.pipeline.geometry.accessory import Accessory
from toolkit.pipeline.geometry.head_frame import get_skull_centre, measure_from_head
from toolkit.pipeline.geometry.surface import SubmeshId, Surface

CARD_ROW_COUNT = 4
_MAX_CARD_COUNT = 220
_MIN_AREA_PER_CARD_M2 = 0.0003
_JAW_DEPTH_M = 0.1  # below the skull's centre
_SAMPLES_PER_CARD = 24
_R2_STEPS = (0.7548776662, 0.5698402910)  # of the low-discrepancy sequence
_MIN_AREA_M2 = 0.006
_THICKNESS_PERCENTILE = 25  # so that a quiff, a bun or an error of the fit does not count
_CROWN_SECTOR_COSINE = 0.05  # of the contour points that measure the hair's thickness, from straight up
_SIDE_BAND_M = 0.09  # above and below the skull's centre
_MAX_STRAIGHT_HALF_WIDTH_M = 0.115
_MIN_CONTOUR_POINTS = 8
_MIN_ROUGH_THICKNESS_M = 0.012
_MIN_ROUGH_VARIANCE = 0.035  # of the contour's normals over about 3 cm; sleek hair has about 0.015
_CURLY_THICKNESS_EDGES_M = (0.028, 0.04)  # only curls stand this far above the crown
_WHORL_M = (0, 0.1, -0.02)  # from the skull's centre
_GRAVITY = 1.5  # of the direction of hair at the sides, against 1 for the direction away from the whorl
_WIDTH_PER_SPACING = 1.35
# Of short straight hair, long straight hair, and curls
_LENGTHS_M = np.array([0.045, 0.09, 0.03])
_TIP_HEIGHTS_M = np.array([0.005, 0.006, 0.016])
_DIRECTION_NOISE = np.array([0.2, 0.05, 1.2])
_HEIGHT_RANGE = (0.45, 1.3)  # factors of those, for each card
_LENGTH_RANGE = (0.7, 1.2)
_ROOT_HEIGHT_M = 0.0003
_RISE_EXPONENT = 1.3
_MAX_OVERHANG_M = 0.008  # beyond the hairline; a card that would reach further is omitted
_MAX_HEM_OVERHANG_M = 0.04
_MAX_FRONT_COSINE = 0.4
_SINK_FRACTION = 0.5  # of the tips' height, by which the scalp is lowered to keep the silhouette


@dataclass(frozen=True)
class HairVolume:
    thickness: float = 0.01  # metres above the skull; the default is for hair under a hat, or tied back
    is_rough: bool = False  # tousled or curly. Cards would only blur a sleek scalp.

    @classmethod
    def from_contour(cls, bare: Surface, fit: BodyFit, contour: MatteContour) -> Self:
        """Measure the hair's `contour` against the `bare` body."""
        if (thickness := _measure_thickness(bare, fit, contour)) < _MIN_ROUGH_THICKNESS_M:
            return cls(thickness)
        neighbours = KDTree(contour.pixels).query(contour.pixels, _MIN_CONTOUR_POINTS - 1)[1]
        normal_variances = 1 - np.square(contour.normals[neighbours].mean(axis=1)).sum(axis=1)
        return cls(thickness, bool(np.median(normal_variances) > _MIN_ROUGH_VARIANCE))

    @property
    def curliness(self) -> float:
        return float(smoothstep(np.array([self.thickness * self.is_rough]), *_CURLY_THICKNESS_EDGES_M)[0])

    def get_style_weights(self, is_long: np.ndarray) -> np.ndarray:
        """Return the weights [N, 3] of short hair, long hair and curls. `is_long` is a mask [N]."""
        straight = 1 - self.curliness
        return np.column_stack([straight * ~is_long, straight * is_long, np.full(len(is_long), self.curliness)])


def _measure_thickness(bare: Surface, fit: BodyFit, contour: MatteContour) -> float:
    """Return the metres from the crown of the `bare` body to `contour`, or 0 if the contour is not there."""
    centre = get_skull_centre(fit)
    offsets = measure_from_head(contour.pixels, fit, centre)
    radii = np.linalg.norm(offsets, axis=1)
    on_crown = offsets[:, 1] > _CROWN_SECTOR_COSINE * radii
    if on_crown.sum() < _MIN_CONTOUR_POINTS:
        return 0.0
    skull = measure_from_head(fit.camera.project(bare.pose_vertices(fit)[bare.head_weights > 0.9])[0], fit, centre)
    gaps = radii[on_crown] - (normalise_vectors(offsets[on_crown]) @ skull.T).max(axis=1)
    # Curls that hang flatten the crown, but stand out on both sides.
    half_width = min(np.max(sign * offsets[abs(offsets[:, 1]) < _SIDE_BAND_M, 0], initial=0) for sign in (1, -1))
    return float(max(np.percentile(gaps, _THICKNESS_PERCENTILE), half_width - _MAX_STRAIGHT_HALF_WIDTH_M, 0))


def compute_scalp_sink(surface: Surface, scalp: np.ndarray, volume: HairVolume) -> np.ndarray:
    """Return displacements [V, 3] that make room for the cards within the silhouette. `scalp` [V] is in 0..1."""
    depth = _SINK_FRACTION * volume.get_style_weights(np.array([False]))[0] @ _TIP_HEIGHTS_M
    return -depth * scalp[:, None] * compute_smoothed_normals(surface.vertices, surface.triangles, 2)


def build_hair_cards(surface: Surface, hair: np.ndarray, volume: HairVolume, fit: BodyFit) -> Accessory | None:
    """Return cards where `hair` [V] is near 1 and on long hair, or None if there is too little of either."""
    is_long = surface.submesh_ids == SubmeshId.LONG_HAIR
    below_jaw = surface.vertices[:, 1] < get_skull_centre(fit)[1] - _JAW_DEPTH_M
    supports = (is_long & (below_jaw | volume.is_rough)) | (hair > 0.6)
    triangles = surface.triangles[supports[surface.triangles].all(axis=1)]
    areas = np.linalg.norm(compute_area_normals(surface.vertices, triangles), axis=1).cumsum()
    if areas.max(initial=0) < _MIN_AREA_M2:
        return None
    count = min(round(areas[-1] / _MIN_AREA_PER_CARD_M2), _MAX_CARD_COUNT)
    indices = np.arange(count * _SAMPLES_PER_CARD)
    corners = triangles[np.searchsorted(areas, (indices + 0.5) / len(indices) * areas[-1])]
    barycentric = np.diff(np.sort(np.outer(indices, _R2_STEPS) % 1, axis=1), prepend=0, append=1)
    vertex_normals = compute_smoothed_normals(surface.vertices, surface.triangles, 2)
    points, normals = (np.einsum("nk,nkd->nd", barycentric, v[corners]) for v in (surface.vertices, vertex_normals))
    normals = normalise_vectors(normals)
    tree = KDTree(points)

    rng = np.random.default_rng(0)
    nearest = indices[::_SAMPLES_PER_CARD]
    on_long_hair = is_long[corners[nearest, 0]]
    style = volume.get_style_weights(on_long_hair)
    steps = (style @ _LENGTHS_M * rng.uniform(*_LENGTH_RANGE, count))[:, None] / (CARD_ROW_COUNT - 1)
    tip_heights = (style @ _TIP_HEIGHTS_M * rng.uniform(*_HEIGHT_RANGE, count))[:, None]
    noise = (style @ _DIRECTION_NOISE)[:, None] * rng.normal(size=(count, 3))
    half_width = _WIDTH_PER_SPACING * np.sqrt(areas[-1] / count) / 2
    whorl = get_skull_centre(fit) + _WHORL_M
    feet = points[nearest]
    root_normals = normals[nearest]
    overhang = np.zeros(count)
    rows = []
    for fraction in np.linspace(0, 1, CARD_ROW_COUNT):
        distances, nearest = tree.query(feet)
        normal = normals[nearest]
        feet = feet - normal * np.vecdot(feet - points[nearest], normal)[:, None]
        overhang = np.maximum(overhang, distances)
        flow = normalise_vectors(feet - whorl) - np.outer(smoothstep(normal[:, 1], 0.8, 0.2), (0, _GRAVITY, 0))
        across = normalise_vectors(np.cross(normal, normalise_vectors(flow) + noise))
        centres = feet + (_ROOT_HEIGHT_M + tip_heights * fraction**_RISE_EXPONENT) * normal
        rows.append(np.stack([centres - half_width * across, centres + half_width * across], axis=1))
        feet = feet + steps * np.cross(across, normal)
    is_kept = overhang < np.where(on_long_hair, _MAX_HEM_OVERHANG_M, _MAX_OVERHANG_M)
    is_kept &= (root_normals[:, 2] < _MAX_FRONT_COSINE) | on_long_hair | bool(volume.curliness)  # the photo is sharper
    return Accessory(SubmeshId.HAIR_CARDS, np.stack(rows, axis=1)[is_kept], supports) if is_kept.any() else None
