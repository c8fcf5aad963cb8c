"""Robustness steps (Cleveland, 1979): weigh rows down by their residuals, and refit.

    weight = (1 - (r / 6 m)²)²  for |r| < 6 m,  and 0 beyond,

where m is the median absolute residual.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._utils.arrays import Array, evenly_spaced
from .._utils.threads import Workers
from .._weights.keys import Keys, Queries
from ..kernels import biweight
from .mean import Smoother

CUT_OFF = 6.0
"""In median absolute residuals: four standard deviations of normal noise."""


def weighted_median(values: Array, weights: Array) -> Array:
    """Return each column's median; whole weights count as copies."""
    if np.ptp(weights) == 0:
        return np.median(values, axis=0)
    order = np.argsort(values, axis=0)
    reached = weights[order].cumsum(axis=0) / weights.sum()
    ranks = np.array([(reached < 0.5 + side).sum(axis=0) for side in (-1e-13, 1e-13)])
    return np.take_along_axis(values, np.take_along_axis(order, ranks, 0), 0).mean(
        axis=0
    )


def bisquare(residuals: Array, keys: Keys) -> Array | None:
    """Return each key's least weight over the targets, or None for a perfect fit."""
    sizes = np.abs(residuals)
    limit = CUT_OFF * weighted_median(sizes, keys.weights)
    # Residuals that are mostly rounding errors say nothing of outliers. R compares with
    # their mean instead, so that one huge value turns its steps off.
    few = keys.values[evenly_spaced(len(keys), 101)]
    spread = np.median(np.abs(few - np.median(few, axis=0)), axis=0)
    noisy = limit > 1e-9 * spread + 1e-14 * np.quantile(
        np.abs(few), 0.9, axis=0, method="lower"
    )
    if not noisy.any():
        return None
    return biweight((sizes[:, noisy] / limit[noisy]).max(axis=1))


def reweighted(smoother: Smoother, robustness: Array) -> Smoother:
    """Return the smoother with these factors on its keys' weights.

    A rejected key keeps its place in the ranks of ``span`` and ``n_neighbors``.
    """
    # A window without an edge must never be empty.
    least = 0.0 if smoother.window.kernel.compact else 1e-30
    weights = smoother.keys.weights * np.maximum(robustness, least)
    return replace(smoother, keys=replace(smoother.keys, weights=weights))


def robustness_weights(smoother: Smoother, n_steps: int, workers: Workers) -> Array:
    """Return each key's weight after that many steps."""
    keys, robustness = smoother.keys, np.ones(len(smoother.keys))
    queries = Queries(smoother.window.metric.as_queries(keys.points))
    smoother = replace(smoother, on_empty="nearest")
    for step in range(n_steps):
        workers.say(f"robustness step {step + 1} of {n_steps}")
        fitted = reweighted(smoother, robustness).predict(queries, workers.quiet())
        weights = bisquare(keys.values - fitted, keys)
        if weights is None or not weights.any():
            break
        robustness = weights
    return robustness
