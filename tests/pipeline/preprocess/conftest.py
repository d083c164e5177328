import numpy as np
import pytest
from PIL import Image

from toolkit.example import EXAMPLE_PHOTO
from toolkit.pipeline.preprocess import preprocess_photo, write_corrections


@pytest.fixture(scope="session")
def example():
    return preprocess_photo(EXAMPLE_PHOTO)


@pytest.fixture(scope="session")
def corrections_directory(example, tmp_path_factory):
    directory = tmp_path_factory.mktemp("corrections")
    write_corrections(example, directory)
    return directory


@pytest.fixture
def photo():
    with Image.open(EXAMPLE_PHOTO) as image:
        return image.copy()


@pytest.fixture
def cut_out(photo, corrections_directory):
    with Image.open(corrections_directory / "matte.png") as matte:
        return Image.merge("RGBA", [*photo.split(), matte])


@pytest.fixture
def preprocess_image(tmp_path):
    def preprocess_image(image, **options):
        image.save(tmp_path / "photo.png", compress_level=0)
        return preprocess_photo(tmp_path / "photo.png", **options)

    return preprocess_image


@pytest.fixture
def get_photo_matte(tmp_path):
    """A function from an observation to its boolean matte in photo pixels."""

    def get_photo_matte(observation):
        write_corrections(observation, tmp_path)
        return np.asarray(Image.open(tmp_path / "matte.png")) >= 128

    return get_photo_matte
