"""Mesh levels of detail, by half-edge collapses under Garland and Heckbert's attribute quadrics.

A collapse moves one point onto a neighbour, so the vertices that remain keep their exact UVs, normals and weights.
A point is the set of vertices that coincide along a UV seam. They move together and only along the seam, which
therefore never opens. Each iteration makes many collapses that are far enough apart not to affect each other.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from exporters.asset import AssetError, Mesh
from exporters.blendshapes import select_blendshape_points
from exporters.lod.features import embed_blendshapes
from exporters.meshes import find_repeated_corners, find_unique_rows, weld_vertices
from exporters.vectors import normalise_vectors

# The cost of a unit error in each attribute, as a distance in units of the mesh's size.
UV_COST = 0.5
WEIGHT_COST = 0.01
MOTION_COST = 2.0  # per metre of blendshape motion
BOUNDARY_COST = 4.0  # preserves borders and seams
MIN_NORMAL_COSINE = 0.3  # between a triangle's normals before and after a collapse
MAX_CARD_TRIANGLES = 6
MIN_KEPT_FRACTION = 0.5  # of the triangles; a mesh that is mostly cards keeps them
BATCH_COUNT = 4  # an iteration uses the cheapest batch of collapses that has a valid one


def simplify_mesh(mesh: Mesh, count: int) -> Mesh:
    """Return `mesh` with at most `count` triangles. Raises AssetError if its seams and borders need more."""
    simplified = collapse_edges(mesh, count)
    if (minimum := len(simplified.triangles)) > count:
        raise AssetError(f"cannot simplify to {count:,} triangles: this mesh's UV seams and borders need {minimum:,}")
    return simplified


def collapse_edges(mesh: Mesh, count: int) -> Mesh:
    """Return `mesh` with at most `count` triangles, or with as few as its seams and borders allow."""
    if count >= len(mesh.triangles):
        return mesh
    point_indices = weld_vertices(mesh)[1]
    first, unique_indices = find_unique_rows(np.column_stack([point_indices, mesh.uvs, mesh.normals]))
    triangles = _drop_collapsed(first[unique_indices][mesh.triangles], point_indices)
    features = _compute_features(mesh)
    quadrics = _compute_quadrics(features, triangles)
    while len(triangles) > count:
        sources, targets = _select_collapses(triangles, point_indices, features, quadrics, len(triangles) - count)
        if not len(sources):
            break
        np.add.at(quadrics, targets, quadrics[sources])
        remap = np.arange(len(point_indices))
        remap[sources] = targets
        triangles = _drop_collapsed(remap[triangles], point_indices)
    kept, corners = np.unique(triangles, return_inverse=True)
    return select_vertices(mesh, kept, corners.reshape(-1, 3))


def remove_cards(mesh: Mesh) -> Mesh:
    """Return `mesh` without its tiny separate parts, such as hair cards, which no collapse can remove."""
    triangles = weld_vertices(mesh)[1][mesh.triangles]
    parts = label_components(triangles)[triangles[:, 0]]
    is_kept = np.bincount(parts)[parts] > MAX_CARD_TRIANGLES
    return select_triangles(mesh, is_kept) if is_kept.mean() > MIN_KEPT_FRACTION else mesh


def label_components(triangles: np.ndarray) -> np.ndarray:
    """Return the connected component of each vertex index, up to the largest in `triangles` [F, 3]."""
    edges = triangles.ravel(), np.roll(triangles, 1, axis=1).ravel()
    return connected_components(sparse.csr_array((np.ones(triangles.size), edges)), directed=False)[1]


def select_triangles(mesh: Mesh, mask: np.ndarray) -> Mesh:
    """Return the mesh of the triangles in `mask` [F]."""
    kept, corners = np.unique(mesh.triangles[mask], return_inverse=True)
    return select_vertices(mesh, kept, corners.reshape(-1, 3))


def select_vertices(mesh: Mesh, indices: np.ndarray, triangles: np.ndarray) -> Mesh:
    """Return the mesh of the vertices at `indices`, with `triangles` [F, 3] that refer to their new order."""
    return replace(
        mesh,
        positions=mesh.positions[indices],
        normals=mesh.normals[indices],
        uvs=mesh.uvs[indices],
        triangles=triangles.astype(np.int32),
        skin=mesh.skin and mesh.skin.select_points(indices),
        blendshapes=select_blendshape_points(mesh.blendshapes, indices),
    )


def _drop_collapsed(triangles: np.ndarray, point_indices: np.ndarray) -> np.ndarray:
    return triangles[~find_repeated_corners(point_indices[triangles])]


def _compute_features(mesh: Mesh) -> np.ndarray:
    """Return homogeneous [V, D]: position, UV, the weights as a blend of one direction per joint, and blendshapes."""
    positions = (mesh.positions - mesh.positions.mean(axis=0)) / max(np.ptp(mesh.positions, axis=0).max(), 1e-30)
    skin = np.zeros_like(positions)
    if mesh.skin is not None:
        directions = normalise_vectors(
            np.random.default_rng(0).normal(size=(int(mesh.skin.joints.max()) + 1, 3))
        ).astype(np.float32)
        skin = np.einsum("vi,vij->vj", mesh.skin.weights, directions[mesh.skin.joints])
    motion = [MOTION_COST * embed_blendshapes(mesh)] if mesh.blendshapes else []
    return np.column_stack([positions, UV_COST * mesh.uvs, WEIGHT_COST * skin, *motion, np.ones(len(positions))])


def _compute_quadrics(features: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Return, per vertex [V, D, D], the squared distance to its triangles' planes and to its boundary edges' lines."""
    vertex_count = len(features)
    areas = np.linalg.norm(_compute_normals(features[triangles]), axis=1)
    edges = np.sort(np.stack([triangles, np.roll(triangles, 1, axis=1)], axis=2).reshape(-1, 2), axis=1)
    keys, edge_counts = np.unique(edges @ np.array([vertex_count, 1], np.int64), return_counts=True)
    boundary = np.column_stack(np.divmod(keys[edge_counts == 1], vertex_count))
    boundary_weights = BOUNDARY_COST * np.square(np.diff(features[boundary, :3], axis=1)).sum(axis=(1, 2))
    quadrics = np.zeros((vertex_count, features.shape[1] ** 2))
    for simplices, weights in ((triangles, areas), (boundary, boundary_weights)):
        rows = np.arange(len(simplices)).repeat(simplices.shape[1])
        incidence = sparse.csr_array((weights[rows], (simplices.ravel(), rows)), shape=(vertex_count, len(simplices)))
        quadrics += incidence @ _compute_span_quadrics(features[simplices]).reshape(-1, quadrics.shape[1])
    return quadrics.reshape(vertex_count, features.shape[1], -1)


