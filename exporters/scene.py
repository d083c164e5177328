"""Assembles one asset from a scene's transformed parts. Shared by the glTF and USD readers."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from exporters.asset import (
    MAX_JOINTS,
    MAX_KEYS,
    Asset,
    AssetError,
    Json,
    Mesh,
    Node,
    Skeleton,
    Skin,
    Splats,
    check_limit,
    log,
)
from exporters.blendshapes import concatenate_blendshapes
from exporters.checks import find_errors
from exporters.clips import create_clip_from_world, remove_scale
from exporters.meshes import compute_area_normals, map_meshes
from exporters.skinning import INFLUENCE_COUNT, compute_skinning_matrices, transform_mesh, transform_splats

IDENTITY_TOLERANCE = 1e-5  # float32 inverse bind matrices cancel their joints' transforms to this precision
MIN_DURATION_SECONDS = 1e-4  # a shorter animation is one pose
KEY_SPACING_TOLERANCE = 0.1  # keys are evenly spaced if their intervals vary by less than this fraction
RESAMPLING_RATES = (30, 120)  # the range, in frames per second, for keys that are not evenly spaced
SCALE_TOLERANCE = 0.01  # a joint's scale is constant if it varies by less than this fraction


@dataclass(frozen=True)
class SourceSkeleton:
    """A file's joints at rest, in the file's order."""

    names: Sequence[str]
    parents: Sequence[int]
    joint_to_world: np.ndarray  # [J, 4, 4], possibly scaled


@dataclass(frozen=True)
class SampledAnimation:
    """A file's joints in each frame, in the file's order."""

    name: str
    frames_per_second: float
    joint_to_world: np.ndarray  # [F, J, 4, 4], possibly scaled
    blendshape_weights: dict[str, np.ndarray] = field(default_factory=dict)  # [F] by name


def compute_sample_times(key_times: list[np.ndarray], min_rate: float = 0) -> tuple[np.ndarray, float]:
    """Return evenly spaced times in seconds, from the channels' first key to their last, and the frame rate.

    Evenly spaced keys are kept, and subdivided if they have fewer than `min_rate` frames per second.
    """
    if not all(len(times) and np.isfinite(times).all() and (np.diff(times) >= 0).all() for times in key_times):
        raise AssetError("an animation's key times are missing, not finite or out of order")
    keys = np.unique(np.concatenate(key_times))
    duration = keys[-1] - keys[0]
    if duration < MIN_DURATION_SECONDS:
        return keys[:1], RESAMPLING_RATES[0]
    intervals = np.diff(keys)
    count = len(intervals) * max(1, math.ceil(intervals.mean() * min_rate - 1e-3)) + 1
    if np.ptp(intervals) > KEY_SPACING_TOLERANCE * intervals.mean():
        count = max(1, round(duration * np.clip(1 / intervals.min(), *RESAMPLING_RATES))) + 1
    check_limit(count, MAX_KEYS, "frames")
    return np.linspace(keys[0], keys[-1], count), float(f"{(count - 1) / duration:.6g}")


def limit_influences(joints: np.ndarray, weights: np.ndarray) -> Skin:
    """Return a skin from any number of influences [N, K]. Invalid values stay invalid, for `find_errors` to report."""
    padding = ((0, 0), (0, max(0, INFLUENCE_COUNT - joints.shape[1])))
    joints, weights = np.pad(joints, padding), np.pad(weights, padding).astype(np.float32)
    if joints.shape[1] > INFLUENCE_COUNT or (weights[:, 1:] > weights[:, :-1]).any():
        order = np.argsort(-weights, axis=1, kind="stable")
        joints, weights = np.take_along_axis(joints, order, axis=1), np.take_along_axis(weights, order, axis=1)
    if weights[:, INFLUENCE_COUNT:].any():
        log.warning("only the %d largest of each point's skin weights are kept", INFLUENCE_COUNT)
        weights *= (weights.sum(axis=1) / weights[:, :INFLUENCE_COUNT].sum(axis=1))[:, None]
    invalid_index = np.uint16(np.iinfo(np.uint16).max)  # a cast alone could wrap an invalid index into range
    joints = np.where((joints < 0) | (joints > MAX_JOINTS), invalid_index, joints.astype(np.uint16))
    return Skin(joints[:, :INFLUENCE_COUNT], weights[:, :INFLUENCE_COUNT])


def transform_part[Part: (Splats, Mesh)](part: Part, to_world: np.ndarray) -> Part:
    """Return `part` in world space. `to_world` is [4, 4], or one matrix per joint [J, 4, 4] for a skinned part."""
    if np.abs(to_world - np.eye(4)).max() < IDENTITY_TOLERANCE:
        return part
    unskinned = replace(part, skin=None)
    if any(find_errors(Asset(splats=unskinned) if isinstance(unskinned, Splats) else Asset(mesh=unskinned))):
        return part  # the transform would hide invalid values from `find_errors`
    if part.skin is None:
        matrices = to_world[None, :3].astype(np.float32)
    elif part.skin.joints.max() < len(to_world):
        matrices = compute_skinning_matrices(part.skin, to_world)
    else:
        return part
    transform: Callable = transform_splats if isinstance(part, Splats) else transform_mesh
    return transform(matrices, part)


def is_prop(name: str | None, skinned_types: set[type]) -> bool:
    """Return whether an unskinned mesh is a prop, and not part of `Asset.mesh`, given the scene's skinned parts."""
    return Mesh in skinned_types or (Splats in skinned_types and name != "Body")


