"""What every model that holds its rows can tell from its estimates and its weights."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._utils.arrays import Array, even_slices, sample
from .._utils.threads import Workers
from .._utils.validation import check_fits_in_memory
from .._weights.keys import Queries
from .protocol import FittedModel
from .training import Training

_PERMUTED = 2e7
"""The pairs that one feature's importance may weigh, which sets its sample."""


class RowsModel(FittedModel):
    """Results are in the order of the caller's rows and features."""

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

    def loo_predict(self, workers: Workers) -> Array:
        training = self.training
        if training.keys.n_rows < 2:
            raise ValueError(
                "loo_predict needs at least two training rows with weight."
            )
        points = training.metric.as_queries(training.points)
        queries, used = (
            Queries(points, training.row_exclusion()),
            training.key_of_row >= 0,
        )
        if used.all() or training.groups is not None:
            return self.estimate(queries, workers)
        estimates = self.estimate(queries.take(used), workers)
        result = np.empty((len(used), estimates.shape[1]))
        result[used], result[~used] = (
            estimates,
            self.estimate(Queries(points[~used]), workers),
        )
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
        rows = np.flatnonzero(training.weights)
        # Sorting by key makes the sample independent of the rows' order.
        rows = rows[np.argsort(training.key_of_row[rows], kind="stable")]
        rows = np.resize(rows[sample(len(rows), n_rows)], n_rows)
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
