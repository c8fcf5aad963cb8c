"""Learning a head's attention on the additive trend's residuals.

The embedding minimises the leave-one-out error of the rows outside the head's fold.
The fold then chooses the width and the sink.
"""

from __future__ import annotations

from itertools import product

import numpy as np

from .._selection.losses import PseudoHuber
from .._utils.arrays import ROUNDING, SMALL_SAMPLE, Array, sample
from .adam import adam
from .additive_trend import Additive
from .attention import summed_columns
from .embedding import LEAST_LOG_SINK, Embedding
from .kernel import distances, kernel_of, kernel_sums, with_norms
from .sample import Sample

SMOOTHING = 0.7
"""The kernel's δ."""

_QUERIES, _KEYS = 96, SMALL_SAMPLE
"""The least rows in one step. Many small steps learn more in the same time."""

_VALIDATION_ROWS = 600
"""The most rows of the fold that choose the width and the sink."""

_FACTORS, _SINK_SHIFTS = (0.3, 0.6, 1, 1.6), range(6, -7, -3)
"""The candidates: factors on the embedding, and terms on the log sink. A small table's
window ends too narrow, and one that was learned on batches too wide."""

_OUTLYING = 2.0
"""The scale of the pseudo-Huber loss, in standard deviations of the residuals."""


class AttentionError:
    """The error of attention on some rows, each of which does not see its own unit."""

    def __init__(
        self, rows: Sample, columns: Array, additive: Additive, held: Array
    ) -> None:
        """``columns`` are the rows in the basis, and ``held`` marks the head's fold."""
        self.rows, self.held, self._columns = rows, held, columns
        self._targets = additive.left_out_residuals.astype(columns.dtype)
        self._summed = summed_columns(rows.weights, additive.residuals)
        self._summed = self._summed.astype(columns.dtype)
        self._overall = self._summed.mean(axis=0)
        deviation = float(np.sqrt(np.mean(self._targets[~held] ** 2)))
        # Class indicators have no outliers.
        scale = _OUTLYING * deviation + ROUNDING if rows.values.shape[1] == 1 else 1e2
        self._loss = PseudoHuber(scale)

    def _mean_loss(self, means: Array, rows: Array) -> float:
        losses = self._loss.value(means.astype(float), self._targets[rows]).sum(axis=1)
        return self.rows.weights[rows] @ losses / self.rows.weights[rows].sum()

    def with_slopes(
        self, matrix: Array, log_sink: float, rows: Array, keys: Array
    ) -> tuple[float, Array, float]:
        """Return some rows' error E from some keys, and its slopes by W and log sink.

        With f the means, v the keys' values and g = dE/df:

            dE/d(w_i k_qi) = g_q · (v_i - f_q) / Σ_i w_i k_qi
            dk_qi/de(q) = -k_qi (e(q) - e(x_i)) / d_qi
        """
        query_columns, key_columns = self._columns[rows], self._columns[keys]
        queries, table = query_columns @ matrix, with_norms(key_columns @ matrix)
        d = distances(queries, table, SMOOTHING)
        k, summed = kernel_of(d, SMOOTHING), self._summed[keys]
        k[self.rows.units[rows, None] == self.rows.units[keys]] = 0
        sink = float(np.exp(log_sink)) * self._overall
        totals = k @ summed + sink
        means = totals[:, 1:] / totals[:, :1]

        weights = self._summed[rows, :1]
        g = self._loss.slope(means, self._targets[rows]) * weights / weights.sum()
        by_totals = np.column_stack([-np.vecdot(g, means), g]) / totals[:, :1]
        slopes = by_totals @ summed.T
        slopes *= k
        slopes /= d
        # The column of ones in a table gives the slopes' own sums.
        to_keys = slopes @ table[:, :-1]
        to_queries = slopes.T @ with_norms(queries)[:, :-1]
        by_queries = to_keys[:, :-1] - to_keys[:, -1:] * queries
        by_keys = to_queries[:, :-1] - to_queries[:, -1:] * table[:, :-2]
        by_matrix = query_columns.T @ by_queries + key_columns.T @ by_keys
        return self._mean_loss(means, rows), by_matrix, (by_totals @ sink).sum()

    def of_fold(self, matrix: Array, log_sinks: Array) -> list[float]:
        """Return the fold's error under each sink, with every other row as a key."""
        rows = np.flatnonzero(self.held)
        rows, embedded = (
            rows[sample(len(rows), _VALIDATION_ROWS)],
            self._columns @ matrix,
        )
        hidden = self.rows.exclusion.take(rows).cells(slice(0, len(embedded)))
        keys = with_norms(embedded), SMOOTHING, self._summed
        near = kernel_sums(embedded[rows], *keys, hidden)[0]
        totals = (near + sink * self._overall for sink in np.exp(log_sinks))
        return [self._mean_loss(total[:, 1:] / total[:, :1], rows) for total in totals]


def learn_attention(
    error: AttentionError, embedding: Embedding, n_steps: int, rng: np.random.Generator
) -> tuple[Array, float]:
    """Return W and the log sink, after ``n_steps`` of Adam on batches of rows."""
    training_rows, recent = np.flatnonzero(~error.held), []
    penalty = (
        2 * embedding.penalties / error.rows.effective_weights[training_rows].sum()
    )

    # Among too small a share of the rows, a query has no close neighbour to learn from.
    # A large table has finer detail to learn, which takes less noise in each step.
    sizes = max(_QUERIES, len(training_rows) // 90), max(_KEYS, len(training_rows) // 4)

    def gradient_at(parameters: Array) -> Array:
        """Return the gradient of the log error, plus that of the penalty."""
        matrix, log_sink = embedding.head(parameters)
        rows, keys = (rng.permutation(training_rows)[:size] for size in sizes)
        value, by_matrix, by_sink = error.with_slopes(matrix, log_sink, rows, keys)
        recent.append(value)
        gradient = embedding.chain(parameters, matrix, by_matrix, by_sink)
        recent_error = np.mean(recent[-8:]) + ROUNDING
        return gradient / recent_error + penalty * (parameters - embedding.start)

    last = adam(embedding.start, embedding.rates, gradient_at, n_steps)
    matrix, log_sink = embedding.head(last)
    if not error.held.any():
        return matrix, log_sink
    log_sinks = np.maximum(np.add(log_sink, _SINK_SHIFTS), LEAST_LOG_SINK)
    errors = [error.of_fold(factor * matrix, log_sinks) for factor in _FACTORS]
    factor, log_sink = list(product(_FACTORS, log_sinks))[np.argmin(errors)]
    return factor * matrix, float(log_sink)
