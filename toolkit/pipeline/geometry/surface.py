"""The avatar's triangle surface: the body, plus any cloth or hair submesh that hangs from it."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Self

import numpy as np

from exporters.asset import Skin
from exporters.meshes import compute_area_normals
from exporters.skinning import compute_skinning_matrices, transform_points
from toolkit.body.model import load_body
from toolkit.pipeline.fit import BodyFit
from toolkit.pipeline.fit.silhouette import compute_limb_weights
from toolkit.pipeline.geometry.atlas import BODY_UV_SCALE, AtlasRegion
from toolkit.pipeline.preprocess.observation import Limb


class SubmeshId(IntEnum):
    BODY = 0
    SKIRT = 1
    LONG_HAIR = 2
    CAPE = 3
    COAT_TAIL = 4
    # Accessories
    HAIR_CARDS = 5
    HAT_BRIM = 6
    COLLAR = 7
    GLASSES = 8
    LENSES = 9
    SOLES = 10


@dataclass(frozen=True)
class Surface:
    """A skinned mesh in the A-pose, in metres. The body's vertices and triangles come first, in the body's order."""

    vertices: np.ndarray  # [V, 3]
    triangles: np.ndarray  # [F, 3]
    skin: Skin
    submesh_ids: np.ndarray  # [V] of SubmeshId
    mirror_indices: np.ndarray  # [V], the matching vertex across x = 0
    is_hem: np.ndarray  # bool [V], on a submesh's open lower boundary
    uvs: np.ndarray  # [U, 2], in 0..1; see atlas.py
    uv_triangles: np.ndarray  # [F, 3]
    anchor_indices: np.ndarray  # [V]: on an accessory, the vertex that it moves with; elsewhere the vertex itself

    @classmethod
    def from_fit(cls, fit: BodyFit) -> Self:
        """Return the unclothed body with the fitted shape."""
        body = load_body()
        vertices = body.compute_vertices(fit.shape)
        submesh_ids = np.full(len(vertices), SubmeshId.BODY)
        is_hem = np.zeros(len(vertices), bool)
        uvs = body.uvs * BODY_UV_SCALE
        anchors = np.arange(len(vertices))
        mirrors = body.mirror_indices
        return cls(vertices, body.triangles, body.skin, submesh_ids, mirrors, is_hem, uvs, body.uv_triangles, anchors)

    @cached_property
    def limb_weights(self) -> np.ndarray:
        """[V, len(Limb)]: skin weights summed per limb."""
        return compute_limb_weights(self.skin)

    @property
    def is_body(self) -> np.ndarray:
        return self.submesh_ids == SubmeshId.BODY

    @property
    def is_accessory(self) -> np.ndarray:
        return self.submesh_ids >= SubmeshId.HAIR_CARDS

    @property
    def base_triangles(self) -> np.ndarray:
        """The triangles [F', 3] without those of accessories, which come last and are never fitted to a photo."""
        return self.triangles[: np.count_nonzero(~self.is_accessory[self.triangles[:, 0]])]

    @property
    def head_weights(self) -> np.ndarray:
        """[V]: the head's weight on the body, and 1 on long hair."""
        return self.limb_weights[:, Limb.HEAD] * self.is_body + (self.submesh_ids == SubmeshId.LONG_HAIR)

    @property
    def arm_weights(self) -> np.ndarray:
        """[V]: the weight of both arms and hands on the body, and 0 on other submeshes."""
        limbs = [Limb.LEFT_HAND, Limb.RIGHT_HAND, Limb.LEFT_ARM, Limb.RIGHT_ARM]
        return self.limb_weights[:, limbs].sum(axis=1) * self.is_body

    @property
    def torso_and_leg_weights(self) -> np.ndarray:
        return self.limb_weights[:, [Limb.TORSO, Limb.LEFT_LEG, Limb.RIGHT_LEG]].sum(axis=1)

    @property
    def uv_areas(self) -> np.ndarray:
        return abs(compute_area_normals(np.pad(self.uvs, ((0, 0), (0, 1))), self.uv_triangles)[:, 2])

    def compute_uv_tangents(self, vertices: np.ndarray) -> np.ndarray:
        """Return each triangle's derivatives [F, 2, 3] of position by u and v, for the given `vertices` [V, 3]."""
        origins, first, second = vertices.take(self.triangles.T, axis=0)[:, :, None]
        return self._inverse_uv_edges[..., :1] * (first - origins) + self._inverse_uv_edges[..., 1:] * (
            second - origins
        )

    @cached_property
    def _inverse_uv_edges(self) -> np.ndarray:
        corners = self.uvs[self.uv_triangles].astype(float)
        (a, b), (c, d) = (corners[:, 1:] - corners[:, :1] + 1e-9 * np.eye(2)).transpose(1, 2, 0)
        return (np.array([[d, -b], [-c, a]]) / (a * d - b * c)).transpose(2, 0, 1)

    def pad_body_values(self, body_values: np.ndarray) -> np.ndarray:
        """Extend per-vertex values of the body mesh to [V], with zeros on the other submeshes."""
        values = np.zeros(len(self.vertices))
        values[self.is_body] = body_values[: self.is_body.sum()]
        return values

    def pose_vertices(self, fit: BodyFit) -> np.ndarray:
        """Return the vertices [V, 3] in the photo's pose."""
        return transform_points(compute_skinning_matrices(self.skin, fit.bind_to_posed), self.vertices)

    def displace_vertices(self, displacements: np.ndarray) -> Self:
        """Return a copy with `displacements` [V, 3] added to the vertices. Accessories move with their anchors."""
        return replace(self, vertices=self.vertices + displacements.take(self.anchor_indices, axis=0))

    def replace_submesh(self, submesh: Self) -> Self:
        """Return a copy in which the submesh with the ID of `submesh` has its vertices."""
        vertices = self.vertices.copy()
        vertices[self.submesh_ids == submesh.submesh_ids[0]] = submesh.vertices
        return replace(self, vertices=vertices)

    def append_submesh(self, other: Self, region: AtlasRegion) -> Self:
        """Return both surfaces as one, with the UVs of `other`, in 0..1, mapped into `region`."""
        vertex_count = len(self.vertices)
        return type(self)(
            np.concatenate([self.vertices, other.vertices]),
            np.concatenate([self.triangles, other.triangles + vertex_count]),
            Skin(np.vstack([self.skin.joints, other.skin.joints]), np.vstack([self.skin.weights, other.skin.weights])),
            np.concatenate([self.submesh_ids, other.submesh_ids]),
            np.concatenate([self.mirror_indices, other.mirror_indices + vertex_count]),
            np.concatenate([self.is_hem, other.is_hem]),
            np.concatenate([self.uvs, region.to_atlas_uvs(other.uvs)]),
            np.concatenate([self.uv_triangles, other.uv_triangles + len(self.uvs)]),
            np.concatenate([self.anchor_indices, other.anchor_indices + vertex_count]),
        )
