"""Checks of an asset's numbers. Third-party validators pass most of these errors, since they check only structure."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from exporters.asset import (
    MAX_CLIPS,
    MAX_JOINTS,
    MAX_KEYS,
    MAX_SPLATS,
    MAX_TEXTURE_SIDE,
    MAX_TRIANGLES,
    Asset,
    AssetError,
    Clip,
    Mesh,
    Skeleton,
    Skin,
    Splats,
    log,
)
from exporters.blendshapes import get_offsets
from exporters.harmonics import DEGREE_BY_COUNT
from exporters.meshes import (
    compute_area_normals,
    find_repeated_corners,
    map_meshes,
    remove_degenerate_triangles,
    weld_vertices,
)

type ShapedArrays = Mapping[str, tuple[np.ndarray, tuple[int, ...]]]  # by name, each with its expected shape
UNIT_TOLERANCE = 0.02  # passes 8-bit quaternions, normals and weights
RIGID_TOLERANCE = 1e-3
SAMPLE_COUNT = 4096  # splats that the warnings' statistics use
SIZE_PERCENTILES = (2, 98)  # of the positions; they bound the asset without its outliers
MIN_COUNT_FOR_SIZE_WARNING = 100  # fewer splats can be as large as their bounds


def require_valid(asset: Asset) -> None:
    """Raise AssetError for the first of `find_errors`."""
    for error in find_errors(asset):
        raise AssetError(error)


def repair_asset(asset: Asset) -> Asset:
    """Return `asset` without its few invalid splats, and log the splat warnings. Raises AssetError on other errors."""
    if any(find_errors(asset)):
        from exporters.splat_files.repair import remove_invalid_splats

        asset = replace(asset, splats=None if asset.splats is None else remove_invalid_splats(asset.splats))
        require_valid(asset)
    for warning in _find_splat_warnings(asset.splats):
        log.warning(warning)
    return asset


def prepare_for_writing(asset: Asset) -> Asset:
    """Return `asset` without degenerate triangles. Raises AssetError if it is invalid."""
    require_valid(asset)
    return map_meshes(asset, remove_degenerate_triangles)


def find_errors(asset: Asset) -> Iterator[str]:
    """Yield one line for each error that makes the asset unusable."""
    if asset.splats is None and asset.mesh is None:
        yield "there are no splats and no mesh"
    if asset.skeleton is not None:
        yield from _find_skeleton_errors(asset.skeleton)
    if asset.splats is not None:
        yield from _find_splat_errors(asset.splats)
    if asset.mesh is not None:
        yield from _find_mesh_errors(asset.mesh)
    for noun, part in (("splats", asset.splats), ("vertices", asset.mesh)):
        if part is not None:
            yield from _find_deformation_errors(part, noun, asset.skeleton)
    if asset.clips:
        yield from _find_clip_errors(asset.clips, asset.skeleton)
    yield from _find_node_errors(asset)
    yield from _find_spring_errors(asset)
    for level, lod in enumerate(asset.lods, 1):
        yield from (f"level {level}: {error}" for error in find_errors(Asset(lod.splats, lod.mesh, asset.skeleton)))


def find_degenerate_triangles(asset: Asset) -> Iterator[str]:
    """Yield a line for each mesh with triangles that repeat a vertex index. Blender drops such a USD mesh's UVs."""
    for mesh in filter(None, (asset.mesh, *(mesh for node in asset.nodes for mesh in node.meshes))):
        yield from _report_rows(find_repeated_corners(mesh.triangles), "triangles", "a repeated vertex index")


def find_warnings(asset: Asset) -> Iterator[str]:
    """Yield one line for each value that is valid but probably wrong. The asset must have no errors."""
    yield from _find_splat_warnings(asset.splats)
    if (mesh := asset.mesh) is not None:
        yield from _report_rows(_is_not_unit(mesh.normals), "vertices", "a normal that is not of unit length")
        is_collapsed = find_repeated_corners(weld_vertices(mesh)[1][mesh.triangles])
        is_collapsed &= ~find_repeated_corners(mesh.triangles)
        yield from _report_rows(is_collapsed, "triangles", "two coincident vertices (export removes them)")
        face_normals = compute_area_normals(mesh.positions, mesh.triangles)
        if np.einsum("fi,fci->", face_normals, mesh.normals[mesh.triangles]) < 0:
            yield "the triangles wind against their normals: is the mesh mirrored?"
    if asset.skeleton is not None:
        for subject, part in (("splats have", asset.splats), ("mesh has", asset.mesh)):
            if part is not None and part.skin is None:
                yield f"the {subject} no skin, and will not follow the skeleton"


