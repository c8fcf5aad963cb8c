"""Sums over one number or cycle, with gaps and a category beside it, in linear time.

Each case comes down to sums along a line:

- Under the Gaussian a category's weight is a factor, 1 within a level and λ across. So
  the sum is λ times that over all keys, plus 1 - λ times that over the query's level.
- Keys with a gap are all equally far from a query, so they act as one key.
- A cycle is its keys repeated to each side.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._metrics.mixed import Mixed
from .._utils.arrays import EPSILON, Array
from .._utils.threads import Workers
from .._weights.window import Window
from .gauss_transform import REACH
from .line import LineSums


def split_features(window: Window, n_features: int) -> tuple[list[int], list[int]]:
    """Return the positions of the numbers and cycles, and those of the categories."""
    kinds = window.metric.non_euclidean
    categories = [j for j, feature in kinds.items() if not feature.has_slope]
    return [j for j in range(n_features) if j not in categories], categories


@dataclass
class TableSums:
    """Sums under the window's kernel to an ``exponent``.

    Its methods return (columns, queries) sums, with a bound on their error below them.
    """

    window: Any
    points: Array
    columns: Array
    exponent: int
    make_line: Callable[[Array, Array, float, float], LineSums]
    """It takes the sorted x, the columns, the bandwidth and the period."""

    def __call__(self, queries: Array, workers: Workers) -> Array:
        features, n_features = self.window.metric.features, queries.shape[1]
        widths = np.minimum(np.broadcast_to(self.window.bandwidth, n_features), 1e140)
        (axis,), categories = split_features(self.window, n_features)

        def over(keys: Any, rows: Any = slice(None)) -> Array:
            line = self.points[keys, axis], self.columns[keys], queries[rows, axis]
            return self._with_gaps(*line, features[axis], widths[axis], workers)

        if not categories:
            return over(slice(None))
        (j,) = categories
        codes, asked = self.points[:, j], queries[:, j]
        # The weights on a key of another level, and on one with a gap.
        squares = features[j].squared_differences(asked, np.array([np.inf, np.nan]))
        other, gap = np.exp(-self.exponent / 2 * squares / widths[j] ** 2).T
        sums = other * over(~np.isnan(codes)) + gap * over(np.isnan(codes))
        for level in np.intersect1d(codes, asked):
            rows = np.flatnonzero(asked == level)
            sums[:, rows] += (1 - other[rows]) * over(codes == level, rows)
        return sums

    def _with_gaps(
        self,
        x: Array,
        columns: Array,
        q: Array,
        feature: Any,
        bandwidth: float,
        workers: Workers,
    ) -> Array:
        seen, asked = ~np.isnan(x), ~np.isnan(q)
        terms = np.column_stack([columns, 64 * EPSILON * columns[:, 0]])
        sums = np.outer(seen @ terms, ~asked)
        if seen.any() and asked.any():
            line = x[seen], columns[seen], q[asked], feature.period, bandwidth
            sums[:, asked] = self._along_line(*line, workers)
        if not seen.all():
            u = Mixed(2.0, (feature,)).distances(
                q[:, None], x[~seen][:1, None], bandwidth
            )
            sums += np.outer(
                ~seen @ terms, self.window.kernel.function(u) ** self.exponent
            )
        return sums

    def _along_line(
        self,
        x: Array,
        columns: Array,
        q: Array,
        period: float,
        bandwidth: float,
        workers: Workers,
    ) -> Array:
        keys, rounding = np.arange(len(x)), 0.0
        if period:
            # Phases count in turns from 5, where adding a turn to them is exact.
            rounding = (
                4 * EPSILON * (np.abs(np.r_[x, q]).max() + 2 * period) / bandwidth
            )
            rounding = min(rounding, 1.0)
            x, q, bandwidth = x / period % 1 + 5, q / period % 1 + 5, bandwidth / period
            copies = x + np.arange(-1, 2)[:, None]
            near = np.abs(copies - 5.5) < 0.5 + min(2 * REACH * bandwidth, 0.75)
            x, keys = copies[near], near.nonzero()[1]
        order = np.argsort(x)
        turn = 1.0 if period else np.inf
        line = self.make_line(x[order], columns[keys[order]], bandwidth, turn)
        sums = line(q, np.ones(len(q)), workers)
        # The second term is for a key that rounding has taken out of the window.
        sums[-1] += rounding * (sums[0] + rounding * columns[:, 0].sum())
        return sums
