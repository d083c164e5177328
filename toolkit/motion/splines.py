"""Cubic splines for the built-in cycles. Importing SciPy's would add 0.1 s to every build."""

from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True)
class HermiteSpline:
    times: np.ndarray  # [K], ascending
    values: np.ndarray  # [K, ...]
    derivatives: np.ndarray  # [K, ...]

    @classmethod
    def from_end_derivatives(cls, times: np.ndarray, values: np.ndarray, first: np.ndarray, last: np.ndarray) -> Self:
        """Return the C2 spline through `values` [K, D] with the end derivatives `first` and `last` [D]."""
        matrix = np.eye(len(times))
        targets = np.vstack([first, np.zeros_like(values[2:]), last])
        for knot in range(1, len(times) - 1):
            before, after = 1 / np.diff(times[knot - 1 : knot + 2])
            matrix[knot, knot - 1 : knot + 2] = before, 2 * (before + after), after
            targets[knot] = 3 * np.dot((before**2, after**2), np.diff(values[knot - 1 : knot + 2], axis=0))
        return cls(times, values, np.linalg.solve(matrix, targets))

    def __call__(self, times: np.ndarray) -> np.ndarray:
        """Return the values [N, ...] at `times` [N]. The first and last segments extrapolate."""
        start = np.searchsorted(self.times[1:-1], times, "right")
        end = start + 1
        duration = self.times[end] - self.times[start]
        t = (times - self.times[start]) / duration
        weights = (1 + 2 * t) * (1 - t) ** 2, (3 - 2 * t) * t**2, duration * t * (1 - t) ** 2, duration * (t - 1) * t**2
        terms = self.values[start], self.values[end], self.derivatives[start], self.derivatives[end]
        return np.einsum("kn,kn...->n...", weights, terms)
