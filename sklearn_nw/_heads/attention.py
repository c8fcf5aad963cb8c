"""One head's attention, forward and backward, on embedded queries and keys.

    a_qi ∝ w_i (exp(-d_qi) + sink / Σ w),        d_qi = √(|e(q) - e(x_i)|² + δ²)

The sink is attention that is spread over all the rows, whose residuals average 0. So
where no key is near, the answer falls back to the trend.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._utils.arrays import Array, Index, even_slices
from .._utils.threads import Workers
from .._weights.exclusion import Exclusion

SMOOTHING = 0.7
"""δ. It rounds off the kink at distance 0, so a matrix product gives d accurately."""

LEAST_LOG_SINK = -30.0
"""Beside a sink of at least this, float32's cap on the distance changes nothing."""


def with_norms(keys: Array) -> Array:
    """Append what lets one matrix product give squared distances to these keys."""
    ones = np.ones(len(keys), keys.dtype)
    return np.column_stack([keys, ones, (keys**2).sum(axis=1)])


def squared_distances(queries: Array, table: Array, plus: float = 0.0) -> Array:
    """Return those to a table ``with_norms``. Rounding can leave them a little low."""
    norms = (queries**2).sum(axis=1) + plus
    return np.column_stack([-2 * queries, norms, np.ones_like(norms)]) @ table.T


class Forward(NamedTuple):
    """Some queries' attention, as ``(kernel + sink / Σ w) * w / mass``."""

    distances: Array
    kernel: Array
    mass: Array
    means: Array
    """Of the values, under that attention."""


class Attention:
    def __init__(
        self,
        keys: Array,
        weights: Array,
        values: Array,
        log_sink: float,
        smoothing: float = SMOOTHING,
    ) -> None:
        self._table, self._smoothing = with_norms(keys), smoothing
        self._sink = float(np.exp(log_sink))
        columns = np.column_stack([np.ones(len(keys)), values]) * weights[:, None]
        self._columns = columns.astype(keys.dtype)
        self._overall = (columns.sum(axis=0) / weights.sum()).astype(keys.dtype)

    def forward(
        self, queries: Array, left_out: Exclusion | None, chosen: Index | None = None
    ) -> Forward:
        """Attend. ``chosen`` numbers the keys, if they are some of ``left_out``'s."""
        squares = squared_distances(queries, self._table, self._smoothing**2)
        # Capped before exp(-d) is denormal, which is slow.
        farthest = 50.0 if squares.dtype == np.float32 else 400.0
        squares.clip(self._smoothing**2, farthest**2, out=squares)
        distances = np.sqrt(squares, out=squares)
        kernel = np.negative(distances)
        np.exp(kernel, out=kernel)
        if left_out:
            every = slice(0, len(self._table))
            left_out.cells(every if chosen is None else chosen).thin(kernel)
        totals = kernel @ self._columns + self._sink * self._overall
        return Forward(distances, kernel, totals[:, :1], totals[:, 1:] / totals[:, :1])

    def backward(
        self, queries: Array, forward: Forward, by_means: Array
    ) -> tuple[Array, Array, float]:
        """Turn derivatives by the means into those by queries, keys and the log sink.

        With the values v, their mean f, and g = dE/df:

            dE/dd_qi = -a_qi g_q · (v_i - f_q),     dd_qi/de(q) = (e(q) - e(x_i)) / d_qi
        """
        keys, g = self._table[:, :-2], by_means.astype(queries.dtype) / forward.mass
        left = np.column_stack([(g * forward.means).sum(axis=1), -g])
        slopes = left @ self._columns.T
        slopes *= forward.kernel
        slopes /= forward.distances
        return (
            slopes.sum(axis=1)[:, None] * queries - slopes @ keys,
            slopes.sum(axis=0)[:, None] * keys - slopes.T @ queries,
            -self._sink * float((left @ self._overall).sum()),
        )

    def means(
        self, queries: Array, left_out: Exclusion | None, workers: Workers
    ) -> Array:
        """Return the values' means for any number of queries, in bounded memory."""

        def block(rows: slice) -> Array:
            return self.forward(queries[rows], left_out and left_out.take(rows)).means

        size = max(2**17 // len(self._table), 16)
        return np.concatenate(workers.map(block, even_slices(len(queries), size)))

    def weights(self, queries: Array) -> Array:
        forward, w = self.forward(queries, None), self._columns[:, 0]
        return (forward.kernel + self._sink / w.sum()) * w / forward.mass
