"""Fits a smooth curve between the points labelled as inside a garment and those outside it, by dynamic programming.

A curve is a position along one coordinate for each column of another: for a hem, a height for each azimuth.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter, gaussian_filter1d

from toolkit.geometry.smoothstep import smoothstep
from toolkit.pipeline.geometry.label_samples import LabelSamples

BIN_SIZE_M = 0.005
_HALF_EVIDENCE_SAMPLES = 1.0  # in a cell
_DEFAULT_WEIGHT = 0.02  # per metre of offset, against a cost of 1 per misclassified metre
_LEVEL_WEIGHT = 0.12
_MIRROR_WEIGHT = 0.25  # of the evidence from the other side of the body
_FLANK_EDGES_DEG = (15, 55)
_SHOULDER_EDGES_DEG = (30, 60)
_CENTRE_WEIGHT = 0.15
_SMOOTHING_COLUMNS = 0.8


@dataclass(frozen=True)
class EdgeCosts:
    """The misclassified length, in metres, for each column and each candidate position of the edge."""

    positions: np.ndarray  # [P], metres; the garment lies on the side of larger positions
    costs: np.ndarray  # [C, P]

    @classmethod
    def from_samples(
        cls,
        positions: np.ndarray,
        columns: np.ndarray,
        votes: np.ndarray,
        position_range: tuple[float, float],
        column_count: int,
    ) -> Self:
        """Bin samples at `positions` [N] and `columns` [N], in 0..1. `votes` [N] are positive inside the garment."""
        bin_count = round((position_range[1] - position_range[0]) / BIN_SIZE_M)
        bins = np.floor((positions - position_range[0]) / BIN_SIZE_M).astype(int)
        used = (bins >= 0) & (bins < bin_count) & (columns >= 0) & (columns <= 1) & (votes != 0)
        cells = (columns[used] * column_count).astype(int).clip(max=column_count - 1) * bin_count + bins[used]
        sums, totals = (
            gaussian_filter(np.bincount(cells, values, column_count * bin_count).reshape(-1, bin_count) * 1.0, 0.6)
            for values in (votes[used], abs(votes[used]))
        )
        evidence = np.pad(sums / (totals + _HALF_EVIDENCE_SAMPLES), ((0, 0), (1, 0)))
        costs = evidence.cumsum(axis=1) * BIN_SIZE_M
        return cls(position_range[0] + np.arange(bin_count + 1) * BIN_SIZE_M, costs - costs.min(axis=1, keepdims=True))

    def add_costs(self, costs: np.ndarray) -> Self:
        return type(self)(self.positions, self.costs + costs)

    def fit_level(self, default: float, column_weights: np.ndarray | float = 1.0) -> float:
        """Return the best constant position. Among equally good ones, it is the nearest to `default`."""
        weights = np.broadcast_to(column_weights, len(self.costs))
        costs = weights @ self.costs / weights.sum() + _DEFAULT_WEIGHT * abs(self.positions - default)
        return float(self.positions[costs.argmin()])

    def fit_curve(self, level: float, stiffness: float, *, closed: bool) -> np.ndarray:
        """Return a position [C] for each column, which tends to `level` where there are no samples.

        A feature narrower than about twice `stiffness` columns is ignored.
        """
        costs = self.costs + _LEVEL_WEIGHT * abs(self.positions - level)
        steps = abs(self.positions[:, None] - self.positions)
        transitions = stiffness * steps * (1 + steps / (8 * BIN_SIZE_M))
        totals = costs[0] + closed * transitions[abs(self.positions - level).argmin()]
        predecessors = []
        for column_costs in costs[1:]:
            candidates = totals + transitions
            predecessors.append(candidates.argmin(axis=1))
            totals = candidates.min(axis=1) + column_costs
        path = [(totals + closed * transitions[abs(self.positions - level).argmin()]).argmin()]
        for indices in reversed(predecessors):
            path.append(indices[path[-1]])
        return gaussian_filter1d(self.positions[path[::-1]], _SMOOTHING_COLUMNS, mode="wrap" if closed else "nearest")


def evaluate_curve(curve: np.ndarray, columns: np.ndarray, *, closed: bool) -> np.ndarray:
    """Interpolate `curve` [C] at `columns` [N], in 0..1."""
    return np.interp(columns, (np.arange(len(curve)) + 0.5) / len(curve), curve, period=1 if closed else None)


@dataclass(frozen=True)
class EdgeChart:
    """Cylindrical coordinates of the surface's vertices."""

    positions: np.ndarray  # [V], metres, increasing into the garment
    x: np.ndarray  # [V], from the axis, sideways
    z: np.ndarray  # [V], from the axis, forwards
    position_range: tuple[float, float]
    column_count: int

    def compute_costs(self, samples: LabelSamples, votes: np.ndarray) -> EdgeCosts:
        positions, x, z = map(samples.interpolate_values, (self.positions, self.x, self.z))
        return EdgeCosts.from_samples(positions, _to_columns(x, z), votes, self.position_range, self.column_count)

    def compute_distances(self, curve: np.ndarray) -> np.ndarray:
        return self.positions - evaluate_curve(curve, _to_columns(self.x, self.z), closed=True)

    def reverse_positions(self) -> Self:
        low, high = self.position_range
        return replace(self, positions=-self.positions, position_range=(-high, -low))

    def fit_closed_edge(
        self, samples: LabelSamples, votes: np.ndarray, default: float, stiffness: float, *, is_neckline: bool = False
    ) -> np.ndarray:
        """Return signed metres [V] to a nearly symmetric edge, which continues at the level of the flanks.

        If it `is_neckline`, only the shoulders set that level: under hair, a low front would leave no straps.
        """
        costs = self.compute_costs(samples, votes)
        costs = costs.add_costs(_MIRROR_WEIGHT * costs.costs[::-1])
        azimuths_deg = abs(np.linspace(-180, 180, self.column_count))
        flanks = _CENTRE_WEIGHT + smoothstep(azimuths_deg, *_FLANK_EDGES_DEG)
        level = costs.fit_level(default, smoothstep(azimuths_deg, *_SHOULDER_EDGES_DEG) if is_neckline else flanks)
        return self.compute_distances(costs.fit_curve(level, stiffness, closed=True))


def _to_columns(x: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Return azimuths in 0..1, with the front at 0.5."""
    return np.arctan2(x, z) / (2 * np.pi) + 0.5
