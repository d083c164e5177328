"""Extraction, alignment and comparison of outer surfaces.

Meshes and splats are both measured through depth maps. Hidden layers (skin under cloth, teeth, eyeballs) therefore
count on neither side, and splats are scored at their rendered depth rather than at their centres.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from exporters.vectors import normalise_vectors
from toolkit.datasets.scans.geometry import ScanGeometry, compute_bounds, render_depth, scale_and_translate
from toolkit.errors import ToolkitError
from toolkit.geometry.camera import Camera

PIXEL_METRES = 0.003
VOXEL_SIZE_PX = 4 / 3
MIN_VIEW_COSINE = 0.5  # steeper depth is an occlusion edge, or at too grazing an angle to be reliable
F_SCORE_METRES = 0.01
MAX_QUERY_COUNT = 30_000
AZIMUTHS_BY_ELEVATION = {0: range(0, 360, 45), 45: range(22, 360, 60), -45: range(52, 360, 60), 89: [0], -89: [0]}
CAMERA_DISTANCE_IN_DIAGONALS = 4
IMAGE_MARGIN_PX = 8
ALIGNMENT_PIXEL_METRES = 0.008
ALIGNMENT_QUERY_COUNT = 2500
ALIGNMENT_MAX_ITERATIONS = 40
ALIGNMENT_TOLERANCE = 2e-5  # of the scale, and of the offset in metres


@dataclass(frozen=True)
class OuterSurface:
    points: np.ndarray  # [N, 3], one per occupied voxel, in random order
    normals: np.ndarray  # [N, 3], unit length

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.points, leafsize=32, balanced_tree=False)


def extract_outer_surface(
    geometry: ScanGeometry, pixel_metres: float = PIXEL_METRES, *, device: str = "auto"
) -> OuterSurface:
    """Fuse depth maps from all around `geometry`, which is in metres. Raises ToolkitError if they are empty."""
    corners = np.stack(np.meshgrid(*compute_bounds(geometry).T), axis=-1).reshape(-1, 3)
    view_samples = []
    for elevation, azimuths in AZIMUTHS_BY_ELEVATION.items():
        for azimuth in azimuths:
            camera = _frame_box(corners, azimuth, elevation, pixel_metres)
            view_samples.append(_unproject_depth(render_depth(geometry, camera, device=device), camera))
    samples = np.concatenate(view_samples)
    if not len(samples):
        raise ToolkitError("no pixel of any view is opaque, so there is no surface to measure")
    keys = np.floor(samples[:, :3] / (VOXEL_SIZE_PX * pixel_metres)).astype(np.int64) @ (1 << 42, 1 << 21, 1)
    _, first_samples, voxels, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    # Thin cloth is visible from both sides, whose normals would cancel.
    samples[:, 3:] *= np.sign(np.vecdot(samples[:, 3:], samples[first_samples[voxels], 3:]))[:, None]
    means = np.stack([np.bincount(voxels, column) / counts for column in samples.T], axis=1)
    means = means[np.random.default_rng(0).permutation(len(means))]
    return OuterSurface(means[:, :3], normalise_vectors(means[:, 3:]))


def align_geometry(geometry: ScanGeometry, reference: ScanGeometry, *, device: str = "auto") -> ScanGeometry:
    """Scale and translate `geometry` onto `reference`, without rotation: by bounding boxes, then by symmetric ICP."""
    bounds, reference_bounds = compute_bounds(geometry), compute_bounds(reference)
    scale = np.ptp(reference_bounds[:, 1]) / np.ptp(bounds[:, 1])
    geometry = scale_and_translate(geometry, reference_bounds.mean(axis=0) - scale * bounds.mean(axis=0), scale)
    source, target = (
        extract_outer_surface(each, ALIGNMENT_PIXEL_METRES, device=device) for each in (geometry, reference)
    )
    source_queries, target_queries = source.points[:ALIGNMENT_QUERY_COUNT], target.points[:ALIGNMENT_QUERY_COUNT]
    scale = 1.0
    offset = np.zeros(3)
    for _ in range(ALIGNMENT_MAX_ITERATIONS):
        previous = np.r_[scale, offset]
        starts = np.r_[source_queries, source.points[source.tree.query((target_queries - offset) / scale)[1]]]
        ends = np.r_[target.points[target.tree.query(source_queries * scale + offset)[1]], target_queries]
        # The ratio of standard deviations, unlike the least-squares slope, does not shrink a poor match.
        scale = np.sqrt(ends.var(axis=0).sum() / starts.var(axis=0).sum())
        offset = ends.mean(axis=0) - scale * starts.mean(axis=0)
        if abs(np.r_[scale, offset] - previous).max() < ALIGNMENT_TOLERANCE:
            break
    return scale_and_translate(geometry, offset, scale)


def compare_surfaces(surface: OuterSurface, reference: OuterSurface) -> dict[str, float]:
    """Return the Chamfer distance with its two directions, the F-score and the normal consistency."""
    accuracy, precision, forward_cosine = _match_points(surface, reference)
    completeness, recall, backward_cosine = _match_points(reference, surface)
    return {
        "chamfer_cm": 100 * (accuracy + completeness) / 2,
        "ours_to_truth_cm": 100 * accuracy,
        "truth_to_ours_cm": 100 * completeness,
        "f_score": 2 * precision * recall / (precision + recall) if precision + recall else 0.0,
        "normal_consistency": (forward_cosine + backward_cosine) / 2,
    }


def _match_points(source: OuterSurface, target: OuterSurface) -> tuple[float, float, float]:
    """Return the mean distance to the nearest target point, the inlier fraction and the normals' mean |cosine|."""
    distances, nearest = target.tree.query(source.points[:MAX_QUERY_COUNT])
    cosines = np.vecdot(source.normals[:MAX_QUERY_COUNT], target.normals[nearest])
    return float(distances.mean()), float((distances < F_SCORE_METRES).mean()), float(abs(cosines).mean())


