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
from .series import Series, checked_sums, line_sums, rough_order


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
        if (
            window.metric != window.metric.euclidean()
            or len(numbers) != 1
            or len(levels) > 1
        ):
            return "one Euclidean number or cycle, with at most one category beside it"
        if window.ranked or window.causal:
            return "a window without n_neighbors or causal"
        if window.kernel is GAUSSIAN:
            return None
        if (
            levels
            or window.kernel.polynomial is None
            or (self._period and window.kernel is KERNELS["boxcar"])
        ):
            return "the Gaussian kernel or, with no category, a tapering polynomial one"
        return None

    def _width(self, j: int) -> float:
        return float(
            np.broadcast_to(self.window.bandwidth, self.keys.points.shape[1])[j]
        )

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

    def _serves(self, queries: Queries) -> bool:
        wide = 0 < self._period <= 2 * self._reach
        local = queries.exclusion is None or queries.exclusion.is_local
        return (
            local
            and 1e-140 < self._bandwidth < 1e140
            and not (wide and (self._axes[1] or self.window.kernel.compact))
        )

    def _count_boxes(self, points: Array) -> float:
        x = points[:, self._axes[0]]
        x = x[~np.isnan(x[:, 0])]
        return super()._count_boxes(x) if len(x) else 0.0

    def cost(self, queries: Queries, n_columns: int) -> float:
        return 3 * super().cost(queries, n_columns) if self._serves(queries) else np.inf

    def sums(
        self, queries: Queries, weighted: WeightedColumns, workers: Workers
    ) -> EngineResult:
        answer = EngineResult.blank(len(queries), weighted)
        if (
            weighted.n_coordinates
            or weighted.has_wild_values
            or not self._serves(queries)
        ):
            answer.error.fill(np.inf)
            return answer
        totals, bound = self._over_levels(queries.points, weighted.columns, 1)
        squares, squares_bound = None, bound
        if weighted.squares:
            squares, squares_bound = self._over_levels(
                queries.points, weighted.squared_weights[:, None], 2
            )
        # A row has weight 1 on itself, since its gaps do not count in a query.
        if own := queries.left_out(slice(0, len(self.keys))):
            totals[:, own.rows] -= (1 - own.fraction) * weighted.columns[own.columns].T
            if squares is not None:
                squares[0, own.rows] -= (
                    1 - own.fraction**2
                ) * weighted.squared_weights[own.columns]
        answer.put(
            slice(None), *checked_sums(totals, bound, squares, squares_bound), None
        )
        return answer

    def _over_levels(
        self, points: Array, columns: Array, exponent: int
    ) -> tuple[Array, Array]:
        """Return (columns, queries) sums under the kernel raised to ``exponent``."""
        (j,), levels = self._axes
        x, q = self.keys.points[:, j], points[:, j]
        if not levels:
            sums = self._over_gaps(x, 0, q, 0, columns, exponent)
            return sums[:-1], sums[-1]
        category = self.window.metric.non_euclidean[levels[0]]
        width = self._width(levels[0])
        codes, asked = self.keys.points[:, levels[0]], points[:, levels[0]]
        known, decay = ~np.isnan(codes), 0.5 * exponent / max(width, 1e-100) ** 2
        across = np.where(np.isnan(asked), 1.0, np.exp(-decay))
        sums = across * self._over_gaps(x[known], 0, q, 0, columns[known], exponent)
        # Unseen levels and gaps get lane 0, which holds no key.
        lanes = np.nan_to_num(asked + 1).astype(np.intp)
        sums += (1 - across) * self._over_gaps(
            x[known],
            codes[known].astype(np.intp) + 1,
            q,
            lanes,
            columns[known],
            exponent,
        )
        if not known.all():
            from_gap = np.where(
                np.isnan(asked), 1.0, np.exp(-decay * category.expected(asked))
            )
            sums += from_gap * self._over_gaps(
                x[~known], 0, q, 0, columns[~known], exponent
            )
        return sums[:-1], sums[-1]

    def _over_gaps(
        self,
        x: Array,
        key_lanes: Any,
        q: Array,
        lanes: Any,
        columns: Array,
        exponent: int,
    ) -> Array:
        """Sum the keys in each query's own lane. The last row bounds the error."""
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
            sums[:, asked] = self._along_line(
                x[seen],
                key_lanes[seen],
                q[asked],
                lanes[asked],
                columns[seen],
                exponent,
            )
        if not seen.all():
            # A query and a key that differ in nothing but the key's gap.
            j, gap = self._axes[0][0], np.zeros((1, self.keys.points.shape[1]))
            near, widths = gap.repeat(len(q), axis=0), np.full(gap.shape[1], np.inf)
            near[:, j], gap[0, j], widths[j] = q, np.nan, self._bandwidth
            u = self.window.metric.distances(near, gap, widths)[:, 0]
            sums += (
                asked
                * self.window.kernel.function(u) ** exponent
                * lane_totals(~seen, lanes)
            )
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
        if 0 < period <= 2 * reach:
            phases = (x / period % 1) % 1  # a tiny negative number first gives 1
            order = np.argsort(phases)
            circle = CircleExpansion(
                phases[order], columns[order], h / period / np.sqrt(exponent)
            )
            totals, bound = circle((q / period % 1) % 1)
            moved = max(np.abs(x).max(), np.abs(q).max())
            return np.vstack(
                [totals[0], bound + 8 * EPSILON * moved / h * totals[0, 0]]
            )
        rows, moved = np.arange(len(x)), 0.0
        if period:
            x, q, moved = (
                x % period,
                q % period,
                period + max(np.abs(x).max(), np.abs(q).max()),
            )
            early, late = rows[x < reach], rows[x > period - reach]
            rows = np.r_[late, rows, early]
            x = np.r_[x[late] - period, x, x[early] + period]
        if key_lanes.any():
            # The lanes lie end to end, out of each other's reach.
            low, high = x.min() - 2 * reach, x.max() + 2 * reach
            x = x - low + key_lanes[rows] * (high - low)
            q, moved = q.clip(low, high) - low + lanes * (high - low), moved + x.max()
        order, query_order = np.argsort(x, kind="stable"), rough_order(q)
        expansion = line_sums(
            x[order],
            columns[rows[order]],
            self.window.kernel,
            h,
            0,
            exponent,
            Workers(),
        )
        totals, bound = expansion(q[query_order])
        sums = np.empty((len(totals[0]) + 1, len(q)))
        # Moving the points rounds them, and a weight changes by that over h.
        sums[:, query_order] = np.vstack(
            [totals[0], bound + 4 * EPSILON * moved / h * totals[0, 0]]
        )
        return sums
