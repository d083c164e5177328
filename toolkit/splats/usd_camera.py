"""A shot's camera, from a USD stage."""

from pathlib import Path

import numpy as np
from pxr import Usd, UsdGeom, UsdSkel

from exporters.clips import remove_scale
from exporters.usd.reader import get_stage_to_world
from toolkit.errors import ToolkitError
from toolkit.geometry.camera import Camera
from toolkit.splats.usd_scene import get_frame_range, open_stage

_USD_TO_CAMERA_AXES = np.diag([1.0, -1, -1, 1])  # a USD camera looks along -Z, with +Y up


class UsdCamera:
    """Frame numbers are the stage's time codes.

    If the stage holds one SkelRoot, the avatar has its transform. Otherwise the avatar is upright at the origin.
    Raises ToolkitError unless the stage at `path` has exactly one valid perspective camera that matches `prim_path`.
    """

    def __init__(self, path: str | Path, prim_path: str | None = None) -> None:
        self.stage = open_stage(path)
        prims = list(self.stage.Traverse(Usd.TraverseInstanceProxies()))
        cameras = {str(prim.GetPath()): prim for prim in prims if prim.IsA(UsdGeom.Camera)}
        matches = [prim for name, prim in cameras.items() if prim_path in (None, name)]
        if len(matches) != 1:
            hint = f"choose one of {', '.join(list(cameras)[:8])} with --camera-prim" if cameras else "it has none"
            raise ToolkitError(f"cannot find the camera in {path}: {hint}")
        self.prim = UsdGeom.Camera(matches[0])
        self.avatars = [UsdGeom.Xformable(prim) for prim in prims if prim.IsA(UsdSkel.Root)]
        self.frames_per_second = self.stage.GetTimeCodesPerSecond()
        self.frames = get_frame_range(self.stage)
        self.evaluate_frame(self.frames.start if self.frames else 0, 2, 2)

    @property
    def aspect_ratio(self) -> float:
        return self.prim.GetCamera(self.frames.start if self.frames else 0).aspectRatio

    def evaluate_frame(self, frame: int, width: int, height: int) -> Camera:
        """Return the camera whose horizontal aperture spans `width`. Clipping, focus and shutter are ignored."""
        gf_camera = self.prim.GetCamera(frame)
        if gf_camera.projection != gf_camera.Perspective:
            raise ToolkitError(
                f"the camera {self.prim.GetPath()} is orthographic, and splats need a perspective projection"
            )
        to_avatar = get_stage_to_world(self.stage)
        if len(self.avatars) == 1:
            to_avatar = np.array(self.avatars[0].ComputeLocalToWorldTransform(frame).GetInverse()).T
        camera_to_world = to_avatar @ np.array(gf_camera.transform).T @ _USD_TO_CAMERA_AXES
        sizes = np.array([gf_camera.focalLength, gf_camera.horizontalAperture, gf_camera.verticalAperture])
        shift = np.array([-gf_camera.horizontalApertureOffset, gf_camera.verticalApertureOffset])
        if not (np.isfinite(np.r_[camera_to_world.ravel(), sizes, shift]).all() and sizes.min() > 0):
            raise ToolkitError(
                f"the camera {self.prim.GetPath()} has a non-finite or non-positive value in frame {frame}"
            )
        pixels_per_unit = width / gf_camera.horizontalAperture
        x, y = np.array([width, height]) / 2 + pixels_per_unit * shift
        return Camera(
            np.linalg.inv(remove_scale(camera_to_world)), pixels_per_unit * gf_camera.focalLength, (x, y), width, height
        )
