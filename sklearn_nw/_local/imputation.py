"""Predicting one column of a table from the others."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from .._selection.search import Hyperparameters
from .._smoothers.mean import Attention, Smoother
from .._training.rows import Training
from .._training.settings import Settings
from .._utils.arrays import Array, Bandwidth
from .._utils.threads import Workers
from .._weights.keys import Queries
from .choosing import Request, choose
from .model import WindowFit, WindowModel

# A category's bandwidths are learned on its commonest levels only, since each level
# is one more column in every sum.
_LEVELS_SCORED = 20

_LEADING = 0.25
"""The share of the relevance from which a feature can have crowded out others."""

_MOST_STAND_INS = 3
"""How many leading features in a row are replaced. Each takes one more search."""


class ColumnImputer:
    """The rows in which a column is observed, with that column as their value."""

    def __init__(
        self, X: Array, column: int, settings: Settings, unused: tuple[int, ...] = ()
    ) -> None:
        self.X, self.column, self.settings, self.unused = X, column, settings, unused
        self.is_category = column in settings.categorical
        self.turn = 2 * np.pi / settings.periods.get(column, np.inf)
        self.cells = X[~np.isnan(X[:, column]), column]
        self._stand_in: tuple[ColumnImputer, Bandwidth] | None = None

    def _blanked(self, X: Array) -> Array:
        """Make the column constant, which keeps every other feature in its place."""
        X = X.copy()
        X[:, [self.column, *self.unused]] = 0.0
        return X

    def _training(self, values: Array) -> Training:
        points = self._blanked(self.X[~np.isnan(self.X[:, self.column])])
        return Training(points, values, np.ones(len(values)), self.settings)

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
        return choose(self._training(values), Request(bandwidth), workers).bandwidth

    def fill(
        self, rows: Array, bandwidth: Bandwidth, learned: bool, workers: Workers
    ) -> Array:
        """Fill the column in these rows.

        Beside a feature that predicts it well, the others have learned to be ignored.
        So rows that lack that feature too get widths that were learned without it.
        """
        training, result = self._training(self._values()), np.empty(len(rows))
        lacking = np.zeros(len(rows), dtype=bool)
        if learned and len(self.unused) < _MOST_STAND_INS:
            relevance = training.spread / bandwidth
            leader = int(relevance.argmax())
            if relevance[leader] > _LEADING * relevance.sum():
                lacking = np.isnan(rows[:, leader])
        if lacking.any():
            if self._stand_in is None:
                other = ColumnImputer(
                    self.X, self.column, self.settings, (*self.unused, leader)
                )
                self._stand_in = other, other.choose("loo", workers)
            other, widths = self._stand_in
            result[lacking] = other.fill(rows[lacking], widths, learned, workers)
        if not lacking.all():
            model = WindowModel(training, WindowFit(Hyperparameters(bandwidth)))
            queries = model.queries(self._blanked(rows[~lacking]))
            result[~lacking] = self._estimate(model.smoother, queries, workers)
        return result

    def _estimate(
        self, smoother: Smoother, queries: Queries, workers: Workers
    ) -> Array:
        """Return the mean, a cycle's mean direction or a category's mode."""
        if self.is_category:
            return smoother.per_query(queries, _mode, (), workers)
        means = smoother.predict(queries, workers)
        if self.turn:
            # Answer in the turn that the training cells are in, such as -180 to 180.
            low, period = min(self.cells.min(), 0.0), 2 * np.pi / self.turn
            direction = np.arctan2(means[:, 1], means[:, 0]) / self.turn
            return (direction - low) % period + low
        return means[:, 0]


def _mode(smoother: Smoother, attention: Attention) -> Array:
    codes = smoother.keys.values[attention.keys, 0].astype(np.intp)
    indicators = sparse.csr_matrix(
        (np.ones(len(codes)), (codes, np.arange(len(codes))))
    )
    return (indicators @ attention.weights.T).argmax(axis=0)
