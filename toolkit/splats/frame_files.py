"""Numbered PNG and EXR frames."""

import io
import re
from pathlib import Path

import numpy as np
from PIL import Image

from exporters.harmonics import linear_from_srgb
from toolkit.errors import ToolkitError
from toolkit.splats.rendering import Rendering
from toolkit.splats.stills import Shot

_FRAME_NUMBER = re.compile("#+")
_PNG_COMPRESSION_LEVEL = 3


def is_frame_pattern(path: Path) -> bool:
    return "#" in path.name


def check_frame_pattern(path: Path, suffixes: tuple[str, ...]) -> None:
    """Raise ToolkitError unless the name has one run of `#` and ends in one of `suffixes`."""
    if len(_FRAME_NUMBER.findall(path.name)) != 1 or path.suffix.lower() not in suffixes:
        examples = " or ".join(f"name.####{suffix}" for suffix in suffixes)
        raise ToolkitError(f"cannot write {path}: name the frames as {examples}")


def format_frame_path(pattern: Path, frame: int) -> Path:
    return pattern.with_name(_FRAME_NUMBER.sub(lambda match: f"{frame:0{len(match[0])}}", pattern.name))


def write_frame(rendering: Rendering, path: Path, shot: Shot) -> None:
    """Write PNG as sRGB with straight alpha, or EXR as linear and premultiplied, with depth as Z and no background."""
    if path.suffix.lower() == ".exr":
        alpha = rendering.alpha[..., None]
        colour = linear_from_srgb((rendering.colour / np.maximum(alpha, 1e-6)).clip(0, 1)) * alpha
        write_exr({"RGBA": np.dstack([colour, alpha]).astype(np.float16), "Z": rendering.depth}, path)
    else:
        Image.fromarray(shot.apply_background(rendering)).save(path, compress_level=_PNG_COMPRESSION_LEVEL)


def write_exr(channels: dict[str, np.ndarray], path: Path) -> None:
    import OpenEXR

    # OpenEXR ignores errors while it closes a file of its own, so a full disk would leave one truncated.
    buffer = io.BytesIO()
    OpenEXR.File({"compression": OpenEXR.ZIP_COMPRESSION, "type": OpenEXR.scanlineimage}, channels).write(buffer)
    path.write_bytes(buffer.getvalue())
