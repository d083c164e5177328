"""Screened Poisson interpolation of vertex values on a mesh."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from exporters.meshes import compute_area_normals, sum_at_vertices
from toolkit.geometry.mesh import build_adjacency_matrix


class ScreenedPoissonSolver:
    def __init__(self, vertices: np.ndarray, triangles: np.ndarray, stiffness: np.ndarray | None = None) -> None:
        """`stiffness` [V] makes the field flatter where it exceeds 1."""
        edges = build_adjacency_matrix(triangles, len(vertices))
        if stiffness is not None:
            sqrt_stiffness = sparse.diags_array(np.sqrt(stiffness))
            edges = sqrt_stiffness @ edges @ sqrt_stiffness
        self._laplacian = sparse.diags_array(edges.sum(axis=1)) - edges
        areas = np.linalg.norm(compute_area_normals(vertices, triangles), axis=1, keepdims=True)
        self.areas = sum_at_vertices(triangles, areas / 3, len(vertices))[:, 0]  # [V]

    def solve_field(self, data_weights: np.ndarray, weighted_targets: np.ndarray) -> np.ndarray:
        """Return the field x [V, C] that solves (Laplacian + diag(data_weights)) x = weighted_targets.

        `weighted_targets` [V, C] are the targets times `data_weights` [V], so several constraints on a vertex sum.
        """
        system = sparse.csc_array(self._laplacian + sparse.diags_array(data_weights + 1e-9))
        # A mesh's factors are too sparse to gain from SuperLU's panels and relaxed supernodes.
        factors = splu(
            system, "MMD_AT_PLUS_A", diag_pivot_thresh=0, relax=1, panel_size=1, options={"SymmetricMode": True}
        )
        return factors.solve(weighted_targets)

    def compute_screening_weights(self, falloff_radius: float | np.ndarray) -> np.ndarray:
        """Return data weights [V] under which the field decays over about `falloff_radius` metres."""
        return self.areas / np.square(falloff_radius)
