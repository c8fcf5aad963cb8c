"""From the ``metric`` argument to a ``Metric``."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import deepcopy
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import distance

from .._utils.arrays import NEGLIGIBLE, TIE, Array
from .._utils.validation import name_column
from .base import Metric, NamedMetric
from .features import Category, Kinds, describe_features
from .minkowski import Minkowski
from .mixed import Haversine, Mixed, NanEuclidean
from .stored import Precomputed, WideSparse

_SYNONYMS = {
    "l1": "cityblock",
    "l2": "euclidean",
    "manhattan": "cityblock",
    "matching": "hamming",
}
_NAMES = {*distance.__all__, "haversine", "nan_euclidean", "precomputed"}
_POWERS = {
    "euclidean": 2.0,
    "cityblock": 1.0,
    "chebyshev": np.inf,
    "minkowski": 2.0,
    "nan_euclidean": 2.0,
}
SPARSE_METRICS = ("euclidean", "cityblock", "cosine")


def metric_name(metric: Any) -> Any:
    """Return a metric's main name, or the callable itself."""
    if callable(metric):
        return metric
    name = _SYNONYMS.get(str(metric).lower(), str(metric).lower())
    if name not in _NAMES:
        raise ValueError(
            "metric must be a callable or a distance's full name, such as "
            f"'euclidean' or 'mahalanobis'; got metric={metric!r}."
        )
    return name


def needs_rows(metric: Any, params: Any = None) -> bool:
    """Whether ``cdist`` would take one of the metric's parameters from the data."""
    given = params if isinstance(params, Mapping) else {}
    name = "V" if metric == "seuclidean" else "VI"
    return metric in ("seuclidean", "mahalanobis") and given.get(name) is None


def freeze_params(metric: Any, params: Any, X: Array, weights: Array) -> dict[str, Any]:
    """Check ``metric_params``, and add those that ``cdist`` would take from the data.

    Otherwise a query's distances would depend on the other queries.
    """
    if params is not None and not isinstance(params, Mapping):
        raise ValueError(f"metric_params must be a dict or None; got {params!r}.")
    frozen = deepcopy(dict(params or {}))
    if not needs_rows(metric, frozen):
        return frozen
    if metric == "seuclidean":
        variance = (weights @ _centred(X, weights) ** 2) / _freedom(weights)
        frozen["V"] = np.where(variance > 0, variance, np.inf)
    else:
        centred = _centred(X, weights)
        covariance = (centred.T * weights) @ centred / _freedom(weights)
        scale = np.sqrt(np.diag(covariance))
        scale[scale == 0] = 1.0
        units = np.outer(scale, scale)
        frozen["VI"] = np.linalg.pinv(covariance / units, TIE, hermitian=True) / units
    return frozen


def _check_shapes(params: dict[str, Any], n_features: int) -> None:
    """Refuse parameters of a wrong shape, past whose end ``cdist`` would read."""
    for name, n_axes in (("V", 1), ("w", 1), ("VI", 2)):
        given, shape = params.get(name), (n_features,) * n_axes
        if given is not None and np.shape(np.array(given, ndmin=n_axes)) != shape:
            raise ValueError(
                f"metric_params[{name!r}] has shape {np.shape(given)}, but X has "
                f"{n_features} features. Give it the shape {shape}."
            )


def _centred(X: Array, weights: Array) -> Array:
    shifted = X - X[weights.argmax()]  # a constant column becomes exactly 0
    return shifted - np.average(shifted, axis=0, weights=weights)


def _freedom(weights: Array) -> float:
    """Return the divisor of a sample variance; whole weights count as copies."""
    total = weights.sum()
    unit = 1.0 if (weights % 1 == 0).all() else total / np.count_nonzero(weights)
    return max(total - unit, unit)


def minkowski_power(metric: Any, params: Any) -> float | None:
    """Return the ``p`` of a metric with per-feature scales, and None for any other."""
    if metric == "minkowski" and isinstance(params, Mapping) and set(params) == {"p"}:
        if not (isinstance(params["p"], Real) and float(params["p"]) > 0):
            raise ValueError(f"metric_params['p'] must be positive; got {params['p']}.")
        return float(params["p"])
    return _POWERS.get(metric) if isinstance(metric, str) and not params else None


def check_points(
    X: Any,
    metric: Any,
    params: Any,
    names: list[str] | None,
    parametric: Sequence[int] = (),
) -> None:
    """Refuse keys or queries that the metric cannot measure."""
    if sparse.issparse(X):
        if np.isnan(X.data).any():
            raise ValueError(
                "Wide sparse X contains NaN. Fill the gaps, or use X.toarray()."
            )
        return
    if minkowski_power(metric, params) != 2 and np.isnan(X).any():
        column = name_column(np.isnan(X).any(axis=0).argmax(), names)
        raise ValueError(
            f"X contains NaN, in {column}, and metric={metric!r} takes no gaps. "
            "Use metric='euclidean' or impute them."
        )
    if metric == "precomputed" and X.min() < 0:
        raise ValueError(
            "Negative values in data: metric='precomputed' needs distances."
        )
    if metric == "haversine":
        seen = np.delete(np.arange(X.shape[1]), parametric)
        if len(seen) != 2:
            raise ValueError(
                "metric='haversine' needs two columns, latitude then longitude; X has "
                f"{len(seen)}. At degree=1, list any others in parametric."
            )
        beyond = np.abs(X[:, seen]).max(axis=0) - NEGLIGIBLE > [np.pi / 2, 2 * np.pi]
        if beyond.any():
            raise ValueError(
                "metric='haversine' needs latitude then longitude in radians, and "
                f"{name_column(seen[beyond.argmax()], names)} is out of range. "
                "For degrees use np.radians."
            )


def make_metric(
    metric: Any, params: dict[str, Any], X: Any, weights: Array, kinds: Kinds
) -> Metric:
    """Build the metric for a main metric name and its frozen parameters."""
    if sparse.issparse(X):
        return WideSparse(X, metric)
    p = minkowski_power(metric, params)
    if p is not None:
        if metric == "nan_euclidean" or kinds or np.isnan(X).any():
            kind = NanEuclidean if metric == "nan_euclidean" else Mixed
            return kind(p, describe_features(X, weights, kinds))
        return Minkowski(p)
    if any(kind is not Category or metric != "hamming" for kind in kinds.values()):
        raise ValueError(
            f"metric={metric!r} takes no period and no categorical_features, found at "
            f"columns {sorted(kinds)}. Use metric='euclidean', or "
            "encode them."
        )
    if metric == "haversine" and not params:
        return Haversine()
    if metric == "precomputed":
        if X.shape[0] != X.shape[1]:
            raise ValueError(
                "With metric='precomputed', X must be the square matrix of distances "
                f"between the training rows; got shape {X.shape}."
            )
        return Precomputed(X)
    if isinstance(metric, str):
        _check_shapes(params, X.shape[1])
    try:
        with np.errstate(all="ignore"):
            distance.cdist(X[:1], X[:1], metric, **params)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"cdist cannot use metric={metric!r} with metric_params={params!r}: "
            f"{str(error).splitlines()[0]}"
        ) from error
    return NamedMetric(metric, params)
