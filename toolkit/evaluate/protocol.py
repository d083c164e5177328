"""The evaluation settings, with the cameras and builds that follow from them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from toolkit.avatar import Avatar
from toolkit.device import Device
from toolkit.errors import ToolkitError
from toolkit.geometry.camera import Camera
from toolkit.options import VARIANTS, BuildOptions
from toolkit.pipeline.build import build_avatar
from toolkit.pipeline.preprocess.observation import JointEstimate

CAMERA_DISTANCE_METRES = 3.5
FOCAL_LENGTH_IN_WIDTHS = 1.7
_RANGES = {"views": range(1, 361), "size": range(128, 2049), "target_poses": range(61), "seed": range(2**32)}


@dataclass(frozen=True)
class Protocol:
    """The settings of an evaluation; the defaults are the paper's. Raises ToolkitError for a value out of range."""

    views: int = 20
    size: int = 1024  # pixels, of the input photo and of every view
    target_poses: int = 6
    back: bool = False  # also give the builder a photo from behind
    unseen: bool = False  # also score the occluded surface, with pose errors removed
    variant: str = BuildOptions.quality  # a quality, or one of the paper's ablations
    model: str | Path = BuildOptions.model
    seed: int = 0
    device: Device = "auto"
    builder: Callable[..., Avatar] = build_avatar
    sides: bool = False  # also give it a photo from each side
    face: bool = False  # also give it a close-up of the face

    def __post_init__(self) -> None:
        if self.variant not in VARIANTS:
            raise ToolkitError(f"variant is {self.variant!r}; expected one of {', '.join(VARIANTS)}")
        for name, allowed in _RANGES.items():
            if (value := getattr(self, name)) not in allowed:
                raise ToolkitError(f"{name} must be from {allowed[0]} to {allowed[-1]}, not {value!r}")

    @property
    def azimuths(self) -> list[float]:
        """The views' azimuths in degrees, evenly spaced from the front."""
        return [360 * index / self.views for index in range(self.views)]

    def create_camera(self, azimuth_degrees: float) -> Camera:
        """Return a level camera that looks at the origin."""
        focal_px = FOCAL_LENGTH_IN_WIDTHS * self.size
        return Camera.from_orbit(
            (0, 0, 0), CAMERA_DISTANCE_METRES, azimuth_degrees, focal_px=focal_px, width=self.size, height=self.size
        )

    def build_variant(
        self, photo: Path, pose: str = "a", true_pose: JointEstimate | None = None, **extra_photos: Any
    ) -> Avatar:
        """Call the builder. Only the `true-pose` variant receives `true_pose`, and it raises ToolkitError for None."""
        options = BuildOptions(quality="draft", device=self.device, **extra_photos)
        if (ablation := VARIANTS[self.variant]) is None:  # a draft does not depend on the target pose
            return self.builder(photo, options)
        options = replace(options, quality="standard", pose=pose, model=self.model)
        if self.variant == "standard":
            return self.builder(photo, options)
        if self.variant != "true-pose":
            return self.builder(photo, options, ablation=ablation)
        if true_pose is None:
            raise ToolkitError("the true-pose variant needs a rigged character")
        return self.builder(photo, options, ablation=ablation, true_pose=true_pose)
