"""The orientation of a scan in its file."""

import math
from dataclasses import dataclass

from scipy.spatial.transform import Rotation

from toolkit.errors import ToolkitError

# The rotation that takes each up axis to +Y, as (axis, degrees).
UP_AXIS_ROTATIONS = {
    "y": ("z", 0),
    "-y": ("z", 180),
    "z": ("x", -90),
    "-z": ("x", 90),
    "x": ("z", 90),
    "-x": ("z", -90),
}


@dataclass(frozen=True)
class Orientation:
    """A file's up axis, and the angle about +Y in degrees (+Z towards +X) that then makes the subject face +Z."""

    up: str = "y"
    turn: float = 0.0

    def __post_init__(self) -> None:
        if self.up not in tuple(UP_AXIS_ROTATIONS):
            raise ToolkitError(f"up is {self.up!r}; expected one of {', '.join(UP_AXIS_ROTATIONS)}")
        if not isinstance(self.turn, int | float) or not math.isfinite(self.turn):
            raise ToolkitError(f"turn is {self.turn!r}; expected a finite number of degrees")

    def as_rotation(self) -> Rotation:
        """Return the rotation from the file's axes to +Y up and facing +Z."""
        upright = Rotation.from_euler(*UP_AXIS_ROTATIONS[self.up], degrees=True)
        return Rotation.from_euler("y", self.turn, degrees=True) * upright
