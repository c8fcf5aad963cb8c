"""Quantiles and prediction intervals, for both regressors."""

from __future__ import annotations

from typing import Any

from .._tables.targets import read_query_weights
from .._uncertainty.intervals import quantiles as quantiles_of
from .._utils.arrays import EPSILON, Array
from .._utils.validation import check_levels


def quantiles_at(estimator: Any, X: Any, quantiles: Any, sample_weight: Any) -> Array:
    """Check the arguments of ``predict_quantiles``, and return its result."""
    levels = check_levels("quantiles", quantiles, most_axes=1)
    queries, model = estimator._queries(X), estimator._fitted_model()
    weights = read_query_weights(sample_weight, queries.shape[0])
    result = quantiles_of(model, queries, levels.ravel(), weights)
    return estimator._like_y(result if levels.ndim else result[..., 0])


def interval_levels(coverage: float) -> list[float]:
    """Return the levels of the quantiles at the ends of a central interval."""
    level = float(check_levels("coverage", coverage, most_axes=0))
    tail = max((1 - level) / 2, EPSILON)
    return [tail, 1 - tail]