def _compute_span_quadrics(corners: np.ndarray) -> np.ndarray:
    """Return quadrics [N, D, D] of the line or plane through homogeneous corners [N, 2 or 3, D]."""
    origins = corners[:, 0, :-1, None]
    span = np.linalg.qr(corners[:, 1:, :-1].mT - origins).Q
    projection = np.eye(origins.shape[1]) - span @ span.mT
    residual = np.concatenate([projection, -projection @ origins], axis=2)
    return residual.mT @ residual


def _compute_normals(corners: np.ndarray) -> np.ndarray:
    return np.cross(corners[:, 1, :3] - corners[:, 0, :3], corners[:, 2, :3] - corners[:, 0, :3])


def _compute_uv_areas(corners: np.ndarray) -> np.ndarray:
    (u1, v1), (u2, v2) = (corners[:, 1:, 3:5] - corners[:, :1, 3:5]).transpose(1, 2, 0)
    return u1 * v2 - u2 * v1


def _select_collapses(
    triangles: np.ndarray, point_indices: np.ndarray, features: np.ndarray, quadrics: np.ndarray, excess: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the source and target vertices of collapses that remove up to about `excess` triangles."""
    size = len(point_indices)
    starts, ends = triangles.repeat(2, axis=1).ravel(), triangles[:, [1, 2, 0, 2, 0, 1]].ravel()
    # A move takes one vertex along an edge. A collapse is all the moves from one point to another.
    moves, move_faces = np.unique(starts * size + ends, return_counts=True)
    sources, targets = np.divmod(moves, size)
    collapses, collapse_indices = np.unique(point_indices[sources] * size + point_indices[targets], return_inverse=True)
    source_points, target_points = np.divmod(collapses, size)
    face_counts = np.bincount(collapse_indices, move_faces).astype(int)
    neighbours = sparse.csr_array((np.ones(len(collapses), int), (source_points, target_points)), shape=(size, size))

    vertex_counts = np.bincount(point_indices[np.flatnonzero(np.bincount(triangles.ravel()))])[source_points]
    allowed = np.bincount(collapse_indices) == vertex_counts  # each of the point's vertices has one target
    keys = np.sort(collapse_indices * size + sources)
    allowed[keys[1:][keys[1:] == keys[:-1]] // size] = False
    border_edges = np.bincount(source_points, face_counts == 1)[source_points]
    allowed &= (border_edges == 0) | ((border_edges == 2) & (face_counts == 1))  # borders shorten along themselves
    allowed &= np.bincount(source_points, face_counts > 2)[source_points] == 0
    shared_neighbour_counts = (neighbours @ neighbours)[source_points, target_points]
    allowed &= shared_neighbour_counts == face_counts  # the link condition: the mesh stays manifold
    degrees = np.bincount(source_points)
    allowed &= degrees[source_points] + degrees[target_points] > 2 + 2 * face_counts  # no component vanishes

    target_features = features.take(targets, axis=0)
    move_costs = np.vecdot(target_features, np.einsum("nij,nj->ni", quadrics.take(sources, axis=0), target_features))
    costs = np.bincount(collapse_indices, move_costs)
    candidates = np.flatnonzero(allowed)[np.argsort(costs[allowed], kind="stable")]
    is_selected = np.zeros(len(collapses), bool)
    for batch in np.array_split(candidates, BATCH_COUNT):
        in_batch = np.isin(collapse_indices, batch)
        flip_counts = np.bincount(
            collapse_indices[in_batch],
            _count_flips(triangles, features, sources[in_batch], targets[in_batch]),
            len(face_counts),
        )
        is_locked = np.zeros(size, bool)
        for collapse in batch[flip_counts[batch] == 0]:
            point = source_points[collapse]
            if excess > 0 and not is_locked[point] and not is_locked[target_points[collapse]]:
                is_locked[point] = True
                is_locked[target_points[neighbours.indptr[point] : neighbours.indptr[point + 1]]] = True
                is_selected[collapse] = True
                excess -= face_counts[collapse]
        if is_selected.any():
            break
    return sources[is_selected[collapse_indices]], targets[is_selected[collapse_indices]]


def _count_flips(triangles: np.ndarray, features: np.ndarray, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return how many triangles each move would flip, in space or in UV space."""
    corners = np.arange(triangles.size)
    vertex_corners = sparse.csr_array((np.ones(triangles.size, bool), (triangles.ravel(), corners)))
    move, corner = vertex_corners[sources].nonzero()
    vertices = triangles.take(corner // 3, axis=0)
    before = np.ascontiguousarray(features[:, :5]).take(vertices, axis=0)
    after = before.copy()
    after[np.arange(len(move)), corner % 3] = features[targets[move], :5]
    old_normals = normalise_vectors(_compute_normals(before))
    is_flipped = (
        np.einsum("ni,ni->n", old_normals, normalise_vectors(_compute_normals(after))) < MIN_NORMAL_COSINE
    ) & old_normals.any(axis=1)
    mirrored = _compute_uv_areas(before) * _compute_uv_areas(after) < 0
    survives = (vertices != targets[move, None]).all(axis=1)
    return np.bincount(move, (is_flipped | mirrored) & survives, len(sources))
