"""What the regressor and the classifier share."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from copy import copy, deepcopy
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted

from .._engines.dispatch import ALGORITHMS
from .._metrics.resolve import (
    SPARSE_METRICS,
    check_points,
    freeze_params,
    metric_name,
    minkowski_power,
)
from .._metrics.similarity import is_similarity
from .._model.choosing import Request, fit_window
from .._model.protocol import FittedModel
from .._model.reliability import warn_if_steps_erase_the_signal
from .._model.rows_model import RowsModel
from .._model.settings import Settings
from .._model.training import Training
from .._model.window_model import WindowModel
from .._selection.search import Hyperparameters
from .._smoothers.mean import ON_EMPTY
from .._tables.arguments import (
    bandwidth_in_seconds,
    bandwidth_in_ticks,
    read_bandwidth,
    read_periods,
)
from .._tables.reading import full_schema, names_of, read_queries, read_training
from .._tables.schema import Schema, categories_in
from .._tables.targets import read_groups
from .._utils.arrays import Array
from .._utils.validation import (
    check_choice,
    check_count,
    check_fits_in_memory,
    check_positive,
    check_same_length,
    check_sample_weight,
    check_span,
    is_named,
)
from .explained import Explained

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
    categorical_features: Any
    period: Any
    on_empty: str
    algorithm: str
    _causal = False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        precomputed = str(self.metric).lower() == "precomputed"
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
        self,
        X: Any,
        values: Array,
        sample_weight: Any,
        groups: Any,
        alpha: float | str = 0.0,
        labels: Array | None = None,
        **shape: Any,
    ) -> None:
        """Fit; ``shape`` holds the settings that only some estimators have.

        ``labels`` number the rows' classes, where the values are not their indicators.
        """
        metric = metric_name(self.metric)
        X, schema = read_training(self, X, per_feature=self._power() is not None)
        thin = not shape.get("degree") and self._stays_sparse(X, metric)
        X = self._in_layout(X, self.kernel, metric, self.metric_params, thin)
        entries = [] if sparse.issparse(X) else full_schema(self, schema)
        check_same_length(X, values)
        weights = check_sample_weight(sample_weight, len(values))
        params = freeze_params(metric, self.metric_params, X, weights)
        settings = self._settings(params, entries, **shape)
        training = Training(X, values, weights, settings, read_groups(groups, weights))
        given = read_bandwidth(self.bandwidth, entries, names_of(self))
        request = self._request(bandwidth_in_ticks(given, entries), alpha)
        model, choice = fit_window(training, request, labels, self._workers)
        if choice.robustness is not None:
            warn_if_steps_erase_the_signal(training, choice.robustness)
        if (
            entries
            and (request.learns_width or request.learns_span)
            and not is_named(given, "correlated")
        ):
            model.warn_if_dependent(
                [entry["label"] for entry in entries], self._workers
            )
        self._model, self.algorithm_ = model, model.engine_name(X)
        self._keep(
            choice._replace(
                bandwidth=bandwidth_in_seconds(choice.bandwidth, given, entries)
            )
        )
        self._state = {
            "X": X,
            "schema": schema,
            "values": values,
            "weights": weights,
            "groups": training.groups,
            "labels": labels,
            "settings": dict(vars(settings)),
            "request": deepcopy(request._asdict()),
            **choice._asdict(),
        }

    def _request(self, bandwidth: Any, alpha: float | str) -> Request:
        adjust = check_positive("adjust", self.adjust)
        return Request(bandwidth, alpha, adjust, is_named(self.span, "loo"))

    def _settings(
        self, params: dict[str, Any], schema: Schema, **shape: Any
    ) -> Settings:
        """Check the arguments that shape the model."""
        check_choice("on_empty", self.on_empty, ON_EMPTY)
        check_choice("algorithm", self.algorithm, ALGORITHMS)
        if self.n_neighbors is not None:
            check_count("n_neighbors", self.n_neighbors)
        return Settings(
            kernel=self.kernel,
            metric=metric_name(self.metric),
            metric_params=params,
            on_empty=self.on_empty,
            algorithm=self.algorithm,
            n_neighbors=self.n_neighbors,
            span=0.5 if is_named(self.span, "loo") else check_span(self.span),
            causal=self._causal,
            categorical=categories_in(schema),
            periods=read_periods(self.period, schema, names_of(self)),
            **shape,
        )

    def _keep(self, choice: Hyperparameters) -> None:
        self.bandwidth_, self.span_ = copy(choice.bandwidth), choice.span or self.span
        if choice.importances is not None:
            self.feature_importances_ = choice.importances

    def _migrate_from_format_1(self) -> None:
        super()._migrate_from_format_1()
        if hasattr(self, "_state"):
            self._state = {
                **Hyperparameters._field_defaults,
                "groups": None,
                "labels": None,
                **self._state,
            }
            self.span_ = self._state["settings"]["span"]

    def _refitter(self) -> Callable[[Training], RowsModel] | None:
        state = self._state
        if "request" in state:
            request = Request(**state["request"])
        else:  # before format 3, only the arguments said what was learned
            given = read_bandwidth(self.bandwidth, self._schema, names_of(self))
            alpha = getattr(self, "alpha", 0.0)
            request = self._request(bandwidth_in_ticks(given, self._schema), alpha)
        if not (request.learns or state["settings"]["robust_steps"]):
            return None
        workers = self._workers.quiet()
        return lambda rows: fit_window(rows, request, state["labels"], workers)[0]

    def _rebuild(self) -> FittedModel:
        state = self._state
        choice = Hyperparameters(*(state[name] for name in Hyperparameters._fields))
        model = WindowModel(self._stored_rows(), choice, state["calibration"])
        model.labels = state["labels"]
        return model

    def _in_layout(
        self, X: Any, kernel: Any, metric: Any, params: Any, thin: bool
    ) -> Any:
        """Make X sparse or dense, and check that the metric can measure it."""
        if metric == "precomputed" and sparse.issparse(X):
            raise TypeError(
                "metric='precomputed' takes no sparse X, whose absent cells would read "
                "as a distance of 0. Give every distance, in an array."
            )
        if thin:
            X = sparse.csr_matrix(X, copy=True)
            X.sum_duplicates()
            X.eliminate_zeros()
        elif sparse.issparse(X):
            way_out = "It stays sparse with one given bandwidth or 'loo_shared', "
            way_out += f"at degree 0, under a metric in {SPARSE_METRICS}."
            check_fits_in_memory("A dense copy of sparse X", X.shape, 3, way_out)
            X = X.toarray()
        if is_similarity(kernel) and np.isnan(X).any():
            raise ValueError(
                f"X contains NaN, and kernel={kernel!r} takes no gaps. Fill them."
            )
        check_points(X, metric, params, names_of(self))
        return X

    def _stays_sparse(self, X: Any, metric: Any) -> bool:
        if not sparse.issparse(X) or self.metric_params or self.period:
            return False
        shared = isinstance(self.bandwidth, Real) or is_named(
            self.bandwidth, "loo_shared"
        )
        wide = X.shape[1] > _WIDE and (shared or is_named(self.bandwidth, "loo"))
        large = shared and X.shape[0] * X.shape[1] > _LARGE
        return (
            (wide or large)
            and metric in SPARSE_METRICS
            and not is_similarity(self.kernel)
        )

    def _queries(self, X: Any) -> Any:
        check_is_fitted(self)
        state, settings = self._state, self._state["settings"]
        if settings["metric"] == "precomputed":
            check_array(X, accept_sparse=True, input_name="X")
        X = read_queries(self, X, state["schema"])
        thin = sparse.issparse(state["X"])
        return self._in_layout(
            X, settings["kernel"], settings["metric"], settings["metric_params"], thin
        )
