"""Reading the training rows, for both families of estimators."""

from __future__ import annotations

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from .._metrics.resolve import (
    SPARSE_METRICS,
    check_points,
    freeze_params,
    minkowski_power,
)
from .._metrics.similarity import is_similarity
from .._tables.arguments import read_directions, read_parametric, read_periods
from .._tables.reading import full_schema, names_of, read_training
from .._tables.schema import Schema, categories_in
from .._tables.targets import read_groups
from .._training.rows import Training
from .._training.settings import Settings
from .._training.time_feature import find_time_feature
from .._utils.arrays import Array
from .._utils.validation import check_fits_in_memory, is_named

_WIDE = 1000
"""Sparse X with more columns stays sparse, where the settings allow. With fewer, dense
``cdist`` is faster and can give each feature its own width."""
_LARGE = 2**28
"""Sparse X with more cells, which take 2 GB, stays sparse under one bandwidth."""

_REDUCE = "Reduce it first, as TruncatedSVD does."
_STAY_SPARSE = (
    "It stays sparse with one given bandwidth or 'loo_shared', at degree 0, under a "
    f"metric in {SPARSE_METRICS}."
)


def read_rows(
    estimator: Any,
    X: Any,
    values: Array,
    weights: Array,
    groups: Any,
    settings: Settings,
    with_order: bool = False,
) -> tuple[Training, Schema | None]:
    """Check and code the rows, and complete the settings that depend on X."""
    power = minkowski_power(settings.metric, settings.metric_params)
    per_feature = power is not None and not is_similarity(settings.kernel)
    X, schema = read_training(estimator, X, per_feature, with_order)
    stays_sparse, names = _stays_sparse(estimator, X, settings), names_of(estimator)
    entries = [] if stays_sparse else full_schema(estimator, schema)
    arguments = vars(estimator)
    periods = read_periods(estimator.period, entries, names)
    settings = replace(
        settings,
        categorical=categories_in(entries),
        periods=periods,
        parametric=read_parametric(
            arguments.get("parametric"), entries, names, periods
        ),
        directions=read_directions(
            arguments.get("monotonic_cst"), entries, names, periods
        ),
    )
    X = in_layout(estimator, X, settings, stays_sparse)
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
    time = find_time_feature(estimator.time_feature, *rows, entries, names)
    return Training(*rows, groups, time=time), schema


def in_layout(estimator: Any, X: Any, settings: Settings, as_sparse: bool) -> Any:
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
        way_out = _STAY_SPARSE if hasattr(estimator, "metric") else _REDUCE
        check_fits_in_memory("A dense copy of sparse X", X.shape, 3, way_out)
        estimator._limits.check("columns", X.shape[1], estimator)
        X = X.toarray()
    if is_similarity(kernel := settings.kernel) and np.isnan(X).any():
        raise ValueError(
            f"X contains NaN, and kernel={kernel!r} takes no gaps. Fill them."
        )
    metric = settings.metric, settings.metric_params
    check_points(X, *metric, names_of(estimator), settings.parametric)
    return X


def _stays_sparse(estimator: Any, X: Any, settings: Settings) -> bool:
    """Whether X is sparse, and too large to make dense under these settings."""
    dense_only = settings.degree or settings.metric_params or estimator.period
    if dense_only or is_similarity(settings.kernel) or not sparse.issparse(X):
        return False
    width = getattr(estimator, "bandwidth", None)  # the heads have none
    shared = isinstance(width, Real) or is_named(width, "loo_shared")
    wide = X.shape[1] > _WIDE and (shared or is_named(width, "loo"))
    large = shared and X.shape[0] * X.shape[1] > _LARGE
    return (wide or large) and settings.metric in SPARSE_METRICS
