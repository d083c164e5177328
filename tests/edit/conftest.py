from dataclasses import replace

import pytest

from tests.exporters.conftest import build_avatar
from tests.viewer.conftest import create_clip


@pytest.fixture(scope="session")
def avatar():
    """Three textured tubes on five joints, with a clip."""
    asset = build_avatar(splat_side=110, mesh_side=32, texture_size=(256, 256))
    return replace(asset, clips=(create_clip("twist", asset.skeleton, frames=6, metres=0, seed=4),))
