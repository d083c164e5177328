"""Submeshes that hang from the waist: a skirt is a tube around both legs, and a coat's tail is open at the front."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter, gaussian_filter1d, minimum_filter1d
from scipy.spatial import KDTree

from exporters.vectors import normalise_vectors
from toolkit.body.skeleton import JOINT_INDEX, JOINT_NAMES, SIDES
from toolkit.geometry.image import sample_nearest
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.fit import BodyFit
from toolkit.pipeline.geometry.grid_mesh import build_grid_mesh, compute_hull_radii, compute_ring_points, pose_grid
from toolkit.pipeline.geometry.surface import SubmeshId, Surface
from toolkit.pipeline.preprocess.observation import Layer, Limb, Observation

_COLUMN_COUNT = 96
_ANGLES = np.linspace(-np.pi / 2, 3 * np.pi / 2, _COLUMN_COUNT, endpoint=False)
_PROBE_SPACING_M = 0.01
_ROW_SPACING_M = 0.025
# Detection
_MIN_AREA_M2 = 0.025  # in the photo
_MIN_THIGH_COVERAGE = 0.2
_MIN_LENGTH_M = 0.1  # below the hip joints; anything shorter is the hem of a top
_MIN_VIEW_COSINE = 0.4
_WAIST_RANGE_M = (-0.03, 0.22)  # above the hip joints
_COAT_WAIST_M = 0.12
_HEM_PERCENTILE = 35
_MAX_HEM_RISE_M = 0.12
_MIN_HEM_HEIGHT_M = 0.012
_REST_HEM_VARIATION = 0.3  # fraction of the photo's that the rest shape keeps
_OPENING_RANGE_RAD = (0.012, 0.6)  # half of the angle
_MIN_COAT_OPENING_RAD = 0.15  # a "skirt" that shows this much of the trousers is a coat
# Profile
_ANKLE_MARGIN_M = 0.06  # excludes the feet from the legs' hull
_MIN_TAPER = 0.95  # a ring's radius over the largest above it
_CLEARANCE_M = 0.009
_CLEARANCE_FADE_M = 0.08
_WAISTBAND_THICKNESS_M = 0.003
_WAISTBAND_INSET_M = 0.015  # of the first row, which closes the tube against the body
_WAISTBAND_CHAMFER_M = 0.014  # the first row's height; the splats of a flat ledge would protrude
_DEPTH_FLARE_REDUCTION = 0.3  # relative to the flare at the sides
_MAX_UPPER_FLARE_EXCESS_M = 0.04
_FLARE_EXPONENTS = (0.8, 1.0, 1.3)  # of the distance below the waist: a bell, a cone and a trumpet
_STRIDE_FULLNESS = 0.4  # fraction of the width gained from the legs' spread that the rest shape keeps
_MAX_COAT_FLARE = 0.07  # metres per metre of length; a wider coat is in motion
_FOLD_COUNTS = (7, 11, 16)  # around the hem
_FOLD_DEPTH = 0.05  # fraction of the flare
_MAX_FOLD_DEPTH_M = 0.008  # of each frequency
# Skin weights
_LEG_BLEND_WIDTH = 0.75  # fraction of a ring's width
_LEG_BLEND_ABOVE_HIPS_M = 0.07
_LEG_BLEND_BELOW_HIPS_M = 0.2
_SHIN_BLEND_M = 0.25
_MAX_SHIN_WEIGHT = 0.6


@dataclass(frozen=True)
class SkirtShape:
    """The parameters of a skirt or a coat's tail, in metres and in the A-pose."""

    submesh_id: SubmeshId
    waist_height: float
    hem_heights: np.ndarray  # [columns], at `_ANGLES`
    flare: np.ndarray  # [rows], from waist to hem: added to the radii of the body's hull
    opening_angles: np.ndarray  # [rows], radians from the front to each edge of a coat


def measure_skirts(body: Surface, fit: BodyFit, observation: Observation) -> list[tuple[SkirtShape, SkirtShape]]:
    """Return the photo's skirt and coat tail, from the innermost: each as it hangs in the photo, and at rest."""
    measured = (_measure_skirt(body, fit, observation, layer) for layer in (Layer.SKIRT, Layer.COAT_TAIL))
    return list({shapes[0].submesh_id: shapes for shapes in measured if shapes is not None}.values())


