"""Sums over one number or cycle, with gaps and a category beside it, in linear time.

Each case comes down to sums along a line:

- Under the Gaussian a category's weight is a factor, 1 within a level and λ across. So
  the sum is λ times that over all keys, plus 1 - λ times that over the query's level.
  For the latter, the levels lie end to end, out of each other's reach.
- Keys with a gap are all equally far from a query, so they act as one key.
- A cycle is its keys repeated to each side.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._metrics.mixed import Mixed
from .._utils.arrays import EPSILON, LARGEST, Array
from .._weights.window import Window
from .gauss_transform import REACH
from .line import LineSums


def split_features(window: Window, n_features: int) -> tuple[list[int], list[int]]:
    """Return the positions of the numbers and cycles, and those of the categories."""
    kinds = window.metric.non_euclidean
    categories = [j for j, feature in kinds.items() if not feature.has_slope]
    return [j for j in range(n_features) if j not in categories], categories


class _Points(NamedTuple):
    """Positions along the line. A key counts only for the queries of its level."""

    x: Array
    levels: Array

    @classmethod
    def of(cls, x: Array, levels: Any) -> _Points:
        return cls(x, np.broadcast_to(levels, x.shape).astype(np.intp))

    def take(self, chosen: Array) -> _Points:
        return _Points(self.x[chosen], self.levels[chosen])


@dataclass
class TableSums:
    """Sums under the window's kernel to an ``exponent``.

    Each method returns (columns + 1, queries): the sums, and last their error bound.
    """

    window: Any
    points: Array
    columns: Array
    exponent: int
    make_line: Callable[[Array, Array, float, float], LineSums]
    """Takes the sorted x, the columns, the bandwidth and the period."""

    def __call__(self, queries: Array) -> Array:
        features, n_features = self.window.metric.features, queries.shape[1]
        widths = np.minimum(np.broadcast_to(self.window.bandwidth, n_features), LARGEST)
        (axis,), categories = split_features(self.window, n_features)

        def over(keys: Any, key_levels: Any = 0, levels: Any = 0) -> Array:
            x = _Points.of(self.points[keys, axis], key_levels)
            line = x, self.columns[keys], _Points.of(queries[:, axis], levels)
            return self._with_gaps(*line, features[axis], widths[axis])

        if not categories:
            return over(slice(None))
        (j,) = categories
        codes, query_codes = self.points[:, j], queries[:, j]
        known = ~np.isnan(codes)
        # The weights on a key of another level, and on one with a gap.
        squares = features[j].squared_differences(
            query_codes, np.array([np.inf, np.nan])
        )
        other, gap = np.exp(-self.exponent / 2 * squares / widths[j] ** 2).T
        # Unseen levels and gaps become level 0, which has no key.
        within = over(known, codes[known] + 1, np.nan_to_num(query_codes + 1))
        return other * over(known) + gap * over(~known) + (1 - other) * within

    def _with_gaps(
        self,
        keys: _Points,
        columns: Array,
        queries: _Points,
        feature: Any,
        bandwidth: float,
    ) -> Array:
        """Sum along the line, and add the keys and queries that have a gap on it."""
        seen, observed = ~np.isnan(keys.x), ~np.isnan(queries.x)

        def level_totals(chosen: Array) -> Array:
            levels, size = keys.levels[chosen], queries.levels.max() + 1
            totals = [np.bincount(levels, column, size) for column in columns[chosen].T]
            return np.array([*totals, 64 * EPSILON * totals[0]])[:, queries.levels]

        sums = level_totals(seen).astype(float)
        if seen.any() and observed.any():
            line = keys.take(seen), columns[seen], queries.take(observed)
            sums[:, observed] = self._along_line(*line, feature.period, bandwidth)
        if not seen.all():
            pair = np.nan_to_num(queries.x[:, None]), np.full((1, 1), np.nan)
            u = Mixed(2.0, (feature,)).distances(*pair, bandwidth)[:, 0]
            u[~observed] = 0.0
            sums += (
                level_totals(~seen) * self.window.kernel.function(u) ** self.exponent
            )
        return sums

    def _along_line(
        self,
        keys: _Points,
        columns: Array,
        queries: _Points,
        period: float,
        bandwidth: float,
    ) -> Array:
        """Sum with the levels laid end to end, and a cycle repeated to each side."""
        x, q, rows, rounding = keys.x, queries.x, np.arange(len(keys.x)), 0.0
        if period:  # a cycle counts in turns
            rounding = EPSILON * np.abs(np.r_[x, q]).max() / bandwidth
            x, q, bandwidth = x / period % 1, q / period % 1, bandwidth / period
        margin = 2 * REACH * bandwidth
        low, high = (-2, 2) if period else (x.min() - margin, x.max() + margin)
        if period or keys.levels.any() or queries.levels.any():
            length = (high - low) * (max(keys.levels.max(), queries.levels.max()) + 1)
            rounding = min(4 * (rounding + EPSILON * length / bandwidth), 1.0)
            # Adding the length rounds all alike, so that a turn can be added exactly.
            q = (
                q.clip(low, high)
                - low
                + (high - low) * queries.levels
                + length
                - length
            )
            phases, x = x, x - low + (high - low) * keys.levels + length - length
        if period:
            turns = np.arange(-1, 2)[:, None]
            near = np.abs(phases + turns - 0.5) < 0.5 + min(margin, 0.75)
            x, rows = (x + turns)[near], near.nonzero()[1]
        order, turn = np.argsort(x), 1.0 if period else np.inf
        line = self.make_line(x[order], columns[rows[order]], bandwidth, turn)
        sums = line(q, np.ones(len(q)))
        # The second term is for a key that rounding has taken out of the window.
        sums[-1] += rounding * (sums[0] + rounding * columns[:, 0].sum())
        return sums
