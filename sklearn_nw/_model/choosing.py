"""Settling the width, the ridge and the span: as given, by a rule or by a search."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._engines.dispatch import Dispatcher
from .._engines.polynomial_columns import QUADRATIC_LIMIT
from .._selection.correlated import learn_correlated
from .._selection.search import Hyperparameters
from .._selection.spread import rule_of_thumb
from .._smoothers.robust import CUT_OFF, weighted_median
from .._utils.arrays import Array, evenly_spaced
from .._utils.threads import Workers, serial_blas
from .._utils.validation import LEARNED, RULES, check_bandwidth, is_named
from .._weights.keys import Queries
from .training import Training
from .window_model import WindowModel


class Request(NamedTuple):
    """The arguments that a fit may have to learn."""

    bandwidth: Any = "loo"
    """A dict holds the widths of some features, by position."""
    alpha: float | str = 0.0
    adjust: float = 1.0
    learns_span: bool = False

    @property
    def learns_width(self) -> bool:
        return isinstance(self.bandwidth, dict) or is_named(self.bandwidth, *LEARNED)

    @property
    def learns(self) -> bool:
        return self.learns_width or self.learns_span or self.alpha == "loo"


def fit_window(
    training: Training, request: Request, labels: Array | None, workers: Workers
) -> tuple[WindowModel, Hyperparameters]:
    """Settle what the request leaves open, and take the robustness steps."""
    choice = choose(training, request, workers)
    model = WindowModel(training, choice)
    if n_steps := training.settings.robust_steps:
        choice = choice._replace(robustness=model.robustness_weights(n_steps, workers))
        model = WindowModel(training, choice)
    model.labels = labels
    return model, choice


def choose(training: Training, request: Request, workers: Workers) -> Hyperparameters:
    request = _checked(training, request)
    with serial_blas():
        if request.learns and training.settings.robust_steps:
            return _choose_without_outliers(training, request, workers)
        return _choose(training, request, workers)


def _checked(training: Training, request: Request) -> Request:
    """Let unfit arguments fail now, before a long search."""
    settings = training.settings
    metric = training.metric
    n_features = training.n_features
    bandwidth = request.bandwidth
    if isinstance(bandwidth, dict):
        check_bandwidth(np.ones(n_features), n_features, metric.per_feature)
    else:
        bandwidth = check_bandwidth(bandwidth, n_features, metric.per_feature)
    if is_named(bandwidth, "correlated") and (need := correlated_needs(training)):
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
    window = replace(
        training.window,
        bandwidth=1.0 if isinstance(bandwidth, str | dict) else bandwidth,
    )
    Dispatcher(training.keys, window, settings.algorithm)
    few = training.keys.take(evenly_spaced(len(training.keys), 32))
    window.weigh(Queries(metric.as_queries(few.points)), few, slice(0, len(few)))
    return request._replace(bandwidth=bandwidth)


def correlated_needs(training: Training) -> str | None:
    if training.settings.classes or training.groups is not None:
        return "a regressor without groups"
    if (
        training.n_features != 1
        or training.settings.kinds
        or not training.metric.per_feature
    ):
        return "one feature of numbers or dates, with no period and a Minkowski metric"
    return "a window without n_neighbors or span" if training.window.ranked else None


def _choose(training: Training, request: Request, workers: Workers) -> Hyperparameters:
    alpha = None if isinstance(request.alpha, str) else request.alpha
    if request.learns_span:  # the ridge is learned with the span
        choice = _widths(training, request, 0.0, workers)
    else:
        choice = _widths(training, request, alpha, workers)
    if isinstance(request.bandwidth, str | dict):
        factors = np.full(np.shape(choice.bandwidth), request.adjust)
        if isinstance(request.bandwidth, dict):
            factors[list(request.bandwidth)] = 1.0
        adjusted = choice.bandwidth * factors
        choice = choice._replace(
            bandwidth=adjusted if factors.ndim else float(adjusted)
        )
    has_ridge = request.learns_width and request.adjust == 1 and not choice.correlation
    if not (request.learns_span or (request.alpha == "loo" and not has_ridge)):
        return choice
    training, used = training.without(np.isinf(np.atleast_1d(choice.bandwidth)))
    widths = (
        np.asarray(choice.bandwidth)[used]
        if np.ndim(choice.bandwidth)
        else choice.bandwidth
    )
    if not request.learns_span:
        return choice._replace(alpha=training.search(None, workers).ridge(widths))
    if request.alpha == "auto" and not request.learns_width:
        alpha = 0.0
    found = training.search(alpha, workers).span(widths)
    return choice._replace(
        span=float(found.span or 1) * request.adjust, alpha=found.alpha
    )


def _widths(
    training: Training, request: Request, alpha: float | None, workers: Workers
) -> Hyperparameters:
    bandwidth, n_features = request.bandwidth, training.n_features
    if not isinstance(bandwidth, str | dict):
        return Hyperparameters(bandwidth, alpha or 0.0)
    if is_named(bandwidth, *RULES):
        points = training.points[training.weights > 0]
        widths = rule_of_thumb(str(bandwidth), points, training.settings.kinds)
        return Hyperparameters(
            widths * training.window.kernel.width_factor(n_features), alpha or 0.0
        )
    if bandwidth == "correlated" and (
        found := learn_correlated(training.keys, training.settings.degree, workers)
    ):
        width = found.bandwidth * training.window.kernel.width_factor(1)
        return found._replace(
            bandwidth=width, alpha=alpha or 0.0, importances=np.ones(1)
        )
    if bandwidth == "loo_shared" or not training.metric.per_feature:
        return training.search(alpha, workers).shared()
    given = bandwidth if isinstance(bandwidth, dict) else {}
    ignored = training.spread == 0
    ignored[list(given)] = np.isinf(list(given.values()))
    training, used = training.without(ignored)
    given = {i: given[j] for i, j in enumerate(used.tolist()) if j in given}
    search = training.search(alpha, workers)
    choice = search.beside_given(given) if given else search.per_feature()
    widths, importances = np.full(n_features, np.inf), np.zeros(n_features)
    widths[used], importances[used] = choice.bandwidth, choice.importances
    return Hyperparameters(widths, choice.alpha, importances)


def _choose_without_outliers(
    training: Training, request: Request, workers: Workers
) -> Hyperparameters:
    """Choose on the rows that a pilot fit does not reject.

    One wild target would flatten the pilot, so the first is fitted to clipped targets.
    What is left of the outliers still widens it, so a second round follows.
    """
    keys = training.keys
    centre = weighted_median(keys.values, keys.weights)
    reach = CUT_OFF * weighted_median(np.abs(keys.values - centre), keys.weights)
    reach[reach == 0] = np.inf
    current = training.with_values(training.values.clip(centre - reach, centre + reach))
    choice = _choose(current, request._replace(adjust=1.0), workers)
    for adjust in (1.0, request.adjust):
        robustness = WindowModel(training, choice).robustness_weights(3, workers)
        current = training.with_weights(training.given_weights * (robustness > 0))
        choice = _choose(current, request._replace(adjust=adjust), workers)
    return choice
