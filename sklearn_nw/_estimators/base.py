"""What the regressor and the classifier share."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from copy import copy, deepcopy
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import Tags

from .._engines.plan import ALGORITHMS
from .._local.choosing import Request, choose
from .._local.model import WindowFit, WindowModel
from .._local.reliability import (
    warn_if_dependent,
    warn_if_steps_erase_the_signal,
    warn_if_summed,
    warn_if_wild,
)
from .._local.strangers import learn_window_for_strangers
from .._metrics.resolve import SPARSE_METRICS, metric_name, minkowski_power
from .._metrics.similarity import is_similarity
from .._selection.search import Hyperparameters
from .._smoothers.mean import ON_EMPTY
from .._tables.arguments import bandwidth_in_seconds, bandwidth_in_ticks, read_bandwidth
from .._tables.reading import full_schema, names_of
from .._tables.schema import Schema
from .._training.rows import Training
from .._training.settings import Settings
from .._uncertainty.bands import Bands
from .._utils.validation import (
    check_choice,
    check_count,
    check_positive,
    check_span,
    is_named,
)
from .explained import Explained
from .limits import Limits
from .rows import RowsState

# Sparse X with more columns than this stays sparse, where the settings allow. Below
# it, dense cdist is faster and can give each feature its own width.
_WIDE = 1000
# So does X with more cells than this, which take 2 GB, unless it needs those widths.
_LARGE = 2**28


class KernelEstimator(Explained):
    """A weighted mean of value columns: the targets, or one indicator per class."""

    kernel: Any
    bandwidth: Any
    n_neighbors: int | None
    adjust: float
    span: int | float | str | None
    metric: Any
    metric_params: Any
    on_empty: str
    algorithm: str
    _model: WindowModel
    _model_type = WindowModel
    _limits = Limits(rows=100_000_000, columns=100_000, classes=100_000)
    _causal = False
    _sparse_way_out = (
        "It stays sparse with one given bandwidth or 'loo_shared', at degree 0, under "
        f"a metric in {SPARSE_METRICS}."
    )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        precomputed = is_named(self.metric, "precomputed")
        tags.input_tags.pairwise = tags.input_tags.positive_only = precomputed
        tags.input_tags.sparse = not precomputed
        with suppress(ValueError):  # fit reports a bad metric
            tags.input_tags.allow_nan = self._power() == 2
        return tags

    def _power(self) -> float | None:
        if is_similarity(self.kernel):
            return None
        return minkowski_power(metric_name(self.metric), self.metric_params)

    def _fit(
        self, training: Training, coding: Schema | None, alpha: float | str, flat: bool
    ) -> None:
        X, workers = training.X, self._workers
        schema = [] if sparse.issparse(X) else full_schema(self, coding)
        given, request = self._request(schema, alpha, training.settings.parametric)
        choice = choose(training, request, workers)
        model = WindowModel(training, WindowFit(choice, deepcopy(request)))
        if choice.sink and (strangers := learn_window_for_strangers(model, workers)):
            model = WindowModel(training, replace(model.fit, strangers=strangers))
        self._model = model
        self._state = RowsState(model.given, coding, flat, model.fit)
        if choice.robustness is not None:
            warn_if_steps_erase_the_signal(training, choice.robustness)
        elif request.learns_width:
            warn_if_wild(model.training)
        left_rows_out = request.learns_width or request.learns_span
        if schema and left_rows_out and not is_named(given, "correlated"):
            names = [schema[j]["label"] for j in model.used]
            warn_if_summed(training, names[0])
            warn_if_dependent(model.training, model.choice, names, workers)
        self.algorithm_ = model.engine_name(X)
        widths = bandwidth_in_seconds(choice.bandwidth, given, schema)
        if training.window.parametric is not None:
            widths = np.where(training.window.parametric > 0, np.inf, widths)
        self._keep(choice._replace(bandwidth=widths))

    def _refit(self, training: Training) -> WindowModel:
        fit = self._model.fit
        assert fit.request
        choice = choose(training, fit.request, self._workers.quiet())
        return WindowModel(training, WindowFit(choice))

    def _request(
        self, schema: Schema, alpha: float | str, parametric: Sequence[int] = ()
    ) -> tuple[Any, Request]:
        """Return the bandwidth as it was given, by position, and what to learn."""
        given = read_bandwidth(self.bandwidth, schema, names_of(self), parametric)
        adjust = check_positive("adjust", self.adjust)
        if parametric and alpha == "auto":  # a ridge would shrink their coefficients
            alpha = 0.0
        in_ticks = bandwidth_in_ticks(given, schema)
        return given, Request(in_ticks, alpha, adjust, is_named(self.span, "loo"))

    def _settings(self, **extra_settings: Any) -> Settings:
        """Check the arguments that shape the model."""
        if self.n_neighbors is not None:
            check_count("n_neighbors", self.n_neighbors)
        return Settings(
            kernel=self.kernel,
            metric=metric_name(self.metric),
            metric_params=self.metric_params,
            on_empty=check_choice("on_empty", self.on_empty, ON_EMPTY),
            algorithm=check_choice("algorithm", self.algorithm, ALGORITHMS),
            n_neighbors=self.n_neighbors,
            span=0.5 if is_named(self.span, "loo") else check_span(self.span),
            causal=self._causal,
            **extra_settings,
        )

    def _keep(self, choice: Hyperparameters) -> None:
        self.bandwidth_, self.span_ = copy(choice.bandwidth), choice.span or self.span
        if choice.importances is not None:
            self.feature_importances_ = choice.importances.copy()

    def _bands(self, X: Any) -> Bands:
        model = self._local_model()
        return Bands(model, model.queries(X), self._workers)

    def _stays_sparse(self, X: Any, settings: Settings) -> bool:
        dense_only = settings.degree or settings.metric_params or self.period
        if dense_only or is_similarity(self.kernel) or not sparse.issparse(X):
            return False
        width = self.bandwidth
        shared = isinstance(width, Real) or is_named(width, "loo_shared")
        wide = X.shape[1] > _WIDE and (shared or is_named(width, "loo"))
        large = shared and X.shape[0] * X.shape[1] > _LARGE
        return (wide or large) and settings.metric in SPARSE_METRICS
