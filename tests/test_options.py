from pathlib import Path

import numpy as np
import pytest

from toolkit import BuildOptions, ToolkitError


def test_values_are_converted_to_their_types():
    options = BuildOptions(mask="a/matte.png", motion="walk", splats=5e4, seed=np.int64(3), model="compact")
    assert options == BuildOptions(mask=Path("a/matte.png"), motion=("walk",), splats=50_000, seed=3)
    assert type(options.splats) is type(options.seed) is int


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"height": 180}, "--height must be from 0.3 to 3 metres, not 180"),
        ({"height": float("nan")}, "--height must be"),
        ({"person": 1.5}, "--person must be an integer"),
        ({"splats": None}, "--splats must be an integer"),
        ({"quality": "best"}, "--quality must be one of draft, standard, not 'best'"),
        ({"body_model": 3}, "--body-model must be a path"),
        ({"quality": "draft", "backend": "torch"}, "need --quality standard"),
    ],
)
def test_invalid_value_names_the_option(values, message):
    with pytest.raises(ToolkitError, match=message):
        BuildOptions(**values)
