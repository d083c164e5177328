"""Vertex neighbourhoods of triangle meshes."""

from functools import lru_cache

import numpy as np
from scipy import sparse

from exporters.meshes import compute_vertex_normals


def build_adjacency_matrix(triangles: np.ndarray, vertex_count: int) -> sparse.csr_array:
    """Return a matrix [V, V] that is 1 where two vertices share an edge."""
    return _build_cached_adjacency(triangles.astype(np.int32).tobytes(), vertex_count).copy()


def build_averaging_matrix(triangles: np.ndarray, vertex_count: int) -> sparse.csr_array:
    """Return the matrix [V, V] that replaces each vertex's value with the mean of its neighbours'."""
    edges = build_adjacency_matrix(triangles, vertex_count)
    degrees = np.diff(edges.indptr)
    edges.data /= degrees.repeat(degrees)
    return edges


def compute_smoothed_normals(vertices: np.ndarray, triangles: np.ndarray, ring_count: int) -> np.ndarray:
    """Return vertex normals [V, 3] averaged over `ring_count` rings of neighbours, and not renormalised."""
    normals = compute_vertex_normals(vertices, triangles)
    average = build_averaging_matrix(triangles, len(vertices))
    for _ in range(ring_count):
        normals = average @ normals
    return normals


@lru_cache(maxsize=4)  # a build asks for the same few meshes about thirty times
def _build_cached_adjacency(triangle_bytes: bytes, vertex_count: int) -> sparse.csr_array:
    triangles = np.frombuffer(triangle_bytes, np.int32).reshape(-1, 3)
    indices = triangles.ravel(), np.roll(triangles, 1, axis=1).ravel()
    directed = sparse.csr_array((np.ones(triangles.size), indices), shape=(vertex_count, vertex_count))
    return (directed + directed.T).sign()
