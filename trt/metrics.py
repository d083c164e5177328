"""A network's accuracy and run time."""

import math
import time
from collections.abc import Callable

import torch
from torch import Tensor

MAX_SNR_DB = 200.0


def compute_snr_db(actual: Tensor, expected: Tensor) -> float:
    """Return the signal-to-noise ratio, or -MAX_SNR_DB if `actual` has the wrong shape or is not finite."""
    if actual.shape != expected.shape or not actual.isfinite().all():
        return -MAX_SNR_DB
    noise_power, signal_power = (float(tensor.double().square().mean()) for tensor in (actual - expected, expected))
    if noise_power == 0 or signal_power == 0:
        return -MAX_SNR_DB if noise_power else MAX_SNR_DB
    return 10 * math.log10(signal_power / noise_power)


def measure_seconds(function: Callable[[], object], device: str) -> float:
    """Return the wall time of one call, including its work on `device`.

    Only the caller's stream is synchronised: synchronising the device would invalidate another thread's graph capture.
    """
    synchronise = torch.cuda.current_stream().synchronize if device == "cuda" else lambda: None
    synchronise()
    start = time.perf_counter()
    function()
    synchronise()
    return time.perf_counter() - start
