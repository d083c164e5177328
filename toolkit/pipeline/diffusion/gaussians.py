"""Decodes the generator's maps into Gaussians [N, 14] in orbit space."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from exporters.asset import Splats
from exporters.vectors import normalise_vectors
from toolkit.geometry.image import find_nearest_indices, sample_linear, sample_nearest
from toolkit.geometry.smoothstep import smoothstep
from toolkit.models.arrays import Array, ArrayConverter, create_array_like, get_namespace, normalise_array
from toolkit.models.config import BIAS, GAIN, OFFSET
from toolkit.pipeline.diffusion.rendering import render_rgba_views
from toolkit.pipeline.diffusion.scene import ALPHA
from toolkit.pipeline.diffusion.views import Views
from toolkit.splats.packed import COLOUR, OPACITY, POSITION, ROTATION, SCALE, pack_gaussians

MIN_VIEW_COVERAGE = 0.03  # below this, a splat's residuals fade to zero
_BORDER_FADE = 0.06  # of a view's side
_MAX_GRID_COORDINATE = 1.02  # splats just outside a view still contribute to its border pixels
_DEPTH_TOLERANCE = 0.008  # orbit units
_MIN_SLOPE_COSINE = 0.3  # limits the depth tolerance of a slanted pixel

ViewRenderer = Callable[[Array], Array]  # from the generator's maps [V, C, H, W] to images [K, 3, H, W] over white


class GaussianDecoder(Protocol):
    def decode(self, maps: Array) -> Array:
        """Return Gaussians [N, 14] from the generator's maps [V, C, H, W], which include the input view's."""

    def create_renderer(self, views: Views) -> ViewRenderer:
        """Return a function that draws those Gaussians in the target views of any part."""

    def convert_arrays(self, to_array: ArrayConverter) -> Self:
        """Return a decoder of NumPy arrays as one of a model's arrays."""


@dataclass(frozen=True)
class DirectDecoder:
    """For `paper`: each pixel is one Gaussian, through LGM's activations."""

    uses_input_view: bool

    def decode(self, maps: Array) -> Array:
        xp = get_namespace(maps)
        raw = xp.moveaxis(maps if self.uses_input_view else maps[1:], 1, 3).reshape(-1, maps.shape[1])
        columns = [
            raw[:, POSITION].clip(-1, 1),
            0.5 * xp.tanh(raw[:, OPACITY] / 2) + 0.5,  # sigmoid
            0.1 * xp.logaddexp(raw[:, SCALE], xp.zeros_like(raw[:, SCALE])),  # softplus
            normalise_array(raw[:, ROTATION], axis=1),
            0.5 * xp.tanh(raw[:, COLOUR]) + 0.5,
        ]
        return xp.concat(columns, axis=1)

    def create_renderer(self, views: Views) -> ViewRenderer:
        return lambda maps: render_rgba_views(self.decode(maps), views.target_cameras)[:, :3]

    def convert_arrays(self, to_array: ArrayConverter) -> Self:
        return self


@dataclass(frozen=True)
class ResidualDecoder:
    """For `compact`: the draft's splats that project into a target view, plus the residuals sampled there."""

    indices: np.ndarray  # [n], into the draft's splats
    draft: Array  # [n, 14]
    normals: Array  # [n, 3]
    grid: Array  # [K, n, 2], from -1 to 1 across each view
    weights: Array  # [K, n]
    host_points: tuple[np.ndarray, np.ndarray]  # the positions and normals [n, 3]

    @classmethod
    def from_views(cls, views: Views, splats: Splats, normals: np.ndarray) -> Self:
        grids, weights = project_to_views(views, splats.positions, normals)
        indices = np.flatnonzero(
            (np.maximum(abs(grids[..., 0]), abs(grids[..., 1])) < _MAX_GRID_COORDINATE).any(axis=0)
        )
        host_points = splats.positions[indices], normals[indices]
        arrays = (
            pack_gaussians(splats)[indices],
            host_points[1],
            np.take(grids, indices, 1),
            np.take(weights, indices, 1),
        )
        gaussians, normals, grids, weights = (array.astype(np.float32, copy=False) for array in arrays)
        return cls(indices, gaussians, normals, grids, weights, host_points)

    def convert_arrays(self, to_array: ArrayConverter) -> Self:
        return replace(
            self, **{name: to_array(getattr(self, name)) for name in ("draft", "normals", "grid", "weights")}
        )

    @property
    def view_coverage(self) -> Array:
        """[n]: the sum of the views' weights. One view that faces the splat gives 1."""
        return self.weights.sum(0)

    def sample_residuals(self, maps: Array) -> Array:
        """Return the weighted mean [n, 5] of the target views in `maps` [V, C, H, W]."""
        maps = maps[1:, : OFFSET.stop]
        if isinstance(maps, np.ndarray):
            sums = _sum_weighted_samples(maps, self.grid, self.weights)
        else:
            from torch.nn.functional import grid_sample

            samples = grid_sample(maps, self.grid[:, None], padding_mode="border", align_corners=False)[:, :, 0]
            sums = (samples * self.weights[:, None]).sum(0).T
        return sums / self.view_coverage.clip(min=MIN_VIEW_COVERAGE)[:, None]

    def decode(self, maps: Array) -> Array:
        residuals = self.sample_residuals(maps)
        positions = self.draft[:, POSITION] + residuals[:, OFFSET] * self.normals
        colours = self.draft[:, COLOUR] * (1 + residuals[:, GAIN]) + residuals[:, BIAS]
        return get_namespace(maps).concat([positions, self.draft[:, POSITION.stop : COLOUR.start], colours], axis=1)

    def create_renderer(self, views: Views) -> ViewRenderer:
        """The function adds the splats' change in colour to the draft's own views, and does not synchronise a GPU.

        Whole splats are blurrier and wider than the draft's surface, and the networks would take that for a correction.
        They move little, so each pixel's splat is found once.
        """
        assert views.condition_maps is not None
        xp = get_namespace(self.draft)
        draft = create_array_like(np.moveaxis(views.condition_maps[1:, ..., : ALPHA + 1], 3, 1) / 255, self.draft)
        splat_maps = [
            _rasterise_nearest_points(grid, weights > 0, draft.shape[-1])
            for grid, weights in zip(*project_to_views(views, *self.host_points), strict=True)
        ]
        indices = xp.asarray(np.array(splat_maps), device=self.draft.device)

        def render_views(maps: Array) -> Array:
            changes = self.decode(maps)[:, COLOUR] - self.draft[:, COLOUR]
            return draft[:, :ALPHA] + draft[:, ALPHA:] * xp.moveaxis(changes[indices], 3, 1)

        return render_views


