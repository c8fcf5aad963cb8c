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


def _roots(squares: Array, least: float) -> Array:
    """Take roots in place, capped before exp(-root) is denormal, which is slow."""
    farthest = 50.0 if squares.dtype == np.float32 else least + 400.0
    return np.sqrt(squares.clip(least**2, farthest**2, out=squares), out=squares)


def decay(squares: Array, least: float) -> Array:
    """Turn squares of at least ``least²`` into ``exp(-root)``, in place."""
    return np.exp(np.negative(_roots(squares, least), out=squares), out=squares)


def summed_columns(weights: Array, values: Array) -> Array:
    """Return ``w (1, values)``, whose sums are a mean's denominator and numerators."""
    return np.column_stack([np.ones(len(values)), values]) * weights[:, None]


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
        table: Array,
        columns: Array,
        log_sink: float,
        smoothing: float = SMOOTHING,
    ) -> None:
        """Take the embedded keys ``with_norms``, and their ``summed_columns``."""
        self._table, self._columns, self._smoothing = table, columns, smoothing
        self._sink, totals = float(np.exp(log_sink)), columns.sum(axis=0, dtype=float)
        self._overall = (totals / totals[0]).astype(columns.dtype)

    def forward(self, queries: Array, left_out: Exclusion, chosen: Index) -> Forward:
        """Attend, to learn. ``chosen`` numbers the keys among ``left_out``'s."""
        squares = squared_distances(queries, self._table, self._smoothing**2)
        distances = _roots(squares, self._smoothing)
        kernel = np.negative(distances)
        np.exp(kernel, out=kernel)
        left_out.cells(chosen).thin(kernel)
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
        return self.means_and_nearest(queries, left_out, workers)[0]

    def means_and_nearest(
        self, queries: Array, left_out: Exclusion | None, workers: Workers
    ) -> tuple[Array, Array]:
        """Return the values' means, and the distance to the nearest key.

        It serves any number of queries in bounded memory.
        """

        def block(rows: slice) -> tuple[Array, Array]:
            totals, top = self._totals(queries[rows], left_out and left_out.take(rows))
            totals += self._sink * self._overall
            return totals[:, 1:] / totals[:, :1], top

        blocks = even_slices(len(queries), self._block_size(left_out))
        means, top = map(np.concatenate, zip(*workers.map(block, blocks)))
        return means, self._unsmoothed(np.log(top.clip(1e-300)))

    def nearest(
        self, queries: Array, left_out: Exclusion | None, workers: Workers
    ) -> Array:
        """Return that distance alone, which needs no kernel."""

        def block(rows: slice) -> Array:
            squares = squared_distances(queries[rows], self._table, self._smoothing**2)
            if left_out:
                cells = left_out.take(rows).cells(slice(0, len(self._table)))
                cells.hide(squares, np.inf)
            return _roots(squares.min(axis=1), self._smoothing)

        blocks = even_slices(len(queries), 2**18 // len(self._table))
        return self._unsmoothed(np.concatenate(workers.map(block, blocks)))

    def _unsmoothed(self, distances: Array) -> Array:
        return np.sqrt((distances**2 - self._smoothing**2).clip(0))

    def weights(self, queries: Array) -> Array:
        w = self._columns[:, 0]
        weights = (self._kernel(queries) + self._sink / w.sum()) * w
        return weights / weights.sum(axis=1, keepdims=True)

    def _block_size(self, left_out: Exclusion | None) -> int:
        return max(2**17 // len(self._table), 64)

    def _kernel(self, queries: Array, keys: slice = slice(None)) -> Array:
        squares = squared_distances(queries, self._table[keys], self._smoothing**2)
        return decay(squares, self._smoothing)

    def _totals(
        self, queries: Array, left_out: Exclusion | None
    ) -> tuple[Array, Array]:
        """Return the columns' sums under the kernel, and the kernel's largest value."""
        totals = np.zeros((len(queries), self._columns.shape[1]), self._columns.dtype)
        top = np.zeros(len(queries))
        for keys in even_slices(len(self._table), 2**17 // len(queries)):  # in cache
            kernel = self._kernel(queries, keys)
            if left_out:
                left_out.cells(keys).thin(kernel)
            totals += kernel @ self._columns[keys]
            np.maximum(top, kernel.max(axis=1), out=top)
        return totals, top
