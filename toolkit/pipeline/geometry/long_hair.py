"""The submesh of hair that hangs below the jaw: loose, or as a ponytail."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter, label, maximum_filter
from scipy.spatial import KDTree

from toolkit.body.skeleton import JOINT_INDEX, JOINT_NAMES
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.fit import BodyFit
from toolkit.pipeline.geometry import atlas
from toolkit.pipeline.geometry.grid_mesh import (
    build_grid_mesh,
    compute_hull_radii,
    compute_ring_points,
    resample_to_hem,
)
from toolkit.pipeline.geometry.head_frame import unproject_to_head_frame
from toolkit.pipeline.geometry.regions import get_region_masks
from toolkit.pipeline.geometry.surface import SubmeshId, Surface
from toolkit.pipeline.preprocess.observation import Layer, Limb, Observation

# Detection. Distances are from the head joint.
_SAMPLE_SPACING_M = 0.004
_MAX_GAP_SAMPLES = 5  # within one connected region of hair
_ROOT_RADIUS_M = 0.13
_NECK_RADIUS_M = 0.055
_MAX_LENGTH_M = 0.6
_JAW_DEPTH_M = 0.06
_MIN_AREA_M2 = 0.0015  # in the photo
_MIN_TIED_AREA_M2 = 0.001
_END_PERCENTILE = 4
_SHOULDER_MARGIN_M = 0.02
_OCCLUDED_LENGTH_M = 0.07  # assumed below the shoulders
_CHEST_DEPTH_M = 0.04  # below the shoulders; hair that shows there lies in front of them
_CHEST_HALF_WIDTH_M = 0.16
# Shape
_COLUMN_COUNT = 45
_ROW_SPACING_M = 0.012
_START_DEG = 58  # azimuth of the front edge, from the nose
_TOP_HEIGHT_M = 0.15  # above the head joint
_UNDER_HAT_HEIGHT_M = 0.1
_AXIS_OFFSET_Z_M = 0.01
_SKULL_BASE_HEIGHT_M = 0.03
_RIGID_HEIGHT_M = 0.04  # above this, the hair follows only the head
_BACK_HALF_WIDTH_M = 0.09
_THICKNESS_M = 0.016
_EDGE_INSET_M = 0.006
_CROWN_FADE_M = 0.08
_HEM_ARC_DEG = 80
_HEM_WAVE_AMPLITUDE_M = 0.006
_LOCK_LENGTH_EDGES_DEG = (96, 76)
_LOCK_DEPTH_EDGES_DEG = (118, 88)
_LOCK_HEIGHT_M = 0.014  # above the chest
_TIE_HEIGHT_M = 0.12  # above the head joint
_TIE_ARC_M = 0.08
_PONYTAIL_PROFILE = (0, 0.12, 0.4, 0.8, 1), (0.012, 0.022, 0.033, 0.027, 0.012)  # fraction of the length; radius
_PONYTAIL_CLEARANCE_M = -0.004
_PONYTAIL_TAPER = 0.8  # how far it falls in under the skull
_PONYTAIL_UV_WIDTH = 0.5
_ROOT_ROW_COUNT = 4
_METRES_PER_ATLAS_WIDTH = 1.8  # along the strands; about the body's texel density
# Below 1, because adjacent root vertices can have the same target. Coincident vertices are welded on export, which
# would leave faces that repeat an index.
_MAX_ROOT_BLEND = 0.97


@dataclass(frozen=True)
class HangingHair:
    """The hair that the photo shows below the head joint. Heights are in the A-pose."""

    bottom: float
    front_bottoms: tuple[float | None, float | None]  # of the locks over the left and the right of the chest
    root_height: float  # above the head joint
    is_loose: bool  # otherwise it is tied behind the head

    @classmethod
    def from_photo(cls, observation: Observation, fit: BodyFit, *, has_hat: bool) -> Self | None:
        """Return None if there is too little."""
        points, point_area = _find_hanging_hair(observation, fit)
        points = points[np.hypot(points[:, 0], points[:, 2]) > _NECK_RADIUS_M]
        if len(points) * point_area < _MIN_TIED_AREA_M2:
            return None
        x, y, _ = points.T
        heights = y + fit.bind_to_world[JOINT_INDEX["Head"], 1, 3]
        shoulder_height = fit.bind_to_world[JOINT_INDEX["LeftShoulder"], 1, 3]
        bottom = np.percentile(heights, _END_PERCENTILE)
        if bottom < shoulder_height + _SHOULDER_MARGIN_M:  # the hair continues behind the shoulders
            bottom = min(bottom, shoulder_height - _OCCLUDED_LENGTH_M)
        on_chest = (heights < shoulder_height - _CHEST_DEPTH_M) & (abs(x) < _CHEST_HALF_WIDTH_M)
        left, right = (
            float(np.percentile(heights[lock], _END_PERCENTILE)) if lock.sum() * point_area > _MIN_AREA_M2 else None
            for lock in (on_chest & (x > 0), on_chest & (x < 0))
        )
        jaw_x = x[y > -_JAW_DEPTH_M]
        frames_jaw = min((jaw_x > 0).sum(), (jaw_x < 0).sum()) * point_area > _MIN_AREA_M2 / 4
        if frames_jaw and len(points) * point_area < _MIN_AREA_M2:
            return None
        return cls(
            float(bottom),
            (left, right),
            _UNDER_HAT_HEIGHT_M if has_hat else _TOP_HEIGHT_M,
            bool(frames_jaw or left or right),
        )

    @classmethod
    def from_extra_photo(cls, observation: Observation, fit: BodyFit, *, has_hat: bool) -> Self | None:
        """Return the ponytail that a side or back photo shows below the jaw, if any."""
        points, point_area = _find_hanging_hair(observation, fit)
        if (points[:, 1] < -_JAW_DEPTH_M).sum() * point_area < _MIN_AREA_M2:
            return None
        bottom = np.percentile(points[:, 1], _END_PERCENTILE) + fit.bind_to_world[JOINT_INDEX["Head"], 1, 3]
        return cls(float(bottom), (None, None), _UNDER_HAT_HEIGHT_M if has_hat else _TOP_HEIGHT_M, False)


def build_loose_hair(body: Surface, hair: HangingHair, fit: BodyFit) -> Surface:
    """Return an open grid from the skull of `body` around the back of the neck, and over the chest."""
    head = fit.bind_to_world[JOINT_INDEX["Head"], :3, 3]
    shoulder_height = fit.bind_to_world[JOINT_INDEX["LeftShoulder"], 1, 3]
    bottom = min(filter(None, (hair.bottom, *hair.front_bottoms)))
    degrees = np.linspace(_START_DEG, 360 - _START_DEG, _COLUMN_COUNT)
    angles = np.radians(degrees)
    top = head[1] + hair.root_height
    axis_z = head[2] + _AXIS_OFFSET_Z_M
    heights = np.arange(top, bottom - _ROW_SPACING_M, -_ROW_SPACING_M)
    x, y, z = body.vertices.T
    on_skull = (body.limb_weights[:, Limb.HEAD] > 0.5) & (y > head[1] + _SKULL_BASE_HEIGHT_M)
    on_back = (body.limb_weights[:, Limb.TORSO] > 0.5) & (abs(x) < _BACK_HALF_WIDTH_M) & (z < axis_z)
    radii = compute_hull_radii(body.vertices[on_skull | on_back] - (0, 0, axis_z), heights, angles)
    radii = gaussian_filter(np.maximum.accumulate(radii), 1.2, mode="nearest")
    # The top and front edges curve in to the skull, so that the open mesh appears solid.
    edge_distances = np.minimum(np.arange(_COLUMN_COUNT), np.arange(_COLUMN_COUNT)[::-1])  # in columns
    skull = Surface.from_fit(fit).vertices[on_skull] - (0, 0, axis_z)
    skull_radii = compute_hull_radii(skull, heights.clip(head[1] + _RIGID_HEIGHT_M), angles)
    radii = skull_radii + (radii - skull_radii) * smoothstep(edge_distances, 0, 4)
    interior = np.outer(smoothstep(heights, top, top - _CROWN_FADE_M), smoothstep(edge_distances, -1, 3))
    radii += _THICKNESS_M * interior - _EDGE_INSET_M

    # The hem is an elliptical arc that rises to the shoulders, with an irregular wave.
    from_back_deg = np.degrees(abs(angles - np.pi))
    side_height = max(bottom, shoulder_height - 0.01)
    hem = bottom + (side_height - bottom) * (1 - np.sqrt(1 - (from_back_deg / _HEM_ARC_DEG).clip(0, 1) ** 2))
    hem += _HEM_WAVE_AMPLITUDE_M * np.sin(from_back_deg * 0.45) * np.sin(from_back_deg * 0.17 + 1)
    grid = compute_ring_points(heights[:, None], radii, angles, axis_z)

    # The front columns of a lock end lower, and lie on the chest.
    on_chest = body.vertices[(body.limb_weights[:, Limb.TORSO] > 0.5) & (z > axis_z - _AXIS_OFFSET_Z_M)]
    for front_bottom, front_degrees in zip(hair.front_bottoms, (degrees, degrees[::-1]), strict=True):
        if front_bottom is not None:
            hem += smoothstep(front_degrees, *_LOCK_LENGTH_EDGES_DEG) * (front_bottom - hem)
            chest_z = on_chest[KDTree(on_chest[:, :2]).query(grid[..., :2], 3)[1], 2].max(axis=2)
            offsets = np.maximum.accumulate((chest_z + _LOCK_HEIGHT_M - grid[..., 2]).clip(0))
            columns = smoothstep(front_degrees, *_LOCK_DEPTH_EDGES_DEG)
            rows = smoothstep(heights, head[1] + _RIGID_HEIGHT_M, shoulder_height)
            grid[..., 2] += np.outer(rows, columns) * gaussian_filter(offsets, 1, mode="nearest")
    return _build_hair_mesh(resample_to_hem(grid, hem, len(heights)), fit, 1)


def build_ponytail(body: Surface, hair: HangingHair, fit: BodyFit) -> Surface:
    """Return a tapered tube from the back of the skull of `body`, which clears its back."""
    head = fit.bind_to_world[JOINT_INDEX["Head"], :3, 3]
    heights = np.arange(head[1] + min(hair.root_height, _TIE_HEIGHT_M), hair.bottom - _ROW_SPACING_M, -_ROW_SPACING_M)
    spine = body.vertices[abs(body.vertices[:, 0]) < _BACK_HALF_WIDTH_M / 2]
    back = compute_hull_radii(spine - head * (0, 0, 1), heights, np.array([np.pi]))[:, 0]
    back = gaussian_filter(np.maximum(back, _PONYTAIL_TAPER * np.maximum.accumulate(back)), 2, mode="nearest")
    fractions = np.linspace(0, 1, len(heights))
    radii = np.interp(fractions, *_PONYTAIL_PROFILE)
    centres = head[2] - back - (radii + _PONYTAIL_CLEARANCE_M) * smoothstep(heights[0] - heights, -0.01, _TIE_ARC_M)
    angles = np.linspace(0.02, 2 * np.pi - 0.02, _COLUMN_COUNT)  # the seam faces the body
    grid = compute_ring_points(heights[:, None], radii[:, None], angles, 0)
    grid[..., 2] += centres[:, None]
    return _build_hair_mesh(grid, fit, _PONYTAIL_UV_WIDTH)


def _build_hair_mesh(grid: np.ndarray, fit: BodyFit, uv_width: float) -> Surface:
    head_height, shoulder_height = fit.bind_to_world[[JOINT_INDEX["Head"], JOINT_INDEX["LeftShoulder"]], 1, 3]
    skin_weights = _compute_skin_weights(grid[..., 1].ravel(), head_height, shoulder_height)
    hair = build_grid_mesh(grid, skin_weights, SubmeshId.LONG_HAIR, closed=False)
    # Splats take the shape of their atlas cells, so the cells must be about square on the hair.
    uv_height = min(np.ptp(grid[..., 1]) / _METRES_PER_ATLAS_WIDTH / atlas.HAIR.inner_size[1], 1)
    return replace(hair, uvs=(hair.uvs - hair.uvs.min(axis=0)) / np.ptp(hair.uvs, axis=0) * (uv_width, uv_height))


def attach_hair_roots(surface: Surface) -> Surface:
    """Move the top rows of any long hair onto the scalp, which removes the step between them."""
    indices = np.flatnonzero(surface.submesh_ids == SubmeshId.LONG_HAIR)
    if not len(indices):
        return surface
    vertices = surface.vertices.copy()
    scalp = vertices[surface.pad_body_values(get_region_masks().scalp) > 0.5]
    targets = scalp[KDTree(scalp).query(vertices[indices], 4)[1]].mean(axis=1)
    blend_weights = smoothstep(np.arange(len(indices)) // _COLUMN_COUNT, _ROOT_ROW_COUNT, 0).clip(max=_MAX_ROOT_BLEND)
    vertices[indices] += blend_weights[:, None] * (targets - vertices[indices])
    return replace(surface, vertices=vertices)


def compute_hem_distances(surface: Surface) -> np.ndarray:
    """Return [V]: on long hair, the metres to its hem; elsewhere 1."""
    distances = np.ones(len(surface.vertices))
    is_hair = surface.submesh_ids == SubmeshId.LONG_HAIR
    grid = surface.vertices[is_hair].reshape(-1, _COLUMN_COUNT, 3)
    distances[is_hair] = np.linalg.norm(grid - grid[-1:], axis=2).ravel()
    return distances


def _find_hanging_hair(observation: Observation, fit: BodyFit) -> tuple[np.ndarray, float]:
    """Return samples [N, 3] of the hair below the head joint, in its frame, and the square metres of each."""
    stride = max(round(fit.px_per_metre * _SAMPLE_SPACING_M), 1)
    is_hair = observation.layer[::stride, ::stride] == Layer.HAIR
    points = unproject_to_head_frame(np.argwhere(is_hair)[:, ::-1] * stride, fit)
    # Dark cloth is sometimes labelled as hair, so keep only the components connected to the head.
    components = label(maximum_filter(is_hair, _MAX_GAP_SAMPLES))[0][is_hair]
    points = points[np.isin(components, components[np.linalg.norm(points, axis=1) < _ROOT_RADIUS_M])]
    return points[(points[:, 1] < 0) & (points[:, 1] > -_MAX_LENGTH_M)], (stride / fit.px_per_metre) ** 2


def _compute_skin_weights(heights: np.ndarray, head_height: float, shoulder_height: float) -> np.ndarray:
    head = smoothstep(heights, shoulder_height, head_height + _RIGID_HEIGHT_M)
    chest = smoothstep(heights, head_height, shoulder_height - _SHOULDER_MARGIN_M)
    weights = np.zeros((len(heights), len(JOINT_NAMES)))
    weights[:, JOINT_INDEX["Head"]] = head
    weights[:, JOINT_INDEX["Neck"]] = (1 - head) * (1 - chest)
    weights[:, JOINT_INDEX["Spine2"]] = (1 - head) * chest
    return weights
