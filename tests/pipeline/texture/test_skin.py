"""Skin tone and ambient light, on the unclothed body."""

import numpy as np
import pytest

from toolkit.pipeline.geometry.surface import Surface
from toolkit.pipeline.preprocess.observation import Limb
from toolkit.pipeline.texture.lighting import compute_ambient_shading
from toolkit.pipeline.texture.skin import inpaint_skin
from toolkit.pipeline.texture.texels import Texels

TONE = np.float32([0.8, 0.6, 0.5])


@pytest.fixture(scope="module")
def surface(fit):
    return Surface.from_fit(fit)


def inpaint_legs(surface, left_colour):
    """Return the median predicted and corrected colours of the left leg, then of the right."""
    texels = Texels.from_surface(surface, 192)
    limbs = texels.interpolate_values(surface.limb_weights).argmax(axis=1)
    colours = np.where((limbs == Limb.LEFT_LEG)[:, None], left_colour, TONE).astype(np.float32)
    weights = (texels.interpolate_values(surface.vertices)[:, 2] > 0.02).astype(np.float32)
    results = np.array(inpaint_skin(surface, texels, colours, weights, TONE))
    return [np.median(results[:, limbs == limb], axis=1) for limb in (Limb.LEFT_LEG, Limb.RIGHT_LEG)]


def test_shaded_leg_takes_the_tone_of_the_other(surface):
    left, right = inpaint_legs(surface, 0.7 * TONE)
    assert left == pytest.approx(right, abs=0.06)


def test_leg_of_another_hue_keeps_it(surface):
    stocking = np.array([0.2, 0.3, 0.8])
    left, _ = inpaint_legs(surface, stocking)
    assert left == pytest.approx(np.array([stocking, stocking]), abs=0.05)


def test_ambient_light_is_symmetric_and_darkest_between_the_thighs(surface):
    shading, _ = compute_ambient_shading(surface)
    x, y, _ = abs(surface.vertices.T)
    on_thighs = (abs(y - 0.72) < 0.04) & (x < 0.25)
    assert shading == pytest.approx(shading[surface.mirror_indices], abs=0.02)
    assert shading[on_thighs & (x < 0.04)].mean() < shading[on_thighs & (x > 0.14)].mean() - 0.1