def build_skirt(surface: Surface, shape: SkirtShape, joints: np.ndarray) -> Surface:
    """Return the submesh of `shape` around the hips and legs of `surface`. A coat also clears its skirt."""
    fractions = np.linspace(0, 1, len(shape.flare))[:, None]
    is_tube = shape.submesh_id == SubmeshId.SKIRT
    angles = (
        _ANGLES if is_tube else np.linspace(shape.opening_angles, 2 * np.pi - shape.opening_angles, _COLUMN_COUNT).T
    )
    angles = np.broadcast_to(angles, (len(fractions), _COLUMN_COUNT))
    hem = np.interp(angles[-1], _ANGLES, shape.hem_heights, period=2 * np.pi)
    heights = shape.waist_height + fractions * (hem - shape.waist_height)
    hull = _compute_hanging_radii(surface, joints, heights.mean(axis=1), over_skirt=not is_tube)
    radii = np.array([np.interp(row, _ANGLES, ring, period=2 * np.pi) for row, ring in zip(angles, hull, strict=True)])
    flare = shape.flare[:, None]
    radii += flare * (1 - _DEPTH_FLARE_REDUCTION * np.cos(angles) ** 2)
    # Cosines keep the mesh symmetric, and several frequencies keep the folds irregular.
    folds = sum(np.cos(count * angles + index * np.pi) for index, count in enumerate(_FOLD_COUNTS))
    radii += np.minimum(_FOLD_DEPTH * flare, _MAX_FOLD_DEPTH_M * fractions) * folds

    heights = np.vstack([heights[0] + _WAISTBAND_CHAMFER_M, heights])
    radii = np.vstack([radii[0] - _WAISTBAND_INSET_M, radii + _WAISTBAND_THICKNESS_M * is_tube])
    grid = compute_ring_points(heights, radii, np.vstack([angles[0], angles]), joints[JOINT_INDEX["Hips"], 2])
    return build_grid_mesh(grid, _compute_skin_weights(grid, joints, surface), shape.submesh_id, closed=is_tube)


def _compute_hanging_radii(
    surface: Surface, joints: np.ndarray, heights: np.ndarray, *, over_skirt: bool = False
) -> np.ndarray:
    """Return radii [rows, columns] of cloth that falls from the widest point above each height."""
    selected = surface.is_body & (surface.torso_and_leg_weights > 0.9)
    selected |= over_skirt & (surface.submesh_ids == SubmeshId.SKIRT)
    points = surface.vertices[selected] - joints[JOINT_INDEX["Hips"]] * (0, 0, 1)
    hull = compute_hull_radii(points, heights.clip(joints[JOINT_INDEX["LeftFoot"], 1] + _ANKLE_MARGIN_M), _ANGLES)
    radii = np.maximum(hull, _MIN_TAPER * np.maximum.accumulate(hull))
    below_waist = smoothstep(heights, heights[0], heights[0] - _CLEARANCE_FADE_M)[:, None]
    smoothed = gaussian_filter(radii, (0.06 / (heights[0] - heights[1]), 1), mode=("nearest", "wrap"))
    return radii + below_waist * (np.maximum(smoothed, hull) - radii + _CLEARANCE_M)


