"""Applies residuals to the draft's surface and texture, so that splats and mesh stay consistent."""

from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from exporters.skinning import compute_skinning_matrices
from exporters.threads import run_concurrently
from exporters.vectors import normalise_vectors
from toolkit.geometry.mesh import compute_smoothed_normals
from toolkit.geometry.poisson import ScreenedPoissonSolver
from toolkit.geometry.raster import interpolate_attributes
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.diffusion.scene import Scene
from toolkit.pipeline.fit import BodyFit
from toolkit.pipeline.geometry.regions import get_region_masks
from toolkit.pipeline.geometry.surface import SubmeshId, Surface
from toolkit.pipeline.texture import CoarseAvatar
from toolkit.pipeline.texture.candidates import BLACK_OFFSET, measure_pattern_contrast, sum_candidates
from toolkit.pipeline.texture.coarse_avatar import create_splat_layout
from toolkit.pipeline.texture.splat_sampling import SplatLayout
from toolkit.pipeline.texture.texels import Texels

_BODY_SMOOTHING_RADIUS = 0.015  # metres
_HANGING_SMOOTHING_RADIUS = 0.12  # metres, on skirts and long hair
# Data weights towards a zero offset. A vertex that the views cover has weight 1 towards its predicted offset.
_PINNED_WEIGHT = 30.0  # on the face, ears and hands
_PRIOR_WEIGHT = 0.03
_CLEARANCE = 0.012  # metres between the body and a skirt or long hair
_GRAZING_DAMPING = 0.3  # limits the displacement along a view ray that grazes the surface
_GARMENT_EDGE_FADE = 0.045, 0.015  # metres
_PATTERN_CONTRAST_EDGES = 0.08, 0.04  # log brightness
_GROUND_FADE_HEIGHT = 0.03  # metres


@dataclass(frozen=True)
class Residuals:
    offsets: np.ndarray  # [V], metres along the vertex normals
    view_coverage: np.ndarray  # [V] in [0, 1]
    texels: Texels  # at any resolution
    colour_changes: np.ndarray  # [T, 3], to add to sRGB in [0, 1]
    candidate_weights: np.ndarray  # [V, 3], by `Candidate`: -1 removes one, 0 keeps it and 1 doubles it


def apply_residuals(scene: Scene, residuals: Residuals, splat_count: int, colour_limit: float = np.inf) -> CoarseAvatar:
    """Return the updated draft. Photographed texels keep their colour, and the face and hands also keep their shape.

    `colour_limit` is a soft maximum of the colour change.
    """
    (draft, layout), texture = run_concurrently(
        partial(_displace_surfaces, scene, residuals, splat_count),
        partial(_update_texture, scene.draft, residuals, colour_limit),
    )
    return replace(draft, texture=texture).replace_splats(layout)


def build_splat_to_vertex_matrix(draft: CoarseAvatar) -> sparse.csr_array:
    """Return [V, N], which averages the values of the splats around each vertex, or gives 0 if there are none."""
    corners = draft.surface.triangles[draft.splat_points.triangle]
    weights = draft.splat_points.barycentric.clip(0)
    shape = len(draft.surface.vertices), len(corners)
    matrix = sparse.csr_array((weights.ravel(), (corners.ravel(), np.arange(len(corners)).repeat(3))), shape=shape)
    return sparse.csr_array(sparse.diags_array(1 / matrix.sum(axis=1).clip(1e-9)) @ matrix)


def interpolate_at_splats(draft: CoarseAvatar, vertex_values: np.ndarray) -> np.ndarray:
    """Return [N, C] from values [V] or [V, C]."""
    values = vertex_values.reshape(len(vertex_values), -1)
    points = draft.splat_points
    return interpolate_attributes(draft.surface.triangles, values, points.triangle, points.barycentric)


def _displace_surfaces(scene: Scene, residuals: Residuals, splat_count: int) -> tuple[CoarseAvatar, SplatLayout]:
    """Return the draft with displaced surfaces, and the layout of new splats on them."""
    draft = scene.draft
    offsets = _solve_vertex_offsets(draft, residuals)
    surface = draft.surface.displace_vertices(_compute_displacements(draft.surface, offsets))
    matched = draft.matched_surface
    displacements = _project_onto_view_rays(matched, _compute_displacements(matched, offsets), scene.fit)
    matched = matched.displace_vertices(displacements)
    layout = create_splat_layout(surface, matched, scene.fit, splat_count)
    return replace(draft, surface=surface, matched_surface=matched), layout


