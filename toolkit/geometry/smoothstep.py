"""The smoothstep function."""

import numpy as np


def smoothstep(values: np.ndarray, zero_at: float | np.ndarray, one_at: float | np.ndarray) -> np.ndarray:
    """Return a cubic transition from 0 at `zero_at` to 1 at `one_at`, which may be the lower edge."""
    fraction = ((values - zero_at) / (one_at - zero_at)).clip(0, 1)
    return fraction * fraction * (3 - 2 * fraction)