def _measure_skirt(
    body: Surface, fit: BodyFit, observation: Observation, layer: Layer
) -> tuple[SkirtShape, SkirtShape] | None:
    if (observation.layer == layer).sum() < _MIN_AREA_M2 * fit.px_per_metre**2:
        return None
    joints = fit.bind_to_world[:, :3, 3]
    hips = joints[JOINT_INDEX["LeftUpLeg"], 1]
    heights = np.arange(hips + _WAIST_RANGE_M[1], _MIN_HEM_HEIGHT_M, -_PROBE_SPACING_M)
    radii = _compute_hanging_radii(body, joints, heights)

    def pose_rings(ring_radii: np.ndarray) -> np.ndarray:
        grid = compute_ring_points(heights[:, None], ring_radii, _ANGLES, joints[JOINT_INDEX["Hips"], 2])
        return pose_grid(grid, _compute_skin_weights(grid, joints, body), fit)

    rings = pose_rings(radii)
    labels, visible = _sample_rings(rings, fit, observation)
    thighs = labels[(heights < hips) & (heights > hips - _LEG_BLEND_BELOW_HIPS_M)][:, visible]
    covered_count = (thighs == layer).sum()
    if layer == Layer.SKIRT and covered_count <= _MIN_THIGH_COVERAGE * (
        covered_count + (thighs == Layer.TROUSERS).sum()
    ):
        return None  # such as a seat, or a blanket beside the legs

    flare = _measure_flare(rings, observation, layer, fit)
    labels, visible = _sample_rings(pose_rings(radii + flare[:, None]), fit, observation)
    hem = _measure_hem_heights(labels == layer, heights, visible if layer == Layer.SKIRT else np.ones_like(visible))
    if hem is None or np.median(hem) > hips - _MIN_LENGTH_M:
        return None
    inner = (Layer.TROUSERS, *([Layer.SKIRT, Layer.INNER_TOP] if layer == Layer.COAT_TAIL else []))
    front = np.isin(labels, inner)[(heights < hips) & (heights > np.median(hem))][:, visible & (np.cos(_ANGLES) > 0.3)]
    openings = [np.median(half.sum(axis=1)) * np.pi / _COLUMN_COUNT for half in np.array_split(front, 2)]
    is_coat = layer == Layer.COAT_TAIL or min(openings) > _MIN_COAT_OPENING_RAD
    waist = hips + _COAT_WAIST_M
    if not is_coat:
        # The height that best separates the skirt's labels from those of the top and the skin above it.
        votes = (labels == layer) * 1.0 - np.isin(labels, (Layer.INNER_TOP, Layer.OUTER_TOP, Layer.SKIN))
        candidates = heights >= hips + _WAIST_RANGE_M[0]
        scores = votes[candidates][:, visible].sum(axis=1)[::-1].cumsum()[::-1]
        waist = heights[candidates][(scores - abs(heights[candidates] - waist)).argmax()]

    length = waist - np.median(hem)
    fractions = np.linspace(0, 1, round(length / _ROW_SPACING_M) + 2)
    row_flare, spread = (
        np.interp(length * fractions - waist, -heights, values) for values in (flare, _measure_widening(rings, radii))
    )
    photo = SkirtShape(
        SubmeshId.COAT_TAIL if is_coat else SubmeshId.SKIRT,
        float(waist),
        hem.clip(max=hips - _MIN_LENGTH_M),
        row_flare * smoothstep(length * fractions, 0, _CLEARANCE_FADE_M),
        np.interp(fractions, (0.4, 0.9), openings).clip(*_OPENING_RANGE_RAD),
    )
    rest_flare = _fit_flare_profile(fractions, row_flare + _STRIDE_FULLNESS * spread)
    if is_coat:
        rest_flare = fractions * min(rest_flare[-1], _MAX_COAT_FLARE * length)
    symmetric_hem = (photo.hem_heights + np.interp(-_ANGLES, _ANGLES, photo.hem_heights, period=2 * np.pi)) / 2
    rest_hem = np.median(hem) + _REST_HEM_VARIATION * (symmetric_hem - np.median(hem))
    return photo, replace(photo, hem_heights=rest_hem, flare=rest_flare)


def _sample_rings(rings: np.ndarray, fit: BodyFit, observation: Observation) -> tuple[np.ndarray, np.ndarray]:
    """Return the labels [rows, columns] at posed `rings`, and a mask [columns] of those that face the camera."""
    pixels = fit.camera.project(rings)[0].reshape(-1, 2)
    on_arm = np.isin(sample_nearest(observation.limb, pixels), range(Limb.LEFT_ARM, Limb.RIGHT_HAND + 1))
    labels = np.where(on_arm, Layer.OBJECT, sample_nearest(observation.layer, pixels)).reshape(rings.shape[:2])
    normals = normalise_vectors((rings - rings.mean(axis=1, keepdims=True)).mean(axis=0))
    return labels, normals @ normalise_vectors(fit.camera.position - rings.mean(axis=(0, 1))) > _MIN_VIEW_COSINE


