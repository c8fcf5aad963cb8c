"""The spread of each feature, and the rules of thumb that follow from it."""

from __future__ import annotations

import numpy as np

from .._ground.arrays import EPSILON, Array, sample


def _varies(column: Array) -> bool:
    """Whether a column is more than a constant and its rounding errors."""
    return len(column) > 1 and np.ptp(column) > 8 * EPSILON * np.abs(column).max()


def _deviation(column: Array) -> float:
    """Return the sample standard deviation, safe from overflow and underflow."""
    extent = np.ptp(column)
    return float(extent * np.std((column - column[0]) / extent, ddof=1))


def robust_spread(points: Array) -> Array:
    """Return a standard deviation per column that outliers cannot inflate."""
    spread = np.zeros(points.shape[1])
    for feature, column in enumerate(points[sample(len(points), 50_000)].T):
        if _varies(column):
            offsets = column - np.median(column)
            sizes = np.abs(offsets)
            cap = 5 * np.median(sizes[sizes > 8 * EPSILON * np.abs(column)])
            spread[feature] = _deviation(offsets.clip(-cap, cap))
    return spread


def rule_of_thumb(rule: str, points: Array) -> Array:
    """Return Scott's or Silverman's Gaussian bandwidths; infinite without spread."""
    n_rows, n_features = points.shape
    widths = np.full(n_features, np.inf)
    for feature, column in enumerate(points.T):
        if _varies(column):
            widths[feature] = _deviation(column)
            quartiles = np.percentile(column, [25, 75])
            if rule == "silverman" and _varies(quartiles):
                widths[feature] = min(widths[feature], np.ptp(quartiles) / 1.349)
    size = n_rows * (n_features + 2) / 4 if rule == "silverman" else n_rows
    return widths * size ** (-1 / (n_features + 4))
