"""What both regressors answer about a new y."""

from __future__ import annotations

from typing import Any

from .._tables.targets import read_query_weights
from .._uncertainty.intervals import quantiles as quantiles_of
from .._utils.arrays import EPSILON, Array
from .._utils.threads import workers_of
from .._utils.validation import check_levels


def quantiles_at(estimator: Any, X: Any, quantiles: Any, sample_weight: Any) -> Array:
    levels = check_levels("quantiles", quantiles, most_axes=1)
    queries, model = estimator._queries(X), estimator._local_model()
    weights = read_query_weights(sample_weight, queries.shape[0])
    result = quantiles_of(
        model, queries, levels.ravel(), weights, workers_of(estimator)
    )
    return estimator._like_y(result if levels.ndim else result[..., 0])


def interval_levels(coverage: float) -> list[float]:
    """Return those of the two quantiles that leave equal shares below and above."""
    level = float(check_levels("coverage", coverage, most_axes=0))
    tail = max((1 - level) / 2, EPSILON)
    return [tail, 1 - tail]
