import pytest

from toolkit import build_avatar
from toolkit.example import EXAMPLE_PHOTO
from toolkit.pipeline.fit import fit_body


@pytest.fixture(scope="package")
def avatar():
    return build_avatar(EXAMPLE_PHOTO)


@pytest.fixture(scope="package")
def observation(avatar):
    return avatar.observation


@pytest.fixture(scope="package")
def fit(observation):
    return fit_body(observation)
