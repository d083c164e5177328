import os
from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs the test data in ../shared/data")
    return SHARED_DATA


@pytest.fixture(scope="session", autouse=True)
def temporary_engine_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TOOLKIT_ENGINE_CACHE", str(tmp_path_factory.mktemp("engines")))
        yield
