"""`toolkit render`."""

import math
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from toolkit.cli.arguments import Count, UsageError, parse_with
from toolkit.device import Device

if TYPE_CHECKING:
    from exporters.asset import Asset
    from toolkit.splats.usd_scene import UsdScene

TURNTABLE_FRAMES = 72
IMPLICIT_VALUES = {"--turntable": TURNTABLE_FRAMES}


def _parse_size(text: str) -> tuple[int, int | None]:
    width, separator, height = text.lower().partition("x")
    return int(width), int(height) if separator else None


def _parse_frames(text: str) -> range:
    """Parse a frame range in farm managers' notation."""
    match = re.fullmatch(r"(-?\d{1,9})(?:[-:](-?\d{1,9})(?:x([1-9]\d{0,8}))?)?", text.strip())
    if not match or int(match[2] or match[1]) < int(match[1]):
        raise ValueError(f"expected N, FIRST-LAST or FIRST-LASTxSTEP, not {text!r}")
    return range(int(match[1]), int(match[2] or match[1]) + 1, int(match[3] or 1))


def _parse_expression(text: str) -> dict[str, float]:
    pairs = [entry.partition("=") for entry in text.split(",")]
    weights = {name.strip(): float(weight if separator else 1) for name, separator, weight in pairs}
    if not all(map(math.isfinite, weights.values())):
        raise ValueError(f"expected finite weights, not {text!r}")
    return weights


def run(
    source: Path,
    /,
    *,
    out: Path | None = None,
    clip: list[str] | None = None,
    motion: list[str] | None = None,
    turntable: int | None = None,
    fps: float | None = None,
    frames: Annotated[range | None, parse_with(_parse_frames, "FIRST-LAST")] = None,
    camera: Path | None = None,
    camera_prim: str | None = None,
    depth: Path | None = None,
    azimuth: float = 0,
    elevation: float = 0,
    size: Annotated[tuple[int, int | None], parse_with(_parse_size, "N|WxH")] = (1024, None),
    background: str | None = None,
    content: Literal["auto", "splats", "mesh"] = "auto",
    lighting: Literal["unlit", "studio"] = "unlit",
    expression: Annotated[dict[str, float] | None, parse_with(_parse_expression, "NAME=WEIGHT,...")] = None,
    lod: Count = 0,
    splat_axes: str | None = None,
    device: Device = "auto",
    overwrite: bool = False,
) -> None:
    """Render images and videos of an asset.

    Args:
        source: A glb, USD, PLY, SPZ, SOG or .splat file, or a USD stage of several avatars.
        out: A .png, .jpg or .webp image; a .mp4 or .gif; frames as NAME.####.png or .exr; or a directory of frames
            (default: NAME-render.png, .mp4 or .gif).
        clip: Play one of the asset's clips; repeatable.
        motion: Play a .bvh, .glb or SMPL .npz file, or idle, walk or walk-forward; repeatable.
        turntable: One revolution in this many frames (72 without a value).
        fps: Frames per second (default: the camera's, else 25 for a GIF and 30 for the rest).
        frames: Which frames to render, such as 12, 0-99 or 1001-1100x2.
        camera: A USD stage with the shot's camera, frame range and rate.
        camera_prim: The camera's prim path, if the stage has several cameras.
        depth: Also write depth in metres, as NAME.####.exr.
        azimuth: In degrees: 0 shows the front, 90 the left side.
        elevation: In degrees above the horizon.
        size: In pixels (default: 1024).
        background: A colour name, #rrggbb or transparent (default: white; transparent for ####).
        content: auto renders the splats if there are any.
        lighting: unlit shows the stored colours; studio lights the mesh's material or the splats' normals.
        expression: Blendshape weights, such as jawOpen=0.5,eyeBlinkLeft=1.
        lod: The level of detail, in an asset exported with --preset.
        splat_axes: The axes of a PLY, SPZ, SOG or .splat file that declares none, such as RUB (default: RDF).
        device: auto selects CUDA where gsplat works.
        overwrite: Also replace files that are not this command's unmodified output for the same input.
    """
    if camera_prim and not camera:
        raise UsageError("--camera-prim needs --camera")
    if camera and (turntable is not None or azimuth or elevation):
        raise UsageError("--camera sets the view: omit --turntable, --azimuth and --elevation")

    from exporters import read_asset
    from exporters.lod import select_lod
    from safeio import OutputGuard, hash_json, hash_path
    from toolkit.splats.film import Film, write_film
    from toolkit.splats.frame_files import is_frame_pattern
    from toolkit.splats.stills import TRANSPARENT, Shot, write_still

    usd_camera = None
    width, height = size
    if camera:
        from toolkit.splats.usd_camera import UsdCamera

        usd_camera = UsdCamera(camera, camera_prim)
    if height is None:
        height = 2 * max(1, round(width / usd_camera.aspect_ratio / 2)) if usd_camera else width
    is_timed = any([clip, motion, frames, depth, camera])
    suffix = ".mp4" if is_timed else ".png" if turntable is None else ".gif"
    out = out or Path(f"{source.stem}-render{suffix}".replace("#", "_"))
    shot = Shot(
        azimuth_degrees=azimuth,
        elevation_degrees=elevation,
        width=width,
        height=height,
        background=background or (TRANSPARENT if is_frame_pattern(out) else "white"),
        content=content,
        device=device,
        lighting=lighting,
        expression=expression or {},
    )
    is_sequence = is_frame_pattern(out) or out.suffix.lower() in (".mp4", ".gif")
    clips = clip or []
    inputs = [source, camera, *(Path(name) for entry in motion or () for name in {entry, entry.rpartition("#")[0]})]
    asset: Asset | UsdScene
    if scene := _open_scene(source):
        if motion or lod:
            raise UsageError("--motion and --lod apply to one avatar, but the stage has several")
        asset = scene
        inputs += scene.list_files()
        is_animated = scene.frames is not None
    else:
        asset = select_lod(read_asset(source, splat_axes=splat_axes), lod)
        if motion:
            from toolkit.motion import add_motions, read_motions

            motions = read_motions(motion)
            asset = add_motions(asset, motions)
            clips = clips or [clip.name for clip in asset.clips[: len(motions)]]
        if not clips and turntable is None and (is_sequence or frames):
            clips = [clip.name for clip in asset.clips[:1]]
        is_animated = bool(clips)
    if turntable is None and (is_sequence or frames) and not (is_animated or camera):
        turntable = TURNTABLE_FRAMES
    input_files = [path for path in inputs if path and path.is_file()]
    input_digest = hash_json(sorted(set(map(hash_path, input_files))))
    guard = OutputGuard("render", input_digest, overwrite=overwrite, inputs=input_files)
    if is_timed or is_sequence or turntable is not None:
        film = Film(clips=clips, turntable=turntable, camera=usd_camera, fps=fps, frames=frames)
        write_film(asset, out, shot, film, depth=depth, guard=guard)
    else:
        write_still(asset, out, shot, guard=guard)
    print(f"wrote {out}", file=sys.stderr)


def _open_scene(source: Path) -> "UsdScene | None":
    """Return `source` as a scene if it is a USD stage of several avatars."""
    if not source.suffix.lower().startswith(".usd"):
        return None
    from toolkit.splats.usd_scene import UsdScene

    scene = UsdScene(source)
    return scene if scene.has_several_avatars else None
