"""Derives the shipped face template from Anny's CC0 base mesh and facial action targets."""

from collections import defaultdict
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from safeio import OutputGuard, hash_json
from toolkit.body.model import load_body
from toolkit.errors import convert_os_errors
from toolkit.pipeline.rig.face_template import OFFSET_STEP, FacePart
from toolkit.training.body.shapes import SAMPLE_COUNT, sample_adults

_METRES_PER_UNIT = 0.1  # MakeHuman's files are in decimetres
_MIN_CAP_VALENCE = 20
_MIN_HEAD_HEIGHT = 0.5  # metres, in the base mesh, whose origin is at the pelvis
_EYE_CAP_DEGREES = 80  # from the gaze direction; the rest of the eyeball is never visible
_EYE_RING_COUNT = 8
_EYE_SECTOR_COUNT = 20
_HELPER_PARTS = {"tongue": FacePart.TONGUE, "upper-teeth": FacePart.TEETH, "lower-teeth": FacePart.TEETH}


@convert_os_errors()
def derive_face_template(output_path: Path, *, overwrite: bool = False) -> None:
    """Write the file that `toolkit.pipeline.rig.face_template.load_face_template` reads.

    Raises ToolkitError if `output_path` is not writable, or holds another file and `overwrite` is not set.
    """
    guard = OutputGuard("train face", hash_json(version("anny")), overwrite=overwrite)
    guard.check_paths([output_path])
    with guard.write_file(output_path) as path, path.open("wb") as file:
        np.savez_compressed(file, **_compute_template_arrays())


def _compute_template_arrays() -> dict[str, Any]:
    data = Path(str(files("anny") / "data"))
    base, groups = _read_obj(data / "mpfb2/3dobjs/base.obj")
    base *= _METRES_PER_UNIT
    targets = sorted((data / "faceunits01/targets/faceunits").glob("*.target"))
    base_offsets = np.zeros((len(targets), len(base), 3))
    for shape, target in zip(base_offsets, targets, strict=True):
        rows = np.loadtxt(target, ndmin=2)
        shape[rows[:, 0].astype(int)] = rows[:, 1:] * _METRES_PER_UNIT

    # The body model's topology is a subset of the base mesh, in another order.
    skin_vertices = np.unique(groups["body"])
    to_base = skin_vertices[KDTree(base[skin_vertices]).query(_read_obj(data / "topology/notoes.obj")[0])[1]]
    body_to_base = to_base[sample_adults(SAMPLE_COUNT, np.random.default_rng(0)).source_indices]
    is_cap = np.bincount(load_body().triangles.ravel()) > _MIN_CAP_VALENCE
    body_indices = np.flatnonzero((base[body_to_base, 1] > _MIN_HEAD_HEIGHT) & ~is_cap)
    is_cavity = base[:, 1] > _MIN_HEAD_HEIGHT
    is_cavity[body_to_base[body_indices]] = False
    cavities = groups["body"][is_cavity[groups["body"]].any(axis=1)]
    eyes = [np.unique(groups[f"helper-{side}-eye"]) for side in "lr"]
    eye_centres = np.array([(base[eye].min(axis=0) + base[eye].max(axis=0)) / 2 for eye in eyes])
    is_socket = base[cavities[:, 0], 1] > eye_centres[0, 1] - np.ptp(base[eyes[0], 1])

    indices = body_to_base[body_indices]
    meshes = [(FacePart.SKIN, base[indices], base_offsets[:, indices], np.zeros((0, 3), int))]
    base_parts = [(FacePart.EYE_SOCKET, cavities[is_socket]), (FacePart.MOUTH_LINING, cavities[~is_socket])]
    for part, triangles in base_parts + [(part, groups[f"helper-{name}"]) for name, part in _HELPER_PARTS.items()]:
        indices, local_triangles = np.unique(triangles, return_inverse=True)
        meshes.append((part, base[indices], base_offsets[:, indices], local_triangles.reshape(-1, 3)))
    directions, cap_triangles = _build_spherical_cap()
    for part, eye, centre in zip((FacePart.LEFT_EYE, FacePart.RIGHT_EYE), eyes, eye_centres, strict=True):
        points = directions * np.ptp(base[eye, 1]) / 2
        rotations = [
            Rotation.align_vectors(base[eye] - centre + shape[eye], base[eye] - centre)[0] for shape in base_offsets
        ]
        meshes.append(
            (part, centre + points, np.array([each.apply(points) - points for each in rotations]), cap_triangles)
        )

    parts, part_positions, part_offsets, part_triangles = zip(*meshes, strict=True)
    counts = list(map(len, part_positions))
    positions = np.concatenate(part_positions)
    offsets = np.concatenate(part_offsets, axis=1)
    names = [target.stem for target in targets]
    teeth = np.unique(groups["helper-lower-teeth"])
    jaw_position, hinge = _fit_jaw_hinge(base[teeth], base_offsets[names.index("jawOpen"), teeth])
    rigid_offsets = hinge.apply(positions - jaw_position) + jaw_position - positions
    jaw_weights = np.vecdot(offsets[names.index("jawOpen")], rigid_offsets) / (
        np.vecdot(rigid_offsets, rigid_offsets) + 1e-6
    )
    return dict(
        positions=positions.astype(np.float32),
        parts=np.repeat(parts, counts).astype(np.uint8),
        body_indices=body_indices.astype(np.int32),
        cap_indices=np.flatnonzero(is_cap).astype(np.int32),
        triangles=np.concatenate(
            [each + start for each, start in zip(part_triangles, np.cumsum([0, *counts]), strict=False)]
        ).astype(np.int32),
        shape_names=names,
        shape_offsets=np.round(offsets.transpose(0, 2, 1) / OFFSET_STEP).astype(np.int16),
        eye_centres=eye_centres,
        jaw_position=jaw_position,
        jaw_weights=jaw_weights.clip(0, 1).astype(np.float32),
    )


