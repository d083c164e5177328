"""Clips and turntables of an asset, as video or numbered frames."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from exporters.asset import Asset
from safeio import OutputGuard, write_atomically
from toolkit.errors import ToolkitError, convert_os_errors
from toolkit.splats import video
from toolkit.splats.frame_files import check_frame_pattern, format_frame_path, is_frame_pattern, write_exr, write_frame
from toolkit.splats.rendering import Rendering
from toolkit.splats.sheets import orbit_cameras
from toolkit.splats.stills import STILL_SUFFIXES, Shot, create_playback, save_image

if TYPE_CHECKING:
    from toolkit.splats.usd_camera import UsdCamera
    from toolkit.splats.usd_scene import UsdScene

DEFAULT_FPS = 30
DEFAULT_GIF_FPS = 25
MAX_FRAMES = 100_000
MAX_TURNTABLE_FRAMES = 3600
MAX_FPS = 240
MAX_GIF_MEGAPIXELS = 400  # over all frames
_PALETTE_SAMPLE_COUNT = 4  # frames
_CONCURRENT_FRAMES = 2  # one frame's single-threaded sorting and encoding overlap the next one's rasterisation
_FRAME_TOLERANCE = 1e-3  # frames; absorbs rounding in a clip's duration


@dataclass(frozen=True, kw_only=True)
class Film:
    """The settings of a frame sequence. Without a USD camera, the shot's camera follows the avatar."""

    clips: Sequence[str] = ()  # by name, played one after another
    turntable: int | None = None  # frames per revolution of the camera
    camera: "UsdCamera | None" = None
    fps: float | None = None  # by default the USD camera's, else 25 for a GIF and 30 for the rest
    frames: range | None = None  # by default the USD camera's, else all of the clips and of one revolution

    def __post_init__(self) -> None:
        if self.turntable is not None and not 2 <= self.turntable <= MAX_TURNTABLE_FRAMES:
            raise ToolkitError(f"turntable is {self.turntable}; expected 2 to {MAX_TURNTABLE_FRAMES} frames")
        if self.turntable and self.camera:
            raise ToolkitError("turntable and camera are both set; expected at most one")


@convert_os_errors()
def write_film(
    asset: "Asset | UsdScene",
    path: str | Path,
    shot: Shot,
    film: Film,
    *,
    depth: str | Path | None = None,
    guard: OutputGuard | None = None,
) -> None:
    """Render a frame sequence. No file is deleted, so several processes can write ranges of one sequence.

    Args:
        path: A .mp4, a .gif, NAME.####.png or .exr, a directory for PNG frames, or a still of the first frame.
        depth: A second pattern, NAME.####.exr, for depth alone.
        guard: Decides whether existing files may be replaced. Without one, a video or still replaces `path`, and a
            frame replaces only an unmodified frame from an earlier such call.

    Raises:
        ToolkitError: A path or setting is invalid, or a file cannot be written.
    """
    path = Path(path)
    if not path.suffix and not is_frame_pattern(path):
        path /= "frame_####.png"
    suffix = path.suffix.lower()
    shot.check_alpha_support(path)
    depth_pattern = None if depth is None else Path(depth)
    if depth_pattern:
        check_frame_pattern(depth_pattern, (".exr",))
        if depth_pattern.resolve() == path.resolve():
            raise ToolkitError(f"the colour and depth outputs are both {path}; expected different paths")
    frame_guard = guard or OutputGuard("write_film", input_digest="")
    sequence = _SequenceRenderer(asset, shot, film, depth_pattern, frame_guard, is_gif=suffix == ".gif")
    frames = sequence.frames

    if is_frame_pattern(path):
        sequence.write_frames(path)
        return
    with guard.write_file(path) if guard else write_atomically(path) as staged_path:
        if suffix == ".mp4":
            if shot.width % 2 or shot.height % 2:
                raise ToolkitError(f"size is {shot.width} x {shot.height}; an MP4 needs an even width and height")
            video.write_mp4(sequence.render_images(frames), staged_path, sequence.fps, shot.width, shot.height)
        elif suffix == ".gif":
            if len(frames) * shot.width * shot.height > MAX_GIF_MEGAPIXELS * 1e6:
                raise ToolkitError(f"a GIF holds {MAX_GIF_MEGAPIXELS} megapixels: use fewer or smaller frames, or MP4")
            samples = sequence.render_images(frames[:: math.ceil(len(frames) / _PALETTE_SAMPLE_COUNT)])
            background = shot.parse_background() or ()
            video.write_gif(sequence.render_images(frames), staged_path, sequence.fps, samples, background)
        elif suffix in STILL_SUFFIXES and not film.turntable and (film.frames is None or len(frames) == 1):
            (image,) = sequence.render_images(frames[:1])
            save_image(image, staged_path)
        else:
            raise ToolkitError(f"cannot write {path}: frames go in .mp4, .gif, NAME.####.png or .exr, or a directory")