def _frame_box(corners: np.ndarray, azimuth: float, elevation: float, pixel_metres: float) -> Camera:
    """Return a distant camera whose image just contains `corners` [8, 3]."""
    distance = CAMERA_DISTANCE_IN_DIAGONALS * float(np.linalg.norm(np.ptp(corners, axis=0)))
    camera = Camera.from_orbit(
        corners.mean(axis=0), distance, azimuth, elevation, focal_px=distance / pixel_metres, width=0, height=0
    )
    pixels, _ = camera.project(corners)
    low, high = pixels.min(axis=0) - IMAGE_MARGIN_PX, pixels.max(axis=0) + IMAGE_MARGIN_PX
    return camera.crop_image(low[0], low[1], int(high[0] - low[0]), int(high[1] - low[1]))


def _unproject_depth(depth: np.ndarray, camera: Camera) -> np.ndarray:
    """Return the world points and normals [N, 6] of the pixels whose surface faces the camera."""
    rows, columns = np.add(np.nonzero(np.isfinite(depth[1:-1, 1:-1])), 1)
    z = depth[rows, columns]
    x, y = (np.c_[columns, rows] + 0.5 - camera.principal_xy).T / camera.focal_px
    gradient_x = (depth[rows, columns + 1] - depth[rows, columns - 1]) * camera.focal_px / (2 * z)
    gradient_y = (depth[rows + 1, columns] - depth[rows - 1, columns]) * camera.focal_px / (2 * z)
    normals = normalise_vectors(np.c_[gradient_x, gradient_y, -1 - x * gradient_x - y * gradient_y])
    rays = np.c_[x, y, np.ones_like(x)]
    is_facing = -np.vecdot(normals, normalise_vectors(rays)) > MIN_VIEW_COSINE
    rotation = camera.world_to_camera[:3, :3]
    return np.c_[(rays * z[:, None])[is_facing] @ rotation + camera.position, normals[is_facing] @ rotation]
