"""Writes the bank of Anny adults that synthetic people are sampled from."""

import contextlib
import sys
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from exporters.skinning import compute_skinning_matrices, select_top_influences, transform_points
from toolkit.body.model import STATURE, load_body
from toolkit.body.skeleton import JOINT_INDEX, JOINT_NAMES
from toolkit.datasets.people.bodies import BODY_VERTEX_COUNT
from toolkit.geometry.rotations import Z_UP_TO_Y_UP
from toolkit.training.body.shapes import compute_rest_to_a_pose, read_skin_weights

_COMPONENT_COUNT = 48
_FEMININE_PROBABILITY = 0.55
_PHENOTYPE_RANGES = {
    "age": (0.67, 0.95),  # adults, on Anny's scale
    "muscle": (0.2, 0.8),
    "weight": (0.1, 1.0),
    "height": (0.25, 0.6),
    "proportions": (0.0, 1.0),
}


def write_body_bank(path: Path, body_count: int, seed: int) -> None:
    """Write `body_count` random adults on MakeHuman's base mesh, in the format that `BodyBank` reads."""
    rng = np.random.default_rng(seed)
    feminine = rng.random(body_count) < _FEMININE_PROBABILITY
    phenotypes = {name: rng.uniform(*limits, body_count) for name, limits in _PHENOTYPE_RANGES.items()}
    phenotypes["gender"] = abs(feminine - 0.25 * rng.random(body_count) ** 2)
    with contextlib.redirect_stdout(sys.stderr):
        import anny

        model = anny.Anny(rig="mixamo", topology="anny-full")
    order = [model.bone_labels.index(f"mixamorig:{name}") for name in JOINT_NAMES]
    rest = model(phenotype_kwargs=phenotypes)
    vertices = rest["rest_vertices"].numpy() @ Z_UP_TO_Y_UP.T
    joints = rest["rest_bone_heads"].numpy()[:, order] @ Z_UP_TO_Y_UP.T
    origins = np.zeros((body_count, 1, 3))
    origins[:, 0, 1] = vertices[:, :BODY_VERTEX_COUNT, 1].min(axis=1)
    origins[:, 0, 2] = joints[:, JOINT_INDEX["LeftUpLeg"], 2]
    vertices -= origins
    joints -= origins
    weights = read_skin_weights(model)[:, order]

    rows = vertices.reshape(body_count, -1)
    codes, singular_values, basis = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)
    np.savez_compressed(
        path,
        mean=rows.mean(axis=0).astype(np.float32),
        basis=basis[:_COMPONENT_COUNT].astype(np.float16),
        codes=(codes * singular_values)[:, :_COMPONENT_COUNT].astype(np.float32),
        joints=joints.astype(np.float32),
        feminine=feminine,
        shape=_fit_shapes(vertices[:, :BODY_VERTEX_COUNT], joints, weights[:BODY_VERTEX_COUNT]).astype(np.float32),
        weights=weights.astype(np.float32),
    )


def _fit_shapes(vertices: np.ndarray, joints: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the body model's coefficients [N, 16] that are nearest to each body, in the A-pose and at its stature."""
    skin = select_top_influences(weights)
    posed = np.array(
        [
            transform_points(compute_skinning_matrices(skin, compute_rest_to_a_pose(body_joints)), body_vertices)
            for body_vertices, body_joints in zip(vertices, joints, strict=True)
        ]
    )
    posed[..., 1] -= posed[..., 1].min(axis=1, keepdims=True)
    posed *= STATURE / posed[..., 1].max(axis=1)[:, None, None]
    body = load_body()
    nearest = KDTree(posed.mean(axis=0)).query(body.vertices)[1]
    offsets = (posed[:, nearest] - body.vertices).reshape(len(posed), -1)
    return np.linalg.lstsq(body.vertex_basis.reshape(-1, body.shape_count), offsets.T)[0].T