class _SequenceRenderer:
    """Renders frames by number, and writes the depth of each if there is a `depth_pattern`."""

    def __init__(
        self,
        asset: "Asset | UsdScene",
        shot: Shot,
        film: Film,
        depth_pattern: Path | None,
        guard: OutputGuard,
        *,
        is_gif: bool,
    ) -> None:
        self.shot = shot
        self.usd_camera = film.camera
        self.depth_pattern = depth_pattern
        self.guard = guard
        self.playback = create_playback(asset, film.clips, shot)
        stage = film.camera or (None if isinstance(asset, Asset) else asset)  # it supplies the default rate and range
        default_fps = stage.frames_per_second if stage else DEFAULT_GIF_FPS if is_gif else DEFAULT_FPS
        self.fps = default_fps if film.fps is None else film.fps
        max_fps = video.MAX_GIF_FPS if is_gif else MAX_FPS
        if not 1 <= self.fps <= max_fps:
            raise ToolkitError(f"fps is {self.fps:g}; this format plays 1 to {max_fps} frames per second")

        frame_count = int(self.playback.duration * self.fps + _FRAME_TOLERANCE) + 1
        if self.playback.is_cycle:  # its last frame repeats its first, and is omitted so that the video loops
            frame_count = max(1, round(self.playback.duration * self.fps))
        all_frames = (stage and stage.frames) or range(max(frame_count, film.turntable or 1))
        self.start_frame = all_frames.start
        self.frames = all_frames if film.frames is None else film.frames
        if not 1 <= len(self.frames[: MAX_FRAMES + 1]) <= MAX_FRAMES:
            raise ToolkitError(f"frames is {self.frames}; expected 1 to {MAX_FRAMES:,} frames: use --frames")
        if film.camera is None:
            azimuths = [shot.azimuth_degrees + 360 * n / (film.turntable or 1) for n in range(film.turntable or 1)]
            size = {"width": shot.width, "height": shot.height}
            self.orbit = orbit_cameras(self.playback.sample_framing_points(), azimuths, shot.elevation_degrees, **size)

    def render_images(self, frames: range) -> Iterator[np.ndarray]:
        return self._map_frames(lambda _, rendering: self.shot.apply_background(rendering), frames)

    def write_frames(self, pattern: Path) -> None:
        def write_numbered_frame(frame: int, rendering: Rendering) -> None:
            with self.guard.write_file(format_frame_path(pattern, frame)) as staged_path:
                write_frame(rendering, staged_path, self.shot)

        check_frame_pattern(pattern, (".png", ".exr"))
        self.guard.check_paths(format_frame_path(pattern, frame) for frame in self.frames)
        list(self._map_frames(write_numbered_frame, self.frames))

    def _map_frames[T](self, function: Callable[[int, Rendering], T], frames: range) -> Iterator[T]:
        if self.depth_pattern:
            self.guard.check_paths(format_frame_path(self.depth_pattern, frame) for frame in frames)
        with ThreadPoolExecutor(_CONCURRENT_FRAMES) as pool:
            yield from pool.map(lambda n: function(n, self._render_frame(n)), frames, buffersize=_CONCURRENT_FRAMES)

    def _render_frame(self, frame: int) -> Rendering:
        seconds = (frame - self.start_frame) / self.fps
        if self.usd_camera:
            camera = self.usd_camera.evaluate_frame(frame, self.shot.width, self.shot.height)
        else:
            camera = self.playback.follow_root(self.orbit[frame % len(self.orbit)], seconds)
        rendering = self.playback.draw(seconds, camera, self.shot.device)
        if self.depth_pattern:
            with self.guard.write_file(format_frame_path(self.depth_pattern, frame)) as staged_path:
                write_exr({"Z": rendering.depth}, staged_path)
        return rendering
