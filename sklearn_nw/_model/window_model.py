"""The fitted model of one window."""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from .._selection.search import SUBSET, Hyperparameters, every_row_is_cheap
from .._selection.validation_set import ValidationSet
from .._selection.width_error import WidthError, scored_fallback
from .._smoothers.classes import class_shares
from .._smoothers.gradient import gradient
from .._smoothers.mean import Attention, Smoother
from .._smoothers.robust import reweighted, robustness_weights
from .._utils.arrays import Array
from .._utils.threads import Workers, serial_blas
from .._weights.keys import Queries
from .gaps import WithGaps
from .noise import Noise, calibrate
from .reliability import warn_if_dependent
from .rows_model import RowsModel
from .training import Training
from .uncertainty import Uncertainty


class WindowModel(RowsModel):
    refusal = "Only AttentionRegressor and AttentionClassifier have a trend and warps."
    labels: Array | None = None
    """Each row's class, where there are too many for a value column each."""

    def __init__(
        self,
        training: Training,
        choice: Hyperparameters,
        calibration: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(training, np.isinf(np.atleast_1d(choice.bandwidth)))
        self._categorical = training.settings.categorical
        if self.training is not training:
            choice = choice._replace(bandwidth=np.asarray(choice.bandwidth)[self._used])
        self.choice, self.smoother = choice, self.training.smoother(choice)
        if choice.robustness is not None:
            robustness = np.empty(len(self.training.keys))
            rows = self.training.weights > 0
            robustness[self.training.key_of_row[rows]] = choice.robustness[rows]
            self.smoother = reweighted(self.smoother, robustness)
        self.bandwidth, self.calibration = choice.bandwidth, calibration
        self._uncertainty: WithGaps | None = None

    def engine_name(self, X: Any) -> str:
        n_columns = 1 + self.smoother.keys.values.shape[1]
        return self.smoother.engines.choose(self.queries(X), n_columns).name

    def robustness_weights(self, n_steps: int, workers: Workers) -> Array:
        """Return a weight for each of the caller's rows; 0 for those without any."""
        # A given span is LOWESS, which stays exactly Cleveland's.
        is_lowess = self.smoother.window.span and not self.choice.span
        weights = robustness_weights(self.smoother, n_steps, not is_lowess, workers)
        return np.append(weights, 0.0)[self.training.key_of_row]

    def warn_if_dependent(self, labels: list[str], workers: Workers) -> None:
        training, robustness = self.training, self.choice.robustness
        if robustness is not None:
            training = training.with_weights(training.given_weights * (robustness > 0))
        with serial_blas():
            warn_if_dependent(
                training, self.choice, [labels[j] for j in self._used], workers
            )

    def estimate(self, queries: Queries, workers: Workers) -> Array:
        if self.labels is None:
            return self.smoother.predict(queries, workers)
        key_of_row = self.training.key_of_row
        labels = np.empty(len(self.smoother.keys), dtype=np.intp)
        labels[key_of_row[key_of_row >= 0]] = self.labels[key_of_row >= 0]
        return class_shares(
            self.smoother, labels, self.labels.max() + 1, queries, workers
        )

    def key_weights(self, queries: Queries, workers: Workers) -> Array:
        def on_all_keys(smoother: Smoother, attention: Attention) -> Array:
            weights = np.zeros((len(attention.queries), len(smoother.keys)))
            weights[:, attention.keys] = smoother.key_weights(attention)
            return weights

        return self.smoother.per_query(
            queries, on_all_keys, (len(self.smoother.keys),), workers
        )

    def _misses(self, rows: Array, estimates: Array) -> Array:
        if self.labels is None:
            return super()._misses(rows, estimates)
        estimates[np.arange(len(rows)), self.labels[rows]] -= 1
        return (estimates**2).sum(axis=1)

    @property
    def targets(self) -> Array:
        return super().targets if self.labels is None else self.labels

    def answering(self) -> RowsModel:
        on_empty = scored_fallback(self.smoother.on_empty)
        if on_empty == self.smoother.on_empty:
            return self
        model = copy(self)
        model.smoother = replace(self.smoother, on_empty=on_empty)
        return model

    def gradient(self, X: Any, workers: Workers) -> Array:
        slopes = gradient(self.smoother, self.queries(X), workers)
        result = np.zeros((*slopes.shape[:2], self._n_features))
        result[..., self._used] = slopes
        result[..., self._categorical] = np.nan
        return result

    def _validation(self, validation: ValidationSet) -> ValidationSet:
        if every_row_is_cheap(validation, self.smoother.window):
            return validation
        return validation.holding_out(SUBSET)

    def error_curve(self, factors: Array, workers: Workers) -> Array:
        settings = self.training.settings
        error = WidthError(
            self._validation(self.training.search_validation),
            self.smoother.window,
            settings.on_empty,
            workers,
            settings.degree,
            self.choice.alpha,
        )
        return np.array([error(log) for log in np.log(factors)])

    def uncertainty(self, workers: Workers) -> WithGaps:
        if self._uncertainty is None:
            if self.calibration is None:
                with serial_blas():
                    self.calibration = calibrate(
                        self.training,
                        self.smoother,
                        self._validation(self.training.validation),
                        workers,
                    )
            noise = Noise(
                self.smoother.window, self.smoother.free_algorithm, **self.calibration
            )
            inner = Uncertainty(
                self.training,
                self.smoother,
                noise,
                self.queries,
                self.choice.correlation,
            )
            self._uncertainty = WithGaps(self, inner)
        return self._uncertainty
