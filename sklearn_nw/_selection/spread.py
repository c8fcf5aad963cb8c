"""The spread of each feature, and the rules of thumb that follow from it."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .._metrics.features import Kinds, describe_features, varies
from .._utils.arrays import EPSILON, Array, sample


def _deviation(column: Array) -> float:
    """Return the sample standard deviation, safe from overflow and underflow."""
    extent = np.ptp(column)
    return float(extent * np.std((column - column[0]) / extent, ddof=1))


def _robust(column: Array) -> float:
    """Return the deviation with cells clipped at five median absolute deviations."""
    offsets = column - np.median(column)
    sizes = np.abs(offsets)
    cap = 5 * np.median(sizes[sizes > 2 * EPSILON * np.abs(column)])
    return _deviation(offsets.clip(-cap, cap))


def _silverman(column: Array) -> float:
    # The quartiles of a normal distribution are 1.349 standard deviations apart.
    quartiles = np.percentile(column, [25, 75])
    return min(
        _deviation(column), np.ptp(quartiles) / 1.349 if varies(quartiles) else np.inf
    )


def _spreads(points: Array, kinds: Kinds, measure: Callable[[Array], float]) -> Array:
    """Measure each column's observed cells; 0 means that it tells no rows apart."""
    features = describe_features(points, np.ones(len(points)), kinds)
    return np.array([feature.spread(measure) for feature in features])


def robust_spread(points: Array, kinds: Kinds) -> Array:
    """Return a standard deviation per column that outliers cannot inflate."""
    return _spreads(points[sample(len(points), 50_000)], kinds, _robust)


def rule_of_thumb(rule: str, points: Array, kinds: Kinds) -> Array:
    """Return Scott's or Silverman's Gaussian bandwidths; infinite without spread."""
    n_rows, n_features = points.shape
    spread = _spreads(points, kinds, _deviation if rule == "scott" else _silverman)
    size = n_rows if rule == "scott" else n_rows * (n_features + 2) / 4
    return np.where(spread > 0, spread, np.inf) * size ** (-1 / (n_features + 4))
