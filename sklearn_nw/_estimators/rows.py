"""Reading the training rows and the queries, for both families of estimators."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from .._heads.fit import HeadsFit
from .._local.model import WindowFit
from .._metrics.resolve import check_points, freeze_params, minkowski_power
from .._metrics.similarity import is_similarity
from .._tables.arguments import read_directions, read_parametric, read_periods
from .._tables.reading import full_schema, names_of, read_queries, read_training
from .._tables.schema import Schema, categories_in
from .._tables.targets import read_groups
from .._training.clock import find_clock
from .._training.model import Model
from .._training.origins import Forecasts
from .._training.rows import Training
from .._training.settings import Settings
from .._training.strangers import Strangers
from .._uncertainty.noise import Calibration, Noise, noise
from .._utils.arrays import Array
from .._utils.validation import check_fits_in_memory
from .persistence import Persistent

_RECORDS = ("strangers", "forecasts")


@dataclass(frozen=True)
class RowsState:
    training: Training
    schema: Schema | None
    """How X was coded; None for plain numbers."""
    flat: bool
    """Whether results have no axis of targets or classes."""
    fit: WindowFit | HeadsFit
    calibration: Calibration | None = None
    strangers: Strangers | None = None
    forecasts: Forecasts | None = None
    """A pickle has these three if they were computed after the fit, and by then."""


class RowsEstimator(Persistent):
    """An estimator whose state holds its rows, beside what it learned from them."""

    _state_type: ClassVar[type] = RowsState
    _model_type: ClassVar[Any]
    period: Any
    time_feature: Any
    parametric: Any = None
    monotonic_cst: Any = None
    _reads_order = False
    """Whether it uses the order of an ordered category."""
    _sparse_way_out = "Reduce it first, as TruncatedSVD does."
    # Unless asked for, groups that are meant for a splitter alone are not an error.
    __metadata_request__fit: ClassVar = {"groups": False}

    def _read_rows(
        self, X: Any, values: Array, weights: Array, groups: Any, settings: Settings
    ) -> tuple[Training, Schema | None]:
        """Check and code the rows. The settings gain what depends on X."""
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
            directions=read_directions(self.monotonic_cst, entries, names, periods),
        )
        X = self._in_layout(X, settings, stays_sparse)
        if X.shape[0] != len(values):
            raise ValueError(
                f"X and y have inconsistent numbers of samples: {X.shape[0]} and "
                f"{len(values)}."
            )
        seen = X[:, settings.measured(X.shape[1])] if settings.parametric else X
        params = freeze_params(settings.metric, settings.metric_params, seen, weights)
        settings = replace(settings, metric_params=params)
        groups = read_groups(groups, weights)
        rows = X, values, weights, settings
        clock = find_clock(self.time_feature, *rows, entries, names)
        return Training(*rows, groups, clock=clock), schema

    def _queries(self, X: Any) -> Any:
        """Check X against the fit, and code it."""
        check_is_fitted(self)
        training = self._state.training
        if training.settings.metric == "precomputed":
            check_array(X, accept_sparse=True, input_name="X")
        X = read_queries(self, X, self._state.schema)
        return self._in_layout(X, training.settings, sparse.issparse(training.X))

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
            self._limits.check("columns", X.shape[1], self)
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
        return full_schema(self, self._state.schema)

    def _state_to_store(self) -> Any:
        cache = self._model.cache
        known, records = cache.get(noise.__name__), {k: cache.get(k) for k in _RECORDS}
        return replace(self._state, calibration=known and known.learned, **records)

    def _rebuild(self) -> Model:
        state = self._state
        model = self._model_type(replace(state.training), state.fit)
        if state.calibration:
            model.cache[noise.__name__] = Noise(model, state.calibration)
        model.cache |= {k: getattr(state, k) for k in _RECORDS if getattr(state, k)}
        return model
