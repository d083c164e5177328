"""The baseline for CPU rendering, in plain NumPy, since gsplat has no CPU rasteriser."""

import numpy as np

from exporters.asset import Splats
from toolkit.geometry.camera import Camera
from toolkit.splats.conventions import MAX_ALPHA, MIN_ALPHA
from toolkit.splats.projection import DEPTH, project_splats


def render_with_numpy(splats: Splats, camera: Camera) -> np.ndarray:
    """Return premultiplied colour [H, W, 3], compositing one patch per projected splat, back to front."""
    projection = project_splats(splats, camera)
    order = np.argsort(projection.ellipses[:, DEPTH], kind="stable")[::-1]
    centres = np.arange(max(camera.width, camera.height), dtype=np.float32) + 0.5
    image = np.zeros((camera.height, camera.width, 3), np.float32)
    for ellipse, box in zip(projection.ellipses[order].tolist(), projection.boxes[order].tolist(), strict=True):
        x, y, xx, xy, yy, opacity, *colour, _ = ellipse
        left, top, right, bottom = box
        dx, dy = centres[left:right] - x, centres[top:bottom, None] - y
        alpha = np.minimum(opacity * np.exp(-(xx * dx**2 + yy * dy**2) / 2 - xy * dx * dy), MAX_ALPHA)
        patch = image[top:bottom, left:right]
        patch += (alpha * (alpha >= MIN_ALPHA))[..., None] * (colour - patch)
    return image
