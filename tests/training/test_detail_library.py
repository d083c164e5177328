"""The shipped garment detail library is the one that its command bakes."""

from pathlib import Path

import numpy as np

from toolkit.datasets.split import HELD_OUT_ROCKETBOX
from toolkit.pipeline import texture
from toolkit.training.detail_library import SHOES, SKIRTS, TOPS, TROUSERS


def test_shipped_library_has_the_listed_exemplars_and_no_held_out_character():
    expected = {(kind, name) for kind, name, *_ in (*TOPS, *TROUSERS, *SKIRTS, *SHOES)}
    path = Path(texture.__file__).with_name("detail_library.npz")
    with np.load(path) as library:
        assert {tuple(key.split(".")[:2]) for key in library} == expected
    assert HELD_OUT_ROCKETBOX.isdisjoint(name for _, name in expected)
    assert path.stat().st_size < 15e6
