"""Robustness steps (Cleveland, 1979): weigh rows down by their residuals, and refit.

    weight = (1 - (r / 6 m)²)²  for |r| < 6 m,  and 0 beyond,

where m is the median absolute residual.

That takes every large residual for an outlier. But where a window loses most of its
weight, the fit is at fault: it lags a steep stretch, or one outlier has dragged it off
the rest. Rejecting those rows would make it worse at each step. So Hampel's filter
checks them against the median and the scatter of their neighbours.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._utils.arrays import ROUNDING, Array, evenly_spaced, ratio, weighted_median
from .._weights.kernel_records import CONSTANT
from .._weights.keys import Keys, Queries
from ..kernels import biweight
from .mean import AttentionBlock, Smoother

_CUT_OFF = 6.0
"""In median absolute residuals: four standard deviations of normal noise."""

_FEWEST_NEIGHBOURS = 7
"""The fewest neighbours in Hampel's filter. Their median withstands three outliers, and
more would lag the end of a steep curve."""


def outlier_limit(residuals: Array, weights: Array) -> Array:
    """Return 6 m for each column, or infinity where most residuals are 0."""
    limit = _CUT_OFF * weighted_median(np.abs(residuals), weights)
    return np.where(limit > 0, limit, np.inf)


def _limits(sizes: Array, keys: Keys) -> Array:
    """Return the outlier limits, or infinity where the fit is perfect."""
    limit = outlier_limit(sizes, keys.weights)
    # Residuals that are mostly rounding errors say nothing of outliers. R compares with
    # their mean instead, so that one huge value turns its steps off.
    subset = keys.values[evenly_spaced(len(keys))]
    spread = np.median(np.abs(subset - np.median(subset, axis=0)), axis=0)
    size = np.quantile(np.abs(subset), 0.9, axis=0, method="lower")
    return np.where(limit > ROUNDING * spread + 1e-14 * size, limit, np.inf)


def _hampel_filter(smoother: Smoother, weights: Array, limits: Array) -> Array:
    """Restore the weight of rows that lie near the median of their neighbours."""
    keys, window = smoother.keys, smoother.window
    low = np.flatnonzero(weights < 0.5)
    if not len(low):
        return weights
    queries = Queries(window.metric.as_queries(keys.points[low]))
    kept, norms = Smoother(
        replace(keys, values=weights[:, None]), window, "nearest", smoother.algorithm
    ).predict_with_norms(queries, 1 / keys.counts)
    failed = kept[:, 0] < 0.5
    if not failed.any():
        return weights
    # As many rows as a window holds, so that a run of outliers does not clear itself.
    n_neighbours = max(round(np.median(norms[failed] ** -2.0)), _FEWEST_NEIGHBOURS)
    around = replace(window, kernel=CONSTANT, n_neighbors=n_neighbours, span=None)

    def median_and_scatter(_: Smoother, attention: AttentionBlock) -> Array:
        result = np.empty((len(attention.weights), 2, len(limits)))
        values = keys.values[attention.keys]
        for out, shares in zip(result, attention.weights):
            near, shares = values[shares > 0], shares[shares > 0]
            out[0] = weighted_median(near, shares)
            out[1] = weighted_median(np.abs(near - out[0]), shares)
        return result

    statistics = Smoother(keys, around, "mean", smoother.algorithm).per_query(
        queries.take(failed), median_and_scatter, (2, len(limits))
    )
    checked, weights = low[failed], weights.copy()
    deviations = np.abs(keys.values[checked] - statistics[:, 0])
    sizes = ratio(deviations, np.maximum(_CUT_OFF * statistics[:, 1], limits)).max(
        axis=1
    )
    weights[checked] = np.where(sizes < 1, 1.0, weights[checked])
    return weights


def reweighted(smoother: Smoother, robustness: Array) -> Smoother:
    """Return the smoother with these factors on its keys' weights.

    A rejected key keeps its place in the ranks of ``span`` and ``n_neighbors``.
    """
    # A window without an edge must never be empty.
    least = 0.0 if smoother.window.kernel.compact else 1e-30
    weights = smoother.keys.weights * np.maximum(robustness, least)
    return replace(smoother, keys=replace(smoother.keys, weights=weights))


def robustness_weights(smoother: Smoother, n_steps: int, hampel: bool) -> Array:
    """Return each key's robustness weight after ``n_steps`` steps."""
    keys, robustness = smoother.keys, np.ones(len(smoother.keys))
    queries = Queries(smoother.window.metric.as_queries(keys.points))
    smoother = replace(smoother, on_empty="nearest")
    for _ in range(n_steps):
        fitted = reweighted(smoother, robustness).predict(queries)
        sizes = np.abs(keys.values - fitted)
        limits = _limits(sizes, keys)
        if np.isinf(limits).all():
            break
        weights = biweight((sizes / limits).max(axis=1))
        if hampel:
            weights = _hampel_filter(smoother, weights, limits)
        if not weights.any():
            break
        robustness = weights
    return robustness
