import numpy as np
import pytest

from exporters.asset import Splats


@pytest.fixture(scope="session")
def splats():
    """300 anisotropic splats with SH of degree 3, within the range of every format."""
    rng = np.random.default_rng(0)
    count = 300
    rotations = rng.normal(size=(count, 4))
    fields = {
        "positions": rng.uniform((-0.2, 0, -0.1), (0.3, 1, 0.2), (count, 3)),
        "rotations_wxyz": rotations / np.linalg.norm(rotations, axis=1, keepdims=True),
        "scales": np.exp(rng.uniform(-6, -4, (count, 3))),
        "opacities": rng.uniform(0.1, 0.99, count),
        "colours": rng.random((count, 3)),
        "harmonics": rng.normal(0, 0.1, (count, 15, 3)),
    }
    return Splats(**{name: array.astype(np.float32) for name, array in fields.items()})
