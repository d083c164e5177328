"""Evaluation and bookkeeping of sparse blendshapes. They apply in the bind pose, before skinning."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from exporters.asset import Blendshape, Clip, Mesh, Splats
from exporters.vectors import normalise_vectors

# The array of a mesh or of splats that each optional field of a Blendshape offsets.
OFFSET_FIELDS = {"position_offsets": "positions", "normal_offsets": "normals", "scale_offsets": "scales"}


def create_blendshape(name: str, *, tolerance: float = 0, **dense_offsets: np.ndarray) -> Blendshape:
    """Return a sparse blendshape from offsets [N, 3] of all points, without the points that stay within `tolerance`."""
    indices = np.flatnonzero(~(np.abs(np.hstack(list(dense_offsets.values()))) <= tolerance).all(axis=1))
    offsets = {field: values[indices].astype(np.float32) for field, values in dense_offsets.items()}
    return Blendshape(name, indices.astype(np.int32), **offsets)


def get_offsets(shape: Blendshape) -> dict[str, np.ndarray]:
    """Return the offset arrays that `shape` has, by field name."""
    return {field: values for field in OFFSET_FIELDS if (values := getattr(shape, field)) is not None}


def sample_blendshape_weights(clip: Clip, seconds: float) -> dict[str, float]:
    """Return the clip's weights at `seconds`, interpolated linearly and clamped to the clip."""
    return {name: float(np.interp(seconds, clip.times, weights)) for name, weights in clip.blendshape_weights.items()}


def stack_blendshape_weights(clip: Clip, names: Sequence[str]) -> np.ndarray:
    """Return the clip's weights of `names`, as float32 [F, len(names)]."""
    return np.array([clip.blendshape_weights.get(name, np.zeros(len(clip))) for name in names], np.float32).T


def pad_empty_blendshape(shape: Blendshape) -> Blendshape:
    """Return `shape`, with a zero offset on point 0 if it has no points. Neither glTF nor USD can store none."""
    if len(shape.indices):
        return shape
    offsets = dict.fromkeys(get_offsets(shape), np.zeros((1, 3), np.float32))
    return Blendshape(shape.name, np.zeros(1, np.int32), **offsets)


def apply_blendshapes[Part: (Splats, Mesh)](part: Part, weights: Mapping[str, float]) -> Part:
    """Return `part` plus its weighted offsets. Absent names have weight 0. Normals are renormalised, scales >= 0."""
    arrays: dict = {}
    for shape in part.blendshapes:
        if weight := weights.get(shape.name, 0):
            for field, offsets in get_offsets(shape).items():
                if (name := OFFSET_FIELDS[field]) not in arrays:
                    arrays[name] = getattr(part, name).copy()
                arrays[name][shape.indices] += np.float32(weight) * offsets
    if "normals" in arrays:
        arrays["normals"] = normalise_vectors(arrays["normals"])
    if "scales" in arrays:
        arrays["scales"] = arrays["scales"].clip(0)
    return replace(part, **arrays) if arrays else part


def select_blendshape_points(shapes: Sequence[Blendshape], indices: np.ndarray) -> tuple[Blendshape, ...]:
    """Return the blendshapes of `points[indices]`, for integer `indices` [M] in any order, with repeats."""
    selected = []
    for shape in shapes:
        rows = np.full(max(indices.max(initial=0), shape.indices.max(initial=0)) + 1, -1)
        rows[shape.indices] = np.arange(len(shape.indices))
        points = np.flatnonzero(rows[indices] >= 0)
        offsets = {field: values[rows[indices[points]]] for field, values in get_offsets(shape).items()}
        selected.append(Blendshape(shape.name, points.astype(np.int32), **offsets))
    return tuple(selected)


def concatenate_blendshapes(parts: Sequence[Splats | Mesh]) -> tuple[Blendshape, ...]:
    """Return the blendshapes of the parts' concatenated points. Those with the same name become one."""
    pieces: dict[str, list[Blendshape]] = {}
    start = 0
    for part in parts:
        for shape in part.blendshapes:
            pieces.setdefault(shape.name, []).append(replace(shape, indices=shape.indices + start))
        start += len(part.positions)
    joined = []
    for name, shapes in pieces.items():
        offsets = {
            field: np.concatenate([get_offsets(shape).get(field, 0 * shape.position_offsets) for shape in shapes])
            for field in {field for shape in shapes for field in get_offsets(shape)}
        }
        joined.append(Blendshape(name, np.concatenate([shape.indices for shape in shapes]), **offsets))
    return tuple(joined)


def transform_blendshapes(shapes: Sequence[Blendshape], matrices: np.ndarray) -> tuple[Blendshape, ...]:
    """Transform the offsets by their points' `matrices` [N or 1, 3, 4]. Exact for rotations and uniform scales."""
    transformed = []
    for shape in shapes:
        linear = (matrices if len(matrices) == 1 else matrices[shape.indices])[:, :, :3].astype(np.float32)
        scales = np.cbrt(np.abs(np.linalg.det(linear)))[:, None]
        offsets = {"position_offsets": np.einsum("nij,nj->ni", linear, shape.position_offsets)}
        if shape.normal_offsets is not None:
            offsets["normal_offsets"] = np.einsum("nij,nj->ni", linear, shape.normal_offsets) / scales.clip(1e-12)
        if shape.scale_offsets is not None:
            offsets["scale_offsets"] = shape.scale_offsets * scales
        transformed.append(Blendshape(shape.name, shape.indices, **offsets))
    return tuple(transformed)
