"""Predicting one column of a table from the others."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from .._selection.search import Hyperparameters
from .._smoothers.mean import AttentionBlock, Smoother
from .._training.rows import Training
from .._training.settings import Settings
from .._utils.arrays import FEW_VALUES, Array, Bandwidth
from .._weights.keys import Queries
from .choosing import Request, choose
from .model import WindowFit, WindowModel

_LEADING = 0.25
"""The share of the relevance from which a feature may have masked the others."""

_MOST_SURROGATES = 3
"""The most leading features that are dropped in turn. Each takes a search."""


class ColumnImputer:
    """The rows in which a column is observed, with that column as their value."""

    def __init__(
        self, X: Array, column: int, settings: Settings, unused: tuple[int, ...] = ()
    ) -> None:
        self.X, self.column, self.settings, self.unused = X, column, settings, unused
        self.is_category = column in settings.categorical
        self.turn = 2 * np.pi / settings.periods.get(column, np.inf)
        self.cells = X[~np.isnan(X[:, column]), column]
        self._surrogate: tuple[ColumnImputer, Bandwidth] | None = None

    def _blanked(self, X: Array) -> Array:
        """Make the column constant, which keeps every other feature in its place."""
        X = X.copy()
        X[:, [self.column, *self.unused]] = 0.0
        return X

    def _training(self, values: Array) -> Training:
        points = self._blanked(self.X[~np.isnan(self.X[:, self.column])])
        return Training(points, values, np.ones(len(values)), self.settings)

    def _values(self) -> Array:
        """Return the observed cells; for a cycle, their cosines and sines."""
        cells = self.cells[:, None]
        if self.turn:
            return np.hstack([np.cos(self.turn * cells), np.sin(self.turn * cells)])
        return cells

    def choose(self, bandwidth: object) -> Bandwidth:
        """Return the widths with which the other features predict this column."""
        values = self._values()
        if self.is_category:
            codes, counts = np.unique(self.cells, return_counts=True)
            # Each level is one more column in every sum, so only common ones are
            # scored.
            common = codes[np.argsort(-counts, kind="stable")[:FEW_VALUES]]
            values = (values == common).astype(float)
        return choose(self._training(values), Request(bandwidth)).bandwidth

    def fill(self, rows: Array, bandwidth: Bandwidth, learned: bool) -> Array:
        """Return the column's estimate in each of these rows.

        Beside a feature that predicts it well, the search ignores the others. So rows
        that lack that feature too get surrogate widths, which are learned without it.
        """
        training, result = self._training(self._values()), np.empty(len(rows))
        lacking = np.zeros(len(rows), dtype=bool)
        if learned and len(self.unused) < _MOST_SURROGATES:
            relevance = training.spread / bandwidth
            leader = int(relevance.argmax())
            if relevance[leader] > _LEADING * relevance.sum():
                lacking = np.isnan(rows[:, leader])
        if lacking.any():
            if self._surrogate is None:
                other = ColumnImputer(
                    self.X, self.column, self.settings, (*self.unused, leader)
                )
                self._surrogate = other, other.choose("loo")
            other, widths = self._surrogate
            result[lacking] = other.fill(rows[lacking], widths, learned)
        if not lacking.all():
            model = WindowModel(training, WindowFit(Hyperparameters(bandwidth)))
            queries = model.queries(self._blanked(rows[~lacking]))
            result[~lacking] = self._estimate(model.smoother, queries)
        return result

    def _estimate(self, smoother: Smoother, queries: Queries) -> Array:
        """Return the mean, a cycle's mean direction or a category's mode."""
        if self.is_category:
            return smoother.per_query(queries, _mode, ())
        means = smoother.predict(queries)
        if self.turn:
            # Answer in the turn that the training cells are in, such as -180 to 180.
            low, period = min(self.cells.min(), 0.0), 2 * np.pi / self.turn
            direction = np.arctan2(means[:, 1], means[:, 0]) / self.turn
            return (direction - low) % period + low
        return means[:, 0]


def _mode(smoother: Smoother, attention: AttentionBlock) -> Array:
    """Return the level with the most attention, for each query."""
    codes = smoother.keys.values[attention.keys, 0].astype(np.intp)
    indicators = sparse.csr_matrix(
        (np.ones(len(codes)), (codes, np.arange(len(codes))))
    )
    return (indicators @ attention.weights.T).argmax(axis=0)
