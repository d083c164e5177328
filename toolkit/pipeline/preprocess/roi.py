"""Rotated, scaled regions of interest, and the transforms between them and their image."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from toolkit.geometry.image import warp_image

_MAX_SUPERSAMPLING = 4
_SUPERSAMPLING_TOLERANCE = 0.3  # image pixels that one sample may span beyond 1


@dataclass(frozen=True)
class RotatedRoi:
    """A rectangle of an image, sampled at `width` x `height` pixels. Pixel centres are at half integers."""

    centre_xy: np.ndarray  # [2], in the image
    up_xy: np.ndarray  # [2], in the image: from the centre to the midpoint of the region's top edge
    width: int
    height: int

    @classmethod
    def from_points(cls, points: np.ndarray, up_xy: np.ndarray, margin: float, size: int) -> Self:
        """Return the bounding square of `points` [N, 2] with the direction `up_xy`, scaled by the factor `margin`."""
        up = up_xy / max(float(np.linalg.norm(up_xy)), 1e-9) if up_xy.any() else np.array([0.0, -1.0])
        axes = np.array([[-up[1], up[0]], up])
        projections = points @ axes.T
        low, high = projections.min(axis=0), projections.max(axis=0)
        extent = max(*(high - low), 1.0)
        return cls((low + high) / 2 @ axes, up * extent * margin / 2, size, size)

    @property
    def pixel_size(self) -> float:
        """Image pixels per region pixel."""
        return 2 * float(np.linalg.norm(self.up_xy)) / self.height

    @property
    def roi_to_image(self) -> np.ndarray:
        """The affine matrix [2, 3]."""
        down = -2 * self.up_xy / self.height
        linear = np.array([[down[1], down[0]], [-down[0], down[1]]])
        return np.column_stack([linear, self.centre_xy - linear @ (self.width / 2, self.height / 2)])

    def to_image(self, points: np.ndarray) -> np.ndarray:
        """Transform `points` [N, 2 or 3] from the region to the image. A third coordinate is only scaled."""
        matrix = self.roi_to_image
        return np.column_stack([points[:, :2] @ matrix[:, :2].T + matrix[:, 2], points[:, 2:] * self.pixel_size])

    def from_image(self, points: np.ndarray) -> np.ndarray:
        """Transform `points` [N, 2] from the image to the region."""
        matrix = self.roi_to_image
        return (points - matrix[:, 2]) @ np.linalg.inv(matrix[:, :2]).T

    def crop_image(self, image: np.ndarray, border: int = cv2.BORDER_REPLICATE) -> np.ndarray:
        """Return the region of `image` [H, W, ...], supersampled if it is minified."""
        factor = int(np.clip(np.ceil(self.pixel_size - _SUPERSAMPLING_TOLERANCE), 1, _MAX_SUPERSAMPLING))
        fine = RotatedRoi(self.centre_xy, self.up_xy, self.width * factor, self.height * factor)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        crop = warp_image(image, fine._opencv_matrix, (fine.width, fine.height), flags, border)
        return cv2.resize(crop, (self.width, self.height), interpolation=cv2.INTER_AREA) if factor > 1 else crop

    def crop_labels(self, labels: np.ndarray) -> np.ndarray:
        """As `crop_image`, with nearest-neighbour sampling and zeros outside the image."""
        flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
        return warp_image(labels, self._opencv_matrix, (self.width, self.height), flags)

    def paste_image(
        self, crop: np.ndarray, image_shape: tuple[int, ...], border: int = cv2.BORDER_CONSTANT
    ) -> np.ndarray:
        """Invert `crop_image`. By default the result is zero outside the region."""
        return warp_image(crop, self._opencv_matrix, image_shape[1::-1], cv2.INTER_LINEAR, border)

    def resample_from(self, crop: np.ndarray, source: "RotatedRoi") -> np.ndarray:
        """Return this region of the image whose region `source` is `crop` [h, w, ...], with a replicated border."""
        matrix = cv2.invertAffineTransform(source._opencv_matrix) @ np.vstack([self._opencv_matrix, (0, 0, 1)])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return warp_image(crop, matrix, (self.width, self.height), flags, cv2.BORDER_REPLICATE)

    def paste_labels(self, crop: np.ndarray, image_shape: tuple[int, ...]) -> np.ndarray:
        """As `paste_image`, with nearest-neighbour sampling and a replicated border."""
        size = image_shape[1::-1]
        return warp_image(crop, self._opencv_matrix, size, cv2.INTER_NEAREST, cv2.BORDER_REPLICATE)

    @property
    def _opencv_matrix(self) -> np.ndarray:
        """`roi_to_image` for OpenCV, whose pixel centres are at integers."""
        matrix = self.roi_to_image
        matrix[:, 2] += matrix[:, :2] @ (0.5, 0.5) - 0.5
        return matrix
