"""Fixed-point encodings that the compressed formats share."""

import logging
from pathlib import Path

import numpy as np

logger = logging.getLogger("exporters")

MIN_SCALE = 1e-12  # metres; keeps logarithms finite
MAX_SMALL_COMPONENT = np.float32(np.sqrt(0.5))  # of a unit quaternion, other than its largest


def compute_log_scales(scales: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(scales, MIN_SCALE))


def quantise_to_bytes(values: np.ndarray) -> np.ndarray:
    return np.rint(values).clip(0, 255).astype(np.uint8)


def warn_if_clipped(is_clipped: np.ndarray, description: str, path: Path) -> None:
    """Log how many rows of `is_clipped` [N, ...] hold a True. `description` names the values and their range."""
    if is_clipped.any():
        count = np.count_nonzero(is_clipped.reshape(len(is_clipped), -1).any(axis=1))
        logger.warning(f"{path.name} cannot hold {description}: clipped in {count:,} of {len(is_clipped):,} splats")


def encode_smallest_three(quaternions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split unit quaternions [N, 4] into the largest component's index [N], and the others [N, 3] in -1 to 1."""
    largest_indices = np.abs(quaternions).argmax(axis=1)[:, None]
    others = np.where(np.arange(3) < largest_indices, quaternions[:, :3], quaternions[:, 1:])
    others *= np.copysign(1 / MAX_SMALL_COMPONENT, np.take_along_axis(quaternions, largest_indices, axis=1))
    return largest_indices[:, 0].astype(np.uint32), others.clip(-1, 1)


def decode_smallest_three(largest_indices: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Invert `encode_smallest_three`."""
    a, b, c = np.multiply(others.T, MAX_SMALL_COMPONENT, dtype=np.float32, order="C")
    largest = np.sqrt(np.maximum(1 - a * a - b * b - c * c, 0))
    quaternions = np.empty((len(others), 4), np.float32)
    for index, (before, after) in enumerate(((a, a), (a, b), (b, c), (c, c))):
        component = np.where(largest_indices > index, after, before)
        quaternions[:, index] = np.where(largest_indices == index, largest, component)
    return quaternions
