"""Intervals for queries with gaps, which miss by more than whole rows do.

What a missing feature would have explained is noise to such a query. So for each
pattern of gaps, some training rows are given those gaps and predicted from the others.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from .._utils.arrays import Array, ratio
from .._utils.threads import Workers
from .._weights.keys import Queries
from .noise import weighted_quantiles

if TYPE_CHECKING:
    from .rows_model import RowsModel

_ROWS = 500
"""Enough to place a 90% interval's ends to about a percent."""

_MATTERS = 1.1
"""Gaps that raise the error by less than this factor keep the local noise model."""


class WithGaps:
    """Wraps a model's intervals, and replaces those of queries whose gaps matter."""

    def __init__(self, model: RowsModel, inner: Any) -> None:
        self.model, self.inner = model, inner
        self._known: dict[bytes, Array] = {}

    @cached_property
    def _rows(self) -> tuple[Array, Queries, Array]:
        training = self.model.training
        rows = training.some_rows(_ROWS)
        exclusion = training.row_exclusion().take(rows)
        weights = np.minimum(
            training.weights[rows], 10 * np.median(training.weights[rows])
        )
        if training.groups is None:  # copies leave together
            _, _, by_key = training.validation_keys
            exclusion = by_key.take(training.key_of_row[rows])
        return training.values[rows], Queries(training.points[rows], exclusion), weights

    def _residuals(self, gaps: Array, workers: Workers) -> Array:
        if gaps.tobytes() not in self._known:
            values, queries, _ = self._rows
            masked = replace(queries, points=np.where(gaps, np.nan, queries.points))
            self._known[gaps.tobytes()] = values - self.model.answering().estimate(
                masked, workers.quiet()
            )
        return self._known[gaps.tobytes()]

    def _patterns(
        self, X: Any, workers: Workers
    ) -> Iterator[tuple[Array, Array, Array]]:
        """Yield each pattern that matters: its queries, residuals and growth."""
        if not self.model.training.metric.per_feature:
            return
        gaps = np.isnan(self.model.queries(X).points)
        for pattern in np.unique(gaps[gaps.any(axis=1)], axis=0):
            residuals, usual = (
                self._residuals(g, workers) for g in (pattern, pattern & False)
            )
            sizes = [self._rows[2] @ np.abs(r) for r in (residuals, usual)]
            growth = ratio(*sizes).clip(1.0)
            if growth.max() > _MATTERS:
                yield np.flatnonzero((gaps == pattern).all(axis=1)), residuals, growth

    def _with_quantiles(
        self, result: Array, X: Any, levels: Array, workers: Workers
    ) -> Array:
        for rows, residuals, _ in self._patterns(X, workers):
            offsets = np.vstack(
                [
                    weighted_quantiles(r, self._rows[2][None], levels)
                    for r in residuals.T
                ]
            )
            result[rows] = self.model.predict(X[rows], workers)[:, :, None] + offsets
        return result

    def prediction_interval(self, X: Any, coverage: float, workers: Workers) -> Array:
        levels = np.array([1 - coverage, 1 + coverage]) / 2
        return self._with_quantiles(
            self.inner.prediction_interval(X, coverage, workers), X, levels, workers
        )

    def quantiles(self, X: Any, levels: Array, workers: Workers) -> Array:
        return self._with_quantiles(
            self.inner.quantiles(X, levels, workers), X, levels, workers
        )

    def standard_error(self, X: Any, workers: Workers) -> Array:
        result = self.inner.standard_error(X, workers)
        for rows, _, growth in self._patterns(X, workers):
            result[rows] *= growth
        return result

    def confidence_interval(self, X: Any, coverage: float, workers: Workers) -> Array:
        result = self.inner.confidence_interval(X, coverage, workers)
        for rows, _, growth in self._patterns(X, workers):
            middle = result[rows].mean(axis=-1, keepdims=True)
            result[rows] = middle + growth[:, None] * (result[rows] - middle)
        return result