def assemble_asset(
    splats: list[Splats],
    meshes: list[tuple[Mesh, Json]],
    nodes: Sequence[Node],
    source: SourceSkeleton | None,
    animations: Iterable[SampledAnimation],
) -> Asset:
    """Concatenate world-space parts, sort the joints parents first, and convert the animations to clips.

    Each mesh comes with the properties of its node.
    """
    asset = _add_meshes(Asset(_concatenate_splats(splats) if splats else None, nodes=tuple(nodes)), meshes)
    if source is None:
        return asset
    order = _sort_joints(source.parents)
    new_indices = np.argsort(order)
    parents = np.asarray(source.parents)[order]
    parents = np.where(parents < 0, -1, new_indices[parents])
    clips = []
    for animation in animations:
        scales = np.linalg.norm(animation.joint_to_world[..., :3, 0], axis=-1)
        if np.ptp(scales, axis=0).max() > SCALE_TOLERANCE * scales.max():
            log.warning("the scale changes in the animation %s are omitted", animation.name)
        frames = remove_scale(animation.joint_to_world[:, order])
        clip = create_clip_from_world(animation.name, animation.frames_per_second, parents, frames)
        weights = {
            name: track.astype(np.float32) for name, track in animation.blendshape_weights.items() if track.any()
        }
        clips.append(replace(clip, blendshape_weights=weights))
    return replace(
        map_meshes(asset, lambda mesh: _remap_joints(mesh, new_indices)),
        splats=None if asset.splats is None else _remap_joints(asset.splats, new_indices),
        skeleton=Skeleton(
            tuple(source.names[joint] for joint in order), parents, remove_scale(source.joint_to_world[order])
        ),
        clips=tuple(clips),
    )


