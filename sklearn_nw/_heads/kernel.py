"""The one kernel of the heads and of their trends, on embedded points.

    k(q, x) = exp(δ - d),        d = √(|q - x|² + δ²)

The smoothing δ rounds off the kink at distance 0, so a matrix product gives d
accurately. For a large δ, k is a Gaussian with the variance δ.
"""

from __future__ import annotations

import numpy as np

from .._softmax.contract import weighted_sums
from .._softmax.scores import Mask, Scores
from .._utils.arrays import Array

_LEAST_LOG = -60.0
"""A lower log k counts as this, since ``exp`` is slow near float32's denormals."""


def with_norms(keys: Array) -> Array:
    """Return the keys' table: the rows (x, 1, |x|²)."""
    table = np.empty((len(keys), keys.shape[1] + 2), keys.dtype)
    table[:, :-2], table[:, -2], table[:, -1] = keys, 1, np.vecdot(keys, keys)
    return table


def for_products(queries: Array, smoothing: float) -> Array:
    """Return the rows (-2 q, |q|² + δ², 1), whose products with a table are d²."""
    left = np.empty((len(queries), queries.shape[1] + 2), queries.dtype)
    left[:, :-2], left[:, -1] = -2 * queries, 1
    left[:, -2] = np.vecdot(queries, queries) + smoothing**2
    return left


def distances(queries: Array, table: Array, smoothing: float = 0.0) -> Array:
    """Return d for all pairs, as (queries, keys)."""
    squares = for_products(queries, smoothing) @ table.T
    return np.sqrt(np.maximum(squares, smoothing**2, out=squares), out=squares)


def kernel_of(d: Array, smoothing: float) -> Array:
    """Return k for the smoothed distances d."""
    logs = smoothing - d
    return np.exp(np.maximum(logs, _LEAST_LOG, out=logs), out=logs)


def kernel_sums(
    queries: Array,
    table: Array,
    smoothing: float,
    columns: Array,
    hidden: Mask | None = None,
) -> tuple[Array, Array]:
    """Return ``k @ columns`` in bounded memory, and each query's highest log k."""
    if len(queries) < 8 and not hidden:  # tiles would cost more than they save
        d = distances(queries, table, smoothing)
        return kernel_of(d, smoothing) @ columns, smoothing - d.min(axis=1)
    left = for_products(queries, smoothing).astype(table.dtype, copy=False)
    sums = weighted_sums(Scores(left, table, hidden, smoothing), columns)
    highest = np.asarray(sums.log_scale) + smoothing
    return sums.totals * np.exp(highest)[:, None], highest
