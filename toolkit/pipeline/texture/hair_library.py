"""Real hairstyles and head coverings, as detail without colour in a chart around the head."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from toolkit.geometry.image import sample_linear

LIBRARY_FILE = Path(__file__).with_name("hair_library.npz")
HEAD_CENTRE_M = (0, 0.09, 0.02)  # from the head joint
HEAD_RADIUS_M = 0.1
CELL_SIZE_M = 0.00125
CHART_SHAPE = (448, 504)  # rows run down from the crown; the middle column is the back of the head
DETAIL_RANGE = 4.0  # standard deviations that a stored byte spans on either side of zero
_HAIRLINE_SIGMA_M = 0.008
_CROWN_ARC_M = np.pi / 2 * HEAD_RADIUS_M
_TRAIT_SCALES = np.array([0.06, 0.012, 0.6])  # differences in length, volume and straightness that count alike


@dataclass(frozen=True)
class HairStyle:
    chart: np.ndarray  # uint8 [H, W, 2]: log luminance over its local mean, then coverage by hair
    length: float  # metres along the back of the head, from the crown to the ends
    volume: float  # mean metres from the head's centre, behind and above it
    straightness: float  # from 0 for curls to 1

    def stretch_pixels(self, pixels: np.ndarray, length: float) -> np.ndarray:
        """Return chart `pixels` [N, 2], remapped so that the hanging part of the style ends at `length`."""
        hanging_rows = (pixels[:, 1] - _CROWN_ARC_M / CELL_SIZE_M).clip(0)
        stretch = float(self.length - _CROWN_ARC_M) / max(length - _CROWN_ARC_M, CELL_SIZE_M)
        return np.column_stack([pixels[:, 0], pixels[:, 1] + hanging_rows * (stretch - 1)])

    def sample_chart(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the detail [N], of unit variance, and coverage [N] at chart `pixels` [N, 2]."""
        detail, coverage = cv2.split(self.chart)
        coverage = cv2.GaussianBlur(coverage, (0, 0), _HAIRLINE_SIGMA_M / CELL_SIZE_M)
        detail, coverage = (
            sample_linear(each, pixels.clip(0.5), wrap=True) / np.float32(255) for each in (detail, coverage)
        )
        return DETAIL_RANGE * (2 * detail - 1), coverage


def to_chart_pixels(points: np.ndarray) -> np.ndarray:
    """Return the chart coordinates [N, 2] of `points` [N, 3], in metres from the head's centre."""
    x, y, z = points.T
    arc_lengths = _CROWN_ARC_M - np.where(y > 0, HEAD_RADIUS_M * np.arctan2(y, np.hypot(x, z)), y)
    return np.column_stack([np.arctan2(x, z) / (2 * np.pi) % 1 * CHART_SHAPE[1], arc_lengths / CELL_SIZE_M])


def select_style(kind: str, length: float, volume: float, straightness: float) -> HairStyle:
    """Return the style of one `kind` (short, tied, long or cloth) whose traits are nearest to those given."""
    styles = load_styles()[kind]
    traits = np.array([(style.length, style.volume, style.straightness) for style in styles])
    return styles[np.linalg.norm((traits - (length, volume, straightness)) / _TRAIT_SCALES, axis=1).argmin()]


@cache
def load_styles() -> dict[str, list[HairStyle]]:
    styles: dict[str, list[HairStyle]] = {}
    with np.load(LIBRARY_FILE) as stored:
        for kind, chart, traits in zip(stored["kinds"], stored["charts"], stored["traits"], strict=True):
            styles.setdefault(str(kind), []).append(HairStyle(chart, *traits))
    return styles
