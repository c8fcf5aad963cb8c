"""Predicting one column of a table from the others."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from .._selection.search import Hyperparameters
from .._smoothers.mean import Attention, Smoother
from .._utils.arrays import Array, Bandwidth
from .._utils.threads import Workers
from .._weights.keys import Queries
from .training import Settings, Training

# A category's bandwidths are learned on its commonest levels only, since each level
# is one more column in every sum.
_LEVELS_SCORED = 20


class ColumnImputer:
    """The rows in which a column is observed, with that column as their value."""

    def __init__(self, X: Array, column: int, settings: Settings) -> None:
        self.column, self.settings = column, settings
        rows = X[~np.isnan(X[:, column])]
        self.points, self.cells = self._without_column(rows), rows[:, column]
        self.is_category = column in settings.categorical
        self.turn = 2 * np.pi / settings.periods.get(column, np.inf)

    def _without_column(self, X: Array) -> Array:
        """Make the column constant, which keeps every other feature in its place."""
        X = X.copy()
        X[:, self.column] = 0.0
        return X

    def _training(self, values: Array) -> Training:
        return Training(self.points, values, np.ones(len(values)), self.settings)

    def _values(self) -> Array:
        cells = self.cells[:, None]
        if self.turn:
            return np.hstack([np.cos(self.turn * cells), np.sin(self.turn * cells)])
        return cells

    def choose(self, bandwidth: object, workers: Workers) -> Bandwidth:
        values = self._values()
        if self.is_category:
            codes, counts = np.unique(self.cells, return_counts=True)
            common = codes[np.argsort(-counts, kind="stable")[:_LEVELS_SCORED]]
            values = (values == common).astype(float)
        return self._training(values).choose(bandwidth, 0.0, workers).bandwidth

    def fill(self, rows: Array, bandwidth: Bandwidth, workers: Workers) -> Array:
        """Return the weighted mean, a cycle's mean direction or a category's mode."""
        smoother = self._training(self._values()).smoother(Hyperparameters(bandwidth))
        queries = Queries(self._without_column(rows))
        if self.is_category:
            return smoother.per_query(queries, _mode, (), workers)
        means = smoother.predict(queries, workers)
        if self.turn:
            # EngineResult in the turn that the training cells are in, such as -180 to
            # 180.
            low, period = min(self.cells.min(), 0.0), 2 * np.pi / self.turn
            return (
                np.arctan2(means[:, 1], means[:, 0]) / self.turn - low
            ) % period + low
        return means[:, 0]


def _mode(smoother: Smoother, attention: Attention) -> Array:
    codes = smoother.keys.values[attention.keys, 0].astype(np.intp)
    indicators = sparse.csr_matrix(
        (np.ones(len(codes)), (codes, np.arange(len(codes))))
    )
    return (indicators @ attention.weights.T).argmax(axis=0)