def project_to_views(views: Views, positions: np.ndarray, normals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return where points [N, 3] of the draft lie in the target views, and how well each view shows them.

    Returns:
        Coordinates [K, N, 2] from -1 to 1 across a view, and weights [K, N], which are 1 for a frontal, visible point.
    """
    assert views.depths is not None
    positions = positions.astype(np.float32, copy=False)
    normals = normals.astype(np.float32, copy=False)
    grids = []
    weights = []
    for camera, depth_map in zip(views.target_cameras, views.depths[1:], strict=True):
        pixels, depths = (values.astype(np.float32) for values in camera.project(positions))
        cosines = np.einsum(
            "ni,ni->n", normals, normalise_vectors(camera.position.astype(np.float32) - positions)
        ).clip(0)
        depth_errors = depths - camera.world_to_camera[2, 3] - sample_nearest(depth_map, pixels)
        tolerance = _DEPTH_TOLERANCE + depths / camera.focal_px / cosines.clip(_MIN_SLOPE_COSINE)
        grids.append(2 * pixels / camera.width - 1)
        border_weights = smoothstep(np.maximum(*abs(grids[-1]).T), 1, 1 - 2 * _BORDER_FADE)
        weights.append(cosines**2 * border_weights * smoothstep(depth_errors, 2 * tolerance, tolerance))
    return np.array(grids, np.float32), np.array(weights, np.float32)


def create_decoder(
    views: Views, splats: Splats | None, normals: np.ndarray | None, to_array: ArrayConverter
) -> GaussianDecoder:
    """Return the decoder for a model that takes `views`. The draft's splats and normals go with condition maps."""
    if views.condition_maps is None:
        return DirectDecoder(views.input_is_front)
    assert splats is not None and normals is not None
    return ResidualDecoder.from_views(views, splats, normals).convert_arrays(to_array)


def compute_shortest_axes(gaussians: Array) -> Array:
    """Return the unit direction [N, 3] of each Gaussian's smallest scale, with an arbitrary sign."""
    xp = get_namespace(gaussians)
    axes = xp.eye(3, dtype=gaussians.dtype, device=gaussians.device)[xp.argmin(gaussians[:, SCALE], axis=1)]
    wxyz = normalise_array(gaussians[:, ROTATION], axis=1)
    return axes + 2 * xp.linalg.cross(wxyz[:, 1:], xp.linalg.cross(wxyz[:, 1:], axes) + wxyz[:, :1] * axes)


def _rasterise_nearest_points(grid: np.ndarray, is_visible: np.ndarray, size: int) -> np.ndarray:
    """Return the index [size, size] of each pixel's nearest visible point, from `project_to_views`'s `grid` [n, 2]."""
    indices = np.full((size, size), -1)
    columns, rows = ((grid[is_visible].T + 1) * (size / 2)).astype(int).clip(0, size - 1)
    indices[rows, columns] = np.flatnonzero(is_visible)
    has_point = indices >= 0
    return indices[has_point][find_nearest_indices(has_point)] if has_point.any() else np.zeros_like(indices)


def _sum_weighted_samples(maps: np.ndarray, grid: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return [n, C] from `maps` [K, C, H, W], sampling only where `weights` is nonzero."""
    sums = np.zeros((weights.shape[1], maps.shape[1]), np.float32)
    for view_maps, view_grid, view_weights in zip(maps, grid, weights, strict=True):
        indices = np.flatnonzero(view_weights)
        pixels = (view_grid.take(indices, axis=0) + 1) * (maps.shape[3] / 2)
        sums[indices] += (
            np.column_stack([sample_linear(plane, pixels) for plane in view_maps]) * view_weights[indices, None]
        )
    return sums
