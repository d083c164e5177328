import numpy as np
from scipy.interpolate import CubicSpline

from toolkit.motion.splines import HermiteSpline


def test_spline_from_end_derivatives_matches_scipy():
    rng = np.random.default_rng(0)
    times = np.cumsum(rng.uniform(0.1, 1, 6))
    values = rng.normal(size=(6, 3))
    first, last = rng.normal(size=(2, 3))
    samples = np.r_[times, np.linspace(times[0] - 1, times[-1] + 1, 50)]
    expected = CubicSpline(times, values, bc_type=((1, first), (1, last)))(samples)
    np.testing.assert_allclose(
        HermiteSpline.from_end_derivatives(times, values, first, last)(samples), expected, atol=1e-9
    )
