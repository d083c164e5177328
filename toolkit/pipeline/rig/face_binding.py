"""Binds mesh vertices and splats to the fitted face template, which then gives them offsets and skin weights."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from exporters.asset import Blendshape, Mesh, Skin
from exporters.blendshapes import create_blendshape
from exporters.meshes import compute_area_normals, sum_at_vertices
from toolkit.body.skeleton import JOINT_INDEX
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.rig.face_template import EYE_PARTS, FaceTemplate
from toolkit.pipeline.rig.skin_edits import split_weights

_FALLOFF_RANGE = (0.025, 0.008)  # metres from the skin: a beard follows it, and more distant hair does not
_LATTICE_DIVISIONS = 5  # per triangle edge, for the closest-point search
_LATTICE = (
    np.array(
        [row for row in itertools.product(range(_LATTICE_DIVISIONS + 1), repeat=3) if sum(row) == _LATTICE_DIVISIONS]
    )
    / _LATTICE_DIVISIONS
)


@dataclass(frozen=True)
class FaceBinding:
    """Where some points of a mesh or of splats lie on the template."""

    rows: np.ndarray  # [N], ascending indices of the points
    triangles: np.ndarray  # [N, 3], template vertices
    weights: np.ndarray  # [N, 3], barycentric; they sum to less than 1 away from the skin

    def interpolate_values(self, values: np.ndarray) -> np.ndarray:
        """Return the template's vertex `values` [V, ...] at the points."""
        return np.einsum("nk,nk...->n...", self.weights.astype(np.float32), values.take(self.triangles, axis=0))

    def append_points(self, other: "FaceBinding", start: int) -> "FaceBinding":
        """Return both bindings, with the points of `other` numbered from `start`."""
        rows = np.r_[self.rows, start + other.rows]
        return FaceBinding(rows, np.vstack([self.triangles, other.triangles]), np.vstack([self.weights, other.weights]))

    def create_shape(self, name: str, offsets: np.ndarray, tolerance: float) -> tuple[Blendshape, "FaceBinding"]:
        """Return the blendshape for the template's `offsets` [V, 3], and the binding of the points that it moves."""
        candidates = self._select_points(np.flatnonzero(offsets.any(axis=1).take(self.triangles.T).any(axis=0)))
        shape = create_blendshape(name, tolerance=tolerance, position_offsets=candidates.interpolate_values(offsets))
        moved = candidates._select_points(shape.indices)
        return replace(shape, indices=moved.rows.astype(np.int32)), moved

    def _select_points(self, indices: np.ndarray) -> "FaceBinding":
        return FaceBinding(*(values.take(indices, axis=0) for values in (self.rows, self.triangles, self.weights)))

    def extend_skin(self, skin: Skin, face: FaceTemplate, jaw_index: int) -> Skin:
        """Skin the appended points to the head, and then move weight from the head to the jaw and the eyes."""
        head = JOINT_INDEX["Head"]
        first_slot = np.tile(np.array([1, 0, 0, 0], np.uint16), (self.rows[-1] + 1 - len(skin.joints), 1))
        skin = Skin(np.vstack([skin.joints, head * first_slot]), np.vstack([skin.weights, first_slot]))
        for joint, weights in enumerate((face.jaw_weights, *(face.parts == part for part in EYE_PARTS)), jaw_index):
            fractions = np.zeros(len(skin.joints))
            fractions[self.rows] = self.interpolate_values(weights).round(3)
            skin = split_weights(skin, head, joint, fractions)
        return skin


class HeadSurface:
    """The mesh's triangles on the head's skin, with a closest-point search."""

    def __init__(self, mesh: Mesh, body_indices: np.ndarray, is_rigid: np.ndarray, face: FaceTemplate) -> None:
        to_template = np.full(body_indices.max() + 2, -1)  # the last entry is for the body index -1
        to_template[face.body_indices] = np.arange(len(face.body_indices))
        corners = body_indices[mesh.triangles]
        is_head = (to_template[corners] >= 0).all(axis=1)
        self.is_cap = np.isin(corners, face.cap_indices).any(axis=1)  # [F], the fans over the eyes and the mouth
        self.cap_corners = mesh.positions[mesh.triangles[self.is_cap]]  # [C, 3, 3]
        self.rim_indices = np.setdiff1d(to_template[corners[self.is_cap]], -1)  # template vertices around the caps
        self.triangles = to_template[corners[is_head]]  # [H, 3], template vertices
        self.corner_uvs = mesh.uvs[mesh.triangles[is_head]]  # [H, 3, 2]
        self.blink_stretch = _measure_blink_stretch(face, self.triangles)  # [V]
        self._rigid_tree = KDTree(_sample_triangles(mesh.positions[mesh.triangles[is_rigid[mesh.triangles[:, 0]]]]))
        self._tree = KDTree(_sample_triangles(face.positions[self.triangles]), balanced_tree=False)

    def find_closest_points(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """For the `positions` near the skin, return their indices, triangles, barycentric coordinates and distances."""
        distances, indices = self._tree.query(positions, distance_upper_bound=_FALLOFF_RANGE[0])
        rows = np.flatnonzero(np.isfinite(distances))
        rows = rows[distances[rows] < self._rigid_tree.query(positions[rows])[0]]
        triangle, sample = np.divmod(indices[rows], len(_LATTICE))
        return rows, triangle, _LATTICE[sample], distances[rows]

    def bind_points(self, positions: np.ndarray) -> FaceBinding:
        rows, triangle, barycentric, distances = self.find_closest_points(positions)
        return FaceBinding(
            rows, self.triangles[triangle], barycentric * smoothstep(distances, *_FALLOFF_RANGE)[:, None]
        )


def _sample_triangles(corners: np.ndarray) -> np.ndarray:
    return (_LATTICE @ corners).reshape(-1, 3)


def _measure_blink_stretch(face: FaceTemplate, triangles: np.ndarray) -> np.ndarray:
    """Return [V]: the area of `triangles` around each vertex with closed eyes, over that with open eyes."""
    blink = face.shape_offsets[[name.startswith("eyeBlink") for name in face.shape_names]].sum(axis=0)
    areas = [np.linalg.norm(compute_area_normals(face.positions + shift, triangles), axis=1) for shift in (blink, 0)]
    closed, opened = sum_at_vertices(triangles, np.column_stack(areas), len(blink)).T
    return closed / opened.clip(1e-12)
