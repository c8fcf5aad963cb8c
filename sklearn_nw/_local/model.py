"""The fitted model of one window."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from .._selection.search import Hyperparameters
from .._selection.validation_set import SUBSET, ValidationSet
from .._selection.width_error import scored_fallback
from .._smoothers.classes import Statistic, class_shares, with_log_mass
from .._smoothers.gradient import check_slopes, coefficient_shares, slopes
from .._smoothers.mean import Attention, Smoother
from .._smoothers.polynomial import LocalPolynomial
from .._smoothers.robust import reweighted
from .._training.distances import Distances, radii
from .._training.draws import random_folds
from .._training.held_out import Fold, HeldOut, Scores, cross_fit
from .._training.model import Model, NoiseSpace, Outlook, cached
from .._training.origins import Dated, up_to
from .._training.remote import ByCluster, Ramp
from .._training.rows import Training
from .._utils.arrays import Array, Bandwidth, ratio
from .._utils.threads import Workers, serial_blas
from .._utils.validation import name_column, warn_unreliable
from .._weights.keys import Keys, Queries
from .choosing import Request, choose, searched
from .smoother import smoother_of, width_error
from .validation import CrossValidation

_WIDEST = 3.0
"""The most that a distance discounts a feature, beside the most relevant one. So a
query that is far out along a feature that hardly matters still counts as far."""


_FOLDS, _SCORED = 5, 5000
"""That many rows place a score to about 0.01, so further folds are not refitted."""


class RemoteWindow(NamedTuple):
    """What a classifier leans on, the further a query lies from the training rows."""

    choice: Hyperparameters
    """For the features that the classifier uses."""
    ramp: Ramp


@dataclass(frozen=True)
class WindowFit:
    choice: Hyperparameters
    request: Request | None = None
    """What ``fit`` was asked to learn, which cross-validation repeats."""
    units: Array | None = None
    """The window's ``parametric`` units. None takes them from the rows."""
    remote: RemoteWindow | None = None