def _find_splat_warnings(splats: Splats | None) -> Iterator[str]:
    if splats is None:
        return
    sample = slice(None, None, max(1, len(splats) // SAMPLE_COUNT))

    def get_quantile(values: np.ndarray, percent: int) -> np.ndarray:  # np.percentile imports numpy.ma
        return np.sort(values, axis=0)[len(values) * percent // 100]

    lower, upper = (get_quantile(splats.positions[sample], percent) for percent in SIZE_PERCENTILES)
    median_scale = get_quantile(splats.scales[sample].max(axis=1), 50)
    if len(splats) > MIN_COUNT_FOR_SIZE_WARNING and median_scale > (upper - lower).max() / 2:
        yield "most splats are as large as the whole asset: are the scales in other units, or exponentiated twice?"
    if splats.opacities.max() < 1 / 255:
        yield "every splat is transparent"
    if get_quantile(splats.colours[sample].ravel(), 50) > 2:
        yield "most colours are far above 1: are they stored as 0 to 255?"


def _find_splat_errors(splats: Splats) -> Iterator[str]:
    count = len(splats)
    if not 0 < count <= MAX_SPLATS:
        yield f"there are {count:,} splats; an asset holds 1 to {MAX_SPLATS:,}"
        return
    arrays = {
        "position": (splats.positions, (count, 3)),
        "rotation": (splats.rotations_wxyz, (count, 4)),
        "scale": (splats.scales, (count, 3)),
        "opacity": (splats.opacities, (count,)),
        "colour": (splats.colours, (count, 3)),
    }
    if splats.harmonics is not None:
        coefficients = min((k for k in DEGREE_BY_COUNT if k and k * count * 3 >= splats.harmonics.size), default=15)
        arrays["SH"] = (splats.harmonics, (count, coefficients, 3))
    if shape_errors := list(_find_shape_errors(arrays, "splats")):
        yield from shape_errors
        return
    yield from _find_non_finite(arrays, "splats")
    if splats.scales.min() < 0:
        yield from _report_rows(splats.scales < 0, "splats", "a negative scale (logarithms stored in place of sigmas?)")
    outside = (splats.opacities < 0) | (splats.opacities > 1)
    yield from _report_rows(outside, "splats", "an opacity outside 0 to 1 (logits stored in place of opacities?)")
    yield from _report_rows(_is_not_unit(splats.rotations_wxyz), "splats", "a rotation that is not a unit quaternion")


def _find_mesh_errors(mesh: Mesh) -> Iterator[str]:
    count = len(mesh.positions)
    if not 0 < len(mesh.triangles) <= MAX_TRIANGLES:
        yield f"there are {len(mesh.triangles):,} triangles; a mesh holds 1 to {MAX_TRIANGLES:,}"
        return
    arrays = {
        "position": (mesh.positions, (count, 3)),
        "normal": (mesh.normals, (count, 3)),
        "UV": (mesh.uvs, (count, 2)),
    }
    others = {
        "triangle": (mesh.triangles, (len(mesh.triangles), 3)),
        "texture": (mesh.texture, (*mesh.texture.shape[:2], 3)),
    }
    if shape_errors := list(_find_shape_errors(arrays | others, "mesh")):
        yield from shape_errors
        return
    yield from _find_non_finite(arrays, "vertices")
    yield from _report_rows(
        (mesh.triangles < 0) | (mesh.triangles >= count), "triangles", "a vertex that does not exist"
    )
    if mesh.texture.dtype != np.uint8 or mesh.texture.size == 0 or max(mesh.texture.shape) > MAX_TEXTURE_SIDE:
        yield f"the texture must be uint8 and 1 to {MAX_TEXTURE_SIDE:,} pixels a side"
    for name, channels in (("alpha_map", ()), ("normal_map", (3,)), ("roughness_map", ()), ("id_map", ())):
        if (pixels := getattr(mesh, name)) is not None:
            expected = (*(mesh.texture if name == "alpha_map" else pixels).shape[:2], *channels)
            if pixels.shape != expected or pixels.dtype != np.uint8 or not 0 < max(expected) <= MAX_TEXTURE_SIDE:
                yield f"{name} is {pixels.dtype} {pixels.shape}; expected uint8 {expected}, up to {MAX_TEXTURE_SIDE:,}"


def _find_skeleton_errors(skeleton: Skeleton) -> Iterator[str]:
    count = len(skeleton.names)
    if not 0 < count <= MAX_JOINTS:
        yield f"there are {count:,} joints; a skeleton holds 1 to {MAX_JOINTS:,}"
        return
    frames = skeleton.joint_to_world
    parents = np.asarray(skeleton.parents)
    arrays = {"parent": (parents, (count,)), "frame": (frames, (count, 4, 4))}
    if shape_errors := list(_find_shape_errors(arrays, "skeleton")):
        yield from shape_errors
        return
    if len(set(skeleton.names)) < count:
        yield f"two joints are named {max(skeleton.names, key=skeleton.names.count)!r}"
    if (roots := np.count_nonzero(parents < 0)) != 1:
        yield f"the skeleton has {roots} roots instead of one"
    yield from _report_rows(parents >= np.arange(count), "joints", "a parent that does not come before them")
    axes = frames[:, :3, :3]
    with np.errstate(invalid="ignore"):
        rigid = (np.abs(axes @ axes.mT - np.eye(3)).max(axis=(1, 2)) < RIGID_TOLERANCE) & (np.linalg.det(axes) > 0)
    yield from _report_rows(
        ~(rigid & np.isfinite(frames).all(axis=(1, 2))), "joints", "a bind transform that is not rigid"
    )


def _find_deformation_errors(part: Splats | Mesh, noun: str, skeleton: Skeleton | None) -> Iterator[str]:
    count = len(part.positions)
    if part.skin is not None:
        yield from _find_skin_errors(part.skin, count, noun, skeleton)
    names = [shape.name for shape in part.blendshapes]
    if len(set(names)) < len(names):
        yield f"two blendshapes of the {noun} are named {max(names, key=names.count)!r}"
    for shape in part.blendshapes:
        arrays = {field: (offsets, (len(shape.indices), 3)) for field, offsets in get_offsets(shape).items()}
        owner = f"{noun} in blendshape {shape.name!r}"
        yield from list(_find_shape_errors(arrays, owner)) or _find_non_finite(arrays, owner)
        if (np.diff(shape.indices, prepend=-1, append=count) <= 0).any():
            yield f"the indices of the {owner} do not ascend within 0 to {count - 1}"


def _find_spring_errors(asset: Asset) -> Iterator[str]:
    names = () if asset.skeleton is None else asset.skeleton.names
    for index, collider in enumerate(asset.colliders):
        if collider.joint not in names or not np.isfinite([collider.radius, *collider.start, *collider.end]).all():
            yield f"collider {index} is {collider}; expected an existing joint and finite values"
    for chain in asset.spring_chains:
        if len(chain.joints) < 2 or not set(chain.joints) <= set(names):
            yield f"spring chain {chain.name!r} has the joints {chain.joints}; expected two or more that exist"
        if not set(chain.colliders) <= set(range(len(asset.colliders))):
            yield f"spring chain {chain.name!r} has the colliders {chain.colliders}, of {len(asset.colliders)}"


def _find_skin_errors(skin: Skin, count: int, noun: str, skeleton: Skeleton | None) -> Iterator[str]:
    if skeleton is None:
        yield f"the {noun} have skin weights, but there is no skeleton"
        return
    arrays = {"joint": (skin.joints, (count, 4)), "weight": (skin.weights, (count, 4))}
    if shape_errors := list(_find_shape_errors(arrays, noun)):
        yield from shape_errors
        return
    yield from _find_non_finite({"weight": arrays["weight"]}, noun)
    joint_count = len(skeleton.names)
    yield from _report_rows(
        (skin.joints < 0) | (skin.joints >= joint_count), noun, f"a joint outside 0 to {joint_count - 1}"
    )
    yield from _report_rows(skin.weights < 0, noun, "a negative weight")
    sums = np.einsum("ni->n", skin.weights)
    yield from _report_rows(np.abs(sums - 1) > UNIT_TOLERANCE, noun, "weights that do not sum to 1")
    joints = skin.joints.T
    used = skin.weights.T > 0
    repeats = [(joints[a] == joints[b]) & used[a] & used[b] for a in range(4) for b in range(a)]
    yield from _report_rows(np.any(repeats, axis=0), noun, "the same joint weighted twice")


def _find_clip_errors(clips: tuple[Clip, ...], skeleton: Skeleton | None) -> Iterator[str]:
    if skeleton is None:
        yield "there are clips, but no skeleton"
        return
    names = [clip.name for clip in clips]
    joints = len(skeleton.names)
    if len(clips) > MAX_CLIPS or sum(map(len, clips)) * joints > MAX_KEYS:
        yield f"an asset with {joints} joints holds up to {MAX_CLIPS} clips and {MAX_KEYS // joints:,} frames in all"
        return
    if len(set(names)) < len(names):
        yield f"two clips are named {max(names, key=names.count)!r}"
    for clip in clips:
        arrays = {
            "rotation": (clip.rotations_wxyz, (len(clip), joints, 4)),
            "translation": (clip.translations, (len(clip), joints, 3)),
            **{f"{name} weight": (weights, (len(clip),)) for name, weights in clip.blendshape_weights.items()},
        }
        if not (clip.name and len(clip) and 0 < clip.frames_per_second < np.inf):
            yield f"clip {clip.name!r} must have a name, a frame and a frame rate above 0"
        elif shape_errors := list(_find_shape_errors(arrays, f"clip {clip.name!r}")):
            yield from shape_errors
        else:
            noun = f"frames of clip {clip.name!r}"
            yield from _find_non_finite(arrays, noun)
            yield from _report_rows(_is_not_unit(clip.rotations_wxyz), noun, "a rotation that is not a unit quaternion")


def _find_node_errors(asset: Asset) -> Iterator[str]:
    parents: set[int | str | None] = {None, *(() if asset.skeleton is None else asset.skeleton.names)}
    for index, node in enumerate(asset.nodes):
        if node.parent not in parents:
            yield f"node {node.name!r} has the parent {node.parent!r}; expected a joint's name or an earlier index"
        if node.node_to_parent.shape != (4, 4) or not np.isfinite(node.node_to_parent).all():
            yield f"the transform of node {node.name!r} is not a finite 4 x 4 matrix"
        for mesh in node.meshes:
            errors = (*_find_mesh_errors(mesh), *_find_deformation_errors(mesh, "vertices", asset.skeleton))
            yield from (f"node {node.name!r}: {error}" for error in errors)
        parents.add(index)


def _find_shape_errors(arrays: ShapedArrays, owner: str) -> Iterator[str]:
    for name, (array, shape) in arrays.items():
        if array.shape != shape:
            yield f"the {name} array of the {owner} has shape {list(array.shape)} instead of {list(shape)}"


def _find_non_finite(arrays: ShapedArrays, noun: str) -> Iterator[str]:
    for name, (array, _) in arrays.items():
        if not (finite := np.isfinite(array)).all():
            yield from _report_rows(~finite, noun, f"a NaN or infinite {name}")


def _is_not_unit(vectors: np.ndarray) -> np.ndarray:
    return np.abs(np.einsum("...i,...i", vectors, vectors) - 1) > 2 * UNIT_TOLERANCE


def _report_rows(is_invalid: np.ndarray, noun: str, problem: str) -> Iterator[str]:
    """Yield a line about the rows of `is_invalid` [N, ...] that hold a True, if there are any."""
    if is_invalid.any():
        rows = np.flatnonzero(is_invalid.reshape(len(is_invalid), -1).any(axis=1))
        yield f"{len(rows):,} of {len(is_invalid):,} {noun} have {problem}, first at index {rows[0]}"
