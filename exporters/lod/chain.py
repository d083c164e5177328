"""Builds a preset's chain of levels of detail."""

import tempfile
from dataclasses import replace
from pathlib import Path

import meshopt
import numpy as np

from exporters.asset import Asset, AssetError, Blendshape, Lod, Mesh, Splats
from exporters.blendshapes import get_offsets, select_blendshape_points
from exporters.clips import joint_to_world_at
from exporters.gltf.writer import write_glb
from exporters.lod.joints import find_joint_targets, remap_joints, remove_unused_joints
from exporters.lod.merge_splats import merge_splats
from exporters.lod.mouth import remove_mouth_interior
from exporters.lod.presets import PRESETS, LevelBudget, Preset
from exporters.lod.simplify_mesh import collapse_edges, remove_cards, select_vertices
from exporters.lod.textures import downsample_maps
from exporters.meshes import map_meshes
from exporters.threads import run_concurrently

_MAX_SHRINK_STEPS = 3
_BYTES_PER_SPLAT = 16  # compressed
_SHRINK_MARGIN = 0.95
_JPEG_QUALITY_STEP = 6
_POSE_COUNT_PER_CLIP = 4
_MIN_TRIANGLES_FOR_CARDS = 10_000
_MAX_POSED_CLIPS = 4
_MIN_OFFSET_METRES = 3e-4  # smaller blendshape motion is removed


def apply_preset(asset: Asset, name: str) -> Asset:
    """Return `asset` reduced to the preset's first level, with its other levels as `lods`, marked as compressed.

    If the glb would exceed the preset's `max_bytes`, the levels get fewer splats and a lower JPEG quality.

    Raises:
        AssetError: `name` is not in `PRESETS`.
    """
    if (preset := PRESETS.get(name)) is None:
        raise AssetError(f"the preset is {name!r}; expected one of {', '.join(PRESETS)}")
    asset = replace(asset, lods=())
    if preset.is_minimal:
        asset = map_meshes(
            _freeze_face(asset), lambda mesh: replace(mesh, normal_map=None, roughness_map=None, id_map=None)
        )
    chain = _build_chain(asset, preset)
    for _ in range(_MAX_SHRINK_STEPS if preset.max_bytes else 0):
        if (excess := _measure_glb(chain) - preset.max_bytes) <= 0:
            break
        preset = _shrink_preset(preset, excess)
        chain = _build_chain(asset, preset)
    return chain


def _measure_glb(chain: Asset) -> int:
    """Return the size in bytes with two clips, so that a library of motions does not cost the avatar its detail."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "chain.glb")
        write_glb(replace(chain, clips=chain.clips[:2]), path)
        return path.stat().st_size


def _shrink_preset(preset: Preset, excess_bytes: int) -> Preset:
    """Remove the excess from the splats, up to a third of them, and lower the JPEG quality for a margin."""
    splat_bytes = _BYTES_PER_SPLAT * sum(level.splat_count for level in preset.levels)
    factor = max(_SHRINK_MARGIN - excess_bytes / splat_bytes, 2 / 3)
    levels = tuple(replace(level, splat_count=int(level.splat_count * factor)) for level in preset.levels)
    return replace(preset, levels=levels, jpeg_quality=preset.jpeg_quality - _JPEG_QUALITY_STEP)


def _build_chain(asset: Asset, preset: Preset) -> Asset:
    first_budget, *lower_budgets = preset.levels
    first = _reduce_geometry(asset, first_budget)
    if preset.is_minimal:
        first = remove_unused_joints(first)
    # Geometry comes from the level above, which is fast. Maps come from the originals, so they are encoded once.
    level = _freeze_face(first)
    lods = []
    for budget in lower_budgets:
        level = _reduce_geometry(level, budget)
        mesh = level.mesh and downsample_maps(
            replace(level.mesh, id_map=None), budget.texture_size, preset.jpeg_quality
        )
        lods.append(Lod(level.splats, mesh, budget.screen_height))
    first = map_meshes(first, lambda mesh: downsample_maps(mesh, first_budget.texture_size, preset.jpeg_quality))
    return replace(first, lods=tuple(lods), is_compressed=True)


def _freeze_face(asset: Asset) -> Asset:
    """Remove the blendshapes, and the parts that only they reveal."""
    asset = remove_mouth_interior(asset)
    return replace(
        map_meshes(asset, lambda mesh: replace(mesh, blendshapes=())),
        splats=asset.splats and replace(asset.splats, blendshapes=()),
        clips=tuple(replace(clip, blendshape_weights={}) for clip in asset.clips),
    )


def _reduce_geometry(asset: Asset, budget: LevelBudget) -> Asset:
    splats = asset.splats
    mesh = asset.mesh
    skinned = next((part for part in (mesh, splats) if part is not None and part.skin is not None), None)
    if mesh is not None and budget.triangle_count < _MIN_TRIANGLES_FOR_CARDS:
        mesh = remove_cards(mesh)
    if asset.skeleton is not None and skinned is not None and budget.joint_radius:
        min_radius = budget.joint_radius * np.ptp(skinned.positions, axis=0).max()
        targets = find_joint_targets(asset.skeleton, skinned, min_radius)
        splats = splats and remap_joints(splats, targets)
        mesh = mesh and remap_joints(mesh, targets)
    poses = _sample_poses(asset)
    merged, simplified = run_concurrently(
        lambda: splats and _prune_blendshapes(_sort_splats(merge_splats(splats, budget.splat_count, poses))),
        lambda: mesh and _sort_vertices(collapse_edges(mesh, budget.triangle_count)),
    )
    return replace(asset, splats=merged, mesh=simplified)


def _sample_poses(asset: Asset) -> list[np.ndarray]:
    """Return skinning matrices [J, 4, 4] at even times in the first clips."""
    if (skeleton := asset.skeleton) is None:
        return []
    fractions = (np.arange(_POSE_COUNT_PER_CLIP) + 0.1) / _POSE_COUNT_PER_CLIP
    return [
        pose @ np.linalg.inv(skeleton.joint_to_world)
        for clip in asset.clips[:_MAX_POSED_CLIPS]
        for pose in joint_to_world_at(skeleton, clip, fractions * clip.duration)
    ]


def _prune_blendshapes(splats: Splats) -> Splats:
    shapes = []
    for shape in splats.blendshapes:
        offsets = get_offsets(shape)
        is_kept = (np.abs(np.hstack(list(offsets.values()))) >= _MIN_OFFSET_METRES).any(axis=1)
        shapes.append(Blendshape(shape.name, shape.indices[is_kept], **{k: v[is_kept] for k, v in offsets.items()}))
    return replace(splats, blendshapes=tuple(shapes))


def _sort_splats(splats: Splats) -> Splats:
    """Order the splats along a space-filling curve, since the codec stores differences between neighbours."""
    order = meshopt.reorder_points(splats.positions).astype(int)
    arrays = ("positions", "rotations_wxyz", "scales", "opacities", "colours", "harmonics")
    return replace(
        splats,
        **{name: values[order] for name in arrays if (values := getattr(splats, name)) is not None},
        skin=splats.skin and splats.skin.select_points(order),
        blendshapes=select_blendshape_points(splats.blendshapes, order),
    )


def _sort_vertices(mesh: Mesh) -> Mesh:
    """Order the triangles for a GPU's vertex cache and the vertices by first use, which also suits the codec."""
    corners, new_indices, used_count = meshopt.reorder_mesh(mesh.triangles, triangles=True, optsize=True)
    return select_vertices(mesh, np.argsort(new_indices)[:used_count], corners.reshape(-1, 3))
