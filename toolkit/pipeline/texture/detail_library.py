"""Real garments' seams, pockets and folds, without their colour. `toolkit train garments` bakes the file.

An exemplar has a cylindrical chart for each part that it covers. The rows run between knots, such as a hem, a knee and
a waistband, so placing the knots on another garment warps the chart from boundary to boundary.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from io import BytesIO
from pathlib import Path

import numpy as np

from toolkit.geometry.smoothstep import smoothstep

CHART_SHAPES = {"torso": (256, 384), "arm": (224, 128), "leg": (384, 192), "foot": (64, 192), "skirt": (256, 384)}
SHADING_RANGE = 6.0  # standard deviations from the middle of a byte to either end
HEIGHT_RANGE_M = 0.008
CROTCH_BELOW_HIPS_M = 0.12
FOLD_CELL_SIZE_M = 0.008
SLEEVE_START_M = 0.06  # above the shoulder joint
WAISTBAND_M = 0.03  # an exemplar ends below its waistband, which a belt may cover
_CHANNEL_RANGES = np.array([SHADING_RANGE, HEIGHT_RANGE_M], np.float32)
_PATH = Path(__file__).with_name("detail_library.npz")
_FOLD_DIRECTION_SCALE_M = 0.2  # the length that counts as much as a unit of log anisotropy
_SHOULDER_EDGES_M = (-0.2, -0.05)  # above the neck joint
_SHOULDER_RADIUS_M = 0.16
_SHOULDER_SLOPE = 0.8
_CHEST_RANGE_M = (-0.34, -0.26)  # above the neck joint


def select_exemplar(kind: str, traits: Sequence[float]) -> str:
    """Return the name of the exemplar of `kind` whose traits, which are lengths in metres, are nearest."""
    library = _open_library()
    names = [key.removesuffix(".traits") for key in library if "traits" in key and kind in key.split(".")[0].split("+")]
    return min(names, key=lambda name: float(np.linalg.norm(library[f"{name}.traits"] - traits)))


def load_chart(exemplar: str, part: str, side: str = "") -> np.ndarray:
    """Return float32 [H, W, 2]: log shading in standard deviations, and relief in metres."""
    return (_open_library()[f"{exemplar}.{side}{part}"] / np.float32(128) - 1) * _CHANNEL_RANGES


@cache
def _open_library() -> Mapping[str, np.ndarray]:
    return np.load(BytesIO(_PATH.read_bytes()))


def to_chart_pixels(local: np.ndarray, knots: Sequence[float], part: str) -> np.ndarray:
    """Map unwrapped points [N, 3] to pixels [N, 2]. `knots` are the ascending Y of evenly spaced rows."""
    height, width = CHART_SHAPES[part]
    columns = (np.arctan2(local[:, 0], local[:, 2]) / (2 * np.pi) + 0.5) * width
    return np.column_stack([columns, np.interp(local[:, 1], knots, np.linspace(0.5, height - 0.5, len(knots)))])


def flatten_shoulders(local: np.ndarray, neck_height: float) -> np.ndarray:
    """Return unwrapped torso points whose Y also grows towards the neck, since the shoulders are nearly level."""
    x, y, z = local.T
    weights = _SHOULDER_SLOPE * smoothstep(y - neck_height, *_SHOULDER_EDGES_M)
    return np.column_stack([x, y + weights * (_SHOULDER_RADIUS_M - np.hypot(x, z)), z])


def compute_leg_knots(hem: float, waist: float) -> list[float]:
    """`hem` and `waist` are metres above the hip joint. A third of the rows cover the seat."""
    return [hem, (hem - 2 * CROTCH_BELOW_HIPS_M) / 2, -2 * CROTCH_BELOW_HIPS_M, waist]


def measure_radius(local: np.ndarray) -> float:
    """Return the median distance of unwrapped points [N, 3] from their axis."""
    return float(np.median(np.hypot(local[:, 0], local[:, 2])))


def measure_fold_direction(shading: np.ndarray, is_known: np.ndarray) -> float:
    """Return a trait that is positive where a tight top pulls into level folds, and negative where a loose one hangs.

    `shading` and `is_known` are charts [H, W] with cells of `FOLD_CELL_SIZE_M`.
    """
    level, hanging = (
        abs(np.diff(image, axis=0))[mask[1:] & mask[:-1]].sum() / ((mask[1:] & mask[:-1]).sum() + 1) + 1e-6
        for image, mask in ((shading, is_known), (shading.T, is_known.T))
    )
    return _FOLD_DIRECTION_SCALE_M * float(np.log(level / hanging))


def measure_chest_width(torso: np.ndarray, neck_height: float) -> float:
    """Return the width, below the armpits, of unwrapped points [N, 3] that exclude the arms."""
    low, high = _CHEST_RANGE_M
    return float(np.ptp(torso[(torso[:, 1] > neck_height + low) & (torso[:, 1] < neck_height + high), 0]))
