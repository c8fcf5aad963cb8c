"""One head's attention, forward and backward, on embedded queries and keys.

    a_qi ∝ w_i (exp(-d_qi) + sink / Σ w),        d_qi = √(|e(q) - e(x_i)|² + δ²)

The sink is attention that is spread over all the rows, whose residuals average 0. So
where no key is near, the answer falls back to the trend.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .._softmax.contract import differentiated, weighted_sums
from .._softmax.scores import Hidden, Scores
from .._softmax.tiled import tile_of
from .._utils.arrays import Array, even_slices
from .._utils.sums import Sums
from .._utils.threads import Workers
from .._weights.exclusion import Exclusion

SMOOTHING = 0.7
"""δ. It rounds off the kink at distance 0, so a matrix product gives d accurately."""

LEAST_LOG_SINK = -30.0
"""Beside a sink of at least this, the weights that underflow in float32 are nothing."""


_FARTHEST = 400.0
"""The distance of a query that has no key left."""


def with_norms(keys: Array) -> Array:
    """Append what lets one matrix product give squared distances to these keys."""
    table = np.empty((len(keys), keys.shape[1] + 2), keys.dtype)
    table[:, :-2], table[:, -2], table[:, -1] = keys, 1, (keys**2).sum(axis=1)
    return table


def for_products(queries: Array, plus: float) -> Array:
    """Return the other factor of that product, which also adds ``plus``."""
    left = np.empty((len(queries), queries.shape[1] + 2), queries.dtype)
    left[:, :-2], left[:, -1] = -2 * queries, 1
    left[:, -2] = (queries**2).sum(axis=1) + plus
    return left


def squared_distances(queries: Array, table: Array, plus: float = 0.0) -> Array:
    """Return those to a table ``with_norms``. Rounding can leave them a little low."""
    return for_products(queries, plus) @ table.T


def decay(scores: Scores) -> Array:
    """Return ``exp(score)`` for all pairs."""
    tile = tile_of(scores, slice(0, len(scores.left)), slice(0, len(scores.right)))
    return tile.weights * np.exp(tile.log_scale)[:, None]


def unscaled(sums: Sums) -> Array:
    return sums.totals * np.exp(sums.log_scale)[:, None]


def summed_columns(weights: Array, values: Array) -> Array:
    """Return ``w (1, values)``, whose sums are a mean's denominator and numerators."""
    return np.column_stack([np.ones(len(values)), values]) * weights[:, None]


class Attention:
    def __init__(
        self,
        table: Array,
        columns: Array,
        log_sink: float,
        smoothing: float = SMOOTHING,
    ) -> None:
        """Take the embedded keys ``with_norms``, and their ``summed_columns``."""
        self._table, self._columns, self._smoothing = table, columns, smoothing
        self._sink, totals = float(np.exp(log_sink)), columns.sum(axis=0, dtype=float)
        self._overall = (totals / totals[0]).astype(columns.dtype)

    def _scores(self, queries: Array, hidden: Hidden | None = None) -> Scores:
        left = for_products(queries, self._smoothing**2).astype(
            self._table.dtype, copy=False
        )
        return Scores(left, self._table, hidden, self._smoothing)

    def forward(
        self, queries: Array, hidden: Hidden, workers: Workers
    ) -> tuple[Array, Callable[[Array], tuple[Array, Array, float]]]:
        """Attend, to learn. Return the values' means f, and the way back.

        That turns g = dE/df into the derivatives by queries, keys and the log sink:

            dE/d(w_i k_qi) = g_q · (v_i - f_q) / mass_q
            d(d_qi²)/de(q) = 2 (e(q) - e(x_i))
        """
        scores = self._scores(queries, hidden)
        sums, slopes_of = differentiated(scores, self._columns, workers)
        totals = unscaled(sums) + self._sink * self._overall
        means = totals[:, 1:] / totals[:, :1]

        def backward(g: Array) -> tuple[Array, Array, float]:
            by_totals = np.column_stack([-(g * means).sum(axis=1), g]) / totals[:, :1]
            slopes = slopes_of(by_totals * np.exp(sums.log_scale)[:, None])
            # Both tables have a column of ones, which gives the slopes' own sums.
            to_keys = slopes @ self._table[:, :-1]
            to_queries = slopes.T @ scores.left
            keys = self._table[:, :-2]
            return (
                2 * (to_keys[:, -1:] * queries - to_keys[:, :-1]),
                2 * to_queries[:, -1:] * keys + to_queries[:, :-2],
                self._sink * float((by_totals @ self._overall).sum()),
            )

        return means, backward

    def means(
        self, queries: Array, left_out: Exclusion | None, workers: Workers
    ) -> Array:
        return self.means_and_nearest(queries, left_out, workers)[0]

    def means_and_nearest(
        self, queries: Array, left_out: Exclusion | None, workers: Workers
    ) -> tuple[Array, Array]:
        """Return the values' means, and the distance to the nearest key."""
        totals, nearest = self._in_blocks(queries, left_out, workers, weigh=True)
        totals += self._sink * self._overall
        return totals[:, 1:] / totals[:, :1], nearest

    def nearest(
        self, queries: Array, left_out: Exclusion | None, workers: Workers
    ) -> Array:
        """Return that distance alone, which needs no kernel."""
        return self._in_blocks(queries, left_out, workers, weigh=False)[1]

    def _in_blocks(
        self, queries: Array, left_out: Exclusion | None, workers: Workers, weigh: bool
    ) -> tuple[Array, Array]:
        workers = workers.for_pairs(len(queries) * len(self._columns))
        summed = slice(None if weigh else 0)

        def block(rows: slice) -> tuple[Array, Array]:
            some = left_out and left_out.take(rows)
            return self._totals(queries[rows], some, summed, workers)

        blocks = even_slices(len(queries), self.block_size(left_out))
        found = workers.map(block, blocks)
        totals, top = map(np.concatenate, zip(*found)) if found[1:] else found[0]
        distances = np.minimum(-top, _FARTHEST)
        return totals, np.sqrt((distances**2 - self._smoothing**2).clip(0))

    def weights(self, queries: Array) -> Array:
        w = self._columns[:, 0]
        weights = (self._kernel(queries) + self._sink / w.sum()) * w
        return weights / weights.sum(axis=1, keepdims=True)

    def block_size(self, left_out: Exclusion | None) -> int:
        """Return how many queries to take at once, in bounded memory."""
        most = max(2**17 // max(left_out.most_keys if left_out else 1, 1), 16)
        return min(max(2**21 // len(self._table), 256), most)

    def _kernel(self, queries: Array) -> Array:
        return decay(self._scores(queries))

    def _totals(
        self,
        queries: Array,
        left_out: Exclusion | None,
        summed: slice,
        workers: Workers,
    ) -> tuple[Array, Array]:
        """Return some columns' sums under the kernel, and the highest score."""
        hidden = left_out.cells(slice(0, len(self._table))) if left_out else None
        scores = self._scores(queries, hidden)
        sums = weighted_sums(scores, self._columns[:, summed], workers)
        return unscaled(sums), np.asarray(sums.log_scale)