def _read_obj(path: Path) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return the vertices [V, 3] in file order, and each group's triangles [F, 3]."""
    vertices = []
    groups: dict[str, list[tuple[int, ...]]] = defaultdict(list)
    group = ""
    for line in path.read_text("utf-8").splitlines():
        match line.split():
            case ["v", *coordinates]:
                vertices.append(coordinates[:3])
            case ["g", name]:
                group = name
            case ["f", *corners]:
                indices = [int(corner.partition("/")[0]) - 1 for corner in corners]
                groups[group] += [(indices[0], *indices[start : start + 2]) for start in range(1, len(indices) - 1)]
    return np.array(vertices, float), {name: np.array(triangles) for name, triangles in groups.items()}


def _build_spherical_cap() -> tuple[np.ndarray, np.ndarray]:
    """Return unit vectors [V, 3] around +Z, and outward triangles [F, 3]."""
    polar = np.radians(np.linspace(0, _EYE_CAP_DEGREES, _EYE_RING_COUNT + 1))[1:, None]
    azimuth = np.linspace(0, 2 * np.pi, _EYE_SECTOR_COUNT, endpoint=False)
    rings = np.stack(
        np.broadcast_arrays(np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)), -1
    )
    grid = np.vstack([0 * azimuth, 1 + np.arange(rings[..., 0].size).reshape(rings.shape[:2])]).astype(int)
    following = np.roll(grid, -1, axis=1)
    outer = np.stack([grid[:-1], grid[1:], following[1:]], axis=-1)
    inner = np.stack([grid[1:-1], following[2:], following[1:-1]], axis=-1)
    return np.vstack([(0, 0, 1), rings.reshape(-1, 3)]), np.concatenate([outer, inner]).reshape(-1, 3)


def _fit_jaw_hinge(teeth: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, Rotation]:
    """Return the pivot [3] on x = 0 and the rotation that best explain the `offsets` of the `teeth` [N, 3]."""
    moved = teeth + offsets
    rotation = Rotation.align_vectors(moved - moved.mean(axis=0), teeth - teeth.mean(axis=0))[0]
    translation = moved.mean(axis=0) - rotation.apply(teeth.mean(axis=0))
    return np.r_[0, np.linalg.solve((np.eye(3) - rotation.as_matrix())[1:, 1:], translation[1:])], rotation
