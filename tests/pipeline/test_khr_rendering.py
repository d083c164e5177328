"""A built avatar under KHR_gaussian_splatting's rule: sorted by distance from the camera, and cut at 3 sigma."""

import numba
import numpy as np
import pytest
from scipy import ndimage

from toolkit.geometry.camera import Camera
from toolkit.splats import render
from toolkit.splats.projection import project_splats

IMAGE_SIZE = 384
MAX_TEXTURE_SHIFT_METRES = 0.004  # about two sigma: the order of coplanar splats decides which one's edge is on top


@numba.njit
def composite_in_order(ellipses, boxes, colour, transmittance):
    for index in range(len(ellipses)):
        x, y, xx, xy, yy, opacity = ellipses[index, :6]
        left, top, right, bottom = boxes[index]
        for row in range(top, bottom):
            for column in range(left, right):
                dx, dy = column + 0.5 - x, row + 0.5 - y
                squared_sigmas = xx * dx * dx + 2 * xy * dx * dy + yy * dy * dy
                if squared_sigmas <= 9:
                    weight = transmittance[row, column] * opacity * np.exp(-squared_sigmas / 2)
                    transmittance[row, column] -= weight
                    for channel in range(3):
                        colour[row, column, channel] += weight * ellipses[index, 6 + channel]


def render_with_khr_rule(splats, camera):
    """Return colour [H, W, 3] over white, and alpha [H, W]."""
    projection = project_splats(splats, camera)
    order = np.linalg.norm(splats.positions - camera.position, axis=1).argsort(kind="stable")
    colour = np.zeros((camera.height, camera.width, 3))
    transmittance = np.ones((camera.height, camera.width))
    composite_in_order(projection.ellipses[order], projection.boxes[order], colour, transmittance)
    return colour + transmittance[..., None], 1 - transmittance


@pytest.mark.parametrize(
    ("height_fraction", "distance", "azimuth_degrees", "fov_degrees", "min_psnr"),
    [
        (0.5, 3.8, 0, 28, 35),
        (0.93, 0.65, 0, 28, 40),
        (0.7, 0.8, 160, 60, 35),
        (0.93, 0.36, 25, 60, 32),
        (0.5, 1.05, 20, 90, 30),
        (0.93, 0.25, 0, 90, 30),
    ],
)
def test_avatar_looks_the_same(avatar, height_fraction, distance, azimuth_degrees, fov_degrees, min_psnr):
    splats = avatar.asset.splats
    focal_px = IMAGE_SIZE / 2 / np.tan(np.radians(fov_degrees) / 2)
    target = (0, height_fraction * splats.positions[:, 1].max(), 0)
    size = {"width": IMAGE_SIZE, "height": IMAGE_SIZE}
    camera = Camera.from_orbit(target, distance, azimuth_degrees, focal_px=focal_px, **size)
    rendering = render(splats, camera, device="cpu")
    expected = rendering.over() / 255
    actual, alpha = render_with_khr_rule(splats, camera)
    is_covered = rendering.alpha > 0.01

    assert -10 * np.log10(np.square(actual - expected)[is_covered].mean()) > min_psnr
    assert alpha[rendering.alpha > 0.999].min() > 0.98  # the cut opens no holes
    # Beyond a small shift of the texture, no colour appears or disappears.
    radius_px = int(np.ceil(MAX_TEXTURE_SHIFT_METRES * focal_px / np.median(rendering.depth[is_covered])))
    window = (2 * radius_px + 1, 2 * radius_px + 1, 1)
    nearest = actual.clip(ndimage.minimum_filter(expected, window), ndimage.maximum_filter(expected, window))
    assert np.mean(abs(actual - nearest).max(axis=2)[is_covered] > 16 / 255) < 0.005
