"""One number or cycle, with gaps and a category beside it, in linear time.

Each case comes down to sums along a line:

- Keys with a gap are all equally far from a query, so they act as one key.
- A cycle is its keys repeated to each side.
- Under the Gaussian a category's weight is a factor, 1 within a level and λ across. So
  the sum is λ times that over all keys, plus 1 - λ times that over the query's level.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from .._utils.arrays import EPSILON, Array
from .._utils.threads import Workers
from .._weights.kernel_records import GAUSSIAN, KERNELS
from .._weights.keys import Queries
from .circle_expansion import CircleExpansion
from .columns import WeightedColumns
from .contract import EngineResult
from .gaussian_expansion import GaussianExpansion
from .series import Series, line_sums, rough_order, to_sum


class TableSeries(Series):
    @cached_property
    def _axes(self) -> tuple[list[int], list[int]]:
        """The features that are numbers or cycles, and the categories."""
        kinds = self.window.metric.non_euclidean
        every = range(self.keys.points.shape[1])
        levels = [j for j in every if j in kinds and not kinds[j].has_slope]
        return [j for j in every if j not in levels], levels

    def refusal(self) -> str | None:
        window, (numbers, levels) = self.window, self._axes
        euclidean = window.metric == window.metric.euclidean()
        if not euclidean or len(numbers) != 1 or len(levels) > 1:
            return "one Euclidean number or cycle, with at most one category beside it"
        if window.n_neighbors or window.causal:
            return "a window without n_neighbors or causal"
        if window.kernel is GAUSSIAN:
            return None
        sharp_cycle = self._period and window.kernel is KERNELS["boxcar"]
        if levels or sharp_cycle or window.kernel.polynomial is None:
            return "the Gaussian kernel or, with no category, a tapering polynomial one"
        return None

    def _width(self, j: int) -> float:
        widths = np.broadcast_to(self.window.bandwidth, self.keys.points.shape[1])
        return float(widths[j])

    @property
    def _bandwidth(self) -> float:
        return self._width(self._axes[0][0])

    @property
    def _period(self) -> float:
        cycle = self.window.metric.non_euclidean.get(self._axes[0][0])
        return cycle.period if cycle else 0.0

    @property
    def _reach(self) -> float:
        return self._bandwidth * (
            1.0 if self.window.kernel.compact else GaussianExpansion.REACH
        )

    def _can_expand(self, queries: Queries) -> bool:
        wraps = 0 < self._period <= 2 * self._reach
        if wraps and (self._axes[1] or self.window.kernel.compact):
            return False
        return queries.is_local and 1e-140 < self._bandwidth < 1e140

    def _serves(self, queries: Queries, weighted: WeightedColumns) -> bool:
        return self._can_expand(queries) and not weighted.n_coordinates

    def _count_boxes(self, points: Array) -> float:
        x = points[:, self._axes[0]]
        x = x[~np.isnan(x[:, 0])]
        return super()._count_boxes(x) if len(x) else 0.0

    def cost(self, queries: Queries, n_columns: int) -> float:
        if not self._can_expand(queries):
            return np.inf
        return 3 * super().cost(queries, n_columns)

    def _fill(
        self,
        answer: EngineResult,
        queries: Queries,
        weighted: WeightedColumns,
        workers: Workers,
    ) -> None:
        found = []
        for columns, _, exponent in to_sum(weighted):
            sums = self._over_levels(queries.points, columns, exponent)
            found.append((sums[None, :-1], sums[-1]))
        answer.put(slice(None), *self._finished(queries, weighted, found), None)

    def _over_levels(self, points: Array, columns: Array, exponent: int) -> Array:
        """Return (columns, queries) sums under the kernel raised to ``exponent``.

        Here and below, one more row bounds their error.
        """
        (j,), levels = self._axes
        x, q = self.keys.points[:, j], points[:, j]

        def over(of: Array | slice, key_lanes: Any = 0, lanes: Any = 0) -> Array:
            return self._over_gaps(x[of], key_lanes, q, lanes, columns[of], exponent)

        if not levels:
            return over(slice(None))
        category = self.window.metric.non_euclidean[levels[0]]
        codes, asked = self.keys.points[:, levels[0]], points[:, levels[0]]
        known = ~np.isnan(codes)
        decay = 0.5 * exponent / max(self._width(levels[0]), 1e-100) ** 2
        across = np.where(np.isnan(asked), 1.0, np.exp(-decay))
        # Unseen levels and gaps get lane 0, which holds no key.
        lanes = np.nan_to_num(asked + 1).astype(np.intp)
        within = over(known, codes[known].astype(np.intp) + 1, lanes)
        sums = across * over(known) + (1 - across) * within
        if not known.all():
            from_gap = np.exp(-decay * category.expected(asked))
            sums += np.where(np.isnan(asked), 1.0, from_gap) * over(~known)
        return sums

    def _over_gaps(
        self,
        x: Array,
        key_lanes: Any,
        q: Array,
        lanes: Any,
        columns: Array,
        exponent: int,
    ) -> Array:
        """Sum the keys in each query's own lane."""
        key_lanes = np.broadcast_to(key_lanes, x.shape)
        lanes = np.broadcast_to(lanes, q.shape)
        seen, asked = ~np.isnan(x), ~np.isnan(q)
        sums = np.zeros((columns.shape[1] + 1, len(q)))

        def lane_totals(rows: Array | slice, of: Array) -> Array:
            totals = [
                np.bincount(key_lanes[rows], column, lanes.max() + 1)
                for column in columns[rows].T
            ]
            return np.array([*totals, 64 * EPSILON * totals[0]])[:, of]

        if not asked.all():
            sums[:, ~asked] = lane_totals(slice(None), lanes[~asked])
        if seen.any() and asked.any():
            points = x[seen], key_lanes[seen], q[asked], lanes[asked]
            sums[:, asked] = self._along_line(*points, columns[seen], exponent)
        if not seen.all():
            # A query and a key that differ in nothing but the key's gap.
            j, gap = self._axes[0][0], np.zeros((1, self.keys.points.shape[1]))
            near, widths = gap.repeat(len(q), axis=0), np.full(gap.shape[1], np.inf)
            near[:, j], gap[0, j], widths[j] = q, np.nan, self._bandwidth
            u = self.window.metric.distances(near, gap, widths)[:, 0]
            weights = asked * self.window.kernel.function(u) ** exponent
            sums += weights * lane_totals(~seen, lanes)
        return sums

    def _along_line(
        self,
        x: Array,
        key_lanes: Array,
        q: Array,
        lanes: Array,
        columns: Array,
        exponent: int,
    ) -> Array:
        period, reach, h = self._period, self._reach, self._bandwidth
        # Moving the points rounds them by ε × moved, and a weight by that over h.
        moved = max(np.abs(x).max(), np.abs(q).max()) if period else 0.0
        if 0 < period <= 2 * reach:
            phases = (x / period % 1) % 1  # a tiny negative number first gives 1
            order, share = np.argsort(phases), h / period / np.sqrt(exponent)
            circle = CircleExpansion(phases[order], columns[order], share)
            (totals,), bound = circle((q / period % 1) % 1)
            return np.vstack([totals, bound + 8 * EPSILON * moved / h * totals[0]])
        rows = np.arange(len(x))
        if period:
            x, q, moved = x % period, q % period, moved + period
            early, late = rows[x < reach], rows[x > period - reach]
            rows = np.r_[late, rows, early]
            x = np.r_[x[late] - period, x, x[early] + period]
        if key_lanes.any():
            # The lanes lie end to end, out of each other's reach.
            low, high = x.min() - 2 * reach, x.max() + 2 * reach
            x = x - low + key_lanes[rows] * (high - low)
            q, moved = q.clip(low, high) - low + lanes * (high - low), moved + x.max()
        order, query_order = np.argsort(x, kind="stable"), rough_order(q)
        line = x[order], self.window.kernel, h
        expansion = line_sums(*line, columns[rows[order]], 0, exponent, Workers())
        (totals,), bound = expansion(q[query_order])
        bound = bound + 4 * EPSILON * moved / h * totals[0]
        sums = np.empty((len(totals) + 1, len(q)))
        sums[:, query_order] = np.vstack([totals, bound])
        return sums
