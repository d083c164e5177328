"""Rigs the face's splats. Those that move are resampled finely: ordinary ones would overhang the lips and chin."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from exporters.asset import Blendshape, Splats
from exporters.gaussians import compute_covariance_factors, matrix_to_quaternion_wxyz
from exporters.meshes import compute_area_normals, compute_vertex_normals
from exporters.splat_files.repair import select_splats
from exporters.threads import get_thread_count
from exporters.vectors import normalise_vectors
from toolkit.geometry.image import sample_linear
from toolkit.geometry.rotations import UP, build_basis
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.rig.face_binding import FaceBinding, HeadSurface
from toolkit.pipeline.rig.face_template import EYE_PARTS, FacePart, FaceTemplate

_OFFSET_TOLERANCE = 3e-4  # metres
_MAX_SCALE_OFFSET = 1.2e-3  # metres
_MIN_MOTION = 0.003  # metres: skin that no blendshape moves this far keeps its splats
_MAX_SKIN_DISTANCE = 0.0025  # metres; more distant splats are hair, glasses or cloth
# Relative splat counts per area
_DENSITIES = {
    FacePart.SKIN: 0.3,
    FacePart.LEFT_EYE: 0.5,
    FacePart.RIGHT_EYE: 0.5,
    FacePart.EYE_SOCKET: 0.02,
    FacePart.MOUTH_LINING: 0.04,
    FacePart.TONGUE: 0.04,
    FacePart.TEETH: 0.3,
}
_RIM_DENSITY = 1  # added at the edges of the eyelids and lips
_RIM_WIDTH = 0.008  # metres
_SIGMA_PER_SPACING = 0.75
_INSET_PER_SPACING = 0.65  # below the surface, since a flat splat overhangs a lip or a chin
_LIP_SCALE = 0.75  # of the splats at the lips' edges and on the teeth, where gaps show less than overhang
_MIN_LIP_DEPTH = 0.035  # metres below the eyes
_MAX_INSET = 0.001  # metres
_EYE_INSET = 0.0015  # metres, so that the eyeball is sorted behind a closed lid
_MAX_LID_DENSITY_FACTOR = 2
_CANDIDATES_PER_POINT = 7
_LLOYD_ITERATIONS = 3
_PART_SEPARATION = 0.004  # metres
_THICKNESS_PER_SPACING = 0.06
_REGULARISER = 1e-10 * np.eye(2, dtype=np.float32)  # square metres
_R2_STEPS = (0.7548776662, 0.5698402910)  # of the low-discrepancy sequence


def rig_face_splats(
    splats: Splats,
    face: FaceTemplate,
    head: HeadSurface,
    uvs: np.ndarray,
    texture: np.ndarray,
    jaw_index: int,
    count: int,
) -> Splats:
    """Return `splats` with blendshapes, and `count` new ones on the moving skin, the eyes and mouth interior.

    `uvs` [V, 2] are the template's coordinates in `texture`.
    """
    triangles = np.vstack([head.triangles, face.triangles])
    corner_uvs = np.vstack([head.corner_uvs, uvs[face.triangles]])
    parts = face.parts[triangles[:, 0]]
    max_motion = np.linalg.norm(face.shape_offsets, axis=2).max(axis=0)
    rim_distances = KDTree(face.positions[head.rim_indices]).query(face.positions[triangles].mean(axis=1))[0]
    is_moving = (max_motion[triangles] > _MIN_MOTION) | (rim_distances < _RIM_WIDTH)[:, None]
    is_resampled = is_moving.any(axis=1) | (parts != FacePart.SKIN)  # it overlaps the splats that are kept
    rows, triangle, _, distances = head.find_closest_points(splats.positions)
    is_cleared = np.zeros(len(splats), bool)
    is_cleared[rows] = is_moving[triangle].all(axis=1) & (distances < _MAX_SKIN_DISTANCE)
    cap_points = np.random.default_rng(0).dirichlet((0.5, 0.5, 0.5), 60) @ head.cap_corners
    is_cleared[rows] |= KDTree(cap_points.reshape(-1, 3)).query(splats.positions[rows])[0] < _MAX_SKIN_DISTANCE

    densities = np.array([_DENSITIES[part] for part in FacePart])[parts] * is_resampled
    has_rim = np.isin(parts, (FacePart.SKIN, FacePart.EYE_SOCKET, FacePart.MOUTH_LINING))
    densities += _RIM_DENSITY * has_rim * smoothstep(rim_distances, _RIM_WIDTH, 0) ** 2
    blink_stretch = head.blink_stretch[triangles].mean(axis=1).clip(1, _MAX_LID_DENSITY_FACTOR)
    densities *= blink_stretch

    triangle, barycentric, spacings = _distribute_points(face, triangles, densities, count)
    added = FaceBinding(np.arange(count), triangles[triangle], barycentric)
    normals = normalise_vectors(added.interpolate_values(compute_vertex_normals(face.positions, triangles)))
    insets = np.minimum(_INSET_PER_SPACING * spacings, _MAX_INSET) / blink_stretch[triangle, None] ** 2
    insets[np.isin(parts[triangle], EYE_PARTS)] = _EYE_INSET
    is_at_lips = (rim_distances < _RIM_WIDTH) & (
        face.positions[triangles[:, 0], 1] < face.eye_centres[0, 1] - _MIN_LIP_DEPTH
    )
    spacings[is_at_lips[triangle] | (parts[triangle] == FacePart.TEETH)] *= _LIP_SCALE
    pixels = np.einsum("nk,nkd->nd", barycentric, corner_uvs[triangle]) * texture.shape[1::-1]
    added_arrays = {
        "positions": added.interpolate_values(face.positions) - insets * normals,
        "rotations_wxyz": matrix_to_quaternion_wxyz(np.roll(build_basis(normals, UP), -1, axis=2)),
        "scales": spacings * (_SIGMA_PER_SPACING, _SIGMA_PER_SPACING, _THICKNESS_PER_SPACING),
        "opacities": np.full(count, splats.opacities.max()),
        "colours": sample_linear(texture, pixels) / 255,
    }
    splats = select_splats(splats, np.flatnonzero(~is_cleared))
    assert splats.skin is not None
    binding = head.bind_points(splats.positions).append_points(added, len(splats))
    arrays: dict = {
        name: np.concatenate([getattr(splats, name), new], dtype=np.float32) for name, new in added_arrays.items()
    }
    splats = replace(splats, skin=binding.extend_skin(splats.skin, face, jaw_index), **arrays)
    return replace(splats, blendshapes=_create_shapes(splats, binding, face))


def _distribute_points(
    face: FaceTemplate, triangles: np.ndarray, densities: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the triangles [N], barycentric coordinates [N, 3] and spacings [N, 1] of evenly spread points.

    Lloyd's algorithm selects them from a denser set of candidates.
    """
    cumulative = (np.linalg.norm(compute_area_normals(face.positions, triangles), axis=1) * densities).cumsum()
    steps = np.arange(count * _CANDIDATES_PER_POINT)
    triangle = np.searchsorted(cumulative, (steps + 0.5) / len(steps) * cumulative[-1])
    barycentric = np.diff(np.sort(np.outer(steps, _R2_STEPS) % 1, axis=1), prepend=0, append=1)
    # The fourth coordinate separates surfaces that touch: the two lips, and a lid and its eyeball.
    separation = _PART_SEPARATION * (face.jaw_weights + np.isin(face.parts, EYE_PARTS))
    candidates = np.einsum("nk,nkd->nd", barycentric, np.c_[face.positions, separation][triangles[triangle]])
    centres = candidates[::_CANDIDATES_PER_POINT].copy()
    for _ in range(_LLOYD_ITERATIONS):
        cells = KDTree(centres, balanced_tree=False).query(candidates, workers=get_thread_count())[1]
        sums = centres.copy()
        np.add.at(sums, cells, candidates)
        centres = sums / (1 + np.bincount(cells, minlength=count))[:, None]
    selected = KDTree(candidates, balanced_tree=False).query(centres)[1]
    triangle = triangle[selected]
    return triangle, barycentric[selected], np.sqrt(cumulative[-1] / count / densities[triangle])[:, None]


