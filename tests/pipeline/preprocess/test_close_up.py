"""`--face`: the example at a third of its size, with a close-up cut from the original."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from toolkit.errors import ToolkitError
from toolkit.example import EXAMPLE_PHOTO
from toolkit.pipeline.preprocess import Limb, apply_close_up, preprocess_photo


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    path = tmp_path_factory.mktemp("small") / "small.png"
    with Image.open(EXAMPLE_PHOTO) as photo:
        photo.reduce(3).save(path)
    return preprocess_photo(path, high_resolution=True)


def test_close_up_adds_detail_and_keeps_the_front_photos_exposure(small, photo, tmp_path):
    close_up = photo.crop((290, 10, 480, 230)).resize((760, 880), Image.Resampling.BICUBIC).rotate(8)
    close_up.point(lambda level: 0.7 * level).save(tmp_path / "face.png")
    actual = apply_close_up(small, tmp_path / "face.png")

    is_head = small.limb == Limb.HEAD
    np.testing.assert_array_equal(actual.colour[~is_head], small.colour[~is_head])
    assert actual.colour[is_head].mean(axis=0) == pytest.approx(small.colour[is_head].mean(axis=0), abs=4)
    energies = [np.square(np.gradient(each.colour.mean(axis=2), axis=0)[is_head]).mean() for each in (actual, small)]
    assert energies[0] > 1.3 * energies[1]


def test_missing_faces_are_named(small, tmp_path):
    Image.new("RGB", (300, 300), "grey").save(tmp_path / "blank.png")
    with pytest.raises(ToolkitError, match="no face was found"):
        apply_close_up(small, tmp_path / "blank.png")
    with pytest.raises(ToolkitError, match="no face in the front photo"):
        apply_close_up(replace(small, landmarks=replace(small.landmarks, face=None)), EXAMPLE_PHOTO)


def test_close_up_of_another_person_is_rejected(small, shared_data):
    with pytest.raises(ToolkitError, match="same person"):
        apply_close_up(small, shared_data / "photos" / "magenta_dress.png")
