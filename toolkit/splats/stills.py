"""Render settings, and still images."""

import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageColor

from exporters.asset import Asset
from safeio import OutputGuard, write_atomically
from toolkit.device import resolve_device
from toolkit.errors import ToolkitError, convert_os_errors
from toolkit.splats.materials import LIGHTING_MODES
from toolkit.splats.playback import Playback
from toolkit.splats.rendering import Rendering
from toolkit.splats.sheets import orbit_cameras

if TYPE_CHECKING:
    from toolkit.splats.usd_scene import UsdScene, UsdScenePlayback

TRANSPARENT = "transparent"
STILL_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp")
OPAQUE_SUFFIXES = (".jpg", ".jpeg", ".gif", ".mp4")
MAX_SIDE_PIXELS = 4096
LOSSY_QUALITY = 95


@dataclass(frozen=True, kw_only=True)
class Shot:
    """The view and image settings. The camera orbits the asset's centre, at the minimum distance that frames it."""

    azimuth_degrees: float = 0.0  # 0 shows the front; 90 shows an avatar's left side
    elevation_degrees: float = 0.0
    width: int = 1024
    height: int = 1024
    background: str = "white"  # a CSS colour, or "transparent"
    content: str = "auto"  # or "splats", or "mesh"
    device: str = "auto"
    lighting: str = "unlit"  # or "studio": lights that move with the camera
    expression: Mapping[str, float] = field(default_factory=dict)  # blendshape weights; they override a clip's

    def __post_init__(self) -> None:
        if not (1 <= self.width <= MAX_SIDE_PIXELS and 1 <= self.height <= MAX_SIDE_PIXELS):
            raise ToolkitError(f"size is {self.width} x {self.height}; expected 1 to {MAX_SIDE_PIXELS} pixels a side")
        if not math.isfinite(self.azimuth_degrees):
            raise ToolkitError(f"azimuth is {self.azimuth_degrees}; expected a finite number of degrees")
        if not -90 <= self.elevation_degrees <= 90:
            raise ToolkitError(f"elevation is {self.elevation_degrees:g}; expected -90 to 90 degrees")
        if self.lighting not in LIGHTING_MODES:
            raise ToolkitError(f"lighting is {self.lighting!r}; expected one of {', '.join(LIGHTING_MODES)}")
        self.parse_background()
        resolve_device(self.device)

    def parse_background(self) -> tuple[int, ...] | None:
        """Return the background as 8-bit RGB, or None if it is transparent."""
        try:
            return None if self.background == TRANSPARENT else ImageColor.getrgb(self.background)[:3]
        except ValueError as error:
            message = f"background is {self.background!r}; expected a colour name, #rrggbb or {TRANSPARENT}"
            raise ToolkitError(message) from error

    def apply_background(self, rendering: Rendering) -> np.ndarray:
        """Return uint8 RGB over the background, or RGBA if that is transparent."""
        if (background := self.parse_background()) is None:
            return rendering.as_rgba()
        # A person covers about a third of the columns, and the rest need no arithmetic.
        covered_columns = np.flatnonzero(rendering.alpha.max(axis=0))
        span = np.s_[:, covered_columns[0] : covered_columns[-1] + 1] if len(covered_columns) else np.s_[:, :0]
        row = np.tile(np.array(background, np.uint8), rendering.alpha.shape[1])
        image = np.tile(row, len(rendering.alpha)).reshape(rendering.colour.shape)
        cropped = Rendering(rendering.colour[span], rendering.alpha[span], rendering.depth[span])
        image[span] = cropped.over(np.divide(background, 255))
        return image

    def check_alpha_support(self, path: Path) -> None:
        """Raise ToolkitError if the background is transparent and the format of `path` has no alpha channel."""
        if self.background == TRANSPARENT and path.suffix.lower() in OPAQUE_SUFFIXES:
            raise ToolkitError(f"cannot write {path}: the format has no alpha channel; use PNG, or a background colour")


def create_playback(source: "Asset | UsdScene", clips: Sequence[str], shot: Shot) -> "Playback | UsdScenePlayback":
    if isinstance(source, Asset):
        return Playback(source, clips, shot.content, shot.lighting, shot.expression)
    if clips:
        raise ToolkitError(f"clips is {list(clips)}; a stage of several avatars selects each one's clip by variant")
    from toolkit.splats.usd_scene import UsdScenePlayback

    return UsdScenePlayback(source, shot.content, shot.lighting, shot.expression)


@convert_os_errors()
def write_still(
    asset: "Asset | UsdScene", path: str | Path, shot: Shot | None = None, *, guard: OutputGuard | None = None
) -> None:
    """Render the bind pose, or a stage's first frame, as PNG, JPEG or WebP, by the suffix of `path`.

    Args:
        guard: Decides whether an existing file may be replaced. Without one, `path` is replaced.

    Raises:
        ToolkitError: The suffix or the settings are invalid, or the file cannot be written.
    """
    path = Path(path)
    shot = shot or Shot()
    if path.suffix.lower() not in STILL_SUFFIXES:
        hint = "" if path.suffix else ", and a directory of frames needs --turntable, --clip or --motion"
        raise ToolkitError(f"cannot write {path}: a still's suffix is one of {', '.join(STILL_SUFFIXES)}{hint}")
    shot.check_alpha_support(path)
    playback = create_playback(asset, (), shot)
    points = playback.sample_framing_points()
    size = {"width": shot.width, "height": shot.height}
    (camera,) = orbit_cameras(points, [shot.azimuth_degrees], shot.elevation_degrees, **size)
    with guard.write_file(path) if guard else write_atomically(path) as staged_path:
        save_image(shot.apply_background(playback.draw(0, camera, shot.device)), staged_path)


def save_image(image: np.ndarray, path: Path) -> None:
    """Write a uint8 image in the format that the suffix of `path` names."""
    # Pillow's JPEG encoder ignores a short write to a file, so a full disk would leave one truncated.
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, Image.registered_extensions()[path.suffix.lower()], quality=LOSSY_QUALITY)
    path.write_bytes(buffer.getvalue())
