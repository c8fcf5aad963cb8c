"""The spread of each feature, and the rules of thumb that follow from it."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .._ground.arrays import EPSILON, Array, sample
from .._ground.features import Cycle, wrapped


def _varies(column: Array) -> bool:
    """Whether a column is more than a constant and its rounding errors."""
    return len(column) > 1 and np.ptp(column) > 8 * EPSILON * np.abs(column).max()


def _deviation(column: Array) -> float:
    """Return the sample standard deviation, safe from overflow and underflow."""
    extent = np.ptp(column)
    return float(extent * np.std((column - column[0]) / extent, ddof=1))


def _robust(column: Array) -> float:
    offsets = column - np.median(column)
    sizes = np.abs(offsets)
    cap = 5 * np.median(sizes[sizes > 2 * EPSILON * np.abs(column)])
    return _deviation(offsets.clip(-cap, cap))


def _silverman(column: Array) -> float:
    quartiles = np.percentile(column, [25, 75])
    return min(
        _deviation(column), np.ptp(quartiles) / 1.349 if _varies(quartiles) else np.inf
    )


def _spreads(
    points: Array,
    categorical: list[int],
    periods: dict[int, float],
    measure: Callable[[Array], float],
) -> Array:
    """Measure each column's observed cells; 0 means that it tells no rows apart."""
    spread = np.zeros(points.shape[1])
    for j, column in enumerate(points.T):
        cells = column[~np.isnan(column)]
        if j in categorical:
            counts = np.unique(cells, return_counts=True)[1]
            if len(counts) < len(cells):  # not a label that is unique to each row
                spread[j] = np.sqrt((1 - ((counts / len(cells)) ** 2).sum()) / 2)
            continue
        if j in periods:
            centre = Cycle(cells, np.ones(len(cells)), periods[j]).centre
            cells = wrapped(cells - centre, periods[j]) + periods[j]
        if _varies(cells):
            spread[j] = measure(cells)
    return spread


def robust_spread(
    points: Array, categorical: list[int], periods: dict[int, float]
) -> Array:
    """Return a standard deviation per column that outliers cannot inflate."""
    return _spreads(points[sample(len(points), 50_000)], categorical, periods, _robust)


def rule_of_thumb(
    rule: str, points: Array, categorical: list[int], periods: dict[int, float]
) -> Array:
    """Return Scott's or Silverman's Gaussian bandwidths; infinite without spread."""
    n_rows, n_features = points.shape
    spread = _spreads(
        points, categorical, periods, _deviation if rule == "scott" else _silverman
    )
    size = n_rows if rule == "scott" else n_rows * (n_features + 2) / 4
    return np.where(spread > 0, spread, np.inf) * size ** (-1 / (n_features + 4))
