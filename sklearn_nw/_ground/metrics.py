"""From the ``metric`` argument to a geometry."""

from __future__ import annotations

from collections.abc import Mapping
from copy import deepcopy
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from .arrays import Array
from .geometry import Geometry, Minkowski, NamedMetric, Precomputed, WideSparse

_ALIASES = {
    "euclidean": ("euclid", "eu", "e", "l2"),
    "cityblock": ("cblock", "cb", "c", "l1", "manhattan"),
    "chebyshev": ("chebychev", "cheby", "cheb", "ch"),
    "minkowski": ("mi", "m", "pnorm"),
    "seuclidean": ("se", "s"),
    "mahalanobis": ("mahal", "mah"),
    "cosine": ("cos",),
}
_POWERS = {"euclidean": 2.0, "cityblock": 1.0, "chebyshev": np.inf, "minkowski": 2.0}
SPARSE_METRICS = ("euclidean", "cityblock", "cosine")


def metric_name(metric: Any) -> Any:
    """Return a metric's main name, or the callable itself."""
    if callable(metric):
        return metric
    if not isinstance(metric, str):
        raise ValueError(f"metric must be a name or a callable; got {metric!r}.")
    name = metric.lower()
    return next((main for main, others in _ALIASES.items() if name in others), name)


def freeze_params(metric: Any, params: Any, X: Array, weights: Array) -> dict[str, Any]:
    """Check ``metric_params``, and add those that ``cdist`` would take from the data.

    Otherwise a query's distances would depend on the other queries.
    """
    if params is not None and not isinstance(params, Mapping):
        raise ValueError(f"metric_params must be a dict or None; got {params!r}.")
    frozen = deepcopy(dict(params or {}))
    if metric == "seuclidean" and frozen.get("V") is None:
        variance = (weights @ _centred(X, weights) ** 2) / _freedom(weights)
        frozen["V"] = np.where(variance > 0, variance, np.inf)
    if metric == "mahalanobis" and frozen.get("VI") is None:
        centred = _centred(X, weights)
        covariance = (centred.T * weights) @ centred / _freedom(weights)
        scale = np.sqrt(np.diag(covariance))
        scale[scale == 0] = 1.0
        units = np.outer(scale, scale)
        frozen["VI"] = np.linalg.pinv(covariance / units, 1e-12, hermitian=True) / units
    return frozen


def _centred(X: Array, weights: Array) -> Array:
    shifted = X - X[weights.argmax()]  # a constant column becomes exactly 0
    return shifted - np.average(shifted, axis=0, weights=weights)


def _freedom(weights: Array) -> float:
    """Return the divisor of a sample variance; whole weights count as copies."""
    total = weights.sum()
    unit = 1.0 if (weights % 1 == 0).all() else total / np.count_nonzero(weights)
    return max(total - unit, unit)


def make_geometry(metric: Any, params: dict[str, Any], X: Any) -> Geometry:
    """Build the geometry for a main metric name, its frozen parameters and X."""
    if metric == "precomputed":
        if X.shape[0] != X.shape[1]:
            raise ValueError(
                "With metric='precomputed', X must be the square matrix of distances "
                f"between the training rows; got shape {X.shape}."
            )
        return Precomputed(X)
    if sparse.issparse(X):
        return WideSparse(X, metric)
    if metric == "minkowski" and set(params) == {"p"}:
        if not (isinstance(params["p"], Real) and float(params["p"]) > 0):
            raise ValueError(f"metric_params['p'] must be positive; got {params['p']}.")
        return Minkowski(float(params["p"]))
    if isinstance(metric, str) and metric in _POWERS and not params:
        return Minkowski(_POWERS[metric])
    try:
        with np.errstate(all="ignore"):
            cdist(X[:1], X[:1], metric, **params)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"cdist cannot use metric={metric!r} with metric_params={params!r}: "
            f"{str(error).splitlines()[0]}"
        ) from error
    return NamedMetric(metric, params)
