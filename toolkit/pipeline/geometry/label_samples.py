"""The photo's labels as points on a posed surface."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import numpy as np

from exporters.meshes import compute_vertex_normals
from exporters.vectors import normalise_vectors
from toolkit.geometry.image import sample_nearest
from toolkit.geometry.raster import interpolate_attributes, rasterise_mesh
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.fit import BodyFit
from toolkit.pipeline.geometry.surface import Surface
from toolkit.pipeline.preprocess.observation import Layer, Limb, Observation

_PX_PER_METRE = 220
_VIEW_COSINE_EDGES = (0.1, 0.4)


@dataclass(frozen=True)
class LabelSamples:
    """One sample for each pixel of a low-resolution render of the surface."""

    triangles: np.ndarray  # [F, 3], the surface's
    triangle: np.ndarray  # [N]
    barycentric: np.ndarray  # [N, 3]
    pixels: np.ndarray  # [N, 2], in the working image
    layers: np.ndarray  # [N] of Layer
    weights: np.ndarray  # [N], 0 where the labelled limb is not the surface's
    on_arm: np.ndarray  # bool [N]
    on_torso: np.ndarray  # bool [N], according to the labels

    @classmethod
    def from_photo(cls, surface: Surface, fit: BodyFit, observation: Observation) -> Self:
        scale = _PX_PER_METRE / fit.px_per_metre
        posed = surface.pose_vertices(fit)
        fragments = rasterise_mesh(posed, surface.triangles, fit.camera.scale_image(scale))
        points = fragments.triangle[fragments.covered], fragments.barycentric[fragments.covered]
        pixels = (np.argwhere(fragments.covered)[:, ::-1] + 0.5) / scale
        normals = compute_vertex_normals(posed, surface.triangles)
        cosines = np.vecdot(normals, normalise_vectors(fit.camera.position - posed))
        attributes = np.column_stack([cosines, surface.arm_weights])
        cosines, arm_weights = interpolate_attributes(surface.triangles, attributes, *points).T
        limbs = sample_nearest(observation.limb, pixels)
        labelled_arm = np.isin(limbs, range(Limb.LEFT_ARM, Limb.RIGHT_HAND + 1))
        mismatched = np.where(labelled_arm, arm_weights < 0.02, arm_weights > 0.9)
        weights = smoothstep(cosines, *_VIEW_COSINE_EDGES) * ~mismatched
        layers = sample_nearest(observation.layer, pixels)
        return cls(surface.triangles, *points, pixels, layers, weights, arm_weights > 0.5, limbs == Limb.TORSO)

    def measure_area(self, mask: np.ndarray) -> float:
        """Return the square metres of the photo that the samples in `mask` [N] cover."""
        return float(mask.sum()) / _PX_PER_METRE**2

    def interpolate_values(self, values: np.ndarray) -> np.ndarray:
        """Return vertex `values` [V] at the samples."""
        return interpolate_attributes(self.triangles, values[:, None], self.triangle, self.barycentric)[:, 0]

    def compute_votes(self, inside: Collection[Layer], outside: Collection[Layer]) -> np.ndarray:
        """Return the weights [N]: positive on the layers `inside`, negative on those `outside`, otherwise 0."""
        return self.weights * (np.isin(self.layers, list(inside)) * 1.0 - np.isin(self.layers, list(outside)))
