"""The fitted Nadaraya-Watson model."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._selection.search import Hyperparameters
from .._selection.validation_set import ValidationSet
from .._selection.width_error import rule_that_never_fails
from .._smoothers.classes import Statistic, class_shares, with_log_mass
from .._smoothers.gradient import check_slopes, coefficient_shares, slopes
from .._smoothers.mean import AttentionBlock, Smoother
from .._smoothers.polynomial import LocalPolynomial
from .._smoothers.robust import reweighted
from .._training.distances import Distances, radii
from .._training.draws import random_folds
from .._training.held_out import Fold, HeldOut, Performance, cross_fit
from .._training.model import Model, NoiseSpace, Prediction, cached
from .._training.origins import DatedKeys, up_to
from .._training.remote import ByCluster, Transition
from .._training.rows import Training
from .._utils.arrays import ROUNDING, SUBSET, Array, Bandwidth, ratio
from .._utils.validation import name_column, warn_unreliable
from .._weights.keys import Keys, Queries
from .choosing import Request, choose, search_bandwidths
from .smoother import smoother_of, width_error
from .validation import CrossValidation

_WIDEST = 3.0
"""The most that ``distance_scales`` discounts a feature, beside the most relevant. So a
query that is far out along a minor feature still counts as far."""


_FOLDS, _SCORED = 5, SUBSET
"""The folds of ``cv_scores``, and the rows after which it stops refitting. That many
rows give a score to about 0.01."""


class RemoteWindow(NamedTuple):
    """A classifier's second window, which takes over for remote queries."""

    choice: Hyperparameters
    """For the features that the classifier uses."""
    transition: Transition


@dataclass(frozen=True)
class WindowFit:
    """All that ``fit`` learns, beside the rows."""

    choice: Hyperparameters
    request: Request | None = None
    """What ``fit`` was asked to learn, which cross-validation repeats."""
    parametric_scales: Array | None = None
    """The window's ``parametric`` array. None takes it from the rows."""
    remote: RemoteWindow | None = None


