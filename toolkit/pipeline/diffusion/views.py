"""An input view and its target views, with the maps that condition the networks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from toolkit.geometry.camera import Camera
from toolkit.geometry.image import resample_to_camera
from toolkit.pipeline.diffusion.orbit import AZIMUTHS
from toolkit.pipeline.diffusion.scene import Scene


@dataclass(frozen=True)
class Views:
    """The input view comes first. Each camera is in the orbit space of the pose that it shows."""

    cameras: tuple[Camera, ...]
    photo: np.ndarray  # uint8 [H, W, 3], over white
    bones: np.ndarray  # uint8 [V, H, W], the semantic pose maps
    condition_maps: np.ndarray | None  # uint8 [V, H, W, CONDITION_MAP_CHANNELS], if the model needs them
    depths: np.ndarray | None  # float16 [V, H, W], the draft's, relative to the origin; with `condition_maps`

    @classmethod
    def from_scenes(
        cls, source: Scene, target: Scene, part: str, cameras: Sequence[Camera], *, with_condition_maps: bool
    ) -> Self:
        """`source` is in the photo's pose, and `cameras` view `target`."""
        photo_camera = source.orbit.camera_from_world(source.fit.camera)
        input_camera = source.orbit.crop_camera(photo_camera, part, cameras[0].width)
        photo = 255 - resample_to_camera(input_camera, source.inverted_cutout, photo_camera)
        cameras = (input_camera, *cameras)
        scenes = [source] + [target] * (len(cameras) - 1)
        bones, body_depths = zip(*map(Scene.render_pose_map, scenes, cameras), strict=True)
        if not with_condition_maps:
            return cls(cameras, photo, np.stack(bones), None, None)
        condition_maps, depths = zip(*map(Scene.render_condition_map, scenes, cameras, body_depths), strict=True)
        return cls(cameras, photo, np.stack(bones), np.stack(condition_maps), np.array(depths, np.float16))

    @property
    def target_cameras(self) -> tuple[Camera, ...]:
        return self.cameras[1:]

    @property
    def input_is_front(self) -> bool:
        """Whether the photo replaces the canonical front view."""
        return len(self.target_cameras) < len(AZIMUTHS)


def create_target_cameras(target: Scene, part: str, size: int) -> list[Camera]:
    """Return the four canonical cameras, or three if the photo is the front view."""
    azimuths = AZIMUTHS[1:] if part == "full" and not target.is_reposed else AZIMUTHS
    return [target.orbit.create_camera(part, azimuth, size) for azimuth in azimuths]
