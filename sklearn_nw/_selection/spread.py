"""The spread of each feature, and the rules of thumb that follow from it."""

from __future__ import annotations

from collections.abc import Callable, Collection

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


def _spreads(
    points: Array,
    kinds: Kinds,
    measure: Callable[[Array], float],
    draws: Array | None = None,
) -> Array:
    """Measure each column's observed cells; 0 means that it tells no rows apart."""
    draws = np.ones(len(points)) if draws is None else draws
    features = describe_features(points, draws, kinds)
    return np.array([feature.spread(measure) for feature in features])


def robust_spread(points: Array, kinds: Kinds, draws: Array | None = None) -> Array:
    """Return a standard deviation per column that outliers cannot inflate.

    ``draws`` are the rows that each point stands for.
    """
    few = sample(len(points), 50_000)
    return _spreads(points[few], kinds, _robust, None if draws is None else draws[few])


def rule_of_thumb(rule: str, points: Array, kinds: Kinds) -> Array:
    """Return Scott's or Silverman's Gaussian bandwidths; infinite without spread."""
    n_rows, n_features = points.shape
    spread = _spreads(points, kinds, _deviation if rule == "scott" else _silverman)
    size = n_rows if rule == "scott" else n_rows * (n_features + 2) / 4
    return np.where(spread > 0, spread, np.inf) * size ** (-1 / (n_features + 4))


def closed_gaps(
    points: Array, spread: Array, fixed: Collection[int]
) -> tuple[Array, Array] | None:
    """Return the points with distant clusters drawn in, and the spreads within those.

    The spread of a whole column measures the distance between its clusters, and says
    nothing of the detail in them. None means that no column, outside ``fixed``, has
    any.
    """
    points, within = points.copy(), spread.copy()
    for j in set(np.flatnonzero(spread).tolist()) - set(fixed):
        seen = ~np.isnan(points[:, j])
        values, place = np.unique(points[seen, j], return_inverse=True)
        steps = np.diff(values)
        if len(steps) < 4:
            continue
        # Even the tails of a normal sample are rarely a tenth of its extent apart.
        usual = np.quantile(steps, 0.75, method="lower") * max(len(steps) / 10, 2)
        closed = np.append(0, np.minimum(steps, usual).cumsum())[place]
        inner = _robust(closed)
        if inner < spread[j] / 4:
            within[j] = inner
            points[seen, j] = np.append(0, np.minimum(steps, 1e3 * inner).cumsum())[
                place
            ]
    return None if (within == spread).all() else (points, within)
