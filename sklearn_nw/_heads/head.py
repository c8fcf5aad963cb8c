"""Learning a head's attention on the additive trend's residuals.

Its embedding descends the leave-one-out error of the rows outside its fold. The fold
then chooses the step to stop at, the width and the sink.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from .._selection.losses import PseudoHuber
from .._utils.arrays import Array, sample
from .._utils.threads import Workers
from .attention import LEAST_LOG_SINK, Attention, summed_columns, with_norms
from .descent import adam
from .embedding import Embedding
from .sample import Sample

_QUERIES, _KEYS = 128, 1000
"""The least rows in one step. More steps on fewer rows learn more in the same time."""

_JUDGES, _STOPS = 600, 6
"""The most rows of the fold that choose, and the steps that they choose among."""

_OUTLYING = 2.0
"""In deviations of the residuals: from here on, a miss counts less than its square."""


@dataclass(frozen=True)
class HeadTrainingSet:
    rows: Sample
    columns: Array
    """The rows in the basis."""
    residuals: Array
    """From the additive trend. They are what the keys hold."""
    targets: Array
    """The residuals from a trend that has not seen the row."""
    held: Array
    """Which rows are in the head's fold."""
    workers: Workers = field(default_factory=Workers)

    @cached_property
    def _loss(self) -> PseudoHuber:
        deviation = float(np.sqrt(np.mean(self.targets[~self.held] ** 2)))
        # Class indicators have no outliers.
        return PseudoHuber(
            _OUTLYING * deviation + 1e-9 if self.targets.shape[1] == 1 else 1e2
        )

    @cached_property
    def _summed(self) -> Array:
        summed = summed_columns(self.rows.weights, self.residuals)
        return summed.astype(self.columns.dtype)

    def error(self, means: Array, rows: Array) -> float:
        losses = self._loss.value(means, self.targets[rows]).sum(axis=1)
        return float(np.average(losses, weights=self.rows.weights[rows]))

    def error_and_slopes(
        self, matrix: Array, log_sink: float, rows: Array, keys: Array
    ) -> tuple[float, Array, float]:
        """Return some rows' error from some keys, and its slopes by W and the sink."""
        weights = self.rows.weights
        query_columns, key_columns = self.columns[rows], self.columns[keys]
        queries = query_columns @ matrix
        table = with_norms(key_columns @ matrix)
        attention = Attention(table, self._summed[keys], log_sink)
        hidden = self.rows.exclusion.take(rows).cells(keys)
        means, backward = attention.forward(queries, hidden, self.workers)
        by_means = self._loss.slope(means, self.targets[rows])
        by_queries, by_keys, by_sink = backward(
            by_means * weights[rows, None] / weights[rows].sum()
        )
        by_matrix = query_columns.T @ by_queries + key_columns.T @ by_keys
        return self.error(means, rows), by_matrix, by_sink

    def held_out_error(self, head: tuple[Array, float]) -> float:
        """Return the fold's error, with every other row as a key."""
        rows = np.flatnonzero(self.held)
        rows, embedded = rows[sample(len(rows), _JUDGES)], self.columns @ head[0]
        attention = Attention(with_norms(embedded), self._summed, head[1])
        left_out = self.rows.exclusion.take(rows)
        return self.error(attention.means(embedded[rows], left_out, self.workers), rows)


def learn_attention(
    problem: HeadTrainingSet,
    embedding: Embedding,
    n_steps: int,
    rng: np.random.Generator,
) -> tuple[Array, float]:
    """Return W and the log sink."""
    own, errors = np.flatnonzero(~problem.held), []
    pull = 2 * embedding.pull / problem.rows.evidence[own].sum()

    # Among too small a share of the rows, a query has no close neighbour to learn from.
    n_keys = max(_KEYS, len(own) // 4)

    def gradient_at(parameters: Array) -> Array:
        """Return that of the error's logarithm, plus the pull to the start."""
        matrix, log_sink = embedding.head(parameters)
        rows, keys = (rng.permutation(own)[:size] for size in (_QUERIES, n_keys))
        error, by_matrix, by_sink = problem.error_and_slopes(
            matrix, log_sink, rows, np.sort(keys)
        )
        errors.append(error)
        gradient = embedding.chain(parameters, matrix, by_matrix, by_sink)
        usual_error = np.mean(errors[-8:]) + 1e-9
        return gradient / usual_error + pull * (parameters - embedding.start)

    steps = enumerate(adam(embedding.start, embedding.rates, gradient_at, n_steps), 1)
    every = max(n_steps // _STOPS, 1)
    stops = [embedding.head(p) for step, p in steps if (n_steps - step) % every == 0]
    if not problem.held.any():
        return stops[-1]
    matrix, log_sink = min(stops, key=problem.held_out_error)
    # With all the rows as keys, and not a batch, a narrower window can be better.
    trials = [(1, 0), (1, 2), (1.3, -1), (1.3, -3), (1.7, -3), (1.7, -6)]
    return min(
        ((matrix * f, max(log_sink + s, LEAST_LOG_SINK)) for f, s in trials),
        key=problem.held_out_error,
    )
