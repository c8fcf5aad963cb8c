"""Choosing the width, the ridge and the span: as given, by a rule or by a search."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from math import exp
from typing import Any, NamedTuple

import numpy as np

from .._engines.plan import Engines
from .._engines.polynomial_columns import QUADRATIC_LIMIT
from .._selection.correlated import learn_correlated
from .._selection.search import Hyperparameters, search_span, search_widths
from .._selection.spread import rule_of_thumb
from .._smoothers.robust import outlier_limit, robustness_weights
from .._training.rows import Training
from .._utils.arrays import Array, evenly_spaced, weighted_median
from .._utils.progress import stage
from .._utils.threads import serial_blas
from .._utils.validation import LEARNED, RULES, check_bandwidth, is_named
from .._weights.keys import Queries
from .smoother import smoother_of, width_error, without_ignored
from .tuning import factor_for_classes, factor_for_targets, sink_for
from .validation import CrossValidation


class Request(NamedTuple):
    """The arguments that a fit may have to learn."""

    bandwidth: Any = "loo"
    """A dict holds the widths of some features, by position."""
    alpha: float | str = 0.0
    adjust: float = 1.0
    learns_span: bool = False

    @property
    def given_alpha(self) -> float | None:
        """The ridge, or None if it may be learned."""
        return None if isinstance(self.alpha, str) else self.alpha

    def free(self, n_features: int) -> Any:
        """Return which widths a mapping leaves to be learned; True without one."""
        if not isinstance(self.bandwidth, dict):
            return True
        return ~np.isin(np.arange(n_features), list(self.bandwidth))

    @property
    def learns_width(self) -> bool:
        return isinstance(self.bandwidth, dict) or is_named(self.bandwidth, *LEARNED)

    @property
    def learns(self) -> bool:
        return self.learns_width or self.learns_span or self.alpha == "loo"


def choose(training: Training, request: Request) -> Hyperparameters:
    """Return the hyperparameters that the request gives or asks to learn."""
    request, n_steps = _checked(training, request), training.settings.robust_steps
    rows = training
    if n_steps and request.learns:  # the search must not see the outliers
        rows = _without_outliers(training, request)
    with serial_blas():
        choice, cv = _without_search(rows, request), None
        if choice is None:
            choice, cv = _cross_validated(rows, request)
        choice = _adjusted(choice, request)
        choice = _with_span_and_ridge(rows, request, choice)
        if cv and rows.settings.classes:
            choice = choice._replace(sink=sink_for(cv, choice))
    if n_steps:
        robustness = _robustness(training, choice, n_steps)
        choice = choice._replace(robustness=robustness)
    return choice


def _checked(training: Training, request: Request) -> Request:
    """Refuse unusable arguments before a long search, and normalise the width."""
    settings, metric = training.settings, training.metric
    n_features, bandwidth = training.n_features, request.bandwidth
    if settings.parametric and np.shape(bandwidth) == (n_features,):
        # ``bandwidth_`` has an entry for each feature, even if the metric takes one.
        widths = set(np.take(bandwidth, settings.measured(n_features)).tolist())
        bandwidth = widths.pop() if len(widths) == 1 else bandwidth
    if isinstance(bandwidth, dict):
        check_bandwidth(np.ones(n_features), n_features, metric.per_feature)
    else:
        bandwidth = check_bandwidth(bandwidth, n_features, metric.per_feature)
    if is_named(bandwidth, "correlated") and (need := _correlated_needs(training)):
        raise ValueError(f"bandwidth='correlated' needs {need}. Use bandwidth='loo'.")
    if settings.degree and not metric.has_slopes:
        raise ValueError(
            f"degree={settings.degree} fits slopes along features, and "
            "metric='precomputed' gives none. Use degree=0."
        )
    if settings.degree == 2 and n_features > QUADRATIC_LIMIT:
        raise ValueError(
            f"degree=2 serves at most {QUADRATIC_LIMIT} features, and X has "
            f"{n_features}. Use degree=1, or fewer features."
        )
    width = 1.0 if isinstance(bandwidth, str | dict) else bandwidth
    window = replace(training.window, bandwidth=width)
    Engines(training.keys, window, settings.algorithm).check_algorithm()
    # A user's kernel or metric fails here if it fails at all.
    subset = training.keys.take(evenly_spaced(len(training.keys)))
    window.weigh(
        Queries(metric.as_queries(subset.points)), subset, slice(0, len(subset))
    )
    return request._replace(bandwidth=bandwidth)


def _correlated_needs(training: Training) -> str | None:
    """Return what ``bandwidth="correlated"`` needs and lacks here, or None."""
    if training.settings.classes or training.groups is not None:
        return "a regressor without groups"
    plain = training.metric.per_feature and not training.settings.kinds
    if training.n_features != 1 or not plain:
        return "one feature of numbers or dates, with no period and a Minkowski metric"
    return "a window without n_neighbors or span" if training.window.ranked else None


def _without_search(training: Training, request: Request) -> Hyperparameters | None:
    """Return widths that are given, or come from a rule or the noise's model."""
    bandwidth, alpha = request.bandwidth, request.given_alpha or 0.0
    if not isinstance(bandwidth, str | dict):
        return Hyperparameters(bandwidth, alpha)
    choice, seen = None, training.settings.measured(training.n_features)
    if is_named(bandwidth, *RULES):
        points = training.points[training.weights > 0][:, seen]
        kinds = training.settings.of_features(seen).kinds
        widths = np.full(training.n_features, np.inf)
        widths[seen] = rule_of_thumb(str(bandwidth), points, kinds)
        choice = Hyperparameters(widths)
    elif bandwidth == "correlated":
        choice = learn_correlated(training.winsorised_keys, training.settings.degree)
    if choice is None:
        return None
    # Both of these give a Gaussian's widths.
    factor = training.window.kernel.width_factor(len(seen))
    return choice._replace(bandwidth=choice.bandwidth * factor, alpha=alpha)


