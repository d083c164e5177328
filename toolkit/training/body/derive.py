"""Derives the shipped body file from Anny, so that a build needs neither Anny nor torch."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from exporters.meshes import compute_vertex_normals
from exporters.skinning import select_top_influences
from safeio import OutputGuard, hash_json
from toolkit.body.model import SHAPE_STEP, load_body
from toolkit.errors import ToolkitError, convert_os_errors
from toolkit.geometry.camera import Camera
from toolkit.geometry.raster import rasterise_mesh
from toolkit.pipeline.preprocess.face import estimate_face_mesh
from toolkit.pipeline.preprocess.roi import RotatedRoi
from toolkit.training.body.shapes import SAMPLE_COUNT, sample_adults

SHAPE_COUNT = 16
_MIN_SKIN_WEIGHT = 1e-3  # Anny has tiny weights from each hand to the other
_PORTRAIT_PIXELS = 512
_PORTRAIT_TARGET = (0, 1.57, 0.08)  # metres: inside the head, just below the eyes
_PORTRAIT_DISTANCE = 3.0  # metres
_PORTRAIT_WIDTH = 0.28  # metres
_IRIS_RADIUS = 0.006  # metres


@convert_os_errors()
def derive_body(output_path: Path, *, overwrite: bool = False) -> None:
    """Write the file that `toolkit.body.model.load_body` reads.

    The UV atlas is copied from the shipped body: it depends only on the topology, and textures depend on it.
    Raises ToolkitError if Anny's topology differs from the shipped body's, or `output_path` is not writable or
    holds another file and `overwrite` is not set.
    """
    guard = OutputGuard("train body", hash_json(version("anny")), overwrite=overwrite)
    guard.check_paths([output_path])
    with guard.write_file(output_path) as path, path.open("wb") as file:
        np.savez_compressed(file, **_compute_body_arrays())


def _compute_body_arrays() -> dict[str, Any]:
    adults = sample_adults(SAMPLE_COUNT, np.random.default_rng(0))
    shipped = load_body()
    if not np.array_equal(adults.triangles, shipped.triangles):
        raise ToolkitError(
            f"the installed Anny gives {len(adults.triangles):,} triangles that differ from the UV atlas's "
            f"{len(shipped.triangles):,}; install the version in constraints.txt"
        )
    points = np.concatenate([adults.vertices, adults.joints], axis=1)
    mean = points.mean(axis=0)
    _, singular_values, components = np.linalg.svd((points - mean).reshape(len(points), -1), full_matrices=False)
    basis = (singular_values[:, None] * components)[:SHAPE_COUNT].reshape(SHAPE_COUNT, -1, 3) / np.sqrt(len(points))
    vertex_count = len(adults.mirror_indices)
    vertices, joints = np.split(mean, [vertex_count])
    skin = select_top_influences(adults.weights * (adults.weights > _MIN_SKIN_WEIGHT))
    face_triangle, face_barycentric = _locate_face_landmarks(vertices, adults.triangles)
    return dict(
        vertices=vertices.astype(np.float32),
        vertex_basis=np.round(basis[:, :vertex_count].transpose(0, 2, 1) / SHAPE_STEP).astype(np.int16),
        joints=joints,
        joint_basis=basis[:, vertex_count:].transpose(1, 2, 0),
        triangles=adults.triangles.astype(np.uint16),
        skin_joints=skin.joints,
        skin_weights=skin.weights,
        mirror=adults.mirror_indices.astype(np.uint16),
        uvs=shipped.uvs,
        uv_triangles=shipped.uv_triangles.astype(np.uint16),
        face_triangle=face_triangle,
        face_barycentric=face_barycentric,
    )


def _locate_face_landmarks(vertices: np.ndarray, triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Run the face mesh model on a render of the head. Returns each landmark's triangle and barycentric coordinates."""
    size = _PORTRAIT_PIXELS
    focal_px = size * _PORTRAIT_DISTANCE / _PORTRAIT_WIDTH
    camera = Camera.from_orbit(_PORTRAIT_TARGET, _PORTRAIT_DISTANCE, 0, focal_px=focal_px, width=size, height=size)
    fragments = rasterise_mesh(vertices, triangles, camera)
    normals = fragments.interpolate_values(triangles, compute_vertex_normals(vertices, triangles))
    shading = 0.25 + 0.75 * (normals @ (0, 0.5, 0.86)).clip(0)
    portrait = np.where(fragments.covered[..., None], shading[..., None] * (235, 185, 160), 200).astype(np.uint8)
    # The model reads eyes without an iris as closed. Each eye is a triangle fan around one vertex.
    is_pupil = (np.bincount(triangles.ravel()) > 20) & (vertices[:, 1:] > _PORTRAIT_TARGET[1:]).all(axis=1)
    is_eye = fragments.interpolate_values(triangles, is_pupil[:, None])[..., 0] > 0
    pupil_distances = KDTree(vertices[is_pupil]).query(fragments.interpolate_values(triangles, vertices)[is_eye])[0]
    portrait[is_eye] = np.where(pupil_distances[:, None] < _IRIS_RADIUS, (50, 35, 25), 225)
    landmarks = estimate_face_mesh(portrait, RotatedRoi(np.full(2, size / 2), np.array([0, -size / 2]), 192, 192))
    if landmarks is None:
        raise ToolkitError("no face was detected in the render of the mean body")
    covered = np.argwhere(fragments.covered)
    rows, columns = covered[KDTree(covered + 0.5).query(landmarks[:, 1::-1])[1]].T
    return fragments.triangle[rows, columns], fragments.barycentric[rows, columns]
