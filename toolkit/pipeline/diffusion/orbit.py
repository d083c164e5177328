"""The canonical cameras, and their crops around one part of the body.

They are in orbit space, which is LGM's frame: the pelvis is at the origin, and cameras are `RADIUS` from it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial.transform import Rotation

from toolkit.body.skeleton import JOINT_INDEX
from toolkit.geometry.camera import Camera

RADIUS = 1.5
FOCAL_IN_WIDTHS = 0.5 / np.tan(np.radians(49.1) / 2)
AZIMUTHS = (0.0, 90.0, 180.0, 270.0)  # degrees
_MAX_EXTENT = 0.59  # orbit units from the pelvis; a foot this low and a stride ahead is still in frame
_CROP_MARGIN = 0.02  # of the full view's side, around the person's bounding box


@dataclass(frozen=True)
class Part:
    """A row of the paper's table 5."""

    joints: tuple[str, ...]
    scale: float  # of the full view's side
    offset_metres: float = 0.0  # along the joints' up axes


PARTS = {
    "full": Part(("Hips",), 1.0),
    "upper": Part(("Neck",), 0.5),
    "middle": Part(("Hips",), 0.5),  # only in the paper's ablation
    "lower": Part(("LeftFoot", "RightFoot"), 0.5),
    "head": Part(("Head",), 0.25, offset_metres=0.05),  # between the ears
}


@dataclass(frozen=True)
class Orbit:
    world_to_orbit: np.ndarray  # [4, 4], a similarity transform
    joint_to_world: np.ndarray  # [52, 4, 4]
    bounding_points: np.ndarray  # [P, 3] in orbit space: a subset of the surface's vertices

    @classmethod
    def from_points(cls, points: np.ndarray, joint_to_world: np.ndarray, eye: np.ndarray | None = None) -> Self:
        """Fit the orbit to world points [V, 3]. Azimuth 0 is on the side of `eye` [3], or else on +Z."""
        pelvis = joint_to_world[JOINT_INDEX["Hips"], :3, 3]
        x, y, z = (points - pelvis).T
        scale = _MAX_EXTENT / max(abs(y).max(), np.hypot(x, z).max())
        to_eye = (0, 0, 1) if eye is None else eye - pelvis
        world_to_orbit = np.eye(4)
        world_to_orbit[:3, :3] = scale * Rotation.from_euler("y", -np.arctan2(to_eye[0], to_eye[2])).as_matrix()
        world_to_orbit[:3, 3] = -world_to_orbit[:3, :3] @ pelvis
        return cls(world_to_orbit, joint_to_world, _apply_transform(world_to_orbit, points[::8]))

    @property
    def scale(self) -> float:
        """Orbit units per metre."""
        return float(np.linalg.norm(self.world_to_orbit[0, :3]))

    def transform_points(self, world_points: np.ndarray) -> np.ndarray:
        return _apply_transform(self.world_to_orbit, world_points).astype(np.float32)

    def camera_from_world(self, camera: Camera) -> Camera:
        return camera.change_frame(np.linalg.inv(self.world_to_orbit))

    def camera_to_world(self, camera: Camera) -> Camera:
        return camera.change_frame(self.world_to_orbit)

    def create_camera(self, part: str, azimuth_degrees: float, size: int, elevation_degrees: float = 0.0) -> Camera:
        """Return a camera of `size` x `size` pixels that frames one of `PARTS`."""
        focal_px = FOCAL_IN_WIDTHS * size
        camera = Camera.from_orbit(
            (0, 0, 0), RADIUS, azimuth_degrees, elevation_degrees, focal_px=focal_px, width=size, height=size
        )
        return self.crop_camera(camera, part, size)

    def crop_camera(self, camera: Camera, part: str, size: int) -> Camera:
        """Return an orbit-space camera zoomed onto `part` through its intrinsics alone, as equation 3 requires."""
        crop = PARTS[part]
        joint_to_world = self.joint_to_world[[JOINT_INDEX[name] for name in crop.joints]]
        target = self.transform_points((joint_to_world @ (0, crop.offset_metres, 0, 1))[:, :3].mean(axis=0))
        full_side = camera.focal_px / float(camera.project(np.zeros(3))[1]) * RADIUS / FOCAL_IN_WIDTHS
        side = crop.scale * full_side
        centre = camera.project(target)[0]
        if crop.scale < 1:  # a crop centred on the ankles would be half empty
            pixels = camera.project(self.bounding_points)[0]
            low = pixels.min(axis=0) - _CROP_MARGIN * full_side
            high = pixels.max(axis=0) + _CROP_MARGIN * full_side
            max_shift = (high - low - side).clip(0) / 2
            centre = centre.clip((low + high) / 2 - max_shift, (low + high) / 2 + max_shift)
        left, top = centre - side / 2
        return camera.crop_image(left, top, size, size, size / side)


def _apply_transform(transform: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ transform[:3, :3].T + transform[:3, 3]