class WindowModel(Model):
    """A local mean or polynomial under one window; for classes, with a sink."""

    def __init__(self, training: Training, fit: WindowFit) -> None:
        super().__init__(training, fit.choice.ignored)
        self.choice = choice = fit.choice.of_features(self.used)
        smoother = smoother_of(self.training, choice)
        if fit.parametric_scales is not None:
            window = replace(smoother.window, parametric=fit.parametric_scales)
            smoother = replace(smoother, window=window)
        if choice.robustness is not None:
            smoother = reweighted(smoother, self._on_keys(choice.robustness))
        self.smoother, self.noise_window = smoother, smoother.window.gaussian()
        self.fit = replace(fit, parametric_scales=smoother.window.parametric)

    def _on_keys(self, by_row: Array) -> Array:
        """Map an array by row, which is constant within each key, to the keys."""
        key_of_row = self.training.key_of_row
        by_key = np.empty(len(self.training.keys), by_row.dtype)
        by_key[key_of_row[key_of_row >= 0]] = by_row[key_of_row >= 0]
        return by_key

    def engine_name(self, X: Any) -> str:
        """Return the name of the engine that predicts at X."""
        if self._class_shares:
            return self.smoother.engines.choose(self.queries(X), pairwise=True).name
        return self.smoother.engine_for(self.queries(X)).name

    def estimate(self, queries: Queries) -> Array:
        if self.choice.sink is None:
            return self.estimate_with(self.smoother, queries)
        local = with_log_mass(self.smoother, queries, self._class_shares)
        rates = self.base_rates
        even = (rates > 0) / np.count_nonzero(rates)
        shares = self.choice.sink.mix(*local, rates, even)
        return self._with_remote(shares, WindowModel.estimate, queries)

    @cached_property
    def _remote_model(self) -> WindowModel:
        assert self.fit.remote
        return WindowModel(self.training, WindowFit(self.fit.remote.choice))

    def _with_remote(self, result: Array, method: Callable, queries: Queries) -> Array:
        """Mix a classifier's result with that of ``method`` under its remote window."""
        if not self.fit.remote or queries.exclusion:
            return result
        share = self.fit.remote.transition.share(self.distances.of(queries))
        if len(rows := np.flatnonzero(share)):
            other = method(self._remote_model.never_empty, queries.take(rows))
            result[rows] += share[rows] * (other - result[rows])
        return result

    def estimate_with(self, fit: Smoother, queries: Queries) -> Array:
        """Return the estimates of another smoother of these keys, without a sink."""
        if self._class_shares is None:
            return fit.predict(queries)
        shares, n_classes = self._class_shares
        return fit.per_query(queries, shares, (n_classes,))

    @cached_property
    def _class_shares(self) -> tuple[Statistic, int] | None:
        """The statistic that replaces the indicators, if the classes are too many."""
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

    def key_weights(self, queries: Queries) -> Array:
        def on_all_keys(smoother: Smoother, attention: AttentionBlock) -> Array:
            weights = np.zeros((len(attention.queries), len(smoother.keys)))
            weights[:, attention.keys] = smoother.key_weights(attention)
            return weights

        keys, sink = self.smoother.keys, self.choice.sink
        if sink is None:
            return self.smoother.per_query(queries, on_all_keys, (len(keys),))
        local = with_log_mass(self.smoother, queries, (on_all_keys, len(keys)))
        overall, rates = keys.weights / keys.weights.sum(), self.base_rates
        of_class = overall / rates[self._on_keys(self.training.targets)]
        weights_with_sink = sink.mix(
            *local, overall, of_class / np.count_nonzero(rates)
        )
        return self._with_remote(weights_with_sink, WindowModel.key_weights, queries)

    @property
    def never_empty(self) -> WindowModel:
        on_empty = rule_that_never_fails(self.smoother.on_empty)
        if on_empty == self.smoother.on_empty:
            return self
        model = copy(self)
        model.smoother = replace(self.smoother, on_empty=on_empty)
        return model

    def gradient(self, X: Any, names: list[str] | None) -> Array:
        """Return the derivatives, of shape (queries, targets, features)."""
        smoother, queries = self.smoother, self.queries(X)
        known = check_slopes(smoother.window, queries)
        lost = self.retained_shares(queries) == 0
        for j in np.flatnonzero(lost.any(axis=0)):
            warn_unreliable(
                f"At {lost[:, j].sum()} of {len(lost)} queries, the window cannot tell "
                f"the coefficient of {name_column(self.used[j], names)}: it hardly "
                "varies there, or only along with other features. return_std=True "
                "shows where. Widen the window, lower alpha, or drop the feature."
            )
        shape = len(smoother.y_offset), len(known)
        return self.by_feature(smoother.per_query(queries, slopes, shape), known)

    def retained_shares(self, queries: Queries) -> Array:
        """Return the share of each parametric coefficient that the ridge retains."""
        smoother = self.smoother
        if smoother.window.parametric is None or not isinstance(
            smoother, LocalPolynomial
        ):
            return np.ones(queries.points.shape)
        shares = coefficient_shares(smoother, queries)
        return np.where(smoother.window.parametric > 0, shares, 1.0)

    def by_feature(self, slopes: Array, known: Array) -> Array:
        """Put slopes in the caller's features, with NaN unless they are ``known``."""
        result = np.zeros((*slopes.shape[:2], self.given.n_features))
        result[..., self.used] = np.where(known, slopes, np.nan)
        result[..., self.given.settings.categorical] = np.nan
        return result

    def _affordable(self, validation: ValidationSet) -> ValidationSet:
        """Hold out a subset, unless a pass over all the rows takes linear time."""
        cheap = validation.is_cheap(self.smoother.window)
        return validation if cheap else validation.holding_out(SUBSET)

    def error_curve(self, factors: Array) -> Array:
        """Return the search's leave-one-out error at multiples of the bandwidth."""
        error = width_error(self.training, self.choice.alpha)
        validation = self._affordable(error.validation)
        error = replace(error, validation=validation, window=self.smoother.window)
        return np.array([error(log) for log in np.log(factors)])

    @property
    def distance_scales(self) -> Bandwidth:
        scales, widths = super().distance_scales, self.choice.bandwidth
        if not self.training.metric.is_distance or np.isinf(widths).all():
            return scales
        if not np.ndim(widths):
            return 1.0  # the features share a unit
        relevance = self.training.spread / widths
        return scales / np.maximum(ratio(relevance, relevance.max()), 1 / _WIDEST)

    def refit(self, rows: Training) -> WindowModel:
        """Repeat the whole fit on other rows."""
        assert self.fit.request
        return WindowModel(rows, WindowFit(choose(rows, self.fit.request)))

    @cached
    def cv_scores(self) -> Performance | None:
        """Score refits on random folds, if anything was tuned on the rows."""
        request, given = self.fit.request, replace(self.given)
        tuned = request and (request.learns or given.settings.robust_steps)
        if not (tuned and any(random_folds(given, _FOLDS, 1))):
            return None

        def predict(fold: Fold) -> Array:
            model = self.refit(fold.seen).never_empty
            return model.predict(given.X[fold.rows])

        return cross_fit(
            given, random_folds(given, _FOLDS, _SCORED), predict
        ).performance()

    @cached
    def held_out(self) -> HeldOut:
        request, choice, keys = self.fit.request, self.fit.choice, self.smoother.keys

        def search(rows: Training) -> Hyperparameters:
            assert request
            if choice.robustness is not None:
                weights = rows.given_weights * choice.robustness.clip(ROUNDING)
                rows = replace(rows, given_weights=weights)
            return search_bandwidths(rows, request)

        if request and choice.importances is not None:
            free = request.free(self.given.n_features)
            folds = CrossValidation.of(replace(self.given), choice, free, search)
            if folds.refits:
                return folds.held_out(choice, keys, lambda s, q: s.predict(q))
        rows = self._affordable(self.training.validation)
        return self.leave_out(np.arange(len(rows.keys))[rows.held_out])

    @cached_property
    def distances(self) -> Distances:
        return Distances(self.training, self.smoother.window.bandwidth)

    @cached
    def by_cluster(self) -> ByCluster | None:
        training = self.training
        if training.groups is not None or not (fold := self.distances.cluster_fold()):
            return None
        keys = training.validation_keys.of_row[fold.rows]
        without_row, queries = self.leave_out(keys), training.left_out(keys)
        model = WindowModel(
            fold.seen, WindowFit(self.choice, None, self.fit.parametric_scales)
        )
        far = model.distances.of(model.training.row_queries(fold.rows))
        if self.fit.remote:
            model = WindowModel(fold.seen, WindowFit(self.fit.remote.choice))
        keys = model.training.validation_keys.of_row[fold.rows]
        without_cluster = replace(model.leave_out(keys), distances=far)
        # Within half the window's radius of a row, a query is never remote.
        radius = 1.0
        if self.smoother.window.span:
            radius = np.median(radii(self.never_empty.smoother, queries))
        return ByCluster.of(
            training, without_row, without_cluster, self.distances.of, radius / 2
        )

    @cached
    def forecasts(self) -> HeldOut:
        keys, weights, timeline = DatedKeys.of(given := replace(self.given))
        rows, weights = given.row_of_validation_key[keys], weights * timeline.recency
        # Each origin costs about as much as a fit with given widths.
        n_origins = int(np.clip(1_000_000 // len(rows), 5, 24))
        chosen, origins = timeline.rolling(n_origins, SUBSET // 2)
        by_origin = (
            (origin, chosen[origins == origin]) for origin in np.unique(origins)
        )
        folds = (
            Fold(up_to(given, t), rows[held], weights[held]) for t, held in by_origin
        )

        def predict(fold: Fold) -> Array:
            model = WindowModel(fold.seen, WindowFit(self.fit.choice)).never_empty
            return model.predict(given.X[fold.rows])

        horizons = (timeline.times[chosen] - origins)[
            np.argsort(origins, kind="stable")
        ]
        record = cross_fit(given, folds, predict)
        series = self.locate(given.X[record.rows]).series
        return replace(record, horizons=horizons, series=series)

    def predict_with_distances(self, queries: Queries) -> Prediction:
        distances = self.distances.of(queries)
        if not self.training.settings.degree:
            return Prediction(self.estimate(queries), distances)
        # Only a polynomial magnifies the noise, as it extrapolates to a new query.
        shares = self.training.squared_shares
        estimates, norms = self.smoother.predict_with_norms(queries, shares)
        return Prediction(estimates, distances, np.maximum(norms, 1.0))

    def noise_space(self, sizes: Keys, estimates: Array, units: Array) -> NoiseSpace:
        """Use the features themselves, with a floor on the widths."""
        window, spread = self.smoother.window, self.training.spread
        # Neighbours in a narrow window predict each other, so their residuals
        # correlate.
        plain = window.metric.per_feature and not window.ranked
        least = np.minimum(3 * window.bandwidth, spread / 4) if plain else 0.0
        return NoiseSpace(sizes.points, spread, least)
