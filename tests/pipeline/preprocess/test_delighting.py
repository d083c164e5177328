import cv2
import numpy as np

from toolkit.pipeline.preprocess.delighting import remove_shading
from toolkit.pipeline.preprocess.estimator import Estimate
from toolkit.pipeline.preprocess.observation import Layer, Limb
from toolkit.pipeline.preprocess.roi import RotatedRoi

SIZE = 608
CELL_COUNT = 76
ROWS, COLUMNS = np.mgrid[:SIZE, :SIZE]


def delight_image(rgb, log_shading):
    cells = cv2.resize(np.float32(log_shading), (CELL_COUNT, CELL_COUNT), interpolation=cv2.INTER_AREA)
    roi = RotatedRoi(np.full(2, SIZE / 2), np.array([0, -SIZE / 2]), CELL_COUNT, CELL_COUNT)
    labels = (np.full(ROWS.shape, label, np.uint8) for label in (Layer.INNER_TOP, Limb.TORSO))
    return remove_shading(np.uint8(rgb), *labels, Estimate(roi, None, np.dstack([cells] * 3))).astype(float)


def delight_grey(grey, log_shading):
    return delight_image(np.dstack([grey] * 3), log_shading)[..., 0]


def test_even_light_changes_nothing():
    photo = np.random.default_rng(0).integers(0, 256, ROWS.shape)
    np.testing.assert_allclose(delight_grey(photo, np.full(ROWS.shape, 0.3)), photo, atol=1)


def test_shadow_is_removed_and_stripes_stay():
    is_stripe = ROWS // 16 % 2 == 1
    log_shading = np.where(COLUMNS < SIZE / 2, -0.6, 0)
    result = delight_grey(np.where(is_stripe, 180, 90) * np.exp(log_shading), log_shading)
    shadowed, lit = (
        [result[side & rows].mean() for rows in (is_stripe, ~is_stripe)] for side in (COLUMNS < 250, COLUMNS > 350)
    )
    np.testing.assert_allclose(shadowed, lit, rtol=0.02)
    np.testing.assert_allclose(lit[0] / lit[1], 2, rtol=0.02)


def test_estimated_blotches_that_the_photo_lacks_are_dropped():
    blotches = 0.3 * np.sin(ROWS / 8) * np.sin(COLUMNS / 8)
    assert np.ptp(delight_grey(np.full(ROWS.shape, 150), blotches)[50:-50, 50:-50]) <= 2


def test_coloured_shadow_and_lit_cloth_get_one_colour():
    is_shadowed = COLUMNS < SIZE / 2
    result = delight_image(np.where(is_shadowed[..., None], (125, 110, 95), 200), -0.6 * is_shadowed)
    np.testing.assert_allclose(result[300, 100], result[300, 500], atol=6)


def test_two_fill_lights_are_removed_from_a_shadow_but_not_a_print():
    is_shadowed = COLUMNS < SIZE / 2
    photo = np.where(is_shadowed[..., None], np.where(ROWS[..., None] < 300, (124, 110, 96), (96, 110, 124)), 200)
    photo[400:460, 100:160] = 130, 10, 10
    result = delight_image(photo, -0.6 * is_shadowed)
    assert np.ptp(result[[100, 550], 100], axis=1).max() < 8
    assert result[430, 130, 0] > 8 * result[430, 130, 1]
