"""Reading the training rows and the queries, for both families of estimators."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from .._metrics.resolve import check_points, freeze_params, minkowski_power
from .._metrics.similarity import is_similarity
from .._model.settings import Settings
from .._model.training import Training
from .._tables.arguments import read_parametric, read_periods
from .._tables.reading import full_schema, names_of, read_queries, read_training
from .._tables.schema import Schema, categories_in
from .._tables.targets import read_groups
from .._utils.arrays import Array
from .._utils.validation import check_fits_in_memory, check_sample_weight
from .persistence import Persistent


class RowsEstimator(Persistent):
    """An estimator whose state holds its rows, beside what it learned from them."""

    period: Any
    parametric: Any = None
    _reads_order = False
    """Whether it uses the order of an ordered category."""
    _sparse_way_out = "Reduce it first, as TruncatedSVD does."
    # Unless asked for, groups that are meant for a splitter alone are not an error.
    __metadata_request__fit: ClassVar = {"groups": False}

    def _read_rows(
        self, X: Any, values: Array, sample_weight: Any, groups: Any, settings: Settings
    ) -> Training:
        """Check and code the rows, and start the state with them.

        The settings gain what depends on X.
        """
        power = minkowski_power(settings.metric, settings.metric_params)
        per_feature = power is not None and not is_similarity(settings.kernel)
        X, schema = read_training(self, X, per_feature, self._reads_order)
        stays_sparse, names = self._stays_sparse(X, settings), names_of(self)
        entries = [] if stays_sparse else full_schema(self, schema)
        periods = read_periods(self.period, entries, names)
        settings = replace(
            settings,
            categorical=categories_in(entries),
            periods=periods,
            parametric=read_parametric(self.parametric, entries, names, periods),
        )
        X = self._in_layout(X, settings, stays_sparse)
        if X.shape[0] != len(values):
            raise ValueError(
                f"X and y have inconsistent numbers of samples: {X.shape[0]} and "
                f"{len(values)}."
            )
        weights = check_sample_weight(sample_weight, len(values))
        seen = X[:, settings.measured(X.shape[1])] if settings.parametric else X
        params = freeze_params(settings.metric, settings.metric_params, seen, weights)
        settings = replace(settings, metric_params=params)
        self._state = {
            "X": X,
            "schema": schema,
            "values": values,
            "weights": weights,
            "groups": read_groups(groups, weights),
            "settings": dict(vars(settings)),
            "calibration": None,
        }
        return self._stored_rows()

    def _stored_rows(self) -> Training:
        state = self._state
        rows = state["X"], state["values"], state["weights"]
        return Training(*rows, Settings(**state["settings"]), state["groups"])

    def _queries(self, X: Any) -> Any:
        """Check X against the fit, and code it."""
        check_is_fitted(self)
        state, settings = self._state, Settings(**self._state["settings"])
        if settings.metric == "precomputed":
            check_array(X, accept_sparse=True, input_name="X")
        X = read_queries(self, X, state["schema"])
        return self._in_layout(X, settings, sparse.issparse(state["X"]))

    def _stays_sparse(self, X: Any, settings: Settings) -> bool:
        return False

    def _in_layout(self, X: Any, settings: Settings, as_sparse: bool) -> Any:
        """Make X sparse or dense, and check that the metric can measure it."""
        if settings.metric == "precomputed" and sparse.issparse(X):
            raise TypeError(
                "metric='precomputed' takes no sparse X, whose absent cells would read "
                "as a distance of 0. Give every distance, in an array."
            )
        if as_sparse:
            X = sparse.csr_matrix(X, copy=True)
            X.sum_duplicates()
            X.eliminate_zeros()
        elif sparse.issparse(X):
            way_out = self._sparse_way_out
            check_fits_in_memory("A dense copy of sparse X", X.shape, 3, way_out)
            X = X.toarray()
        if is_similarity(kernel := settings.kernel) and np.isnan(X).any():
            raise ValueError(
                f"X contains NaN, and kernel={kernel!r} takes no gaps. Fill them."
            )
        metric = settings.metric, settings.metric_params
        check_points(X, *metric, names_of(self), settings.parametric)
        return X

    @property
    def _schema(self) -> Schema:
        return full_schema(self, self._state.get("schema"))

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if "_state" in state:
            state["_state"] = {**self._state, "calibration": self._model.calibration}
        return state
