"""Reads motions by name or path, and adds them to an asset as clips."""

import os
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from exporters.asset import MAX_CLIPS, MAX_KEYS, Asset, AssetError, check_limit
from exporters.clips import make_unique_names
from exporters.files import PARSE_ERRORS, describe_error
from toolkit.body.rigs.clips import create_clip
from toolkit.body.rigs.layouts import RIGS
from toolkit.errors import ToolkitError
from toolkit.motion import cycles
from toolkit.motion.bvh_file import read_bvh
from toolkit.motion.calibration import calibrate_capture
from toolkit.motion.capture import MAX_FILE_BYTES
from toolkit.motion.glb_file import read_glb
from toolkit.motion.grounding import ground_motion
from toolkit.motion.measurements import BodyMeasurements
from toolkit.motion.motion import Motion
from toolkit.motion.secondary import add_blinks, bake_secondary_motion
from toolkit.motion.smpl_file import read_smpl

BUILTIN_MOTIONS = {
    "idle": cycles.generate_idle,
    "walk": cycles.generate_walk,
    "walk-forward": cycles.generate_forward_walk,
}
DEFAULT_MOTIONS = ("idle", "walk")
MAX_TOTAL_FRAMES = MAX_KEYS // max(len(rig.roles) for rig in RIGS.values())
_GLTF_SUFFIXES = (".glb", ".vrma")
_SUFFIXES = (".bvh", *_GLTF_SUFFIXES, ".npz")
_FBX_CONVERSION_COMMAND = (
    "blender -b --factory-startup --python-expr \"import bpy; bpy.ops.import_scene.fbx(filepath='take.fbx'); "
    "bpy.ops.export_scene.gltf(filepath='take.glb')\""
)

MotionSource = str | os.PathLike[str] | Motion


def read_motions(sources: Sequence[MotionSource]) -> tuple[str | Motion, ...]:
    """Read and validate motions without an avatar. Pass the result to `add_motions`, for any number of avatars.

    Args:
        sources: Each is a key of BUILTIN_MOTIONS, the path of a .bvh, .glb, .vrma or .npz file, or "FILE#NAME"
            for one animation of a .glb or .vrma file.

    Raises:
        ToolkitError: A file is unreadable, has no humanoid skeleton, or is past a limit.
    """
    if isinstance(sources, str | os.PathLike):
        sources = [sources]
    motions: list[str | Motion] = []
    for source in sources:
        if isinstance(source, Motion):
            motions.append(source)
        else:
            motions += [str(source)] if str(source) in BUILTIN_MOTIONS else _read_file(*split_motion_source(source))
        frame_count = sum(len(motion.hips) for motion in motions if isinstance(motion, Motion))
        if frame_count > MAX_TOTAL_FRAMES or len(motions) > MAX_CLIPS:
            raise ToolkitError(
                f"the motions have {len(motions)} clips and {frame_count:,} frames; "
                f"an avatar holds at most {MAX_CLIPS} and {MAX_TOTAL_FRAMES:,}"
            )
    return tuple(motions)


def add_motions(asset: Asset, motions: Sequence[MotionSource]) -> Asset:
    """Return `asset` with one retargeted clip per motion. New clips come first and replace clips of the same name.

    Args:
        asset: An avatar on any of the toolkit's rigs, in any bind pose.
        motions: The arguments or the result of `read_motions`.

    Raises:
        ToolkitError: A motion is unreadable, or `asset` has no supported skeleton.
    """
    loaded = read_motions(motions)
    if not loaded:
        return asset
    if (skeleton := asset.skeleton) is None:
        raise ToolkitError("cannot add motion: this asset has no skeleton")
    body = BodyMeasurements.from_asset(asset, skeleton)
    names = make_unique_names([motion if isinstance(motion, str) else motion.name for motion in loaded])
    clips = []
    for name, motion in zip(names, loaded, strict=True):
        frame_rate = float(cycles.FRAMES_PER_SECOND) if isinstance(motion, str) else motion.frames_per_second
        rotations, hips = BUILTIN_MOTIONS[motion](body) if isinstance(motion, str) else ground_motion(motion, body)
        clip = create_clip(skeleton, name, frame_rate, rotations, body.compute_root_positions(rotations, hips))
        clips.append(
            bake_secondary_motion(
                asset, add_blinks(asset, clip) if isinstance(motion, str) and motion == "idle" else clip
            )
        )
    return replace(asset, clips=(*clips, *(clip for clip in asset.clips if clip.name not in names)))


def split_motion_source(source: str | os.PathLike[str]) -> tuple[Path, str | None]:
    """Split "FILE#NAME" into the path and the animation's name, which is None if `source` is only a path."""
    text = os.fspath(source)
    for index, character in enumerate(text):
        if character == "#" and text[:index].lower().endswith(_GLTF_SUFFIXES):
            return Path(text[:index]), text[index + 1 :]
    return Path(text), None


def _read_file(path: Path, animation_name: str | None) -> list[Motion]:
    suffix = path.suffix.lower()
    try:
        if suffix == ".fbx":
            raise ValueError(f"FBX is not supported; convert it to glb with: {_FBX_CONVERSION_COMMAND}")
        if suffix not in _SUFFIXES:
            raise ValueError(f"expected a {', '.join(_SUFFIXES)} file, or one of {', '.join(BUILTIN_MOTIONS)}")
        if not path.is_file():
            raise ValueError("it is not a file" if path.exists() else "there is no such file")
        check_limit(path.stat().st_size, MAX_FILE_BYTES, "bytes")
        with np.errstate(all="ignore"):  # validation reports non-finite values
            if suffix == ".npz":
                motions = [read_smpl(path)]
            else:
                captures = [read_bvh(path)] if suffix == ".bvh" else read_glb(path, animation_name)
                motions = list(map(calibrate_capture, captures))
        if not motions:
            raise ValueError("it has no animation that moves a joint")
        if not all(np.isfinite(motion.rotations).all() for motion in motions):
            raise ValueError("its joints' transforms are degenerate")
    except (AssetError, OSError, ValueError, zipfile.BadZipFile) as error:
        raise ToolkitError(f"cannot read the motion in {path}: {describe_error(error)}") from error
    except (*PARSE_ERRORS, ArithmeticError, RuntimeError) as error:
        cause = describe_error(error)
        raise ToolkitError(f"cannot read the motion in {path}: the file is damaged ({cause})") from error
    return motions
