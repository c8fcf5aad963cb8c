"""One head's attention, on embedded queries and keys.

    a_qi ∝ w_i (k(q, x_i) + sink / Σ w)

The sink is attention that is spread over all the rows, whose residuals average 0. So
where no key is near, the answer falls back to the trend.
"""

from __future__ import annotations

import numpy as np

from .._softmax.tiled import GROUP_ROWS
from .._utils.arrays import CACHE_CELLS, Array
from .._weights.exclusion import Exclusion
from .kernel import distances, kernel_of, kernel_sums

_FARTHEST = 400.0
"""The distance of a query that has no key left."""


def summed_columns(weights: Array, values: Array) -> Array:
    """Return ``w (1, values)``, whose sums are a mean's denominator and numerators."""
    return np.column_stack([np.ones(len(values)), values]) * weights[:, None]


class HeadAttention:
    """The attention of one head over all its keys."""

    def __init__(
        self, table: Array, columns: Array, log_sink: float, smoothing: float
    ) -> None:
        """Hold the embedded keys ``with_norms``, and their ``summed_columns``."""
        self._table, self._columns, self._smoothing = table, columns, smoothing
        self._sink, totals = np.exp(log_sink), columns.sum(axis=0, dtype=float)
        self._sink_totals = self._sink * totals / totals[0]

    @property
    def block_size(self) -> int:
        """The number of queries to take at once. Threads take whole blocks."""
        return max(4 * CACHE_CELLS // len(self._table), GROUP_ROWS)

    def means(self, queries: Array, left_out: Exclusion | None) -> tuple[Array, Array]:
        """Return the values' means, and the distance to the nearest key."""
        totals, highest = self.totals(queries, left_out)
        totals = totals + self._sink_totals
        d = np.minimum(self._smoothing - highest, _FARTHEST)
        nearest = np.sqrt(np.maximum(d**2 - self._smoothing**2, 0))
        return totals[:, 1:] / totals[:, :1], nearest

    def weights(self, queries: Array) -> Array:
        """Return the (queries, keys) attention weights."""
        w = self._columns[:, 0]
        weights = (self._kernel(queries) + self._sink / w.sum()) * w
        return weights / weights.sum(axis=1, keepdims=True)

    def totals(self, queries: Array, left_out: Exclusion | None) -> tuple[Array, Array]:
        """Return the columns' sums under the kernel alone, and the highest log k."""
        hidden = left_out.cells(slice(0, len(self._table))) if left_out else None
        keys = self._table, self._smoothing, self._columns
        return kernel_sums(queries, *keys, hidden)

    def _kernel(self, queries: Array) -> Array:
        d = distances(queries, self._table, self._smoothing)
        return kernel_of(d, self._smoothing)
