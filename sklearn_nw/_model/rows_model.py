"""What every model that holds its rows can tell from its estimates and its weights."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from .._utils.arrays import Array, Bandwidth, Index, even_slices
from .._utils.threads import Workers, serial_blas
from .._utils.validation import check_fits_in_memory
from .._weights.keys import Queries
from .intervals import Intervals
from .noise import Noise, Residuals
from .scoring import Scores
from .support import Support
from .training import Training


class RowsModel(ABC):
    """X is checked and coded already. Results follow the caller's rows and features."""

    bandwidth: Bandwidth | None = None
    """The widths, if one window gives all the weights."""
    cv_scores: Scores | None = None
    importances: tuple[Array, Array] | None = None
    """These two are kept here once they are known."""
    least: Any = -np.inf
    """No end of an interval is below this."""
    skewed = False
    """Whether an interval's two ends are calibrated apart."""

    def __init__(
        self, training: Training, ignored: Array, calibration: dict[str, Any] | None
    ) -> None:
        """``calibration`` is what the intervals have learned, as plain data."""
        self.n_features, self.calibration = training.n_features, calibration
        self.training, self.used = training.without(ignored)
        self._intervals: Intervals | None = None

    @abstractmethod
    def estimate(self, queries: Queries, workers: Workers) -> Array:
        """Return the estimates, of shape (queries, value columns)."""

    @abstractmethod
    def key_weights(self, queries: Queries, workers: Workers) -> Array:
        """Return the (queries, keys) weights."""

    @abstractmethod
    def place_in_noise(
        self, queries: Queries, workers: Workers
    ) -> tuple[Array, Array, Queries]:
        """Return the estimates, a factor on their noise, and queries for ``Noise``."""

    @abstractmethod
    def _calibrate(self, workers: Workers) -> dict[str, Any]:
        """Learn the noise from left-out rows."""

    @abstractmethod
    def noise(self, calibration: dict[str, Any]) -> Noise:
        """Build the noise that was learned."""

    def with_empty_window_fallback(self) -> RowsModel:
        """Return this model, or one like it that leaves no empty window unanswered."""
        return self

    def queries(self, X: Any) -> Queries:
        whole = len(self.used) == self.n_features
        return Queries(X if whole else X.take(self.used, axis=1))

    def predict(self, X: Any, workers: Workers) -> Array:
        return self.estimate(self.queries(X), workers)

    def key_weight_blocks(
        self, queries: Queries, workers: Workers
    ) -> Iterator[tuple[slice, Array]]:
        for rows in even_slices(len(queries), 2**21 // len(self.training.weights)):
            yield rows, self.key_weights(queries.take(rows), workers.quiet())

    def _on_rows(self, key_weights: Array) -> Array:
        return key_weights[:, self.training.key_of_row] * self.training.share_of_key

    def attention_weights(self, X: Any, workers: Workers) -> Array:
        shape = X.shape[0], len(self.training.weights)
        way_out = "Ask for a few queries at a time, or use top_rows."
        check_fits_in_memory("attention_weights", shape, 1, way_out)
        result = np.empty(shape)
        for rows, weights in self.key_weight_blocks(self.queries(X), workers):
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
        for rows, weights in self.key_weight_blocks(self.queries(X), workers):
            weights = self._on_rows(weights)
            best = np.sort(np.argpartition(-np.abs(weights), n_rows - 1)[:, :n_rows])
            sizes = np.abs(np.take_along_axis(weights, best, 1))
            order = np.argsort(-sizes, kind="stable")
            indices[rows] = np.take_along_axis(best, order, 1)
            top[rows] = np.take_along_axis(weights, indices[rows], 1)
        return top, indices

    @cached_property
    def _support(self) -> Support:
        return Support(self.training, self.bandwidth)

    def support(self, X: Any, workers: Workers) -> Array:
        return self._support(self.queries(X), workers)

    def intervals(self, workers: Workers) -> Intervals:
        """Return the source of intervals, calibrating it if this is the first call."""
        if self.calibration is None:
            with serial_blas():
                self.calibration = self._calibrate(workers)
        if self._intervals is None:
            self._intervals = Intervals(self, self.noise(self.calibration))
        return self._intervals

    def residuals(self, chosen: Index, estimates: Array) -> Residuals:
        """Take some validation keys, and their left-out estimates."""
        keys, _, exclusion = self.training.validation_keys
        keys, exclusion = keys.take(chosen), exclusion.among(chosen)
        grouped = self.training.groups is not None
        n_subjects = len(np.unique(exclusion.units)) if grouped else None
        keys = replace(keys, values=keys.values - estimates)
        return Residuals(keys, exclusion, n_subjects)

    @property
    def quantile_bounds(self) -> tuple[Any, Any]:
        return self.least, np.inf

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
        queries, used = training.row_queries(slice(None)), training.key_of_row >= 0
        if used.all() or training.groups is not None:
            return self.estimate(queries, workers)
        estimates = self.estimate(queries.take(used), workers)
        result = np.empty((len(used), estimates.shape[1]))
        result[used] = estimates
        result[~used] = self.estimate(Queries(queries.points[~used]), workers)
        return result
