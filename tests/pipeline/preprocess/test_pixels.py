"""Regions of interest, mattes, colours and labels, on synthetic images with a known ground truth."""

import cv2
import numpy as np
import pytest

from toolkit.pipeline.preprocess.despill import extend_foreground_colours
from toolkit.pipeline.preprocess.matte import refine_matte
from toolkit.pipeline.preprocess.roi import RotatedRoi

RED, GREEN = np.array([200, 40, 40]), np.array([30, 190, 60])


def draw_disc(radius, centre=(384, 384), size=768):
    distance = np.hypot(*(np.indices((size, size))[::-1] + 0.5 - np.reshape(centre, (2, 1, 1))))
    return (radius + 0.5 - distance).clip(0, 1).astype(np.float32)


def composite_red_over_green(alpha):
    return np.round(RED * alpha[..., None] + GREEN * (1 - alpha[..., None])).astype(np.uint8)


def compute_centroid(image):
    return (np.indices(image.shape) * image).sum(axis=(1, 2))[::-1] / image.sum() + 0.5


@pytest.mark.parametrize("up", [(0, -60), (150, 40), (-200, 230)])
def test_roi_transforms_pixels_and_points_consistently(up):
    spot = np.array([[371.3, 402.8]])
    image = draw_disc(14, (371.3, 402.8))
    roi = RotatedRoi(np.array([380.0, 390.0]), np.array(up, float), 128, 160)
    crop = roi.crop_image(image)
    assert compute_centroid(crop) == pytest.approx(roi.from_image(spot)[0], abs=0.1)
    assert roi.to_image(roi.from_image(spot)) == pytest.approx(spot)
    assert compute_centroid(roi.paste_image(crop, image.shape)) == pytest.approx(spot[0], abs=0.2)
    assert np.linalg.det(roi.roi_to_image[:, :2]) > 0


def test_a_shifted_coarse_matte_moves_to_the_edge_in_the_photo():
    truth = draw_disc(200)
    coarse = cv2.GaussianBlur(draw_disc(200, (386, 384)), (0, 0), 2.5)
    error = np.abs(refine_matte(composite_red_over_green(truth), coarse) - truth).sum()
    assert error < 0.4 * np.abs((coarse > 0.5) - truth).sum()


def test_a_coarse_matte_stays_where_the_photo_shows_no_edge():
    truth = draw_disc(200)
    refined = refine_matte(np.full((768, 768, 3), 250, np.uint8), cv2.GaussianBlur(truth, (0, 0), 2))
    assert np.abs(refined - truth).sum() < 0.5 * 2 * np.pi * 200


def test_no_background_colour_stays_at_the_edge_even_with_a_fringe():
    matte = draw_disc(200)
    matte[380:385, 584:700] = 1  # a strap, thinner than twice the edge
    rgb = composite_red_over_green(cv2.erode(matte, np.ones((3, 3), np.uint8)))
    rgb[300:400, 300:400] = (1, 2, 3)
    colours = extend_foreground_colours(rgb, matte, 2.5)
    edge = (matte > 0) & (draw_disc(150) == 0)
    assert np.abs(colours[edge] - RED).max() <= 8
    assert np.array_equal(colours[draw_disc(195) == 1], rgb[draw_disc(195) == 1])


def test_warps_do_not_depend_on_thread_count():
    crop = np.random.default_rng(0).random((256, 256), np.float32)
    roi = RotatedRoi(np.array([350.0, 500.0]), np.array([31.0, -417.0]), 256, 256)
    thread_count = cv2.getNumThreads()
    images = []
    try:
        for count in (1, 2, 8):
            cv2.setNumThreads(count)
            images.append(roi.paste_image(crop, (1000, 700)))
    finally:
        cv2.setNumThreads(thread_count)
    np.testing.assert_array_equal(images[1:], [images[0]] * 2)
