"""Scores how well an avatar's colours follow its photo, which the scores of the body fit cannot show."""

from dataclasses import replace

import cv2
import numpy as np

from exporters.skinning import Ellipsoids
from toolkit.avatar import Avatar
from toolkit.geometry.camera import Camera
from toolkit.splats import render

_RENDER_HEIGHT = 256  # pixels
_CELL_COUNT = 48  # along the image's longer side; about 4 cm each, so that fine patterns do not count as errors
_CAMERA_DISTANCE = 10.0  # metres; far enough to be nearly orthographic
_FRAME_HEIGHT = 2.2  # metres


def score_colour_match(avatar: Avatar) -> dict[str, float]:
    """Return `colour_error` and `front_from_photo`.

    The photo's own view matches even when the avatar is damaged elsewhere, so the second score measures how much of
    the avatar's front that view supplied.
    """
    return {
        "colour_error": round(_compute_colour_error(avatar), 2),
        "front_from_photo": round(_compute_front_visibility(avatar), 3),
    }


def _compute_colour_error(avatar: Avatar) -> float:
    """Return the mean CIE76 difference between the photo and the draft in the photo's pose, over the person."""
    observation = avatar.observation
    fit = avatar.fit
    camera = fit.camera.scale_image(_RENDER_HEIGHT / fit.camera.height)
    posed = Ellipsoids.from_splats(avatar.coarse_avatar.matched_splats).apply_skinning(fit.bind_to_posed)
    rendering = render(posed, camera, device="cpu")
    size = [round(side * _CELL_COUNT / max(observation.matte.shape)) for side in observation.matte.shape[::-1]]

    def average_cells(colour: np.ndarray, alpha: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return L*a*b* [H, W, 3] and coverage [H, W] from premultiplied sRGB."""
        cells = cv2.resize(np.dstack([colour, alpha]).astype(np.float32), size, interpolation=cv2.INTER_AREA)
        straight_colour = (cells[..., :3] / np.maximum(cells[..., 3:], 1e-6)).clip(0, 1)
        return cv2.cvtColor(straight_colour, cv2.COLOR_RGB2Lab), cells[..., 3]

    expected, weights = average_cells(observation.colour * (observation.matte / 255)[..., None], observation.matte)
    actual, _ = average_cells(rendering.colour, rendering.alpha)
    return float(np.average(np.linalg.norm(actual - expected, axis=-1), weights=weights))


def _compute_front_visibility(avatar: Avatar) -> float:
    """Return the mean visibility in the photo, from 0 to 1, of the pixels of the A-pose's front view."""
    splats = avatar.coarse_avatar.splats
    visibility = np.repeat(avatar.coarse_avatar.splat_visibility[:, None], 3, axis=1).astype(np.float32)
    centre = (splats.positions.min(axis=0) + splats.positions.max(axis=0)) / 2
    focal_px = _RENDER_HEIGHT * _CAMERA_DISTANCE / _FRAME_HEIGHT
    camera = Camera.from_orbit(
        centre, _CAMERA_DISTANCE, 0, focal_px=focal_px, width=_RENDER_HEIGHT, height=_RENDER_HEIGHT
    )
    rendering = render(replace(splats, colours=visibility), camera, device="cpu")
    return float(rendering.colour[..., 0].sum() / rendering.alpha.sum())