def _create_shapes(splats: Splats, binding: FaceBinding, face: FaceTemplate) -> tuple[Blendshape, ...]:
    """A blendshape cannot rotate a splat, so each axis grows to the deformed Gaussian's extent along that axis."""
    scales = splats.scales[binding.rows]
    axes = compute_covariance_factors(splats.rotations_wxyz[binding.rows], np.ones((1, 3), np.float32))
    corners = face.positions[binding.triangles].astype(np.float32)
    edges = corners[:, 1:] - corners[:, :1]
    # Each splat's scaled axes [N, 2, 3], in the basis of two edges of its triangle.
    edge_factors = np.linalg.solve(edges @ edges.mT + _REGULARISER, edges) @ (axes * scales[:, None])
    edge_factors *= binding.weights.sum(axis=1)[:, None, None]
    shapes = []
    for name, offsets in zip(face.shape_names, face.shape_offsets, strict=True):
        shape, moved = binding.create_shape(name, offsets, _OFFSET_TOLERANCE)
        rows = np.searchsorted(binding.rows, moved.rows)
        corner_offsets = offsets.take(moved.triangles, axis=0)
        changes = ((corner_offsets[:, 1:] - corner_offsets[:, :1]) @ axes[rows]).mT @ edge_factors[rows]
        growth = np.linalg.norm(changes + scales[rows, None] * np.eye(3, dtype=np.float32), axis=2) - scales[rows]
        shapes.append(replace(shape, scale_offsets=growth.clip(0, _MAX_SCALE_OFFSET)))
    return tuple(shapes)
