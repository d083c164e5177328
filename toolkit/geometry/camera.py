"""The pinhole camera."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Camera:
    """A pinhole camera: x right, y down, z forward. The top left pixel's centre is at (0.5, 0.5)."""

    world_to_camera: np.ndarray  # [4, 4]
    focal_px: float
    principal_xy: tuple[float, float]
    width: int
    height: int

    @classmethod
    def from_look_at(cls, eye: ArrayLike, target: ArrayLike, *, focal_px: float, width: int, height: int) -> Self:
        """Return a camera at `eye` [3] that looks at `target` [3], with world +Y up in the image."""
        position = np.asarray(eye, float)
        forward = np.asarray(target, float) - position
        forward /= np.linalg.norm(forward)
        right = np.cross(forward, (0.0, 1.0, 0.0))
        right /= np.linalg.norm(right)
        world_to_camera = np.eye(4)
        world_to_camera[:3, :3] = right, np.cross(forward, right), forward
        world_to_camera[:3, 3] = -world_to_camera[:3, :3] @ position
        return cls(world_to_camera, focal_px, (width / 2, height / 2), width, height)

    @classmethod
    def from_orbit(
        cls,
        target: ArrayLike,
        distance: float,
        azimuth_degrees: float,
        elevation_degrees: float = 0.0,
        *,
        focal_px: float,
        width: int,
        height: int,
    ) -> Self:
        """Return a camera that looks at `target` [3] from `distance`, in world units.

        Azimuth 0 views an avatar's front from +Z, and 90 its left side from +X. Positive elevation is from above.
        """
        azimuth, elevation = np.radians([azimuth_degrees, elevation_degrees])
        offset = np.array([np.sin(azimuth) * np.cos(elevation), np.sin(elevation), np.cos(azimuth) * np.cos(elevation)])
        return cls.from_look_at(
            np.add(target, distance * offset), target, focal_px=focal_px, width=width, height=height
        )

    @classmethod
    def from_vector(cls, vector: np.ndarray) -> Self:
        focal_px, centre_x, centre_y, width, height = map(float, vector[16:])
        return cls(vector[:16].reshape(4, 4), focal_px, (centre_x, centre_y), round(width), round(height))

    def as_vector(self) -> np.ndarray:
        """Return [21]: world_to_camera in row-major order, the focal length, the principal point, width and height."""
        return np.array([*self.world_to_camera.ravel(), self.focal_px, *self.principal_xy, self.width, self.height])

    @property
    def position(self) -> np.ndarray:
        return -self.world_to_camera[:3, :3].T @ self.world_to_camera[:3, 3]

    def as_intrinsic_matrix(self) -> np.ndarray:
        centre_x, centre_y = self.principal_xy
        return np.array([[self.focal_px, 0, centre_x], [0, self.focal_px, centre_y], [0, 0, 1.0]])

    def project(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Map world `points` [..., 3] to pixel coordinates [..., 2] and depths [...]."""
        projection = self.as_intrinsic_matrix() @ self.world_to_camera[:3]
        # With the coordinates on the first axis, NumPy's inner loops run over the points.
        homogeneous = projection[:, :3] @ np.reshape(points, (-1, 3)).T + projection[:, 3:]
        x, y, depths = homogeneous.reshape(3, *np.shape(points)[:-1])
        return np.stack([x / depths, y / depths], axis=-1), depths

    def unproject(self, pixels: np.ndarray, depths: np.ndarray) -> np.ndarray:
        """The inverse of `project`."""
        local = np.concatenate([(pixels - self.principal_xy) / self.focal_px, np.ones_like(pixels[..., :1])], axis=-1)
        return (local * depths[..., None] - self.world_to_camera[:3, 3]) @ self.world_to_camera[:3, :3]

    def change_frame(self, new_to_old: np.ndarray) -> Self:
        """Return the same view in a new world frame. `new_to_old` [4, 4] is a similarity; depths take the new units."""
        world_to_camera = self.world_to_camera @ new_to_old
        world_to_camera[:3] /= np.linalg.norm(new_to_old[0, :3])
        return replace(self, world_to_camera=world_to_camera)

    def crop_image(self, left: float, top: float, width: int, height: int, scale: float = 1.0) -> Self:
        """Return the camera of a `width` x `height` image that starts at (`left`, `top`), magnified by `scale`."""
        principal_xy = (self.principal_xy[0] - left) * scale, (self.principal_xy[1] - top) * scale
        return replace(self, focal_px=self.focal_px * scale, principal_xy=principal_xy, width=width, height=height)

    def scale_image(self, scale: float) -> Self:
        return self.crop_image(0, 0, round(self.width * scale), round(self.height * scale), scale)
