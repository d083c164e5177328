"""Points of a surface on a regular grid over its atlas."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from toolkit.geometry.image import find_nearest_indices
from toolkit.geometry.raster import interpolate_attributes, rasterise_projected
from toolkit.pipeline.geometry.surface import Surface


@dataclass(frozen=True)
class Texels:
    covered: np.ndarray  # bool [H, W]
    triangle: np.ndarray  # [N], for the covered texels in row-major order
    barycentric: np.ndarray  # [N, 3]
    triangles: np.ndarray  # [F, 3], the surface's

    @classmethod
    def from_surface(cls, surface: Surface, resolution: float, mask: np.ndarray | None = None) -> Self:
        """Rasterise the atlas at `resolution` texels per atlas width: all triangles, or those in `mask` (bool [F])."""
        size = int(np.ceil(resolution))
        pixels = surface.uvs * resolution
        triangles = surface.uv_triangles if mask is None else surface.uv_triangles * mask[:, None]  # collapses the rest
        fragments = rasterise_projected(pixels, np.ones(len(pixels)), triangles, size, size)
        indices = np.flatnonzero(fragments.covered)
        barycentric = fragments.barycentric.reshape(-1, 3).take(indices, axis=0)
        return cls(fragments.covered, fragments.triangle.take(indices), barycentric, surface.triangles)

    def select_texels(self, indices: np.ndarray) -> Self:
        """Return the texels in `indices`, for interpolation only: `covered` is unchanged."""
        return replace(self, triangle=self.triangle[indices], barycentric=self.barycentric.take(indices, axis=0))

    def interpolate_values(self, values: np.ndarray, indices: np.ndarray | None = None) -> np.ndarray:
        """Interpolate vertex `values` [V, C] at every texel, or at the texels in `indices`."""
        if indices is None:
            return interpolate_attributes(self.triangles, values, self.triangle, self.barycentric)
        barycentric = self.barycentric.take(indices, axis=0)
        return interpolate_attributes(self.triangles, values, self.triangle.take(indices), barycentric)

    def interpolate_scalar(self, values: np.ndarray, indices: np.ndarray | None = None) -> np.ndarray:
        """Like `interpolate_values`, from `values` [V] to [N]."""
        return self.interpolate_values(values[:, None], indices)[:, 0]

    def find_indices(self, vertex_mask: np.ndarray) -> np.ndarray:
        """Return the indices of the texels in triangles that have a corner in `vertex_mask` (bool [V])."""
        first, second, third = vertex_mask.take(self.triangles).T
        return np.flatnonzero((first | second | third).take(self.triangle))

    def as_image(self, values: np.ndarray) -> np.ndarray:
        """Return texel `values` [N, C] as an image, padded with the nearest texel so that filtering shows no seams."""
        return values.take(self._nearest_indices, axis=0)

    def as_byte_image(self, values: np.ndarray) -> np.ndarray:
        """Like `as_image`, but clips float `values` [N] or [N, C] to 0..1, and returns uint8."""
        return self.as_image(cv2.convertScaleAbs(values.reshape(1, -1).clip(0), alpha=255).reshape(values.shape))

    @cached_property
    def _nearest_indices(self) -> np.ndarray:
        return find_nearest_indices(self.covered).astype(np.intp)  # which `take` would convert to on every call