def _solve_vertex_offsets(draft: CoarseAvatar, residuals: Residuals) -> np.ndarray:
    surface = draft.surface
    regions = get_region_masks()
    hanging = surface.submesh_ids != SubmeshId.BODY
    pinned = surface.pad_body_values(np.maximum(regions.face + regions.ears, regions.hands)).clip(0, 1)
    data_weights = residuals.view_coverage * (1 - pinned) + _PINNED_WEIGHT * pinned + _PRIOR_WEIGHT
    targets = residuals.view_coverage * residuals.offsets * (1 - pinned)
    solver = ScreenedPoissonSolver(surface.vertices, surface.triangles)
    screening = solver.compute_screening_weights(np.where(hanging, _HANGING_SMOOTHING_RADIUS, _BODY_SMOOTHING_RADIUS))
    offsets = solver.solve_field(screening * data_weights, (screening * targets)[:, None])[:, 0]
    if hanging.any():
        # A submesh follows the body where it is close, or a waistband would detach and the back would pierce the hair.
        distances, neighbours = KDTree(surface.vertices[~hanging]).query(surface.vertices[hanging], 6)
        gaps = distances[:, 0]
        body_offsets = offsets[~hanging][neighbours].mean(axis=1)
        offsets[hanging] += smoothstep(gaps, 5 * _CLEARANCE, _CLEARANCE) * (body_offsets - offsets[hanging])
        offsets[hanging] = np.maximum(offsets[hanging], body_offsets - (gaps - 2 * _CLEARANCE).clip(0))
    return offsets


def _compute_displacements(surface: Surface, offsets: np.ndarray) -> np.ndarray:
    """Normals are smoothed, so that creases do not intersect. The soles move only horizontally."""
    normals = compute_smoothed_normals(surface.vertices, surface.triangles, 4)
    normals[:, 1] *= smoothstep(surface.vertices[:, 1], _GROUND_FADE_HEIGHT / 3, _GROUND_FADE_HEIGHT)
    return offsets[:, None] * normals


def _project_onto_view_rays(surface: Surface, displacements: np.ndarray, fit: BodyFit) -> np.ndarray:
    """Return displacements along the photo's rays that give a similar shape, and leave the input view unchanged."""
    linear_maps = compute_skinning_matrices(surface.skin, fit.bind_to_posed)[:, :, :3]
    posed_rays = normalise_vectors(surface.pose_vertices(fit) - fit.camera.position)
    rays = np.linalg.solve(linear_maps, posed_rays[..., None])[..., 0]
    unit_rays = normalise_vectors(rays)
    cosines = np.vecdot(normalise_vectors(displacements), unit_rays)
    distances = np.vecdot(displacements, unit_rays) * (1 + _GRAZING_DAMPING) / (cosines**2 + _GRAZING_DAMPING)
    return rays * distances[:, None]


def _update_texture(draft: CoarseAvatar, residuals: Residuals, colour_limit: float) -> np.ndarray:
    surface = draft.surface
    regions = get_region_masks()
    # Long hair keeps its colour too: the networks cannot know its length, and would fade its ends into the shirt.
    is_long_hair = surface.submesh_ids == SubmeshId.LONG_HAIR
    protected = surface.pad_body_values(np.maximum(regions.face, regions.hands)) + is_long_hair + surface.is_accessory
    # The views are too coarse to move a garment's edge, so a change there would only blur it.
    for garment in draft.garments:
        protected = np.maximum(protected, smoothstep(abs(garment.get_distances(surface)), *_GARMENT_EDGE_FADE))
    texels = residuals.texels
    freedom = (1 - protected[:, None]).clip(0)
    change = residuals.colour_changes
    relative_sizes = np.maximum.reduce(list(abs(change).T)) / np.float32(colour_limit)
    change = change * (255 * texels.interpolate_values(freedom) / (1 + relative_sizes[:, None] ** 4) ** 0.25)
    size = draft.candidate_map.shape[1::-1]
    weights = texels.as_image(texels.interpolate_values(freedom * residuals.candidate_weights))
    # To first order, a change in log brightness is proportional to the colour.
    change_map = np.add(cv2.resize(draft.texture, size), 255 * BLACK_OFFSET, dtype=np.float32)
    change_map *= cv2.merge([sum_candidates(draft.candidate_map, weights)] * 3)
    change_map += cv2.resize(texels.as_image(change.astype(np.float32)), size)
    # The networks cannot know where a pattern's motifs lie, so they would wash it out.
    plainness = smoothstep(measure_pattern_contrast(draft.candidate_map), *_PATTERN_CONTRAST_EDGES)
    change_map = cv2.multiply(change_map, cv2.merge([plainness] * 3), dtype=cv2.CV_16S)
    change_map = cv2.resize(change_map, draft.texture.shape[1::-1])
    occlusion = cv2.cvtColor(255 - draft.visibility_map[..., 1], cv2.COLOR_GRAY2RGB)
    cv2.multiply(change_map, occlusion, change_map, scale=1 / 255, dtype=cv2.CV_16S)
    return cv2.add(draft.texture, change_map, dtype=cv2.CV_8U)