def _add_meshes(asset: Asset, meshes: list[tuple[Mesh, Json]]) -> Asset:
    """Group meshes by material. The largest group, preferring the default name, is `Asset.mesh`; others are nodes."""
    groups: list[list[tuple[Mesh, Json]]] = []
    for entry in meshes:
        group = next((group for group in groups if _has_same_material(group[0][0], entry[0])), None)
        if group is None:
            groups.append(group := [])
        group.append(entry)
    if len(groups) > 1:
        groups.sort(key=lambda group: ("name" in group[0][1], -sum(_compute_area(mesh) for mesh, _ in group)))
    for group in groups:
        mesh = _concatenate_meshes([mesh for mesh, _ in group])
        properties = group[0][1]
        if merged := [other.get("name", "") for _, other in group if other is not properties and "extras" in other]:
            log.warning("meshes with one material are merged; the extras of these are omitted: %s", ", ".join(merged))
        if asset.mesh is None:
            asset = replace(asset, mesh=mesh, properties={"mesh": properties} if properties else {})
            continue
        if properties is groups[0][0][1]:  # a second material of the body's own mesh
            properties = {}
        name = properties.get("name") or (mesh.material or {}).get("name") or "Accessory"
        node = Node(name, None, np.eye(4), (mesh,), {key: properties[key] for key in properties if key != "name"})
        asset = replace(asset, nodes=(*asset.nodes, node))
    return asset


def _compute_area(mesh: Mesh) -> float:
    if any(find_errors(Asset(mesh=replace(mesh, skin=None)))):
        return 0
    return float(np.linalg.norm(compute_area_normals(mesh.positions, mesh.triangles), axis=1).sum())


def _has_same_material(first: Mesh, second: Mesh) -> bool:
    fields = "texture", "alpha_map", "normal_map", "roughness_map"
    return first.material == second.material and all(getattr(first, name) is getattr(second, name) for name in fields)


def _sort_joints(parents: Sequence[int]) -> list[int]:
    """Return the joint indices with parents first, and otherwise in their existing order."""
    check_limit(len(parents), MAX_JOINTS, "joints")
    order: list[int] = []
    for joint in range(len(parents)):
        chain = []
        while joint >= 0 and joint not in order:
            if joint in chain:
                raise AssetError(f"joint {joint} is its own ancestor")
            chain.append(joint)
            joint = parents[joint]
        order += reversed(chain)
    return order


def _remap_joints[Part: (Splats, Mesh)](part: Part, new_indices: np.ndarray) -> Part:
    if part.skin is None or (new_indices == np.arange(len(new_indices))).all():
        return part
    table = np.arange(2**16, dtype=np.uint16)
    table[: len(new_indices)] = new_indices
    return replace(part, skin=Skin(np.where(part.skin.weights != 0, table[part.skin.joints], 0), part.skin.weights))


def _concatenate_splats(parts: list[Splats]) -> Splats:
    if len(parts) == 1:
        return parts[0]
    harmonics = [np.zeros((len(part), 0, 3), "f4") if part.harmonics is None else part.harmonics for part in parts]
    count = max(array.shape[1] for array in harmonics)
    padded = [np.pad(array, ((0, 0), (0, count - array.shape[1]), (0, 0))) for array in harmonics]
    fields = _concatenate_fields(parts, "positions", "rotations_wxyz", "scales", "opacities", "colours")
    return replace(parts[0], harmonics=np.concatenate(padded) if count else None, **fields)


def _concatenate_meshes(parts: list[Mesh]) -> Mesh:
    offsets = np.cumsum([0] + [len(part.positions) for part in parts[:-1]], dtype=np.int32)
    triangles = np.concatenate([part.triangles + offset for part, offset in zip(parts, offsets, strict=True)])
    return replace(parts[0], triangles=triangles, **_concatenate_fields(parts, "positions", "normals", "uvs"))


def _concatenate_fields(parts: Sequence[Splats | Mesh], *names: str) -> dict:
    """Return the named arrays, the blendshapes and the skin of all parts."""
    fields: dict = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
    fields["blendshapes"] = concatenate_blendshapes(parts)
    if skins := [part.skin for part in parts if part.skin is not None]:
        if len(skins) < len(parts):
            raise AssetError("it mixes skinned and unskinned parts of one type, which an asset cannot hold")
        joints = np.concatenate([skin.joints for skin in skins])
        fields["skin"] = Skin(joints, np.concatenate([skin.weights for skin in skins]))
    return fields
