"""One head's attention, from the embeddings e of queries and keys.

    a_qi ∝ w_i (exp(-d_qi) + sink / Σ w),        d_qi = √(|e(q) - e(x_i)|² + δ²)

The sink is attention that is spread over all the rows, whose residuals average 0. So
where no key is near, the answer falls back to the trend.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._engines.brute import Brute
from .._metrics.minkowski import Minkowski
from .._utils.arrays import Array, Index, Scratch
from .._utils.sums import Tile
from .._weights.kernel_records import KERNELS
from .._weights.keys import Keys, Queries
from .._weights.window import Window

SMOOTHING = 0.7
"""δ. It rounds off the kink at distance 0, so a matrix product gives d accurately."""

LEAST_LOG_SINK = -30.0
"""Beside a sink of at least this, float32's cap on the distance changes nothing."""


class Head(NamedTuple):
    matrix: Array
    """W, which maps the basis to the embedding."""
    log_sink: float


def with_norms(keys: Array) -> Array:
    """Append what lets one matrix product give squared distances to these keys."""
    return np.column_stack(
        [keys, np.ones(len(keys), keys.dtype), (keys**2).sum(axis=1)]
    )


def distances(queries: Array, table: Array, out: Array | None = None) -> Array:
    """Return d to a table ``with_norms``, capped before exp(-d) is denormal."""
    norms = (queries**2).sum(axis=1) + SMOOTHING**2
    left = np.column_stack([-2 * queries, norms, np.ones_like(norms)])
    squares = np.matmul(left, table.T, out=out)
    farthest = 50.0 if squares.dtype == np.float32 else 400.0
    return np.sqrt(squares.clip(SMOOTHING**2, farthest**2, out=squares), out=squares)


class HeadEngine(Brute):
    """The tiled sums under ``exp(-d)``. Keys and queries are embedded already."""

    def __init__(self, keys: Keys) -> None:
        # Only the table is kept, since the embeddings are most of a model's memory.
        self._table, self._scratch = with_norms(keys.points), Scratch()
        window = Window(Minkowski(), KERNELS["exponential"], 1.0)
        super().__init__(replace(keys, points=self._table[:, :-2]), window)

    def weigher(self, queries: Queries) -> Callable[[Index], Tile]:
        def weigh(chosen: Index) -> Tile:
            table = self._table[chosen]
            d = distances(
                queries.points, table, self._scratch.matrix(len(queries), len(table))
            )
            weights = np.exp(np.negative(d, out=d), out=d)
            if left_out := queries.left_out(chosen):
                left_out.thin(weights)
            return Tile(0.0, weights)

        return weigh