def _cross_validated(
    training: Training, request: Request
) -> tuple[Hyperparameters, CrossValidation]:
    """Search for the widths, and choose their common factor by cross-cv."""
    choice = search_bandwidths(training, request)
    free = request.free(training.n_features)
    search = partial(search_bandwidths, request=request)
    cv = CrossValidation.of(training, choice, free, search)

    def scaled(log: float) -> Hyperparameters:
        return choice.widened(exp(log) ** free)

    if not replace(width_error(training, 0.0), free=free).factor_matters:
        return choice, cv
    factor = factor_for_classes if training.settings.classes else factor_for_targets
    return scaled(factor(cv, scaled)), cv


def search_bandwidths(training: Training, request: Request) -> Hyperparameters:
    """Return the widths with the least error, and the ridge unless it is given."""
    # The ridge is learned later, if it goes with a learned span.
    alpha = 0.0 if request.learns_span else request.given_alpha
    if request.bandwidth == "loo_shared" or not training.metric.per_feature:
        error = width_error(training, alpha)
        return search_widths(error, _spread_in_distance(training), shared=True)
    given = request.bandwidth if isinstance(request.bandwidth, dict) else {}
    ignored = training.spread == 0
    ignored[list(given)] = np.isinf(list(given.values()))
    rows, used = training.without(ignored)
    given = {i: given[j] for i, j in enumerate(used.tolist()) if j in given}
    error = width_error(rows, alpha)
    choice = search_widths(error, _spread_in_distance(rows), given)
    widths, relevance = np.full(len(ignored), np.inf), np.zeros(len(ignored))
    widths[used], relevance[used] = choice.bandwidth, rows.spread / choice.bandwidth
    relevance[used] += not relevance.any()
    return Hyperparameters(widths, choice.alpha, relevance / relevance.sum())


def _spread_in_distance(training: Training) -> Array:
    """Return the features' spreads, with 0 for the parametric features."""
    spread = training.spread.copy()
    spread[training.settings.parametric] = 0.0
    return spread


def _adjusted(choice: Hyperparameters, request: Request) -> Hyperparameters:
    """Apply ``adjust`` to the widths that were not given."""
    if not isinstance(request.bandwidth, str | dict):
        return choice
    return choice.widened(request.adjust ** request.free(np.size(choice.bandwidth)))


def _with_span_and_ridge(
    training: Training, request: Request, choice: Hyperparameters
) -> Hyperparameters:
    """Learn the span and the ridge at the chosen widths, where they are asked for."""
    has_ridge = request.learns_width and request.adjust == 1 and not choice.correlation
    if not (request.learns_span or (request.alpha == "loo" and not has_ridge)):
        return choice
    training, used = without_ignored(training, choice)
    learns_ridge = request.alpha == "loo" or request.learns_width
    alpha = request.given_alpha if learns_ridge else request.given_alpha or 0.0
    error = width_error(training, alpha, used.bandwidth)
    if request.learns_span:
        span, alpha = search_span(error)
        return choice._replace(span=span * request.adjust, alpha=alpha)
    error = replace(error, validation=error.validation.fine)
    return choice._replace(alpha=error.choice_at(0.0)[1])


def _robustness(training: Training, choice: Hyperparameters, n_steps: int) -> Array:
    """Return each of the caller's rows' robustness weight; 0 without a weight."""
    training, choice = without_ignored(training, choice)
    # A given span is LOWESS, which stays exactly Cleveland's.
    is_lowess = training.settings.span and not choice.span
    smoother = smoother_of(training, choice)
    weights = robustness_weights(smoother, n_steps, not is_lowess)
    return np.append(weights, 0.0)[training.key_of_row]


@stage(0.5)
def _without_outliers(training: Training, request: Request) -> Training:
    """Return the rows that a pilot fit does not reject.

    One outlier would flatten the pilot, so the first is fitted to winsorised targets.
    What is left of the outliers still widens it, so a second round follows.
    """
    keys, plain = training.keys, replace(training.settings, robust_steps=0)
    centre = weighted_median(keys.values, keys.weights)
    reach = outlier_limit(keys.values - centre, keys.weights)
    clipped = training.values.clip(centre - reach, centre + reach)
    rows = replace(training, values=clipped, settings=plain)
    for _ in range(2):
        pilot = choose(rows, request._replace(adjust=1.0))
        kept = _robustness(training, pilot, 3) > 0
        rows = replace(
            training, given_weights=training.given_weights * kept, settings=plain
        )
    return rows
