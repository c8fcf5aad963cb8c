"""What every model that holds its rows can tell from its estimates and its weights."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from .._utils.arrays import Array, Bandwidth, even_slices
from .._utils.threads import Workers
from .._utils.validation import check_fits_in_memory
from .._weights.keys import Queries
from .protocol import Diagnostics, FittedModel
from .scoring import Scores, score_estimates
from .support import Support
from .training import Training

_PERMUTED = 2e7
"""The pairs that one feature's importance may weigh, which sets its sample."""


_SUMMARISED = 4e7
"""The pairs that a summary may weigh. It covers every row of a table up to 6,000."""


class RowsModel(FittedModel):
    """Results are in the order of the caller's rows and features."""

    bandwidth: Bandwidth | None = None
    """The widths, if one window gives all the weights."""
    cv_scores: Scores | None = None
    """The scores of refits on folds, once they are known."""

    def __init__(self, training: Training, ignored: Array) -> None:
        self._n_features = training.n_features
        self._importances: Array | None = None
        self.training, self._used = training.without(ignored)

    @abstractmethod
    def estimate(self, queries: Queries, workers: Workers) -> Array:
        """Return the estimates, of shape (queries, value columns)."""

    @abstractmethod
    def key_weights(self, queries: Queries, workers: Workers) -> Array:
        """Return the (queries, keys) weights."""

    def answering(self) -> RowsModel:
        """Return this model, or one like it that leaves no empty window unanswered."""
        return self

    def queries(self, X: Any) -> Queries:
        whole = len(self._used) == self._n_features
        return Queries(X if whole else X.take(self._used, axis=1))

    def predict(self, X: Any, workers: Workers) -> Array:
        return self.estimate(self.queries(X), workers)

    def _key_weight_blocks(
        self, queries: Queries, workers: Workers
    ) -> Iterator[tuple[slice, Array]]:
        for rows in even_slices(len(queries), 2**21 // len(self.training.weights)):
            yield rows, self.key_weights(queries.take(rows), workers.quiet())

    def _on_rows(self, key_weights: Array) -> Array:
        return key_weights[:, self.training.key_of_row] * self.training.share_of_key

    def attention_weights(self, X: Any, workers: Workers) -> Array:
        shape = X.shape[0], len(self.training.weights)
        check_fits_in_memory(
            "attention_weights",
            shape,
            1,
            "Ask for a few queries at a time, or use top_rows.",
        )
        result = np.empty(shape)
        for rows, weights in self._key_weight_blocks(self.queries(X), workers):
            result[rows] = self._on_rows(weights)
        return result

    def top_rows(self, X: Any, n_rows: int, workers: Workers) -> tuple[Array, Array]:
        if n_rows > len(self.training.weights):
            raise ValueError(
                f"n_rows={n_rows} must be at most the "
                f"{len(self.training.weights)} training rows."
            )
        top = np.empty((X.shape[0], n_rows))
        indices = np.empty((X.shape[0], n_rows), dtype=np.intp)
        for rows, weights in self._key_weight_blocks(self.queries(X), workers):
            weights = self._on_rows(weights)
            best = np.sort(np.argpartition(-np.abs(weights), n_rows - 1)[:, :n_rows])
            order = np.argsort(
                -np.abs(np.take_along_axis(weights, best, 1)), kind="stable"
            )
            indices[rows] = np.take_along_axis(best, order, 1)
            top[rows] = np.take_along_axis(weights, indices[rows], 1)
        return top, indices

    @cached_property
    def _support(self) -> Support:
        return Support(self.training, self.bandwidth)

    def support(self, X: Any, workers: Workers) -> Array:
        return self._support(self.queries(X), workers)

    def diagnostics(self, workers: Workers) -> Diagnostics:
        if (model := self.answering()) is not self:
            return model.diagnostics(workers)
        training, metric = self.training, self.training.metric
        n_rows = training.keys.n_rows
        if n_rows < 2:
            raise ValueError("summary needs at least two training rows with weight.")
        rows = training.some_rows(max(int(_SUMMARISED // n_rows), 1000))
        points = metric.as_queries(training.points[rows])
        weights = training.weights[rows]
        estimates = self.estimate(
            Queries(points, training.row_exclusion().take(rows)), workers
        )
        scores = score_estimates(
            estimates, self.targets[rows], weights, training.settings.classes
        )
        own, squares = np.empty((2, len(rows)))
        for some, a in self._key_weight_blocks(Queries(points), workers):
            own[some] = a[np.arange(len(a)), training.key_of_row[rows[some]]]
            squares[some] = a**2 @ training.squared_shares
        trace = float(n_rows * np.mean(own * training.share_of_key[rows]))
        has_features = metric.has_slopes or not metric.is_distance
        return Diagnostics(
            scores,
            None if self.bandwidth is None else trace,
            float(np.median(1 / squares)),
            self.importances(workers) if has_features else None,
            n_rows,
            len(rows),
        )

    @property
    def targets(self) -> Array:
        """Each row's values, or the number of its class."""
        values = self.training.values
        return values.argmax(axis=1) if self.training.settings.classes else values

    def loo_predict(self, workers: Workers) -> Array:
        training = self.training
        if training.keys.n_rows < 2:
            raise ValueError(
                "loo_predict needs at least two training rows with weight."
            )
        points = training.metric.as_queries(training.points)
        queries = Queries(points, training.row_exclusion())
        used = training.key_of_row >= 0
        if used.all() or training.groups is not None:
            return self.estimate(queries, workers)
        estimates = self.estimate(queries.take(used), workers)
        result = np.empty((len(used), estimates.shape[1]))
        result[used] = estimates
        result[~used] = self.estimate(Queries(points[~used]), workers)
        return result

    def importances(self, workers: Workers) -> Array:
        """Return each feature's share of the rise in leave-one-out error.

        The rise is that from shuffling the feature among the held-out rows, which is
        Breiman's (2001) permutation importance.
        """
        if self._importances is None:
            self._importances = self._permutation_importances(workers)
        return self._importances

    def _permutation_importances(self, workers: Workers) -> Array:
        training = self.training
        n_rows = int(np.clip(_PERMUTED // len(training.keys), 200, 1000))
        rows = np.resize(training.some_rows(n_rows), n_rows)
        points, exclusion = training.points[rows], training.row_exclusion().take(rows)
        order = np.random.default_rng(0).permutation(n_rows)

        def error(points: Array) -> float:
            misses = self._misses(
                rows, self.estimate(Queries(points, exclusion), workers.quiet())
            )
            return float(np.average(misses, weights=training.weights[rows]))

        before, rises = error(points), np.zeros(self._n_features)
        for i, j in enumerate(self._used):
            shuffled = points.copy()
            shuffled[:, i] = points[order, i]
            rises[j] = max(error(shuffled) - before, 0.0)
        return (
            rises / rises.sum() if rises.any() else np.full(len(rises), 1 / len(rises))
        )

    def _misses(self, rows: Array, estimates: Array) -> Array:
        """Return the rows' squared errors, in units of the targets' variance."""
        training = self.training
        return (
            ((estimates - training.values[rows]) * training.validation.y_scale) ** 2
        ).sum(axis=1)