def _measure_widening(posed_rings: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Return the metres [rows] by which the photo's pose increases each ring's mean radius."""
    posed_radii = np.linalg.norm(posed_rings - posed_rings.mean(axis=1, keepdims=True), axis=2)
    return (posed_radii - radii).mean(axis=1).clip(0)


def _fit_flare_profile(fractions: np.ndarray, flare: np.ndarray) -> np.ndarray:
    """Return the power law through zero at the waist that is nearest to `flare` [rows]."""
    bases = fractions ** np.array(_FLARE_EXPONENTS)[:, None]
    profiles = bases * (bases @ flare / np.vecdot(bases, bases))[:, None]
    return profiles[abs(profiles - flare).sum(axis=1).argmin()]


def _compute_skin_weights(grid: np.ndarray, joints: np.ndarray, body: Surface) -> np.ndarray:
    """Each side follows its own leg and the middle follows both, so a stride stretches the skirt without tearing."""
    x, y = grid[..., 0], grid[..., 1]
    hips, knees = (joints[JOINT_INDEX[name], 1] for name in ("LeftUpLeg", "LeftLeg"))
    half_width = _LEG_BLEND_WIDTH * abs(x).max(axis=1, keepdims=True)
    left = smoothstep(x, -half_width, half_width)
    legs = smoothstep(y, hips + _LEG_BLEND_ABOVE_HIPS_M, hips - _LEG_BLEND_BELOW_HIPS_M)
    shins = smoothstep(y, knees, knees - _SHIN_BLEND_M)
    weights = np.zeros((*x.shape, len(JOINT_NAMES)))
    weights[..., JOINT_INDEX["Hips"]] = 1 - legs
    for side, side_weights in zip(SIDES, (left, 1 - left), strict=True):
        weights[..., JOINT_INDEX[f"{side}UpLeg"]] = side_weights * legs * (1 - _MAX_SHIN_WEIGHT * shins)
        weights[..., JOINT_INDEX[f"{side}Leg"]] = side_weights * legs * _MAX_SHIN_WEIGHT * shins
    weights = weights.reshape(-1, len(JOINT_NAMES))
    # Near the waist the cloth takes the weights of the body beneath, or bending would separate the two.
    attached = smoothstep(y.ravel(), hips - _LEG_BLEND_ABOVE_HIPS_M, hips + _LEG_BLEND_ABOVE_HIPS_M)
    rows = np.flatnonzero(attached)
    torso = np.flatnonzero(body.is_body & (body.torso_and_leg_weights > 0.9))
    nearest = torso[KDTree(body.vertices[torso]).query(grid.reshape(-1, 3)[rows], 4)[1]]
    body_weights = body.skin.select_points(nearest.ravel()).to_dense(len(JOINT_NAMES)).reshape(*nearest.shape, -1)
    weights[rows] += attached[rows, None] * (body_weights.mean(axis=1) - weights[rows])
    return weights


def _measure_flare(rings: np.ndarray, observation: Observation, layer: Layer, fit: BodyFit) -> np.ndarray:
    """Return the metres [rows] by which each posed ring's radius must grow to span `layer` in the photo."""
    pixels = fit.camera.project(rings)[0]
    centres = pixels.mean(axis=1)
    down = normalise_vectors(centres[len(centres) // 2] - centres[0])
    across = np.array([down[1], -down[0]])
    steps_m = np.linspace(-1, 1, 401)
    scanlines = (centres[:, None] + np.outer(steps_m, across) * fit.px_per_metre).reshape(-1, 2)
    is_cloth = (sample_nearest(observation.layer, scanlines) == layer).reshape(len(rings), -1)
    is_background = (sample_nearest(observation.matte, scanlines) < 0.5).reshape(len(rings), -1)
    rows = np.arange(len(rings))
    extents = (pixels - centres[:, None]) @ across / fit.px_per_metre
    side_flares = []
    for sign in (1, -1):
        edges = len(steps_m) - 1 - is_cloth[:, ::-sign].argmax(axis=1)
        # An edge is valid only against the background: a hand or a bag occludes the true one.
        valid = is_cloth.any(axis=1) & is_background[:, ::sign][rows, (edges + 3).clip(max=len(steps_m) - 1)]
        if valid.sum() >= 4:
            flare = minimum_filter1d((steps_m[edges] - (sign * extents).max(axis=1))[valid], 5)
            # A region much wider than the rows below it is a sleeve or a cape.
            upper = slice(max(len(flare) * 3 // 4, 1))
            min_below = np.minimum.accumulate(flare[upper][::-1])[::-1]
            flare[upper] = np.minimum(flare[upper], min_below + _MAX_UPPER_FLARE_EXCESS_M)
            side_flares.append(np.interp(rows, np.append(-1, rows[valid]), np.append(0, flare)))
    if not side_flares:
        return np.zeros(len(rows))
    flare = (np.min(side_flares, axis=0) + np.mean(side_flares, axis=0)) / 2  # one side may be swinging out
    return gaussian_filter1d(np.maximum.accumulate(flare.clip(0)), 4, mode="nearest")


def _measure_hem_heights(is_cloth: np.ndarray, heights: np.ndarray, usable: np.ndarray) -> np.ndarray | None:
    """Return hem heights [columns], from the `usable` columns of `is_cloth` [rows, columns]; None if too few."""
    usable = usable & (is_cloth.sum(axis=0) > 4)
    if usable.sum() < 3:
        return None
    measured = np.where(is_cloth, heights[:, None], np.inf).min(axis=0)[usable] - _PROBE_SPACING_M / 2
    default_height = np.percentile(measured, _HEM_PERCENTILE)
    # An opening or an occluding bag shortens some columns.
    hem = np.full(_COLUMN_COUNT, default_height)
    hem[usable] = np.where(measured > default_height + _MAX_HEM_RISE_M, default_height, measured)
    return gaussian_filter1d(hem, 2.5, mode="wrap").clip(_MIN_HEM_HEIGHT_M)
