"""Connectivity and normals of triangle meshes whose vertices are duplicated along UV seams."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from exporters.asset import Asset, AssetError, Mesh
from exporters.vectors import MIN_VECTOR_LENGTH, normalise_vectors


def map_meshes(asset: Asset, function: Callable[[Mesh], Mesh]) -> Asset:
    """Return `asset` with `function` applied to its mesh and to the meshes of its nodes."""
    nodes = tuple(replace(node, meshes=tuple(map(function, node.meshes))) for node in asset.nodes)
    return replace(asset, mesh=asset.mesh and function(asset.mesh), nodes=nodes)


def weld_vertices(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """Group the vertices that coincide in every pose. Return one vertex per point [P] and each vertex's point [V]."""
    columns = [mesh.positions]
    if mesh.skin is not None:
        columns += [mesh.skin.joints, mesh.skin.weights]
    if mesh.blendshapes:  # closed lips coincide only at rest; one irrational weighting tells their offsets apart
        columns.append(np.zeros((len(mesh.positions), 3)))
        for index, shape in enumerate(mesh.blendshapes):
            columns[-1][shape.indices] += np.sqrt(index + np.pi) * shape.position_offsets
    return find_unique_rows(np.hstack(columns, dtype=np.float32) + 0)  # adding zero turns -0 into 0


def find_unique_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the ascending indices [U] of the first of each distinct row in [N, D], and each row's index in U [N]."""
    keys = np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}").ravel()
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return first[order], np.argsort(order)[inverse]


def find_repeated_corners(triangles: np.ndarray) -> np.ndarray:
    """Return whether each triangle [F, 3] has one index twice."""
    return (triangles == np.roll(triangles, 1, axis=1)).any(axis=1)


def remove_degenerate_triangles(mesh: Mesh) -> Mesh:
    """Return `mesh` without the triangles that repeat a welded point. Raises AssetError if none would remain."""
    corners = mesh.positions[mesh.triangles]
    if not (corners == np.roll(corners, 1, axis=1)).all(axis=2).any():  # much faster than welding
        return mesh
    is_degenerate = find_repeated_corners(weld_vertices(mesh)[1][mesh.triangles])
    if is_degenerate.all():
        raise AssetError(f"all {len(is_degenerate):,} triangles of a mesh repeat a point")
    return replace(mesh, triangles=mesh.triangles[~is_degenerate]) if is_degenerate.any() else mesh


def compute_area_normals(positions: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Return triangle normals [F, 3] whose lengths are the triangles' areas."""
    first, second, third = np.ascontiguousarray(positions.T).take(triangles.T, axis=1).swapaxes(0, 1)  # each [3, F]
    (ux, uy, uz), (vx, vy, vz) = second - first, third - first
    return np.stack([uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx], axis=1) / 2


def sum_at_vertices(triangles: np.ndarray, values: np.ndarray, vertex_count: int) -> np.ndarray:
    """Return, for each vertex, the float64 sum [V, C] of its triangles' `values` [F, C]."""
    corners = triangles.ravel()
    return np.stack([np.bincount(corners, column.repeat(3), vertex_count) for column in values.T], axis=1)


def compute_vertex_normals(positions: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Return area-weighted unit normals, float64 [V, 3]. A vertex without triangles gets a zero vector."""
    return normalise_vectors(sum_at_vertices(triangles, compute_area_normals(positions, triangles), len(positions)))


def get_unit_normals(mesh: Mesh) -> np.ndarray:
    """Return unit normals [V, 3], as the formats require. A zero normal becomes +Y."""
    has_direction = (abs(mesh.normals) >= MIN_VECTOR_LENGTH).any(axis=1, keepdims=True)
    return normalise_vectors(np.where(has_direction, mesh.normals, (0, 1, 0))).astype(np.float32)
