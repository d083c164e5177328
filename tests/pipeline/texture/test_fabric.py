"""Continuation of a fabric around a chart whose front third is known."""

import numpy as np
import pytest

from toolkit.pipeline.texture.chart import estimate_dominant_colour
from toolkit.pipeline.texture.fabric import inpaint_fabric

ROWS, COLUMNS = np.mgrid[:200, :320]
VISIBLE = abs(COLUMNS - 160) < 70
BACK = abs(COLUMNS[0] - 160) > 120


def inpaint_back(pattern, visible=VISIBLE):
    known = np.dstack([pattern * visible] * 3 + [visible]).astype(np.float32)
    colour = estimate_dominant_colour(known[visible, :3], known[visible, 3])
    return inpaint_fabric(known, colour, np.random.default_rng(0), has_front=True, is_hanging=False)[0][:, BACK, 0]


@pytest.mark.parametrize("width", [4, 10, 20, 50])
def test_stripes_stay_level(width):
    stripes = 0.2 + 0.6 * (ROWS // width % 2)
    assert abs(inpaint_back(stripes) - stripes[:, BACK]).mean() < 0.04


def test_stripes_continue_through_rows_that_an_arm_hides():
    stripes = 0.2 + 0.6 * (ROWS // 8 % 2)
    assert abs(inpaint_back(stripes, VISIBLE & (abs(ROWS - 100) > 12)) - stripes[:, BACK]).mean() < 0.04


def test_checks_keep_their_scale_and_contrast():
    checks = 0.3 + 0.4 * ((ROWS // 8 + COLUMNS // 8) % 2)
    back = inpaint_back(checks)
    assert back.mean() == pytest.approx(0.5, abs=0.03)
    assert back.std() > 0.9 * checks.std()
    assert abs(back[16:] - back[:-16]).mean() < 0.05


def test_border_of_a_skirt_with_panels_continues_around_the_back():
    colour = np.where((abs(COLUMNS - 160) < 30)[..., None], (0.9, 0.8, 0.1), (0.7, 0.1, 0.1))
    colour[ROWS < 30] = 0.1, 0.1, 0.8
    known = np.dstack([colour * VISIBLE[..., None], VISIBLE]).astype(np.float32)
    image, _ = inpaint_fabric(known, colour[-1, 0], np.random.default_rng(0), has_front=False, is_hanging=True)
    is_blue = image[..., 2] > 0.5
    assert is_blue[:26].mean() > 0.97
    assert is_blue[34:].mean() < 0.01


def test_grain_does_not_repeat_creases():
    grain = 0.01 * np.random.default_rng(0).standard_normal(ROWS.shape)
    back = inpaint_back(0.7 + grain - 0.15 * ((ROWS % 11 == 0) & (COLUMNS % 11 < 2)))
    assert 0.004 < back.std() < abs(back - back.mean()).max() < 0.06


def test_shadow_on_one_side_does_not_become_a_band():
    shadowed = np.where((abs(ROWS - 100) < 15) & (COLUMNS < 175), 0.2, 0.7)
    assert np.ptp(inpaint_back(shadowed)) < 0.1
