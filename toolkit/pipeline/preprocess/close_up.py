"""`--face`: warps a close-up onto the head in the front photo, which gains its detail and its face's proportions."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from toolkit.errors import ToolkitError
from toolkit.geometry.image import compute_distance_transform
from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.preprocess.face import detect_face
from toolkit.pipeline.preprocess.matte import erode_region
from toolkit.pipeline.preprocess.observation import Limb, Observation
from toolkit.pipeline.preprocess.photo import read_photo

_OVERVIEW_SIZE_PX = 1024
_MAX_ROTATION_DEGREES = 25
# Lengths are in face radii: the root-mean-square distance of the face's landmarks from their centroid.
_HEAD_RADIUS = 3.6
_LIGHTING_SIGMA = 0.25  # the front photo keeps its colours at this scale and above
_EXPOSURE_SIGMA = 0.8
_COMPARISON_SIGMA = 0.05
_FEATHER_WIDTH = 0.2
_WARP_GRID_SIZE = 48
_WARP_SMOOTHING = 0.01
_BLACK_OFFSET = 8  # 8-bit levels
_MAX_RESIDUAL = 0.2  # of log colour
_MIN_CORRELATION = 0.65


def apply_close_up(observation: Observation, path: Path) -> Observation:
    """Return `observation` with the head's detail and the face mesh of the close-up at `path`.

    Raises:
        ToolkitError: The file is unreadable, a photo shows no face, or the two faces do not match.
    """
    if (front_face := observation.landmarks.face) is None:
        raise ToolkitError("there is no face in the front photo to align it with")
    centre = front_face.mean(axis=0)
    radius = _compute_radius(front_face)
    close_up, source_face = _read_head(path, radius)
    offsets = (source_face - source_face.mean(axis=0)) * radius / _compute_radius(source_face)
    rotation = Rotation.align_vectors(front_face - centre, offsets)[0]
    if (angle := np.degrees(np.arccos(rotation.as_matrix()[2, 2].clip(-1, 1)))) > _MAX_ROTATION_DEGREES:
        raise ToolkitError(
            f"the head is turned {angle:.0f} degrees from the front photo's, expected at most {_MAX_ROTATION_DEGREES}"
        )
    face = rotation.apply(offsets) + centre

    low, high = (
        (centre[:2] + sign * _HEAD_RADIUS * radius).astype(int).clip(0, observation.matte.shape[::-1])
        for sign in (-1, 1)
    )
    box = np.s_[low[1] : high[1], low[0] : high[0]]
    front = observation.colour[box]
    warped = _warp_image(close_up, source_face[:, :2], face[:, :2] - low, front.shape[:2])
    is_face = cv2.fillConvexPoly(
        np.zeros(front.shape[:2], np.uint8), cv2.convexHull((face[:, :2] - low).astype(np.int32)), 1
    )
    is_head = (observation.limb[box] == Limb.HEAD) & warped.any(axis=2)
    is_inner = is_head & erode_region(is_face, _FEATHER_WIDTH * radius)
    logs = [np.log(image + np.float32(_BLACK_OFFSET)) for image in (front, warped)]
    _check_same_face(logs, is_inner, radius)

    difference = logs[0] - logs[1]
    # Away from the face the warp is extrapolated, and may bring in the close-up's background.
    residual = abs(difference - _blur_image(difference, is_inner, _EXPOSURE_SIGMA * radius)).max(axis=2)
    is_aligned = is_head & (cv2.GaussianBlur(residual, (0, 0), _COMPARISON_SIGMA * radius) < _MAX_RESIDUAL)
    is_used = is_inner | erode_region(is_aligned, _FEATHER_WIDTH * radius / 3)
    lighting = _blur_image(difference, is_used, _LIGHTING_SIGMA * radius)
    weights = smoothstep(compute_distance_transform(~is_used), 0, _FEATHER_WIDTH * radius)
    colour = observation.colour.copy()
    colour[box] = (np.exp(logs[0] + weights[..., None] * (lighting - difference)) - _BLACK_OFFSET).clip(0, 255).round()
    return replace(observation, colour=colour, landmarks=replace(observation.landmarks, face=face))


def _check_same_face(log_images: list[np.ndarray], mask: np.ndarray, radius_px: float) -> None:
    """Raise ToolkitError unless the two aligned images [H, W, 3] have the same features inside `mask` [H, W]."""
    band_passes = [
        _blur_image(image, mask, _COMPARISON_SIGMA * radius_px) - _blur_image(image, mask, _LIGHTING_SIGMA * radius_px)
        for image in log_images
    ]
    correlation = np.corrcoef([image[mask].mean(axis=1) for image in band_passes])[0, 1] if mask.any() else 0
    if not correlation >= _MIN_CORRELATION:
        raise ToolkitError(
            f"the face's correlation with the front photo's is {correlation:.2f}, expected at least "
            f"{_MIN_CORRELATION}: it must show the same person, with a similar expression and light"
        )


def _compute_radius(face: np.ndarray) -> float:
    return float(np.sqrt(face.var(axis=0).sum()))


def _read_head(path: Path, radius_px: float) -> tuple[np.ndarray, np.ndarray]:
    """Return a crop of the head in the photo at `path`, scaled to the face radius `radius_px`, and its face mesh."""
    photo = read_photo(path)
    overview = photo.create_overview(_OVERVIEW_SIZE_PX)
    padding = _OVERVIEW_SIZE_PX // 4  # the detector misses a face that fills its input
    face = detect_face(np.pad(overview.composite_over_grey(), ((padding, padding), (padding, padding), (0, 0)), "edge"))
    if face is None:
        raise ToolkitError("no face was found: it must show the face from the front")
    face = (face - (padding, padding, 0)) / overview.scale
    centre = face[:, :2].mean(axis=0)
    extent = _HEAD_RADIUS * _compute_radius(face)
    crop = photo.create_crop(centre - extent, centre + extent, radius_px / _compute_radius(face))
    return crop.composite_over_grey().clip(1), np.column_stack([crop.from_photo(face[:, :2]), face[:, 2] * crop.scale])


def _warp_image(image: np.ndarray, source: np.ndarray, target: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return `image` under the thin-plate spline that moves `source` [N, 2] to `target`; black outside it."""
    from scipy.interpolate import RBFInterpolator  # takes 0.1 s, which a build without --face should not pay

    scale = _compute_radius(target)
    spline = RBFInterpolator(target / scale, source - target, smoothing=_WARP_SMOOTHING)
    grid = (np.indices((_WARP_GRID_SIZE, _WARP_GRID_SIZE)).T + 0.5) * shape[::-1] / _WARP_GRID_SIZE
    shifts = cv2.resize(
        spline(grid.reshape(-1, 2) / scale).reshape(grid.shape), shape[::-1], interpolation=cv2.INTER_LINEAR
    )
    columns, rows = cv2.split((np.indices(shape[::-1]).T + shifts).astype(np.float32, order="C"))
    return cv2.remap(image, columns, rows, cv2.INTER_CUBIC)


def _blur_image(image: np.ndarray, mask: np.ndarray, sigma_px: float) -> np.ndarray:
    """Return `image` [H, W, 3] blurred over the pixels of `mask` [H, W] only."""
    blurred = cv2.GaussianBlur(np.dstack([image * mask[..., None], mask]), (0, 0), sigma_px)
    return blurred[..., :3] / blurred[..., 3:].clip(1e-6)
