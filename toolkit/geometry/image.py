"""Image sampling at continuous pixel coordinates, and distance transforms."""

import cv2
import numpy as np

from toolkit.geometry.camera import Camera

_REMAP_WIDTH = 4096  # cv2.remap takes maps of fewer than 32,767 rows and columns


def sample_nearest(image: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """Return the values [N, ...] of `image` at `pixels` [N, 2], given as (x, y) and clamped to the border."""
    height, width = image.shape[:2]
    return image[pixels[:, 1].clip(0, height - 1).astype(np.intp), pixels[:, 0].clip(0, width - 1).astype(np.intp)]


def sample_linear(image: np.ndarray, pixels: np.ndarray, *, wrap: bool = False) -> np.ndarray:
    """Like `sample_nearest`, but bilinear. `image` has at most four channels, and repeats if `wrap` is set."""
    grid = np.zeros((len(pixels) // _REMAP_WIDTH + 1, _REMAP_WIDTH, 2), np.float32)
    grid.reshape(-1, 2)[: len(pixels)] = pixels - 0.5
    border = cv2.BORDER_WRAP if wrap else cv2.BORDER_REPLICATE
    values = cv2.remap(image, grid[..., 0], grid[..., 1], cv2.INTER_LINEAR, borderMode=border)
    return values.reshape(-1, *image.shape[2:])[: len(pixels)]


def downsample_image(image: np.ndarray, factor: int) -> np.ndarray:
    """Average each block of `factor` x `factor` pixels."""
    return cv2.resize(image, (image.shape[1] // factor, image.shape[0] // factor), interpolation=cv2.INTER_AREA)


def warp_image(
    image: np.ndarray,
    matrix: np.ndarray,
    size: tuple[int, ...],
    flags: int = cv2.INTER_LINEAR,
    border: int = cv2.BORDER_CONSTANT,
) -> np.ndarray:
    """Return `cv2.warpAffine` without Intel's IPP, whose rounding depends on the thread count. Thread-safe."""
    uses_ipp = cv2.ipp.useIPP()
    cv2.ipp.setUseIPP(False)  # for this thread only
    try:
        return cv2.warpAffine(image, matrix, size, flags=flags, borderMode=border)
    finally:
        cv2.ipp.setUseIPP(uses_ipp)


def resample_to_camera(target: Camera, image: np.ndarray, source: Camera) -> np.ndarray:
    """Resample `image` from camera `source` to `target`, a crop of it. Pixels outside `image` are zero."""
    factor = int(np.ceil(source.focal_px / target.focal_px))
    supersampled = target.scale_image(factor)
    zoom = supersampled.focal_px / source.focal_px
    shift = np.subtract(supersampled.principal_xy, 0.5) - zoom * np.subtract(source.principal_xy, 0.5)
    affine = np.column_stack([zoom * np.eye(2), shift])
    return downsample_image(warp_image(image, affine, (supersampled.width, supersampled.height)), factor)


def find_nearest_indices(mask: np.ndarray) -> np.ndarray:
    """Return each pixel's nearest true pixel [H, W], as an index into `image[mask]`."""
    _, labels = cv2.distanceTransformWithLabels((~mask).view(np.uint8), cv2.DIST_L1, 3, labelType=cv2.DIST_LABEL_PIXEL)
    return np.asarray(labels, np.int32) - 1


def compute_distance_transform(mask: np.ndarray) -> np.ndarray:
    """Return each pixel's distance [H, W], in pixels, to the nearest true pixel."""
    return cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5).clip(max=sum(mask.shape))
