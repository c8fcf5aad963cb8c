"""A smoother seen from the caller's training rows, in the caller's order."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._ground.arrays import Array
from .._ground.keys import Queries
from .._ground.threads import Workers
from .smoother import Attention, Smoother


@dataclass(frozen=True, eq=False)
class Rows:
    smoother: Smoother
    points: Array
    weights: Array
    key_of_row: Array
    """The key that each row was merged into, or -1 for a row without weight."""

    @cached_property
    def share_of_key(self) -> Array:
        """Each row's share of its key's weight."""
        return self.weights / self.smoother.keys.weights[self.key_of_row]

    def attention_weights(self, X: Any, workers: Workers) -> Array:
        def spread_over_rows(smoother: Smoother, attention: Attention) -> Array:
            weights = np.zeros((len(attention.queries), len(smoother.keys)))
            weights[:, attention.keys] = smoother.key_weights(attention)
            return weights[:, self.key_of_row] * self.share_of_key

        shape = self.weights.shape
        return self.smoother.rowwise(Queries(X), spread_over_rows, shape, workers)

    @cached_property
    def _squared_shares(self) -> Array:
        return np.bincount(self.key_of_row + 1, self.share_of_key**2)[1:]

    def weight_norms(
        self, smoother: Smoother, queries: Queries, workers: Workers
    ) -> Array:
        """Return the norm of each query's weights on the rows."""
        shares = self._squared_shares

        def norm(source: Smoother, attention: Attention) -> Array:
            return np.sqrt(source.key_weights(attention) ** 2 @ shares[attention.keys])

        return smoother.rowwise(queries, norm, (), workers)

    def loo_predict(self, workers: Workers) -> Array:
        smoother = self.smoother
        if smoother.keys.n_rows < 2:
            raise ValueError(
                "loo_predict needs at least two training rows with weight."
            )
        points = smoother.window.geometry.as_queries(self.points)
        queries = Queries(points, self.key_of_row, 1.0 - self.share_of_key)
        used = self.key_of_row >= 0
        if used.all():
            return smoother.predict(queries, workers)
        result = np.empty((len(used), smoother.keys.values.shape[1]))
        result[used] = smoother.predict(queries.take(used), workers)
        result[~used] = smoother.predict(Queries(points[~used]), workers)
        return result
