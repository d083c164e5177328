"""Converts an asset between formats, rigs and levels of detail, and adds motion."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from exporters.asset import MAX_KEYS, Asset, check_limit, log
from exporters.checks import prepare_for_writing
from exporters.clips import find_clip, resample_clip
from exporters.files import FORMATS, read_asset, write_asset_file, write_outputs
from exporters.lod import select_lod
from exporters.threads import run_concurrently
from safeio import OutputGuard, hash_file
from toolkit.errors import ToolkitError, convert_os_errors


@convert_os_errors()
def export_asset(
    source: str | os.PathLike[str],
    targets: Sequence[str | os.PathLike[str]],
    *,
    content: str = "both",
    skeleton: str | None = None,
    splats: int | None = None,
    triangles: int | None = None,
    preset: str | None = None,
    compress: bool | None = None,
    lod: int | None = None,
    motions: Sequence[str | os.PathLike[str]] = (),
    clips: Sequence[str] | None = None,
    bake_fps: float | None = None,
    frames: range | None = None,
    fps: float | None = None,
    albedo: str | os.PathLike[str] | None = None,
    resample_splats: bool = False,
    splat_axes: str | None = None,
    in_place: bool = False,
    overwrite: bool = False,
) -> Asset:
    """Write `source` to each target, and return the asset written. Omissions are logged on the `exporters` logger.

    Args:
        source: An asset file.
        targets: Output files. Their suffixes select the formats.
        content: What to keep: both, splats or mesh.
        skeleton: The rig to convert to.
        splats: The maximum number of splats.
        triangles: The maximum number of triangles.
        preset: The chain of levels of detail to build, after all other changes: desktop, mobile or crowd.
        compress: Whether a glb is meshopt-compressed. By default, with `preset` or if `source` is a compressed chain.
        lod: The one level to keep, of the source's chain or of `preset`.
        motions: Motion files or built-in motions to add as clips.
        clips: The names of the clips to keep, after `motions` are added.
        bake_fps: The frame rate at which to pose the splats through the first clip, in one USD layer.
        frames: A shot's frame numbers, over which each clip repeats in USD.
        fps: The shot's frame rate. The default is `bake_fps`, or else the first clip's.
        albedo: A repainted albedo map, for the mesh and the splats.
        resample_splats: Whether to replace the splats with new ones, sampled on the mesh and its props.
        splat_axes: As for `read_asset`.
        in_place: Whether a target may be `source`.
        overwrite: Whether to replace other existing files than the unmodified output for the same `source`.

    Raises:
        ToolkitError: An argument is invalid, or a target may not be replaced.
        AssetError: The source cannot be read or converted, or a write failed.
    """
    paths = [Path(target) for target in targets]
    if not paths:
        raise ToolkitError("targets is empty; expected at least one output file")
    if bake_fps is not None and len(paths) > 1:
        raise ToolkitError(f"--bake writes one USD layer, but there are {len(paths)} outputs")
    if frames is not None and not (frames and frames.step == 1 and all(".usd" in p.suffix.lower() for p in paths)):
        raise ToolkitError("--frames needs consecutive frames, such as 1001-1100, and only USD outputs")
    if fps is not None and (frames is None or bake_fps is not None or not 0 < fps < math.inf):
        raise ToolkitError(f"--fps is {fps:g}; expected a positive rate, with --frames and without --bake")
    inputs = [*motions, albedo or ""]
    asset, guards = run_concurrently(
        partial(read_asset, source, splat_axes=splat_axes),  # raises unless `source` is a regular file
        lambda: (
            Path(source).is_file()
            and _create_guards(Path(source), paths, inputs, in_place=in_place, overwrite=overwrite)
        ),
    )
    if lod is not None and preset is None:
        asset = select_lod(asset, lod)
    if albedo is not None or resample_splats:  # these keep or drop the lower levels themselves
        from toolkit import edit

        asset = asset if albedo is None else edit.apply_albedo(asset, albedo)
        asset = edit.resample_splats(asset, splats) if resample_splats else asset
    original = asset
    asset = _select_content(_update_clips(asset, motions, clips), content)
    if skeleton is not None:
        from toolkit.body.rigs import convert_skeleton

        asset = convert_skeleton(asset, skeleton)
    if splats is not None:
        from exporters.lod.merge_splats import merge_splats

        if asset.splats is None:
            raise ToolkitError("--splats is given, but there are no splats to export")
        asset = replace(asset, splats=merge_splats(asset.splats, splats))
    if triangles is not None:
        from exporters.lod.simplify_mesh import simplify_mesh

        if asset.mesh is None:
            raise ToolkitError("--triangles is given, but there is no mesh to export")
        asset = replace(asset, mesh=simplify_mesh(asset.mesh, triangles))
    asset = prepare_for_writing(_update_lods(asset, original) if preset is None else _build_lods(asset, preset, lod))
    if compress is not None:
        asset = replace(asset, is_compressed=compress)
    options = {}
    if frames is not None:
        asset = _repeat_clips(asset, len(frames), bake_fps or fps)
        options["start_frame"] = frames.start
    if bake_fps is not None:
        return _export_baked(asset, paths[0], guards[paths[0]], bake_fps, **options)
    write_outputs(guards, lambda path: write_asset_file(convert_for_format(asset, path), path, **options))
    for path in paths:
        _warn_about_omissions(asset, path)
    if all(FORMATS[path.suffix.lower()].is_splat_only for path in paths):
        return Asset(asset.splats)
    return replace(asset, splats=None, clips=()) if all(_is_vrm(path) for path in paths) else asset


def _create_guards(
    source: Path, paths: list[Path], motions: Sequence[str | os.PathLike[str]], *, in_place: bool, overwrite: bool
) -> dict[Path, OutputGuard]:
    """Return each output's guard, after checking that the output may be written."""
    # A motion may be FILE#NAME.
    motion_paths = [Path(name) for motion in motions for name in (motion, str(motion).rsplit("#", 1)[0])]
    guard = OutputGuard("export", hash_file(source), overwrite=overwrite, inputs=motion_paths)
    guards = dict.fromkeys(paths, guard)
    for path in paths:
        if path.exists() and path.samefile(source):
            if not in_place:
                raise ToolkitError(f"this would overwrite the input {source}: choose another --out, or pass --in-place")
            guards[path] = replace(guard, overwrite=True)
        guards[path].check_paths([path])
    return guards


