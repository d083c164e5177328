"""Clips meshes along the zero set of a scalar field, and around the transparent parts of a texture."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from exporters.asset import Mesh, Skin
from exporters.meshes import compute_vertex_normals, find_unique_rows
from exporters.skinning import select_top_influences
from exporters.vectors import normalise_vectors
from toolkit.datasets.character import get_weight_matrix

_MAX_CUT_EDGE_METRES = 0.008
_MAX_SUBDIVISIONS = 4
_WELD_TOLERANCE_METRES = 1e-5
_PROBE_BARYCENTRICS = np.array([(a, b, 4 - a - b) for a in range(5) for b in range(5 - a)]) / 4


@dataclass(frozen=True)
class Remeshing:
    """New triangles over vertices that are linear combinations of the old ones."""

    mix: sparse.csr_array  # [new V, old V]
    triangles: np.ndarray  # [F, 3]

    def remesh_part(self, part: Mesh) -> Mesh:
        used, triangles = _compact_indices(self.triangles, self.mix.shape[0])
        mix = self.mix[used].astype(np.float32)
        skin = part.skin and select_top_influences((mix @ get_weight_matrix(part)).toarray())
        normals = normalise_vectors(mix @ part.normals)
        return Mesh(mix @ part.positions, normals, mix @ part.uvs, triangles, part.texture, skin)


def keep_triangles(part: Mesh, mask: np.ndarray) -> Mesh:
    """Return the triangles where `mask` [F] is true, and their vertices."""
    used, triangles = _compact_indices(part.triangles[mask], len(part.positions))
    skin = part.skin and Skin(part.skin.joints[used], part.skin.weights[used])
    return Mesh(part.positions[used], part.normals[used], part.uvs[used], triangles, part.texture, skin)


def clip_mesh(part: Mesh, field: np.ndarray) -> Mesh:
    """Return the surface where a `field` over the vertices [V] is positive, splitting the triangles that it crosses."""
    inside = field[part.triangles] > 0
    inside_count = inside.sum(axis=1)
    crossing = (inside_count == 1) | (inside_count == 2)
    tip_inside = inside_count[crossing] == 1
    tip_corner = (inside[crossing] == tip_inside[:, None]).argmax(axis=1)
    tip, second, third = np.take_along_axis(part.triangles[crossing], (tip_corner[:, None] + np.arange(3)) % 3, 1).T
    starts = np.r_[tip, tip]
    ends = np.r_[second, third]
    mix = _append_edge_points(len(field), starts, ends, field[starts] / (field[starts] - field[ends]))
    near, far = len(field) + np.arange(len(starts)).reshape(2, -1)
    tips = np.c_[tip, near, far][tip_inside]
    quads = np.c_[near, second, third, near, third, far][~tip_inside].reshape(-1, 3)
    return Remeshing(mix, np.concatenate([part.triangles[inside_count == 3], tips, quads])).remesh_part(part)


def split_mesh(part: Mesh, field: np.ndarray) -> tuple[Mesh, Mesh]:
    """Return the surface where `field` [V] is positive, and that where it is negative."""
    return clip_mesh(part, field), clip_mesh(part, -field)


def cut_by_alpha(part: Mesh, opaque: np.ndarray) -> Remeshing:
    """Keep the surface where a texture's mask `opaque` [H, W] is true, so that cut-outs become geometry."""
    mix = sparse.eye_array(len(part.positions), format="csr")
    pending = part.triangles
    finished = []
    for subdivision in range(_MAX_SUBDIVISIONS + 1):
        coverage = sample_texels(opaque, _PROBE_BARYCENTRICS @ (mix @ part.uvs)[pending]).mean(axis=1)
        corners = (mix @ part.positions)[pending]
        is_large = np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).max(axis=1) > _MAX_CUT_EDGE_METRES
        split = is_large & (coverage > 0) & (coverage < 1) & (subdivision < _MAX_SUBDIVISIONS)
        finished.append(pending[~split & (coverage >= 0.5)])
        pending = pending[split]
        ends = np.sort(np.stack([pending, np.roll(pending, -1, axis=1)], axis=2).reshape(-1, 2), axis=1)
        edges, edge_indices = np.unique(ends, axis=0, return_inverse=True)
        a, b, c = pending.T
        ab, bc, ca = mix.shape[0] + edge_indices.reshape(-1, 3).T
        mix = _append_edge_points(mix.shape[0], edges[:, 0], edges[:, 1], np.full(len(edges), 0.5)) @ mix
        pending = np.c_[a, ab, ca, ab, b, bc, ca, bc, c, ab, bc, ca].reshape(-1, 3)
    used, triangles = _compact_indices(np.concatenate(finished), mix.shape[0])
    return Remeshing(mix[used], triangles)


def sample_texels(texture: np.ndarray, uvs: np.ndarray) -> np.ndarray:
    """Return the nearest texel of a repeating `texture` [H, W, ...] at each of `uvs` [..., 2]."""
    height, width = texture.shape[:2]
    rows = np.floor(uvs[..., 1] * height).astype(np.int32) % height
    columns = np.floor(uvs[..., 0] * width).astype(np.int32) % width
    return texture.reshape(height * width, *texture.shape[2:]).take(rows * width + columns, axis=0)


def weld_vertices(part: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """Return one vertex for each distinct position [P], and each vertex's index among those [V]."""
    return find_unique_rows(np.round(part.positions / _WELD_TOLERANCE_METRES).astype(np.int32))


def recompute_normals(part: Mesh) -> Mesh:
    """Return `part` with normals from its triangles, continuous across texture seams."""
    first, welded = weld_vertices(part)
    return replace(part, normals=compute_vertex_normals(part.positions[first], welded[part.triangles])[welded])


def _compact_indices(triangles: np.ndarray, vertex_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the vertices in use, and the triangles renumbered to them."""
    used = np.zeros(vertex_count, bool)
    used[triangles] = True
    return np.flatnonzero(used), (np.cumsum(used, dtype=np.int32) - 1)[triangles]


def _append_edge_points(count: int, starts: np.ndarray, ends: np.ndarray, fractions: np.ndarray) -> sparse.csr_array:
    """Return the matrix that keeps `count` vertices and appends a point on each edge."""
    old = np.arange(count)
    new = count + np.arange(len(starts))
    entries = np.r_[np.ones(count), 1 - fractions, fractions], (np.r_[old, new, new], np.r_[old, starts, ends])
    return sparse.csr_array(entries, shape=(count + len(starts), count))
