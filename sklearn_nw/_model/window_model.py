"""The fitted model of one window."""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from .._selection.search import Hyperparameters
from .._selection.validation_set import SUBSET, ValidationSet
from .._selection.width_error import scored_fallback
from .._smoothers.classes import class_shares
from .._smoothers.gradient import check_slopes, coefficient_shares, slopes
from .._smoothers.mean import Attention, Smoother
from .._smoothers.polynomial import LocalPolynomial
from .._smoothers.robust import outlier_limit, reweighted
from .._utils.arrays import Array
from .._utils.threads import Workers
from .._utils.validation import name_column, warn_unreliable
from .._weights.keys import Queries
from .covariance import Independent, covariance_of
from .less_biased import less_biased_fits
from .noise import Noise, Residuals, calibrate
from .rows_model import RowsModel
from .training import Training


class WindowModel(RowsModel):
    def __init__(
        self,
        training: Training,
        choice: Hyperparameters,
        labels: Array | None = None,
        calibration: dict[str, Any] | None = None,
    ) -> None:
        """``labels`` number the rows' classes, if too many for a column each."""
        super().__init__(training, choice.ignored, calibration)
        self.labels, self._categorical = labels, training.settings.categorical
        if self.training is not training:
            choice = choice._replace(bandwidth=np.asarray(choice.bandwidth)[self.used])
        self.choice, self.bandwidth = choice, choice.bandwidth
        self.smoother = self.training.smoother(choice)
        if choice.robustness is not None:
            self.smoother = reweighted(self.smoother, self._on_keys(choice.robustness))
        self._covariance: Independent | None = None
        self._less_biased: list[Smoother] = []

    @cached_property
    def least(self) -> Array:
        """If no training value of a target is negative, no end of its intervals is."""
        lowest = self.training.keys.values.min(axis=0)
        return np.where(lowest < 0, -np.inf, 0.0)[:, None]

    def _on_keys(self, by_row: Array) -> Array:
        """Return for each key what its rows share."""
        key_of_row = self.training.key_of_row
        by_key = np.empty(len(self.training.keys), by_row.dtype)
        by_key[key_of_row[key_of_row >= 0]] = by_row[key_of_row >= 0]
        return by_key

    def engine_name(self, X: Any) -> str:
        n_columns = 1 + self.smoother.keys.values.shape[1]
        return self.smoother.engines.choose(self.queries(X), n_columns).name

    def estimate(self, queries: Queries, workers: Workers) -> Array:
        return self.estimate_by(self.smoother, queries, workers)

    def estimate_by(self, fit: Smoother, queries: Queries, workers: Workers) -> Array:
        if self.labels is None:
            return fit.predict(queries, workers)
        labels, n_classes = self._on_keys(self.labels), self.labels.max() + 1
        return class_shares(fit, labels, n_classes, queries, workers)

    def key_weights(self, queries: Queries, workers: Workers) -> Array:
        def on_all_keys(smoother: Smoother, attention: Attention) -> Array:
            weights = np.zeros((len(attention.queries), len(smoother.keys)))
            weights[:, attention.keys] = smoother.key_weights(attention)
            return weights

        return self.smoother.per_query(
            queries, on_all_keys, (len(self.smoother.keys),), workers
        )

    @property
    def targets(self) -> Array:
        return super().targets if self.labels is None else self.labels

    def with_empty_window_fallback(self) -> WindowModel:
        on_empty = scored_fallback(self.smoother.on_empty)
        if on_empty == self.smoother.on_empty:
            return self
        model = copy(self)
        model.smoother = replace(self.smoother, on_empty=on_empty)
        return model

    def gradient(self, X: Any, names: list[str] | None, workers: Workers) -> Array:
        """Return the derivatives, of shape (queries, targets, features)."""
        smoother, queries = self.smoother, self.queries(X)
        known = check_slopes(smoother.window, queries)
        lost = self.kept_shares(queries, workers) == 0
        for j in np.flatnonzero(lost.any(axis=0)):
            warn_unreliable(
                f"At {lost[:, j].sum()} of {len(lost)} queries, the window cannot tell "
                f"the coefficient of {name_column(self.used[j], names)}: it hardly "
                "varies there, or only along with other features. return_std=True "
                "shows where. Widen the window, lower alpha, or drop the feature."
            )
        shape = len(smoother.y_offset), len(known)
        return self.by_feature(
            smoother.per_query(queries, slopes, shape, workers), known
        )

    def kept_shares(self, queries: Queries, workers: Workers) -> Array:
        """Return how much of each true coefficient its slope carries; else 1."""
        smoother = self.smoother
        if smoother.window.parametric is None or not isinstance(
            smoother, LocalPolynomial
        ):
            return np.ones(queries.points.shape)
        shares = coefficient_shares(smoother, queries, workers.quiet())
        return np.where(smoother.window.parametric > 0, shares, 1.0)

    def by_feature(self, slopes: Array, known: Array) -> Array:
        """Put the last axis in the caller's features, with NaN for no slope."""
        result = np.zeros((*slopes.shape[:2], self.n_features))
        result[..., self.used] = np.where(known, slopes, np.nan)
        result[..., self._categorical] = np.nan
        return result

    def covariance(self, workers: Workers) -> Independent:
        """Return the source of standard errors, learning it on the first call."""
        if self._covariance is None:
            self._covariance = covariance_of(self, workers)
        return self._covariance

    def less_biased(self, workers: Workers) -> list[Smoother]:
        """Return the fits that bands are centred on, finding them on the first call."""
        self._less_biased = self._less_biased or less_biased_fits(self, workers)
        return self._less_biased

    def _affordable(self, validation: ValidationSet) -> ValidationSet:
        cheap = validation.is_cheap(self.smoother.window)
        return validation if cheap else validation.holding_out(SUBSET)

    def error_curve(self, factors: Array, workers: Workers) -> Array:
        """Return the search's leave-one-out error at multiples of the bandwidth."""
        error = self.training.width_error(workers, self.choice.alpha)
        validation = self._affordable(error.validation)
        error = replace(error, validation=validation, window=self.smoother.window)
        return np.array([error(log) for log in np.log(factors)])

    def _calibrate(self, workers: Workers) -> dict[str, Any]:
        if self.training.validation.n_draws < 2:
            raise ValueError(
                "The noise cannot be estimated from one distinct training row."
            )
        chosen = self._affordable(self.training.validation).held_out
        model = self.with_empty_window_fallback()
        estimates = model.estimate(self.training.left_out(chosen), workers)
        return self.calibrate_on(self.residuals(chosen, estimates), workers)

    def calibrate_on(self, residuals: Residuals, workers: Workers) -> dict[str, Any]:
        training, window = self.training, self.smoother.window
        largest = np.array(np.inf)
        # Outliers keep their scores, so intervals cover them, but do not set the scale.
        if training.settings.robust_steps:
            largest = outlier_limit(residuals.keys.values, residuals.keys.weights)
        n_tuned = int(np.isfinite(window.bandwidth).sum())
        # Neighbours in a narrow window predict each other, so their residuals mirror.
        # The noise's window must reach past them, or each would vouch for the other.
        spread, plain = training.spread, window.metric.per_feature and not window.ranked
        least = np.minimum(3 * window.bandwidth, spread / 4) if plain else 0.0
        return calibrate(residuals, window, spread, n_tuned, workers, largest, least)

    def noise(self, calibration: dict[str, Any]) -> Noise:
        return Noise(self.smoother.window, self.smoother.free_algorithm, **calibration)

    def place_in_noise(
        self, queries: Queries, workers: Workers
    ) -> tuple[Array, Array, Queries]:
        if not self.training.settings.degree:
            return self.estimate(queries, workers), np.ones((len(queries), 1)), queries
        # A polynomial that extrapolates magnifies the noise.
        shares = self.training.squared_shares
        estimates, norms = self.smoother.predict_with_norms(queries, shares, workers)
        return estimates, np.maximum(norms, 1.0), queries

    @property
    def quantile_bounds(self) -> tuple[Any, Any]:
        if self.training.settings.degree:
            return super().quantile_bounds
        values = self.training.keys.values.T  # a weighted mean never leaves their range
        return values.min(axis=1, keepdims=True), values.max(axis=1, keepdims=True)
