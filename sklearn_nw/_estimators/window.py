"""Fitting either Nadaraya-Watson estimator."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy, deepcopy
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import Tags

from .._engines.plan import ALGORITHMS
from .._local.choosing import Request, choose
from .._local.model import WindowFit, WindowModel
from .._local.reliability import (
    warn_if_dependent,
    warn_if_outliers,
    warn_if_steps_erase_the_signal,
    warn_if_summed,
)
from .._local.remote import with_remote_window
from .._metrics.resolve import metric_name, minkowski_power
from .._metrics.similarity import is_similarity
from .._selection.search import Hyperparameters
from .._smoothers.mean import ON_EMPTY
from .._tables.arguments import bandwidth_in_seconds, bandwidth_in_ticks, read_bandwidth
from .._tables.reading import full_schema, names_of
from .._tables.schema import Schema
from .._training.rows import Training
from .._training.settings import Settings
from .._uncertainty.bands import Bands
from .._utils.progress import stage
from .._utils.validation import (
    check_choice,
    check_count,
    check_positive,
    check_span,
    is_named,
)
from .limits import SizeLimits
from .states import ModelState

WINDOW_LIMITS = SizeLimits(columns=100_000, classes=100_000)


def with_input_tags(estimator: Any, tags: Tags) -> Tags:
    """Set the tags that say which X the estimator's metric takes."""
    precomputed = is_named(estimator.metric, "precomputed")
    tags.input_tags.pairwise = tags.input_tags.positive_only = precomputed
    tags.input_tags.sparse = not precomputed
    with suppress(ValueError):  # fit reports a bad metric
        tags.input_tags.allow_nan = power_of(estimator) == 2
    return tags


def power_of(estimator: Any) -> float | None:
    """Return the p of an estimator's Minkowski metric, or None if it has another."""
    if is_similarity(estimator.kernel):
        return None
    return minkowski_power(metric_name(estimator.metric), estimator.metric_params)


def settings_of(estimator: Any, **extra_settings: Any) -> Settings:
    """Check the arguments that shape the model."""
    if estimator.n_neighbors is not None:
        check_count("n_neighbors", estimator.n_neighbors)
    return Settings(
        kernel=estimator.kernel,
        metric=metric_name(estimator.metric),
        metric_params=estimator.metric_params,
        on_empty=check_choice("on_empty", estimator.on_empty, ON_EMPTY),
        algorithm=check_choice("algorithm", estimator.algorithm, ALGORITHMS),
        n_neighbors=estimator.n_neighbors,
        span=0.5 if is_named(estimator.span, "loo") else check_span(estimator.span),
        **extra_settings,
    )


def request_of(
    estimator: Any, schema: Schema, alpha: float | str, parametric: Sequence[int] = ()
) -> tuple[Any, Request]:
    """Return the bandwidth as it was given, by position, and what to learn."""
    given = read_bandwidth(estimator.bandwidth, schema, names_of(estimator), parametric)
    adjust = check_positive("adjust", estimator.adjust)
    if parametric and alpha == "auto":  # a ridge would shrink their coefficients
        alpha = 0.0
    in_ticks = bandwidth_in_ticks(given, schema)
    return given, Request(in_ticks, alpha, adjust, is_named(estimator.span, "loo"))


def fit_window(
    estimator: Any,
    training: Training,
    coding: Schema | None,
    alpha: float | str,
    flat: bool,
) -> Hyperparameters:
    """Learn what the arguments leave open, and set the fitted attributes."""
    X = training.X
    schema = [] if sparse.issparse(X) else full_schema(estimator, coding)
    given, request = request_of(estimator, schema, alpha, training.settings.parametric)
    choice = choose(training, request)
    model = WindowModel(training, WindowFit(choice, deepcopy(request)))
    if choice.sink:
        model = with_remote_window(model)
    _warn_of_fit(model, request, schema, is_named(given, "correlated"))
    widths = bandwidth_in_seconds(choice.bandwidth, given, schema)
    if training.window.parametric is not None:
        widths = np.where(training.window.parametric > 0, np.inf, widths)
    set_window_attributes(estimator, choice._replace(bandwidth=widths))
    estimator.algorithm_ = model.engine_name(X)
    estimator._state = ModelState(model, coding, flat)
    return choice


def _warn_of_fit(
    model: WindowModel, request: Request, schema: Schema, correlated: bool
) -> None:
    """Warn where the rows have probably misled the learning."""
    if (robustness := model.choice.robustness) is not None:
        warn_if_steps_erase_the_signal(model.training, robustness)
    elif request.learns_width:
        warn_if_outliers(model.training)
    if schema and (request.learns_width or request.learns_span) and not correlated:
        names = [schema[j]["label"] for j in model.used]
        warn_if_summed(model.given, names[0])
        warn_if_dependent(model.training, model.choice, names)


def set_window_attributes(estimator: Any, choice: Hyperparameters) -> None:
    """Set the attributes that show the window."""
    estimator.bandwidth_ = copy(choice.bandwidth)
    estimator.span_ = choice.span or estimator.span
    if choice.importances is not None:
        estimator.feature_importances_ = choice.importances.copy()


@contextmanager
def bands_at(estimator: Any, X: Any) -> Iterator[Bands]:
    """Yield the ``Bands`` at X. Each of their few passes reports its progress."""
    model = estimator._fitted_model()
    with stage(1, per_pass=0.5):
        yield Bands(model, model.queries(estimator._queries(X)))
