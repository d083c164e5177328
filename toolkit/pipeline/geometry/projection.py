"""Projects a surface into a photo, and samples colour, material and visibility at points on it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from exporters.meshes import compute_vertex_normals
from exporters.vectors import normalise_vectors
from toolkit.geometry.image import sample_linear, sample_nearest
from toolkit.geometry.raster import interpolate_attributes
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.fit import BodyFit
from toolkit.pipeline.geometry.confidence import ConfidenceMaps
from toolkit.pipeline.geometry.regions import get_region_masks
from toolkit.pipeline.geometry.surface import Surface
from toolkit.pipeline.preprocess.observation import Observation

# Cosines between the surface normal and the view ray
_MIN_COSINE = 0.2
_FACE_COSINE_REDUCTION = 0.12
_COSINE_FADE = 0.25
_LOOSE_COSINE_EDGES = (0.05, 0.3)
# The depth test's tolerance: a slanted surface spans more depth within one pixel.
_CONSTANT_DEPTH_BIAS_M = 0.004
_SLOPE_DEPTH_BIAS_M = 0.0025


@dataclass(frozen=True)
class SurfaceSamples:
    """A photo sampled at N points of the surface."""

    colour: np.ndarray  # float32 [N, 3], sRGB in 0..1
    visibility: np.ndarray  # float32 [N]: 1 where the point faces the camera and is certainly unoccluded
    loose_visibility: np.ndarray  # float32 [N], at least `visibility`: also 1 at grazing angles and near occluders
    material: np.ndarray  # uint8 [N]
    layer: np.ndarray  # uint8 [N]


@dataclass(frozen=True)
class PhotoProjection:
    """A surface in the pose and camera of one photo."""

    observation: Observation
    triangles: np.ndarray  # [F, 3]
    attributes: np.ndarray  # [V, 6]: pixel x and y, depth, view cosine, arm weight, minimum view cosine
    confidence_maps: ConfidenceMaps

    @classmethod
    def from_surface(cls, surface: Surface, fit: BodyFit, observation: Observation) -> Self:
        posed = surface.pose_vertices(fit)
        pixels, depths = fit.camera.project(posed)
        normals = compute_vertex_normals(posed, surface.triangles)
        cosines = np.einsum("vi,vi->v", normals, normalise_vectors(fit.camera.position - posed))
        cosines[surface.is_accessory] = -1  # they take their colours from the surface beneath
        min_cosines = _MIN_COSINE - _FACE_COSINE_REDUCTION * surface.pad_body_values(get_region_masks().face)
        attributes = np.column_stack([pixels, depths, cosines, surface.arm_weights, min_cosines])
        maps = ConfidenceMaps.from_projection(surface, pixels, depths, fit.camera, observation)
        return cls(observation, surface.triangles, attributes, maps)

    @property
    def view_cosines(self) -> np.ndarray:
        """[V]: the cosine between each vertex's normal and its direction to the camera."""
        return self.attributes[:, 3]

    def sample_vertices(self) -> SurfaceSamples:
        return self._sample_photo(self.attributes)

    def sample_points(
        self,
        triangle: np.ndarray,
        barycentric: np.ndarray,
        indices: np.ndarray,
        mirror_indices: np.ndarray | None = None,
    ) -> SurfaceSamples:
        """Sample the points given by `triangle` [N] and `barycentric` [N, 3]; those not in `indices` get zeros.

        With `mirror_indices` [V], each point takes the sample at its mirror image.
        """
        attributes = self.attributes if mirror_indices is None else self.attributes[mirror_indices]
        selected = self._sample_photo(
            interpolate_attributes(self.triangles, attributes, triangle[indices], barycentric.take(indices, axis=0))
        )

        def scatter_values(values: np.ndarray) -> np.ndarray:
            result = np.zeros((len(triangle), *values.shape[1:]), values.dtype)
            result[indices] = values
            return result

        return SurfaceSamples(*map(scatter_values, vars(selected).values()))

    def _sample_photo(self, attributes: np.ndarray) -> SurfaceSamples:
        pixels = attributes[:, :2]
        depths, cosines, arm_weights, min_cosines = np.ascontiguousarray(attributes[:, 2:].T)
        map_pixels = self.confidence_maps.to_map_pixels(pixels, arm_weights)
        bias = _CONSTANT_DEPTH_BIAS_M + _SLOPE_DEPTH_BIAS_M / cosines.clip(_LOOSE_COSINE_EDGES[0])
        unoccluded = smoothstep(depths - sample_nearest(self.confidence_maps.depth, map_pixels), 2 * bias, bias)
        strict, loose = sample_linear(self.confidence_maps.confidence, map_pixels).T
        visibility = unoccluded * strict * smoothstep(cosines, min_cosines, min_cosines + _COSINE_FADE)
        return SurfaceSamples(
            sample_linear(self.observation.colour, pixels) * np.float32(1 / 255),
            visibility,
            np.maximum(visibility, unoccluded * loose * smoothstep(cosines, *_LOOSE_COSINE_EDGES)),
            sample_nearest(self.observation.material, pixels),
            sample_nearest(self.observation.layer, pixels),
        )
