"""The fitted model of one window."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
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
from .._training.draws import folds_of
from .._training.model import Model, NoiseSpace, Outlook, cached
from .._training.origins import Dated, Forecasts, up_to
from .._training.remoteness import Remoteness
from .._training.rows import Training
from .._training.scores import Scores, score_estimates
from .._training.strangers import Ramp, Strangers, Trial, shuffled
from .._utils.arrays import Array, Bandwidth, ratio, sample
from .._utils.threads import Workers, serial_blas
from .._utils.validation import name_column, warn_unreliable
from .._weights.keys import Keys, Queries
from .choosing import Request, choose
from .smoother import smoother_of, width_error

_WIDEST = 3.0
"""The most that a distance discounts a feature, beside the most relevant one. So a
query that is far out along a feature that hardly matters still counts as far."""


_FOLDS, _SCORED = 5, 5000
"""That many rows place a score to about 0.01, so further folds are not refitted."""


class Refit(NamedTuple):
    """What the whole fit gives when it is repeated without a fold."""

    choice: Hyperparameters
    rows: Array
    """Some of the fold's."""
    weights: Array
    estimates: Array


class StrangerWindow(NamedTuple):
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
    strangers: StrangerWindow | None = None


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
        rates = self._base_rates
        even = (rates > 0) / np.count_nonzero(rates)
        own = self.choice.sink.mix(*found, rates, even)
        return self._leaning(own, WindowModel.estimate, queries, workers)

    @cached_property
    def _for_strangers(self) -> WindowModel:
        assert self.fit.strangers
        return WindowModel(self.training, WindowFit(self.fit.strangers.choice))

    def _leaning(
        self, own: Array, answer: Callable, queries: Queries, workers: Workers
    ) -> Array:
        """Move a classifier's answers towards those of its window for strangers."""
        if not self.fit.strangers or queries.exclusion:
            return own
        share = self.fit.strangers.ramp.share(self.remoteness.of(queries, workers))
        if len(rows := np.flatnonzero(share)):
            other = answer(
                self._for_strangers.answering_all, queries.take(rows), workers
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
    def _base_rates(self) -> Array:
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
        overall, rates = keys.weights / keys.weights.sum(), self._base_rates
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

    @cached
    def refits(self, workers: Workers) -> list[Refit]:
        """Leaving a row out of the sum is not enough once anything was tuned on it."""
        request, given, found = self.fit.request, replace(self.given), []
        if not (request and (request.learns or given.settings.robust_steps)):
            return []
        for others, rows, weights in folds_of(given, _FOLDS, _SCORED):
            choice = choose(others, request, workers.part(0.3))
            model = WindowModel(others, WindowFit(choice)).answering_all
            estimates = model.predict(given.X[rows], workers.quiet())
            found.append(Refit(choice, rows, weights, estimates))
        return found

    def cv_scores(self, workers: Workers) -> Scores | None:
        if not (refits := self.refits(workers)):
            return None
        rows, weights, estimates = map(np.concatenate, list(zip(*refits))[1:])
        targets, classes = self.given.targets[rows], self.given.settings.classes
        return score_estimates(estimates, targets, weights, classes)

    def _fair_refits(self, workers: Workers) -> list[Refit]:
        """Return the refits, if the intervals need them since ratios were learned."""
        has_ratios = self.choice.importances is not None and len(self.used) > 1
        classes = self.training.settings.classes
        return self.refits(workers) if has_ratios and not classes else []

    def judges(self, workers: Workers) -> Array:
        validation = self.training.validation
        of_row = self.training.validation_keys.of_row
        if refits := self._fair_refits(workers):
            keys = np.unique(of_row[np.concatenate([refit.rows for refit in refits])])
            return keys[sample(len(keys), SUBSET)]
        return np.arange(len(validation.keys))[self._affordable(validation).held_out]

    @cached
    def _fold_smoothers(self, workers: Workers) -> tuple[list[Smoother], Array]:
        """Return one with each refit's widths, then its own, and each key's number."""
        own, smoothers = self.smoother, []
        refits = self._fair_refits(workers)
        fold_of_key = np.full(len(self.training.keys), len(refits))
        for fold, refit in enumerate(refits):
            fold_of_key[self.training.key_of_row[refit.rows]] = fold
            fit = smoother_of(self.training, refit.choice.of_features(self.used))
            on_empty = scored_fallback(own.on_empty)
            smoothers.append(replace(fit, keys=own.keys, on_empty=on_empty))
        return [*smoothers, self.answering_all.smoother], fold_of_key

    def _held_out(self, queries: Queries, workers: Workers) -> Array:
        """Estimate training rows, each under the widths of a refit that lacked it."""
        assert queries.exclusion
        if not self._fair_refits(workers):
            return self.estimate(queries, workers)
        smoothers, fold_of_key = self._fold_smoothers(workers)
        folds = fold_of_key[queries.exclusion.own_keys]
        result = np.empty((len(queries), len(self.smoother.y_offset)))
        for fold in np.unique(folds):
            some = queries.take(folds == fold)
            result[folds == fold] = smoothers[fold].predict(some, workers)
        return result

    @cached_property
    def remoteness(self) -> Remoteness:
        return Remoteness(self.training, self.smoother.window.bandwidth)

    @cached
    @serial_blas()
    def strangers(self, workers: Workers) -> Strangers | None:
        training, remoteness, quiet = self.training, self.remoteness, workers.quiet()
        if training.groups is not None:
            return None
        keys, weights = remoteness.judges()
        rows = training.row_of_validation_key[keys]
        if len(np.unique(clusters := remoteness.clusters[rows])) < 2:
            return None
        near = training.left_out(keys)
        alone = Trial(
            self.answering_all._held_out(near, quiet), remoteness.of(near, quiet)
        )
        model = WindowModel(
            remoteness.clustered(), WindowFit(self.choice, None, self.fit.units)
        )
        far = model.training.row_queries(rows)
        distances = model.remoteness.of(far, quiet)
        if self.fit.strangers:
            model = WindowModel(model.training, WindowFit(self.fit.strangers.choice))
        apart = Trial(model.answering_all.estimate(far, quiet), distances)
        by_chance: Any = np.inf
        if training.metric.per_feature:
            by_chance = remoteness.of(shuffled(near), quiet)
        targets = training.values_of(rows)
        return Strangers.of(targets, weights, clusters, alone, apart, by_chance)

    @cached
    @serial_blas()
    def forecasts(self, workers: Workers) -> Forecasts:
        keys, weights, line = Dated.of(given := replace(self.given))
        rows = given.row_of_validation_key[keys]
        # Each origin costs about as much as a fit with given widths.
        n_origins = int(np.clip(10**6 // len(rows), 5, 24))
        chosen, origins = line.rolling(n_origins, 2000)
        targets = self.given.values_of(rows[chosen])
        estimates, fit = np.empty_like(targets), WindowFit(self.fit.choice)
        for origin in np.unique(origins):
            model = WindowModel(up_to(given, origin), fit).answering_all
            X = self.given.X[rows[chosen[origins == origin]]]
            estimates[origins == origin] = model.predict(X, workers.quiet())
        votes = (weights * line.recency)[chosen]
        return Forecasts(targets, estimates, votes, line.times[chosen] - origins)

    def outlook(
        self, queries: Queries, trend: Array | None, workers: Workers
    ) -> Outlook:
        gain = np.ones((len(queries), 1))
        if queries.exclusion:
            return Outlook(self._held_out(queries, workers), queries.points, gain)
        if self.training.settings.degree:
            # Only a polynomial magnifies the noise, as it extrapolates to a new query.
            shares = self.training.squared_shares
            estimates, norms = self.smoother.predict_with_norms(
                queries, shares, workers
            )
            gain = np.maximum(norms, 1.0)
        else:
            estimates = self.estimate(queries, workers)
        if self.training.groups is not None:  # every query counts as a stranger
            return Outlook(estimates, queries.points, gain)
        remoteness = self.remoteness.of(queries, workers)
        return Outlook(estimates, queries.points, gain, remoteness)

    def noise_space(
        self, misses: Keys, places: Any, units: Array, workers: Workers
    ) -> NoiseSpace:
        """It is the features' own."""
        window, spread = self.smoother.window, self.training.spread
        # Neighbours in a narrow window predict each other, so their misses mirror. The
        # noise's window must reach past them, or each would vouch for the other.
        plain = window.metric.per_feature and not window.ranked
        least = np.minimum(3 * window.bandwidth, spread / 4) if plain else 0.0
        n_widths = int(np.isfinite(window.bandwidth).sum())
        n_tuned = 0 if self._fair_refits(workers) else n_widths
        return NoiseSpace(misses.points, spread, least, n_tuned)
