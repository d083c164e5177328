"""BVH reader."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from exporters.asset import MAX_JOINTS, check_limit
from exporters.clips import local_to_world
from toolkit.geometry.rotations import euler_to_matrix
from toolkit.motion.capture import Capture, check_numbers, check_size

_MOTION_HEADER = re.compile(r"\bMOTION\s+Frames\s*:\s*(\S+)\s+Frame\s+Time\s*:\s*(\S+)", re.IGNORECASE)
_CHANNEL = re.compile("[xyz](position|rotation)")
_RATE_TOLERANCE = 5e-4  # relative: a frame time of 0.03333 means 30 fps, but 29.97 fps stays


@dataclass
class _Joint:
    name: str  # empty for an End Site
    parent: int
    offset: tuple[float, ...] = (0, 0, 0)
    channels: list[str] = field(default_factory=list)


def read_bvh(path: Path) -> Capture:
    """Read a BVH file with any channel order. Raises ValueError if it is malformed or past a limit."""
    # Joint names are only searched for English words, so bytes of another code page can be replaced.
    text = path.read_text("utf-8-sig", errors="replace")
    start = re.search(r"^[ \t]*HIERARCHY\b", text[:65536], re.IGNORECASE | re.MULTILINE)
    if not start:
        raise ValueError("it has no HIERARCHY line; expected ASCII or UTF-8 text that starts with one")
    header = _MOTION_HEADER.search(text, start.end())
    if not header:
        raise ValueError("it has no MOTION section with Frames: and Frame Time: lines")
    frame_count = int(_parse_number(header[1], "Frames:"))
    frame_seconds = _parse_number(header[2], "Frame Time:")
    frame_rate = 1 / frame_seconds if frame_seconds else 0
    if abs(frame_rate - round(frame_rate)) < _RATE_TOLERANCE * frame_rate:
        frame_rate = round(frame_rate)

    joints = _parse_hierarchy(text[start.end() : header.start()])
    lines = [line for line in text[header.end() :].strip("\0\x1a").splitlines() if line.strip()]
    check_size(max(frame_count, len(lines)), len(joints), frame_rate)
    # Rokoko writes one line more than it declares. Fewer lines mean that the file is truncated.
    if len(lines) < frame_count:
        raise ValueError(f"it declares {frame_count:,} frames but has {len(lines):,} lines of them")
    values = _parse_frames(lines, sum(len(joint.channels) for joint in joints))

    rest = np.tile(np.eye(4), (len(joints), 1, 1))
    rest[:, :3, 3] = [joint.offset for joint in joints]
    check_numbers(rest, "the OFFSET of joint")
    # Joint-major memory layout, because every later step loops over joints.
    local = rest[:, None].repeat(len(values), axis=1).swapaxes(0, 1)
    columns = iter(np.ascontiguousarray(values.T))
    for index, joint in enumerate(joints):
        axes = ""
        angles = []
        for channel, column in zip(joint.channels, columns, strict=False):
            if channel.endswith("rotation"):
                axes += channel[0]
                angles.append(column)
            elif joint.parent < 0 or column.any():  # some tools fill unused position channels with 0
                local[:, index, "xyz".index(channel[0]), 3] = column
        local[:, index, :3, :3] = euler_to_matrix(axes, *angles)
    names = [joint.name for joint in joints]
    parents = [joint.parent for joint in joints]
    rest, frames = (local_to_world(transforms, np.array(parents)) for transforms in (rest, local))
    return Capture(path.stem, float(frame_rate), names, parents, frames, (rest,))


def _parse_number(word: str, label: str) -> float:
    if not re.fullmatch(r"\+?(\d+\.?\d*|\.\d+)([eE][-+]?\d\d?)?", word):
        raise ValueError(f"{label} is {word[:20]!r}; expected a positive number such as 0.04")
    return float(word)


def _parse_hierarchy(text: str) -> list[_Joint]:
    """Return the joints in file order."""
    check_limit(text.count("{"), MAX_JOINTS, "joints")
    check_limit(len(text), 4096 * MAX_JOINTS, "characters of hierarchy")
    joints: list[_Joint] = []
    stack = [-1]
    for statement in filter(None, map(str.strip, re.findall(r"[{}]|[^{}\n]+", text))):
        match statement.lower().split():
            case ["root" | "joint", *_]:
                joints.append(_Joint("_".join(statement.split()[1:]) or "_", stack[-1]))
            case ["end", "site", *_]:
                joints.append(_Joint("", stack[-1]))
            case ["{"] if joints:
                stack.append(len(joints) - 1)
            case ["}"] if len(stack) > 1:
                stack.pop()
            case ["offset", *offset] if len(stack) > 1 and len(offset) == 3:
                joints[stack[-1]].offset = tuple(map(float, offset))
            case ["channels", count, *channels] if (
                len(stack) > 1 and count == str(len(channels)) and all(map(_CHANNEL.fullmatch, channels))
            ):
                joints[stack[-1]].channels = channels
            case _:
                raise ValueError(f"its hierarchy is damaged at {statement[:60]!r}")
    if len(stack) > 1 or not joints:
        raise ValueError("its hierarchy is damaged: expected a ROOT, and a closing brace for every joint")
    return joints


def _parse_frames(lines: list[str], channel_count: int) -> np.ndarray:
    try:
        values = np.loadtxt(lines, ndmin=2, comments=None)
    except ValueError as error:
        raise ValueError(f"its frames are not a table of numbers: {str(error).partition(';')[0][:120]}") from None
    if values.shape[1] != channel_count:
        raise ValueError(f"its frames have {values.shape[1]} values, but its joints have {channel_count} channels")
    check_numbers(values, "frame")
    return values