class WindowModel(Model):
    def __init__(self, training: Training, fit: WindowFit) -> None:
        super().__init__(training, fit.choice.ignored)
        self.choice = choice = fit.choice.of_features(self.used)
        smoother = smoother_of(self.training, choice)
        if fit.units is not None:
            window = replace(smoother.window, parametric=fit.units)
            smoother = replace(smoother, window=window)
        if choice.robustness is not None:
            smoother = reweighted(smoother, self._on_keys(choice.robustness))
        self.smoother, self.noise_window = smoother, smoother.window.gaussian()
        self.fit = replace(fit, units=smoother.window.parametric)

    def _on_keys(self, by_row: Array) -> Array:
        """Return for each key what its rows share."""
        key_of_row = self.training.key_of_row
        by_key = np.empty(len(self.training.keys), by_row.dtype)
        by_key[key_of_row[key_of_row >= 0]] = by_row[key_of_row >= 0]
        return by_key

    def engine_name(self, X: Any) -> str:
        """Return the name of the engine that predicts at X."""
        if self._class_shares:
            return self.smoother.engines.choose(self.queries(X), pairwise=True).name
        return self.smoother.engine_for(self.queries(X)).name

    def estimate(self, queries: Queries, workers: Workers) -> Array:
        if self.choice.sink is None:
            return self.estimate_by(self.smoother, queries, workers)
        found = with_log_mass(self.smoother, queries, workers, self._class_shares)
        rates = self.base_rates
        even = (rates > 0) / np.count_nonzero(rates)
        own = self.choice.sink.mix(*found, rates, even)
        return self._leaning(own, WindowModel.estimate, queries, workers)

    @cached_property
    def _remote_model(self) -> WindowModel:
        assert self.fit.remote
        return WindowModel(self.training, WindowFit(self.fit.remote.choice))

    def _leaning(
        self, own: Array, answer: Callable, queries: Queries, workers: Workers
    ) -> Array:
        """Move a classifier's answers towards those of its remote window."""
        if not self.fit.remote or queries.exclusion:
            return own
        share = self.fit.remote.ramp.share(self.distances.of(queries, workers))
        if len(rows := np.flatnonzero(share)):
            other = answer(
                self._remote_model.answering_all, queries.take(rows), workers
            )
            own[rows] += share[rows] * (other - own[rows])
        return own

    def estimate_by(self, fit: Smoother, queries: Queries, workers: Workers) -> Array:
        """Return the plain formula under any smoother of these keys."""
        if self._class_shares is None:
            return fit.predict(queries, workers)
        shares, n_classes = self._class_shares
        return fit.per_query(queries, shares, (n_classes,), workers)

    @cached_property
    def _class_shares(self) -> tuple[Statistic, int] | None:
        labels = self.training.labels
        return (
            None
            if labels is None
            else class_shares(self._on_keys(labels), labels.max() + 1)
        )

    @cached_property
    def base_rates(self) -> Array:
        weights = self.training.weights
        return np.bincount(self.training.targets, weights) / weights.sum()

    def key_weights(self, queries: Queries, workers: Workers) -> Array:
        def on_all_keys(smoother: Smoother, attention: Attention) -> Array:
            weights = np.zeros((len(attention.queries), len(smoother.keys)))
            weights[:, attention.keys] = smoother.key_weights(attention)
            return weights

        keys, sink = self.smoother.keys, self.choice.sink
        if sink is None:
            return self.smoother.per_query(queries, on_all_keys, (len(keys),), workers)
        found = with_log_mass(self.smoother, queries, workers, (on_all_keys, len(keys)))
        overall, rates = keys.weights / keys.weights.sum(), self.base_rates
        of_class = overall / rates[self._on_keys(self.training.targets)]
        own = sink.mix(*found, overall, of_class / np.count_nonzero(rates))
        return self._leaning(own, WindowModel.key_weights, queries, workers)

    @property
    def answering_all(self) -> WindowModel:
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
        result = np.zeros((*slopes.shape[:2], self.given.n_features))
        result[..., self.used] = np.where(known, slopes, np.nan)
        result[..., self.given.settings.categorical] = np.nan
        return result

    def _affordable(self, validation: ValidationSet) -> ValidationSet:
        cheap = validation.is_cheap(self.smoother.window)
        return validation if cheap else validation.holding_out(SUBSET)

    def error_curve(self, factors: Array, workers: Workers) -> Array:
        """Return the search's leave-one-out error at multiples of the bandwidth."""
        error = width_error(self.training, workers, self.choice.alpha)
        validation = self._affordable(error.validation)
        error = replace(error, validation=validation, window=self.smoother.window)
        return np.array([error(log) for log in np.log(factors)])

    @property
    def distance_units(self) -> Bandwidth:
        units, widths = super().distance_units, self.choice.bandwidth
        if not self.training.metric.is_distance or np.isinf(widths).all():
            return units
        if not np.ndim(widths):
            return 1.0  # the features share a unit
        relevance = self.training.spread / widths
        return units / np.maximum(ratio(relevance, relevance.max()), 1 / _WIDEST)

    def refit(self, rows: Training, workers: Workers) -> WindowModel:
        """Repeat the whole fit on other rows."""
        assert self.fit.request
        return WindowModel(rows, WindowFit(choose(rows, self.fit.request, workers)))

    @cached
    def cv_scores(self, workers: Workers) -> Scores | None:
        """Leaving a row out of the sum is not enough once anything was tuned on it."""
        request, given = self.fit.request, replace(self.given)
        tuned = request and (request.learns or given.settings.robust_steps)
        if not (tuned and any(random_folds(given, _FOLDS, 1))):
            return None

        def predict(fold: Fold) -> Array:
            model = self.refit(fold.seen, workers.part(0.3)).answering_all
            return model.predict(given.X[fold.rows], workers.quiet())

        return cross_fit(given, random_folds(given, _FOLDS, _SCORED), predict).scores()

    @cached
    @serial_blas()
    def held_out(self, workers: Workers) -> HeldOut:
        request, choice, keys = self.fit.request, self.fit.choice, self.smoother.keys

        def search(rows: Training) -> Hyperparameters:
            assert request
            if choice.robustness is not None:
                weights = rows.given_weights * choice.robustness.clip(1e-9)
                rows = replace(rows, given_weights=weights)
            return searched(rows, request, workers.part(0.4))

        if request and choice.importances is not None:
            free = request.free(self.given.n_features)
            folds = CrossValidation.of(replace(self.given), choice, free, search)
            if folds.refits:
                return folds.held_out(choice, keys, lambda s, q: s.predict(q, workers))
        rows = self._affordable(self.training.validation)
        return self.leave_out(np.arange(len(rows.keys))[rows.held_out], workers)

    @cached_property
    def distances(self) -> Distances:
        return Distances(self.training, self.smoother.window.bandwidth)

    @cached
    @serial_blas()
    def by_cluster(self, workers: Workers) -> ByCluster | None:
        training, quiet = self.training, workers.quiet()
        if training.groups is not None or not (fold := self.distances.cluster_fold()):
            return None
        keys = training.validation_keys.of_row[fold.rows]
        alone, queries = self.leave_out(keys, quiet), training.left_out(keys)
        model = WindowModel(fold.seen, WindowFit(self.choice, None, self.fit.units))
        far = model.distances.of(model.training.row_queries(fold.rows), quiet)
        if self.fit.remote:
            model = WindowModel(fold.seen, WindowFit(self.fit.remote.choice))
        keys = model.training.validation_keys.of_row[fold.rows]
        apart = replace(model.leave_out(keys, quiet), distances=far)
        # Within half the window's radius of a row, a query is never remote.
        radius = 1.0
        if self.smoother.window.span:
            radius = np.median(radii(self.answering_all.smoother, queries, quiet))
        distances = partial(self.distances.of, workers=quiet)
        return ByCluster.of(training, alone, apart, distances, radius / 2)

    @cached
    @serial_blas()
    def forecasts(self, workers: Workers) -> HeldOut:
        keys, weights, line = Dated.of(given := replace(self.given))
        rows, weights = given.row_of_validation_key[keys], weights * line.recency
        # Each origin costs about as much as a fit with given widths.
        n_origins = int(np.clip(10**6 // len(rows), 5, 24))
        chosen, origins = line.rolling(n_origins, 2000)
        each = ((origin, chosen[origins == origin]) for origin in np.unique(origins))
        folds = (Fold(up_to(given, t), rows[some], weights[some]) for t, some in each)

        def predict(fold: Fold) -> Array:
            model = WindowModel(fold.seen, WindowFit(self.fit.choice)).answering_all
            return model.predict(given.X[fold.rows], workers.quiet())

        horizons = (line.times[chosen] - origins)[np.argsort(origins, kind="stable")]
        record = cross_fit(given, folds, predict)
        series = self.locate(given.X[record.rows]).series
        return replace(record, horizons=horizons, series=series)

    def outlook(self, queries: Queries, workers: Workers) -> Outlook:
        distances = self.distances.of(queries, workers)
        if not self.training.settings.degree:
            return Outlook(self.estimate(queries, workers), distances)
        # Only a polynomial magnifies the noise, as it extrapolates to a new query.
        shares = self.training.squared_shares
        estimates, norms = self.smoother.predict_with_norms(queries, shares, workers)
        return Outlook(estimates, distances, np.maximum(norms, 1.0))

    def noise_space(self, sizes: Keys, estimates: Array, units: Array) -> NoiseSpace:
        """It is the features' own."""
        window, spread = self.smoother.window, self.training.spread
        # Neighbours in a narrow window predict each other, so their residuals mirror.
        plain = window.metric.per_feature and not window.ranked
        least = np.minimum(3 * window.bandwidth, spread / 4) if plain else 0.0
        return NoiseSpace(sizes.points, spread, least)
