"""Visibility-aware composition: selects which of each part's splats belong in the avatar."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from toolkit.geometry.camera import Camera
from toolkit.models.arrays import Array, to_numpy
from toolkit.pipeline.diffusion.orbit import PARTS
from toolkit.pipeline.diffusion.rendering import compute_salience
from toolkit.splats.conventions import MIN_ALPHA
from toolkit.splats.packed import OPACITY, POSITION, SCALE

_MIN_SALIENCE = 0.01  # summed over a part's views
_NEIGHBOUR_COUNT = 8
_MAX_SPACING_RATIO = 6.0  # of a splat's distance to that neighbour, over the median
_MAX_DISTANCE_FROM_COARSE = 0.04  # orbit units, about 7 cm
_MIN_NEIGHBOUR_OPACITY = 0.1


@dataclass(frozen=True)
class PartSplats:
    part: str
    gaussians: Array  # [N, 14], in orbit space
    cameras: Sequence[Camera]  # the part's four canonical views

    @cached_property
    def positions(self) -> np.ndarray:
        return np.ascontiguousarray(to_numpy(self.gaussians[:, POSITION]))

    def covers_points(self, points: np.ndarray) -> np.ndarray:
        """Return bool [N]: whether each point is in three views or more or, for the head, in all four."""
        view_counts = sum(_compute_centrality(camera, points) > 0 for camera in self.cameras)
        return np.asarray(view_counts) >= (4 if self.part == "head" else 3)

    def sum_salience(self, other: "PartSplats") -> tuple[np.ndarray, np.ndarray]:
        """Return the salience [N] of `other`'s splats in this part's views, unweighted and weighted by centrality."""
        salience = self._compute_salience(other)
        weights = [_compute_centrality(camera, other.positions).clip(0) for camera in self.cameras]
        return salience.sum(axis=0), (salience * weights).sum(axis=0)

    def _compute_salience(self, other: "PartSplats") -> np.ndarray:
        return np.stack([compute_salience(other.gaussians, camera) for camera in self.cameras])


@dataclass(frozen=True)
class SurfacePartSplats(PartSplats):
    """Splats on the draft's surface. Its depth maps give their salience, so nothing is rendered."""

    indices: np.ndarray  # [N], into the draft's splats
    view_weights: np.ndarray  # [4, all of the draft's splats]

    def _compute_salience(self, other: PartSplats) -> np.ndarray:
        assert isinstance(other, SurfacePartSplats)
        return self.view_weights.take(other.indices, axis=1)


def compose_parts(parts: Sequence[PartSplats]) -> list[np.ndarray]:
    """Return bool [N] for each part: its splats that are visible, and that no other part shows in more detail."""
    masks = []
    for part in parts:
        positions = part.positions
        scale = PARTS[part.part].scale
        salience, central_salience = part.sum_salience(part)
        mask = part.covers_points(positions) & (salience > _MIN_SALIENCE)
        for other in parts:
            if other is part or PARTS[other.part].scale > scale:
                continue
            redundant = other.covers_points(positions) & mask
            if PARTS[other.part].scale == scale and redundant.any():
                # Crops of equal scale give equal salience. The weighting breaks the tie the same way for both parts.
                redundant &= other.sum_salience(part)[1] > central_salience
            mask &= ~redundant
        masks.append(mask)
    return masks


def find_floaters(part: PartSplats, coarse: PartSplats) -> np.ndarray:
    """Return bool [N]: the generated splats that are transparent, isolated or far from the coarse avatar."""
    opacities, coarse_opacities = (to_numpy(each.gaussians[:, OPACITY.start]) for each in (part, coarse))
    is_floater = opacities < MIN_ALPHA  # most of a view's pixels are background
    positions = part.positions[~is_floater]
    is_solid = opacities[~is_floater] > _MIN_NEIGHBOUR_OPACITY
    coarse_positions = coarse.positions[coarse_opacities > _MIN_NEIGHBOUR_OPACITY]
    if min(int(is_solid.sum()), len(coarse_positions)) <= _NEIGHBOUR_COUNT:
        return np.ones(len(opacities), bool)
    spacings = KDTree(positions[is_solid]).query(positions, [_NEIGHBOUR_COUNT + 1], workers=-1)[0][:, 0]
    sizes = to_numpy(part.gaussians[:, SCALE]).max(axis=1)[~is_floater]
    median_spacing = max(np.median(spacings[is_solid]), np.median(sizes[is_solid]))
    distances = KDTree(coarse_positions).query(positions, distance_upper_bound=_MAX_DISTANCE_FROM_COARSE, workers=-1)[0]
    is_floater[~is_floater] = (spacings > _MAX_SPACING_RATIO * median_spacing) | np.isinf(distances)
    return is_floater


def _compute_centrality(camera: Camera, points: np.ndarray) -> np.ndarray:
    """Return [N]: 1 at the image's centre, 0 on its border, and negative outside."""
    return 1 - np.maximum(*abs(2 * camera.project(points)[0] / camera.width - 1).T)
