"""Fits a surface to the photo's silhouette: offsets along its normals, then a warp parallel to the image plane."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from exporters.meshes import compute_vertex_normals
from exporters.skinning import compute_skinning_matrices, transform_points
from exporters.vectors import normalise_vectors
from toolkit.body.model import load_body
from toolkit.geometry.image import sample_nearest
from toolkit.geometry.mesh import build_averaging_matrix, compute_smoothed_normals
from toolkit.geometry.poisson import ScreenedPoissonSolver
from toolkit.geometry.raster import interpolate_attributes, rasterise_mesh
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.fit import BodyFit
from toolkit.pipeline.fit.silhouette import MatteContour, SilhouetteVertices
from toolkit.pipeline.geometry.regions import get_region_masks
from toolkit.pipeline.geometry.surface import SubmeshId, Surface
from toolkit.pipeline.preprocess.observation import Limb, Material, Observation

_CONTOUR_SPACING_M = 0.004
_SPLAT_OVERHANG_M = 0.0012  # beyond the silhouette of the surface that they lie on

_INFLATION_TOLERANCES_M = (0.12, 0.06)  # one per iteration
_INFLATION_NORMAL_RINGS = 12
_MIN_OFFSET_M = -0.012
_NORMAL_ALIGNMENT_EDGES = (0.2, 0.6)  # cosine between a vertex's normal and the contour's
_SYMMETRY_WEIGHT = 0.15

_WARP_DATA_WEIGHTS = (2.0, 6.0)  # one per iteration
_WARP_SMOOTHING = 0.4
_THIN_PART_STIFFNESS = 40.0  # fingers and ears are too thin to be bent onto a contour
_LANDMARK_WEIGHT = 0.6
_LANDMARK_COSINE_EDGES = (0.2, 0.6)  # between the surface normal and the view ray
_LANDMARK_RESIDUAL_EDGES_M = (0.03, 0.015)

_MATCH_COST_EDGES_M = (0.06, 0.04)  # before the tolerance is added
_TANGENTIAL_SCALE_M = 0.015  # the distance along the contour that halves a match's weight
_OVERSHOOT_FADE_M = 0.002
_GAP_OVERLAP_M = 0.002
_TORSO_GAP_BIAS = 0.25  # added to the half of a gap that each side closes
_ARM_GAP_BIAS = -0.2

_MAX_CLAMP_M = 0.025

_DEPTH_MAP_PX_PER_METRE = 100
_ARM_CLEARANCE_M = 0.015
_MAX_PENETRATION_M = 0.08


class _Constraints(NamedTuple):
    """Each vertex should move by its distance along its direction in the image."""

    vertex_indices: np.ndarray  # [N]
    directions: np.ndarray  # [N, 2], unit, outwards
    distances: np.ndarray  # [N], metres
    weights: np.ndarray  # [N]


def extract_contour(observation: Observation, fit: BodyFit) -> MatteContour:
    """Sample the matte's contour at the spacing that this module's weights assume."""
    return MatteContour.from_observation(observation, _CONTOUR_SPACING_M * fit.px_per_metre)


def inflate_to_silhouette(
    surface: Surface,
    fit: BodyFit,
    contour: MatteContour,
    default_offsets: np.ndarray,
    falloff_radii: np.ndarray,
    max_offsets: np.ndarray,
) -> Surface:
    """Offset vertices along their normals onto `contour`, so that width in the photo also becomes depth.

    Args:
        default_offsets: [V], metres: the offset far from any constraint.
        falloff_radii: [V], metres: the distance over which a constraint's effect decays.
        max_offsets: [V], metres: the largest offset that a constraint may request.
    """
    average = build_averaging_matrix(surface.triangles, len(surface.vertices))
    normals = normalise_vectors(compute_smoothed_normals(surface.vertices, surface.triangles, _INFLATION_NORMAL_RINGS))
    posed_normals = np.einsum("vij,vj->vi", _compute_linear_skinning(surface, fit), normals)
    image_normals = posed_normals @ fit.camera.world_to_camera[:2, :3].T
    solver = ScreenedPoissonSolver(surface.vertices, surface.triangles)
    screening = solver.compute_screening_weights(falloff_radii)
    offsets = default_offsets
    for tolerance in _INFLATION_TOLERANCES_M:
        inflated = surface.displace_vertices(offsets[:, None] * normals)
        indices, directions, distances, weights = _find_contour_constraints(inflated, fit, contour, tolerance)
        alignment = np.einsum("ni,ni->n", image_normals[indices], directions)
        weights = weights * smoothstep(alignment, *_NORMAL_ALIGNMENT_EDGES)
        targets = offsets[indices] + distances / alignment.clip(_NORMAL_ALIGNMENT_EDGES[1])
        targets = targets.clip(_MIN_OFFSET_M, max_offsets[indices])
        sums = np.array([np.bincount(indices, values, len(offsets)) for values in (weights, weights * targets)])
        # Clothes are roughly symmetric, so an occluded side follows its mirror image.
        data_weights, weighted_targets = sums + _SYMMETRY_WEIGHT * sums[:, surface.mirror_indices]
        offsets = solver.solve_field(screening + data_weights, screening * default_offsets + weighted_targets)
        for _ in range(2):  # the solution has a crease along the constrained vertices
            offsets = (offsets + average @ offsets) / 2
    return surface.displace_vertices(offsets[:, None] * normals)


def warp_to_silhouette(
    surface: Surface,
    fit: BodyFit,
    contour: MatteContour,
    face_landmarks: np.ndarray | None = None,
    tolerance: float = 0.03,
) -> Surface:
    """Move vertices parallel to the image plane onto `contour`, and the face onto `face_landmarks` [L, 2+] in pixels.

    Residuals beyond about `tolerance` metres are treated as outliers.
    """
    regions = get_region_masks()
    vertex_count = len(surface.vertices)
    stiffness = 1 + _THIN_PART_STIFFNESS * surface.pad_body_values(regions.hands**2 + regions.ears)
    solver = ScreenedPoissonSolver(surface.vertices, surface.triangles, stiffness)
    screening = solver.compute_screening_weights(2 * tolerance)
    average = build_averaging_matrix(surface.triangles, vertex_count)
    # The transpose approximates the inverse, which is singular at a tightly bent joint. Iterating removes the error.
    image_to_bind = fit.camera.world_to_camera[:2, :3] @ _compute_linear_skinning(surface, fit)
    for data_weight in _WARP_DATA_WEIGHTS:
        indices, directions, distances, weights = _find_contour_constraints(surface, fit, contour, tolerance)
        terms = [(indices, directions * distances[:, None], weights * data_weight)]
        if face_landmarks is not None:
            terms.append(_find_landmark_constraints(surface, fit, face_landmarks))
        indices, shifts, weights = map(np.concatenate, zip(*terms, strict=True))
        weighted_targets = np.column_stack([np.bincount(indices, weights * shift, vertex_count) for shift in shifts.T])
        field = solver.solve_field(screening + np.bincount(indices, weights, vertex_count), weighted_targets)
        field = (1 - _WARP_SMOOTHING) * field + _WARP_SMOOTHING * (average @ field)
        surface = surface.displace_vertices(np.einsum("vi,vij->vj", field, image_to_bind))
    return surface


def clamp_to_matte(surface: Surface, fit: BodyFit, contour: MatteContour, mask: np.ndarray) -> Surface:
    """Move the vertices in `mask` [V] that project outside the matte onto its contour."""
    matrices = compute_skinning_matrices(surface.skin.select_points(mask), fit.bind_to_posed)
    pixels = fit.camera.project(transform_points(matrices, surface.vertices[mask]))[0]
    distances_px, directions = contour.sample_signed_distance(pixels)
    shifts = -(distances_px / fit.px_per_metre + _SPLAT_OVERHANG_M).clip(0, _MAX_CLAMP_M)[:, None] * directions
    vertices = surface.vertices.copy()
    vertices[mask] += np.einsum("vi,vij->vj", shifts, fit.camera.world_to_camera[:2, :3] @ matrices[:, :, :3])
    return replace(surface, vertices=vertices)


def resolve_arm_penetration(surface: Surface, fit: BodyFit, limb_labels: np.ndarray) -> Surface:
    """Push clothing back along the view rays where it occludes an arm that `limb_labels` [H, W] show in front."""
    posed = surface.pose_vertices(fit)
    pixels, depths = fit.camera.project(posed)
    scale = _DEPTH_MAP_PX_PER_METRE / fit.px_per_metre
    arm_triangles = surface.triangles[surface.arm_weights[surface.triangles[:, 0]] > 0.95]
    arm_depth = rasterise_mesh(posed, arm_triangles, fit.camera.scale_image(scale)).depth
    penetration = sample_nearest(arm_depth, pixels * scale) + _ARM_CLEARANCE_M - depths
    labelled_arm = np.isin(sample_nearest(limb_labels, pixels), range(Limb.LEFT_ARM, Limb.RIGHT_HAND + 1))
    occludes_arm = labelled_arm & (surface.arm_weights < 0.05) & (penetration < _MAX_PENETRATION_M)
    offsets = np.where(occludes_arm, penetration.clip(0), 0) * (1 - surface.limb_weights[:, Limb.HEAD])
    average = build_averaging_matrix(surface.triangles, len(posed))
    for _ in range(3):
        offsets = np.maximum(offsets, average @ offsets)
    shifts = normalise_vectors(posed - fit.camera.position) * offsets[:, None]
    return surface.displace_vertices(np.einsum("vi,vij->vj", shifts, _compute_linear_skinning(surface, fit)))


def _compute_linear_skinning(surface: Surface, fit: BodyFit) -> np.ndarray:
    """Return the linear part [V, 3, 3] of each vertex's transform from the bind pose to the photo's."""
    return compute_skinning_matrices(surface.skin, fit.bind_to_posed)[:, :, :3]


def _find_contour_constraints(surface: Surface, fit: BodyFit, contour: MatteContour, tolerance: float) -> _Constraints:
    limb_weights = surface.limb_weights.copy()
    limb_weights[np.isin(surface.submesh_ids, (SubmeshId.SKIRT, SubmeshId.CAPE))] = np.eye(len(Limb))[Limb.TORSO]
    limb_weights[surface.submesh_ids == SubmeshId.LONG_HAIR] = np.eye(len(Limb))[Limb.HEAD]
    hem_directions = -_compute_linear_skinning(surface, fit)[:, :, 1] * surface.is_hem[:, None]
    silhouette = SilhouetteVertices.from_surface(
        surface.pose_vertices(fit), surface.base_triangles, limb_weights, fit.camera, hem_directions
    )
    finders = _match_contour_points, _find_overshooting_vertices, _find_spurious_gaps
    terms = [find_constraints(surface, silhouette, contour, tolerance) for find_constraints in finders]
    return _Constraints(*map(np.concatenate, zip(*terms, strict=True)))


def _match_contour_points(
    surface: Surface, silhouette: SilhouetteVertices, contour: MatteContour, tolerance: float
) -> _Constraints:
    """Attract the nearest silhouette vertex to each contour point."""
    nearest, costs = silhouette.match_contour(contour)
    indices = silhouette.vertices[nearest]
    residuals = (contour.pixels - silhouette.pixels[nearest]) / silhouette.px_per_metre
    distances = np.einsum("ni,ni->n", residuals, contour.normals) - _SPLAT_OVERHANG_M
    weights = smoothstep(costs, _MATCH_COST_EDGES_M[0] + tolerance * 1.5, _MATCH_COST_EDGES_M[1] + tolerance * 0.5)
    weights = weights * smoothstep(abs(distances), 2 * tolerance, tolerance)
    # The tangents of a curved contour pass outside it, so points far along it get less weight.
    tangential = np.sqrt(((residuals**2).sum(axis=1) - (distances + _SPLAT_OVERHANG_M) ** 2).clip(0))
    alignment = np.einsum("ni,ni->n", silhouette.normals[nearest], contour.normals).clip(0)
    weights *= alignment / (1 + (tangential / _TANGENTIAL_SCALE_M) ** 2)
    # A chin or a finger beside a collar must not be attracted to the collar's contour.
    regions = get_region_masks()
    protected = surface.pad_body_values(np.maximum.reduce([regions.face, regions.ears, regions.hands]))[indices]
    weights *= 1 - protected * (silhouette.limb_weights[nearest, contour.limb] < 0.1)
    on_legs = surface.is_body[indices] & (silhouette.limb_weights[nearest, Limb.LEFT_LEG :].sum(axis=1) > 0.5)
    weights *= ~(on_legs & (contour.material == Material.SKIRT) & (surface.submesh_ids == SubmeshId.SKIRT).any())
    return _Constraints(indices, contour.normals, distances, weights)


def _find_overshooting_vertices(
    surface: Surface, silhouette: SilhouetteVertices, contour: MatteContour, tolerance: float
) -> _Constraints:
    """Move silhouette vertices that lie outside the matte back onto it."""
    distances_px, directions = contour.sample_signed_distance(silhouette.pixels)
    overshoot = distances_px / silhouette.px_per_metre + _SPLAT_OVERHANG_M
    outside = overshoot > 0
    indices = silhouette.vertices[outside]
    overshoot = overshoot[outside]
    # A limb far outside the matte is a pose error, not excess thickness. Hanging submeshes are always corrected.
    inlier_weights = np.maximum(smoothstep(overshoot, 2 * tolerance, tolerance), ~surface.is_body[indices])
    weights = smoothstep(overshoot, 0, _OVERSHOOT_FADE_M) * inlier_weights
    return _Constraints(indices, directions[outside], -overshoot, weights)


def _find_spurious_gaps(
    surface: Surface, silhouette: SilhouetteVertices, contour: MatteContour, tolerance: float
) -> _Constraints:
    """Close gaps that the matte lacks. Between an arm and the torso, loose cloth comes mostly from the torso."""
    selected, widths = silhouette.find_gaps(contour)
    limb_weights = silhouette.limb_weights[selected]
    arms = limb_weights[:, Limb.LEFT_ARM : Limb.LEFT_HAND].sum(axis=1)
    fractions = 0.5 + _TORSO_GAP_BIAS * limb_weights[:, Limb.TORSO] + _ARM_GAP_BIAS * arms
    distances = widths * fractions + _GAP_OVERLAP_M
    weights = smoothstep(widths, 3 * tolerance, tolerance)
    return _Constraints(silhouette.vertices[selected], silhouette.normals[selected], distances, weights)


def _find_landmark_constraints(
    surface: Surface, fit: BodyFit, landmarks: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return vertex indices [N], shifts [N, 2] in metres and weights [N] for the corners of each landmark's face."""
    body = load_body()
    posed = surface.pose_vertices(fit)
    attributes = np.hstack([posed, compute_vertex_normals(posed, surface.triangles)])
    samples = interpolate_attributes(surface.triangles, attributes, body.face_triangle, body.face_barycentric)
    points, normals = np.hsplit(samples, 2)
    pixels, depths = fit.camera.project(points)
    shifts = (landmarks[:, :2] - pixels) * (depths / fit.camera.focal_px)[:, None]
    cosines = np.einsum("ni,ni->n", normals, normalise_vectors(fit.camera.position - points))
    weights = _LANDMARK_WEIGHT * smoothstep(cosines, *_LANDMARK_COSINE_EDGES)
    weights = weights * smoothstep(np.linalg.norm(shifts, axis=1), *_LANDMARK_RESIDUAL_EDGES_M)
    indices = body.triangles[body.face_triangle].ravel()
    return indices, shifts.repeat(3, axis=0), (weights[:, None] * body.face_barycentric).ravel()
