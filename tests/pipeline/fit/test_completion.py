"""`--allow-partial`, on crops of the example photo."""

import numpy as np
import pytest
from PIL import Image

from toolkit.errors import ToolkitError
from toolkit.example import EXAMPLE_PHOTO
from toolkit.pipeline.fit import complete_lower_body, fit_body
from toolkit.pipeline.preprocess import Layer, preprocess_photo, write_corrections
from toolkit.pipeline.preprocess import body_landmarks as lm


def get_photo_pixels(observation):
    return observation.landmarks.body / observation.crop_scale + observation.crop_origin_xy


@pytest.mark.parametrize(("height", "has_trousers"), [(430, False), (700, True)])
def test_half_body_gets_legs_of_the_right_length(observation, tmp_path, height, has_trousers):
    with Image.open(EXAMPLE_PHOTO) as photo:
        photo.crop((0, 0, photo.width, height)).save(tmp_path / "half.png")
    with pytest.raises(ToolkitError, match="--allow-partial"):
        preprocess_photo(tmp_path / "half.png")
    whole = complete_lower_body(preprocess_photo(tmp_path / "half.png", allow_partial=True))

    assert "invented" in whole.warnings[-1] and "trousers, shoes" in whole.warnings[-1]
    assert fit_body(whole).scores["body_in_matte"] > 0.95
    actual, expected = get_photo_pixels(whole), get_photo_pixels(observation)
    assert actual[lm.NOSE] == pytest.approx(expected[lm.NOSE], abs=10)
    assert actual[lm.ANKLES, 1] == pytest.approx(expected[lm.ANKLES, 1], rel=0.15)
    colours = [np.median(each.colour[each.layer == Layer.TROUSERS], axis=0) for each in (whole, observation)]
    assert (abs(colours[0] - colours[1]).max() < 25) == has_trousers
    write_corrections(whole, tmp_path)
    assert Image.open(tmp_path / "labels.png").size == (photo.width, height)
