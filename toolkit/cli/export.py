"""`toolkit export`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from exporters.files import FORMAT_SUFFIXES, WRITABLE_SUFFIXES
from exporters.lod.presets import PresetName
from toolkit.cli.arguments import Count, Formats, PositiveCount, UsageError, parse_with
from toolkit.options import CHOICES

IMPLICIT_VALUES = {"--bake": 30}  # frames per second


def _parse_frame_range(text: str) -> range:
    first, _, last = text.partition("-")
    return range(int(first), int(last) + 1)


def run(
    asset: Path,
    /,
    *,
    export: Formats = (),
    out: Path | None = None,
    content: Literal["both", "splats", "mesh"] = "both",
    skeleton: Annotated[str | None, Parameter(choices=CHOICES["skeleton"])] = None,
    splats: PositiveCount | None = None,
    triangles: PositiveCount | None = None,
    preset: PresetName | None = None,
    compress: Annotated[bool | None, Parameter(negative="--no-compress")] = None,
    lod: Count | None = None,
    motion: list[str] | None = None,
    clip: list[str] | None = None,
    bake: float | None = None,
    frames: Annotated[range | None, parse_with(_parse_frame_range, "FIRST-LAST")] = None,
    fps: float | None = None,
    albedo: Path | None = None,
    resample_splats: bool = False,
    splat_axes: str | None = None,
    in_place: bool = False,
    overwrite: bool = False,
) -> None:
    """Convert an asset, or make a lower level of detail. The default format is the input's.

    Args:
        asset: A glb, USD, PLY, SPZ, SOG or .splat file.
        out: A file, whose suffix sets the format, or a directory (default: the input's).
        content: What to keep.
        skeleton: Convert the rig.
        splats: Merge down to this many splats.
        triangles: Simplify the mesh to at most this many triangles.
        preset: Build a chain of levels of detail for this use.
        compress: Compress a glb with meshopt (default: with --preset, or if the input is a compressed chain).
        lod: Keep only this level of the input's chain, or of --preset.
        motion: Add as a clip a .bvh, .glb, .vrma or SMPL .npz file, or idle, walk or walk-forward; repeatable.
        clip: Keep only this clip, or none; repeatable.
        bake: Pose the splats in each frame of the first clip, in USD, at this frame rate (30 without a value).
        frames: Repeat each clip over a shot's frames, such as 1001-1100, in USD.
        fps: The shot's frame rate, with --frames (default: the first clip's).
        albedo: A repainted albedo map, for the mesh and the splats.
        resample_splats: Sample new splats on an edited mesh and its props; --splats sets their number.
        splat_axes: Axes of a PLY, SPZ, SOG or .splat input that declares none, such as RUB (default: RDF).
        in_place: Allow an output to replace the input.
        overwrite: Replace existing files that are not this command's unmodified output for this input.
    """
    # The output name records the options, so that a reduced copy does not collide with the full avatar.
    tags = [
        content != "both" and content,
        albedo and "repainted",
        resample_splats and "resampled",
        skeleton,
        splats and f"{splats}splats",
        triangles and f"{triangles}triangles",
        preset,
        lod is not None and f"lod{lod}",
        compress is not None and ("compressed" if compress else "uncompressed"),
        motion and "animated",
        clip and not motion and ("still" if clip == ["none"] else "clips"),
        frames and f"{frames.start}-{frames.stop - 1}",
        bake is not None and "baked",
    ]
    targets = _get_targets(
        asset, out, export, [str(tag) for tag in tags if tag], in_place, is_usd=bake is not None or bool(frames)
    )

    from exporters.validation import describe_asset
    from toolkit.export import export_asset

    clips = [] if clip == ["none"] else clip
    exported = export_asset(
        asset,
        targets,
        content=content,
        skeleton=skeleton,
        splats=splats,
        triangles=triangles,
        preset=preset,
        compress=compress,
        lod=lod,
        motions=motion or [],
        clips=clips,
        bake_fps=bake,
        frames=frames,
        fps=fps,
        albedo=albedo,
        resample_splats=resample_splats,
        splat_axes=splat_axes,
        in_place=in_place,
        overwrite=overwrite,
    )
    print(f"wrote {', '.join(map(str, targets))}: {describe_asset(exported)}", file=sys.stderr)


def _get_targets(
    source: Path, out: Path | None, formats: tuple[str, ...], tags: list[str], in_place: bool, *, is_usd: bool
) -> list[Path]:
    suffixes = list(dict.fromkeys(FORMAT_SUFFIXES[name] for name in formats))
    if out is not None and out.suffix and not out.is_dir():
        if out.suffix.lower() in WRITABLE_SUFFIXES:
            if suffixes not in ([], [out.suffix.lower()]):
                raise UsageError(f"--out {out} names one file: omit --export, or name a directory")
            return [out]
        if not suffixes:
            raise UsageError(f"--out {out} does not end in one of {', '.join(WRITABLE_SUFFIXES)}")
    stem = source.stem if in_place else "_".join([source.stem, *tags])
    if out is None and not suffixes and not tags:
        raise UsageError("nothing to do: give --export FORMATS or --out PATH")
    default_suffix = ".usdc" if is_usd else source.suffix
    return [(out or source.parent) / (stem + suffix) for suffix in suffixes or [default_suffix]]
