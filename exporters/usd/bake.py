"""USD with the splats posed in every frame, since UsdSkel deforms meshes but not particle fields.

Each frame is a separate layer, joined as value clips, so a render task opens only the frames that it needs.
"""

import shutil
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
from pxr import Sdf, Tf, Usd

from exporters.asset import Asset, AssetError, Splats, check_limit
from exporters.blendshapes import apply_blendshapes, sample_blendshape_weights
from exporters.clips import joint_to_world_at, resample_clip
from exporters.files import write_asset_file
from exporters.skinning import Ellipsoids
from exporters.usd.geometry_writer import SPLATS, get_splat_geometry
from exporters.usd.writer import REPRESENTATION

SUFFIXES = (".usdc", ".usda", ".usd")
MAX_FRAMES = 10_000
MAX_FRAMES_PER_SECOND = 240
BYTES_PER_SPLAT = 40  # in each frame


def list_frame_paths(asset: Asset, path: Path, frames_per_second: float, start_frame: int = 0) -> list[Path]:
    """Return the frame layers that `write_baked` writes. Raises AssetError if the arguments cannot be baked."""
    if path.suffix.lower() not in SUFFIXES:
        raise AssetError(f"cannot bake to {path}: expected one of {', '.join(SUFFIXES)}")
    if not asset.clips:
        raise AssetError("there is no clip to bake: add one with --motion")
    if asset.splats is None or asset.splats.skin is None:
        raise AssetError("there are no skinned splats to bake")
    if not 1 <= frames_per_second <= MAX_FRAMES_PER_SECOND:
        raise AssetError(f"the bake's frame rate is {frames_per_second:g}; expected 1 to {MAX_FRAMES_PER_SECOND}")
    count = int(asset.clips[0].duration * frames_per_second + 1e-6) + 1
    check_limit(count, MAX_FRAMES, "baked frames")
    directory = path.with_name(f"{path.stem}_frames")
    return [directory / f"frame.{frame:04}.usdc" for frame in range(start_frame, start_frame + count)]


def write_baked(asset: Asset, path: Path, frames_per_second: float, *, start_frame: int = 0) -> None:
    """Write the layer `path`, and the first clip's frames in NAME_frames beside it, without staging.

    The splats are the visible representation. The mesh still follows UsdSkel.
    """
    frame_paths = list_frame_paths(asset, path, frames_per_second, start_frame)
    splats, skeleton = asset.splats, asset.skeleton
    assert splats is not None and skeleton is not None
    if (byte_count := len(frame_paths) * len(splats) * BYTES_PER_SPLAT) > shutil.disk_usage(path.parent).free:
        raise AssetError(f"its {len(frame_paths):,} frames need {byte_count / 1e9:.1f} GB, which the disk lacks")
    clip = resample_clip(skeleton, asset.clips[0], frames_per_second, len(frame_paths))
    # Without a skin, so that a renderer that does skin splats does not move them twice.
    static = replace(asset, splats=replace(splats, skin=None, blendshapes=()), clips=(clip,), lods=())
    write_asset_file(static, path, start_frame=start_frame)
    rest = Ellipsoids.from_splats(splats)

    def pose_splats(frame: int) -> Splats:
        morphed = apply_blendshapes(splats, sample_blendshape_weights(clip, clip.times[frame]))
        bind_to_posed = joint_to_world_at(skeleton, clip, clip.times[frame]) @ np.linalg.inv(skeleton.joint_to_world)
        return (
            (rest if morphed is splats else Ellipsoids.from_splats(morphed)).apply_skinning(bind_to_posed).as_splats()
        )

    try:
        _add_frames(path, frame_paths, map(pose_splats, range(len(clip))), start_frame)
    except Tf.ErrorException as error:
        raise AssetError(error.args[0].commentary) from error


def _add_frames(path: Path, frame_paths: list[Path], frames: Iterable[Splats], start_frame: int) -> None:
    """The value clips are stronger than the payload, whose bind pose serves readers that query the default time."""
    stage = Usd.Stage.Open(str(path))
    prim = stage.GetPrimAtPath(SPLATS)
    directory = frame_paths[0].parent
    directory.mkdir()
    times = range(start_frame, start_frame + len(frame_paths))
    for time, frame_path, splats in zip(times, frame_paths, frames, strict=True):
        values = get_splat_geometry(splats)
        _write_samples(frame_path, prim, values, time)
    _write_samples(directory / "manifest.usdc", prim, values, None)
    value_clips = Usd.ClipsAPI(prim)
    value_clips.SetClipPrimPath(str(SPLATS))
    value_clips.SetClipManifestAssetPath(f"./{directory.name}/manifest.usdc")
    value_clips.SetClipAssetPaths([f"./{directory.name}/{frame_path.name}" for frame_path in frame_paths])
    value_clips.SetClipActive([(time, index) for index, time in enumerate(times)])
    value_clips.SetClipTimes([(time, time) for time in times])
    if (variants := stage.GetDefaultPrim().GetVariantSet(REPRESENTATION)).GetVariantNames():
        variants.SetVariantSelection("splats")
    stage.Save()


def _write_samples(path: Path, prim: Usd.Prim, values: dict[str, object], frame: int | None) -> None:
    """If `frame` is None, write a manifest: only the attributes' names and types."""
    layer = Sdf.Layer.CreateNew(str(path))
    spec = Sdf.CreatePrimInLayer(layer, prim.GetPath())
    for name, value in values.items():
        attribute = Sdf.AttributeSpec(spec, name, prim.GetAttribute(name).GetTypeName())
        if frame is not None:
            layer.SetTimeSample(attribute.path, frame, value)
    layer.Save()
