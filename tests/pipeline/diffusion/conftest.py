import pytest

from toolkit.datasets.examples.prepare import build_draft_scene
from toolkit.example import EXAMPLE_PHOTO


@pytest.fixture(scope="session")
def scene():
    """The example photo's draft."""
    return build_draft_scene(EXAMPLE_PHOTO.read_bytes(), 40_000, 0)