def _update_clips(asset: Asset, motions: Sequence[str | os.PathLike[str]], names: Sequence[str] | None) -> Asset:
    source_clips = asset.clips
    if motions:
        from toolkit.motion import add_motions

        asset = add_motions(asset, motions)
    if names is not None:
        asset = replace(asset, clips=tuple(find_clip(asset, name) for name in dict.fromkeys(names)))
    removed = {f"clip/{clip.name}" for clip in source_clips if not any(clip is kept for kept in asset.clips)}
    return replace(asset, properties={key: values for key, values in asset.properties.items() if key not in removed})


def _build_lods(asset: Asset, preset: str, level: int | None) -> Asset:
    from exporters.lod.chain import apply_preset

    asset = apply_preset(asset, preset)
    return asset if level is None else select_lod(asset, level)


def _update_lods(asset: Asset, original: Asset) -> Asset:
    """Keep the lower levels of `original` unless level 0 or the rig has changed, which makes them stale."""
    parts = [(getattr(asset, name), getattr(original, name)) for name in ("splats", "mesh", "skeleton")]
    if original.lods and any(part is not None and part is not original_part for part, original_part in parts):
        log.warning("the lower levels of detail are omitted, since level 0 changed; --preset builds new ones")
        return replace(asset, lods=())
    lods = (replace(lod, splats=asset.splats and lod.splats, mesh=asset.mesh and lod.mesh) for lod in original.lods)
    return replace(asset, lods=tuple(lods))


def _select_content(asset: Asset, content: str) -> Asset:
    if content not in ("both", "splats", "mesh"):
        raise ToolkitError(f"content is {content!r}; expected both, splats or mesh")
    if content == "both":
        return asset
    if getattr(asset, content) is None:
        raise ToolkitError(f"--content {content} is given, but the asset has no {content}")
    return replace(asset, mesh=None) if content == "splats" else replace(asset, splats=None)


def _repeat_clips(asset: Asset, frame_count: int, frames_per_second: float | None) -> Asset:
    if asset.skeleton is None or not asset.clips:
        raise ToolkitError("--frames is given, but there is no clip: add one with --motion")
    check_limit(frame_count * len(asset.clips) * len(asset.skeleton.names), MAX_KEYS, "keys (frames times joints)")
    rate = frames_per_second or asset.clips[0].frames_per_second
    return replace(asset, clips=tuple(resample_clip(asset.skeleton, clip, rate, frame_count) for clip in asset.clips))


def _is_vrm(path: Path) -> bool:
    return path.suffix.lower() == ".vrm"


def convert_for_format(asset: Asset, path: Path) -> Asset:
    """Return `asset` on the rig that the format of `path` requires."""
    if not _is_vrm(path):
        return asset
    from toolkit.body.rigs import convert_skeleton

    return convert_skeleton(replace(asset, splats=None, clips=()), "mixamo")


def _export_baked(
    asset: Asset, path: Path, guard: OutputGuard, frames_per_second: float, start_frame: int = 0
) -> Asset:
    from exporters.usd.bake import list_frame_paths, write_baked

    frame_paths = list_frame_paths(asset, path, frames_per_second, start_frame)
    guard.check_paths(frame_paths)
    write_outputs(
        {path: guard}, partial(write_baked, asset, frames_per_second=frames_per_second, start_frame=start_frame)
    )
    guard.delete_outputs(set(frame_paths[0].parent.glob("frame.*.usdc")) - set(frame_paths))  # of a longer bake
    if other_clips := [clip.name for clip in asset.clips[1:]]:
        log.warning("%s holds only the clip %s; omitted: %s", path, asset.clips[0].name, ", ".join(other_clips))
    return replace(asset, clips=asset.clips[:1])


def _warn_about_omissions(asset: Asset, path: Path) -> None:
    if _is_vrm(path) and (omitted := [name for name in ("splats", "clips", "lods") if getattr(asset, name)]):
        log.warning("%s holds the rigged mesh; omitted: %s", path, ", ".join(omitted))
    if not FORMATS[path.suffix.lower()].is_splat_only:
        return
    omitted = [name for name in ("mesh", "skeleton", "clips", "metadata", "lods") if getattr(asset, name)]
    omitted += [f"node {node.name or index}" for index, node in enumerate(asset.nodes)]
    if any("extras" in values for values in asset.properties.values()):
        omitted.append("extras")
    if asset.copyright and path.suffix.lower() != ".ply":
        omitted.append("copyright")
    if omitted:
        log.warning("%s holds only the splats; omitted: %s", path, ", ".join(omitted))
