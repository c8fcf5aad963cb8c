"""Learning one head, by Adam (Kingma and Ba, 2015) on its leave-one-out error."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._selection.validation_set import ValidationSet
from .._utils.arrays import Array, Index, even_slices
from .embedding import Embedding
from .head import LEAST_LOG_SINK, Head, distances, with_norms

_QUERIES, SAMPLED_KEYS = 200, 1500
"""The rows in one step. More steps on fewer rows learn more in the same time."""


class Residuals(NamedTuple):
    """Rows of the basis, with what the trend leaves for a head to predict."""

    columns: Array
    values: Array
    """``weight × (1, residuals)`` for each key."""
    validation: ValidationSet
    """Its targets are the residuals of a trend that has not seen the row."""


def error_and_slopes(
    rest: Residuals,
    head: Head,
    rows: Array,
    keys: Index,
    scratch: Array,
) -> tuple[float, Array, float]:
    """Return some rows' error from some keys, and its derivatives by W and the sink.

    With the residuals r, their estimate f = a r, g = dE/df, and the attention a of
    shape (rows, keys):

        dE/dd_qi = -a_qi g_q · (r_i - f_q),        dd_qi/de(q) = (e(q) - e(x_i)) / d_qi
    """
    validation = rest.validation
    query_columns = rest.columns[rows]
    key_columns = rest.columns[keys]
    queries = query_columns @ head.matrix
    embedded = key_columns @ head.matrix
    values = rest.values[keys]
    d, weights, slopes = scratch
    distances(queries, with_norms(embedded), d)
    np.exp(np.negative(d, out=weights), out=weights)
    validation.exclusion.take(rows).cells(keys).thin(weights)
    totals = weights @ values
    sink = np.exp(head.log_sink, dtype=totals.dtype)
    mass = totals[:, :1] + sink
    fitted = totals[:, 1:] / mass
    g = validation.residual_gradient(fitted, rows).astype(totals.dtype) / mass
    along = (g * fitted).sum(axis=1)
    np.matmul(np.column_stack([along, -g]), values.T, out=slopes)
    slopes *= weights
    slopes /= d
    by_queries = slopes.sum(axis=1)[:, None] * queries - slopes @ embedded
    by_keys = slopes.sum(axis=0)[:, None] * embedded - slopes.T @ queries
    by_matrix = query_columns.T @ by_queries + key_columns.T @ by_keys
    return validation.error(fitted, rows), by_matrix, -float(sink * along.sum())


def learn_head(
    rest: Residuals, embedding: Embedding, n_steps: int, rng: np.random.Generator
) -> Head:
    """Minimise the logarithm of the error, plus the pull to the start."""
    n_rows, parameters = len(rest.columns), embedding.start.copy()
    n_queries, n_keys = min(n_rows, _QUERIES), min(n_rows, SAMPLED_KEYS)
    scratch = np.empty((3, n_queries, n_keys), parameters.dtype)
    mean = np.zeros_like(parameters)
    square = np.zeros_like(parameters)
    usual_error = 0.0
    keys: Index = slice(0, n_rows)
    for step in range(1, n_steps + 1):
        rows = rng.choice(n_rows, n_queries, replace=False)
        if n_keys < n_rows:
            keys = np.sort(rng.choice(n_rows, n_keys, replace=False))
        head = embedding.head(parameters)
        error, by_matrix, by_sink = error_and_slopes(rest, head, rows, keys, scratch)
        usual_error += (error - usual_error) * max(1 / step, 0.2)
        gradient = embedding.chain(parameters, head.matrix, by_matrix, by_sink) / (
            usual_error + 1e-9
        )
        gradient += 2 / n_rows * embedding.pull * (parameters - embedding.start)
        # With so few steps, both of Adam's memories are shorter than usual.
        mean += 0.2 * (gradient - mean)
        square += 0.02 * (gradient**2 - square)
        direction = mean / (1 - 0.8**step) / (np.sqrt(square / (1 - 0.98**step)) + 1e-6)
        parameters -= (
            embedding.rates * min(1.0, 2 * (1 - (step - 1) / n_steps)) * direction
        )
    return embedding.head(parameters)


def rescaled(
    head: Head, embedded: Array, values: Array, validation: ValidationSet
) -> Head:
    """Set the width and the sink again, with all the rows as keys and not a sample."""
    n_keys, table = len(embedded), with_norms(embedded)
    few = validation.holding_out(int(np.clip(1.5e7 // n_keys, 300, 1500)))
    rows = np.arange(n_keys)[few.held_out]
    factors = np.exp(0.2 * np.arange(-1, 5, dtype=np.float32))
    sums = np.empty((len(factors), len(rows), values.shape[1]))
    for some in even_slices(len(rows), max(2**18 // n_keys, 8)):
        d = distances(embedded[rows[some]], table)
        left_out = few.exclusion.take(rows[some]).cells(slice(0, n_keys))
        weights = np.empty_like(d)
        for factor, totals in zip(factors, sums):
            np.multiply(d, -factor, out=weights)
            left_out.thin(np.exp(weights.clip(-60.0, 0.0, out=weights), out=weights))
            totals[some] = weights @ values
    _, factor, log_sink = min(
        (
            few.error(totals[:, 1:] / (totals[:, :1] + np.exp(log_sink))),
            factor,
            log_sink,
        )
        for factor, totals in zip(factors, sums)
        for log_sink in (head.log_sink + np.arange(-8.0, 3)).clip(LEAST_LOG_SINK)
    )
    return Head(head.matrix * factor, float(log_sink))
