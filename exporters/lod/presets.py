"""The levels of each `--preset`. Importing this module loads no third-party library."""

from dataclasses import dataclass
from typing import Literal

PresetName = Literal["desktop", "mobile", "crowd"]


@dataclass(frozen=True)
class LevelBudget:
    screen_height: float  # as in `Lod`
    splat_count: int
    triangle_count: int
    texture_size: int  # pixels
    joint_radius: float  # the fraction of the avatar's height below which a joint merges into its parent


@dataclass(frozen=True)
class Preset:
    levels: tuple[LevelBudget, ...]
    jpeg_quality: int  # of the maps that are downsampled
    max_bytes: int = 0  # of the glb; 0 is no limit
    is_minimal: bool = False  # only base colour and alpha; no blendshapes, spring chains or unweighted joints


_ALL_JOINTS = 0.0
_ONE_JOINT_PER_FINGER = 0.02
_NO_FINGERS = 0.045
_LIMBS_ONLY = 0.07

PRESETS: dict[str, Preset] = {
    "desktop": Preset(
        (
            LevelBudget(1.0, 500_000, 100_000, 4096, _ALL_JOINTS),
            LevelBudget(0.5, 60_000, 12_000, 1024, _ONE_JOINT_PER_FINGER),
            LevelBudget(0.2, 15_000, 5000, 512, _NO_FINGERS),
            LevelBudget(0.08, 4000, 2000, 256, _LIMBS_ONLY),
        ),
        jpeg_quality=92,
    ),
    "mobile": Preset(
        (
            LevelBudget(1.0, 50_000, 12_000, 1024, _ALL_JOINTS),
            LevelBudget(0.3, 15_000, 5000, 512, _NO_FINGERS),
            LevelBudget(0.1, 4000, 2000, 256, _LIMBS_ONLY),
        ),
        jpeg_quality=85,
        max_bytes=3_000_000,
    ),
    "crowd": Preset(
        (
            LevelBudget(1.0, 8000, 3000, 512, _NO_FINGERS),
            LevelBudget(0.15, 2500, 1500, 256, _NO_FINGERS),
            LevelBudget(0.05, 800, 700, 128, _LIMBS_ONLY),
        ),
        jpeg_quality=80,
        max_bytes=500_000,
        is_minimal=True,
    ),
}
