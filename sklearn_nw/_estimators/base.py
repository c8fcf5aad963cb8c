"""What the regressor and the classifier share."""

from __future__ import annotations

from contextlib import suppress
from copy import copy
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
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
from .._model.protocol import FittedModel
from .._model.training import Settings, Training
from .._model.window_model import WindowModel
from .._selection.search import Hyperparameters
from .._smoothers.mean import ON_EMPTY
from .._tables.reading import full_schema, names_of, read_queries, read_training
from .._tables.schema import (
    Schema,
    bandwidth_in_seconds,
    bandwidth_in_ticks,
    categories_in,
    read_bandwidth,
    read_periods,
)
from .._utils.arrays import Array
from .._utils.validation import (
    check_choice,
    check_count,
    check_fits_in_memory,
    check_sample_weight,
    check_span,
    is_named,
)
from .persistence import Persistent

# Sparse X with more columns than this stays sparse, where the settings allow. Below
# it, dense cdist is faster and can give each feature its own width.
_WIDE = 1000
# So does X with more cells than this, which take 2 GB, unless it needs those widths.
_LARGE = 2**28


class KernelEstimator(Persistent):
    """A weighted mean of value columns: the targets, or one indicator per class."""

    kernel: Any
    bandwidth: Any
    n_neighbors: int | None
    span: int | float | None
    metric: Any
    metric_params: Any
    categorical_features: Any
    period: Any
    on_empty: str
    algorithm: str
    _model: FittedModel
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
        classes: bool,
        degree: int = 0,
        alpha: float | None = 0.0,
    ) -> None:
        metric = metric_name(self.metric)
        X, schema = read_training(self, X, per_feature=self._power() is not None)
        thin = not degree and self._stays_sparse(X, metric)
        X = self._in_layout(X, self.kernel, metric, self.metric_params, thin)
        entries = [] if sparse.issparse(X) else full_schema(self, schema)
        if X.shape[0] != len(values):
            raise ValueError(
                f"X and y have inconsistent numbers of samples: {X.shape[0]} and "
                f"{len(values)}."
            )
        weights = check_sample_weight(sample_weight, len(values))
        params = freeze_params(metric, self.metric_params, X, weights)
        settings = self._settings(params, entries, classes, degree)
        training = Training(X, values, weights, settings)
        given = read_bandwidth(self.bandwidth, entries, names_of(self))
        choice = training.choose(
            bandwidth_in_ticks(given, entries), alpha, self._workers
        )
        self._model = model = WindowModel(training, choice)
        self._keep(
            choice._replace(
                bandwidth=bandwidth_in_seconds(choice.bandwidth, given, entries)
            )
        )
        self.algorithm_ = model.engine_name(X)
        self._state = {
            "X": X,
            "schema": schema,
            "values": values,
            "weights": weights,
            "settings": dict(vars(settings)),
            "bandwidth": choice.bandwidth,
            "alpha": choice.alpha,
            "calibration": None,
        }

    def _settings(
        self, params: dict[str, Any], schema: Schema, classes: bool, degree: int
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
            classes=classes,
            degree=degree,
            n_neighbors=self.n_neighbors,
            span=check_span(self.span),
            causal=self._causal,
            categorical=categories_in(schema),
            periods=read_periods(self.period, schema, names_of(self)),
        )

    def _keep(self, choice: Hyperparameters) -> None:
        self.bandwidth_ = copy(choice.bandwidth)
        if choice.importances is not None:
            self.feature_importances_ = choice.importances

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if "_state" in state:
            state["_state"] = {**self._state, "calibration": self._model.calibration}
        return state

    def _rebuild(self) -> FittedModel:
        state = self._state
        settings = Settings(**state["settings"])
        training = Training(state["X"], state["values"], state["weights"], settings)
        return WindowModel(
            training,
            Hyperparameters(state["bandwidth"], state["alpha"]),
            state["calibration"],
        )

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

    def _loo_estimate(self) -> Array:
        check_is_fitted(self)
        return self._model.loo_predict(self._workers)

    def attention_weights(self, X: ArrayLike) -> Array:
        """Return the weight that each query gives to each training row.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            The queries.

        Returns
        -------
        weights : ndarray of shape (n_queries, n_training_rows)
            In the order of the rows given to ``fit``. Each row sums to 1, and
            ``weights @ y`` is the prediction. Above degree 0 some can be negative.
        """
        queries = self._queries(X)
        return self._model.attention_weights(queries, self._workers)
