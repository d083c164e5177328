"""A random generator with the discrete distributions that the datasets use."""

from collections.abc import Mapping, Sequence

import numpy as np


class RandomSampler(np.random.Generator):
    def __init__(self, *seeds: int) -> None:
        super().__init__(np.random.PCG64(seeds))

    def sample_bernoulli(self, probability: float) -> bool:
        return self.random() < probability

    def sample_weighted[T](self, weights: Mapping[T, float]) -> T:
        """Return a key of `weights`, with a probability in proportion to its value."""
        totals = np.cumsum(list(weights.values()))
        return list(weights)[np.searchsorted(totals, self.random() * totals[-1], side="right")]

    def sample_item[T](self, items: Sequence[T]) -> T:
        return items[int(self.integers(len(items)))]

    def log_uniform(self, low: float, high: float) -> float:
        return float(low * (high / low) ** self.random())
