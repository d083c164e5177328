"""Motion as a file stores it: on any skeleton, in any units and axes."""

from dataclasses import dataclass

import numpy as np

from exporters.asset import MAX_JOINTS, MAX_KEYS, check_limit

MAX_FILE_BYTES = 256 * 2**20
MAX_FRAMES = 60_000
MIN_FRAME_RATE = 1
MAX_FRAME_RATE = 1000
MAX_COORDINATE = 1e9


@dataclass(frozen=True)
class Capture:
    """All transforms are rigid and joint-to-world."""

    name: str
    frames_per_second: float
    joint_names: list[str]  # empty for an end site
    parents: list[int]  # parents precede their children; -1 for a root
    joint_to_world: np.ndarray  # [F, J, 4, 4]
    rest_poses: tuple[np.ndarray, ...]  # each [J, 4, 4], best first; not always anatomically possible
    default_pose: np.ndarray | None = None  # [J, 4, 4], the scene as saved: a rest pose or any animation frame
    up_axis: np.ndarray | None = None  # [3], if the format specifies it


def check_size(frame_count: int, joint_count: int, frame_rate: float) -> None:
    """Raise an error if a clip is empty or past a limit. Readers call this before they allocate."""
    check_limit(frame_count, MAX_FRAMES, "frames")
    check_limit(joint_count, MAX_JOINTS, "joints")
    check_limit(frame_count * joint_count, MAX_KEYS, "keys (frames times joints)")
    if frame_count < 1:
        raise ValueError("it has no frames")
    if not MIN_FRAME_RATE <= frame_rate <= MAX_FRAME_RATE:
        raise ValueError(f"it has {frame_rate:g} frames per second; expected {MIN_FRAME_RATE} to {MAX_FRAME_RATE}")


def check_numbers(values: np.ndarray, row_label: str) -> None:
    """Raise ValueError, naming the row, unless every element of `values` [N, ...] is below MAX_COORDINATE."""
    is_valid = (np.abs(values) < MAX_COORDINATE).reshape(len(values), -1).all(axis=1)
    if not is_valid.all():
        raise ValueError(f"{row_label} {is_valid.argmin() + 1} has a NaN or a magnitude above {MAX_COORDINATE:g}")
