import numpy as np
import pytest

from exporters.asset import Splats


@pytest.fixture
def random_splats():
    def create_splats(count, seed=0, scale=(0.003, 0.15), half_extent=0.8):
        rng = np.random.default_rng(seed)
        rotations = rng.normal(size=(count, 4))
        fields = (
            rng.uniform(-half_extent, half_extent, (count, 3)),
            rotations / np.linalg.norm(rotations, axis=1, keepdims=True),
            np.exp(rng.uniform(*np.log(scale), (count, 3))),
            rng.uniform(-0.05, 1.3, count).clip(0, 1),
            rng.random((count, 3)),
        )
        return Splats(*(field.astype(np.float32) for field in fields))

    return create_splats
