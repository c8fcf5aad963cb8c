"""The spread of each feature, and the rules of thumb that follow from it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._metrics.features import Kinds, describe_features, varies
from .._utils.arrays import EPSILON, Array, sample
from .validation_set import ValidationSet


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
    """Return ``measure`` of each column's observed cells, or 0 if it is constant."""
    draws = np.ones(len(points)) if draws is None else draws
    features = describe_features(points, draws, kinds)
    return np.array([feature.spread(measure) for feature in features])


def robust_spread(points: Array, kinds: Kinds, draws: Array | None = None) -> Array:
    """Return a standard deviation per column that outliers cannot inflate.

    ``draws`` are the rows that each point stands for.
    """
    subset = sample(len(points), 50_000)
    return _spreads(
        points[subset], kinds, _robust, None if draws is None else draws[subset]
    )


def rule_of_thumb(rule: str, points: Array, kinds: Kinds) -> Array:
    """Return Scott's or Silverman's Gaussian bandwidths; infinite without spread."""
    n_rows, n_features = points.shape
    spread = _spreads(points, kinds, _deviation if rule == "scott" else _silverman)
    size = n_rows if rule == "scott" else n_rows * (n_features + 2) / 4
    return np.where(spread > 0, spread, np.inf) * size ** (-1 / (n_features + 4))


class LocalScales(NamedTuple):
    """Each column's scale within its clusters of values.

    A column's spread measures the distance between its clusters. The steps between its
    sorted values measure the detail within them.
    """

    scales: Array
    """The spread once unusually long steps are capped."""
    points: Array
    """The keys, with steps capped at a thousand scales. That is too far for any weight,
    yet near enough for a gradient to keep its digits."""
    steps: Array
    """The median step."""
    rarity: Array
    """1 if ten rows or fewer differ from the commonest value, and less as more do."""

    @classmethod
    def of(cls, rows: ValidationSet, spread: Array) -> LocalScales:
        kinds, zeros = rows.metric.non_euclidean, np.zeros(len(spread))
        local = cls(spread.copy(), rows.keys.points.copy(), zeros, zeros.copy())
        for j in np.flatnonzero(np.isfinite(spread)).tolist():
            seen = ~np.isnan(local.points[:, j])
            values, place = np.unique(local.points[seen, j], return_inverse=True)
            if not varies(values):
                continue
            steps = np.diff(values)
            counts = np.bincount(place, rows.exclusion.draws[seen])
            local.rarity[j] = 10 / max(counts.sum() - counts.max(), 10)
            local.steps[j] = np.median(steps)
            if j in kinds:
                local.steps[j] = min(local.steps[j], kinds[j].largest)
                continue
            # Even the tails of a normal sample are rarely a tenth of its extent apart,
            # and the few levels of an experiment are uneven by design.
            cap = np.quantile(steps, 0.75, method="lower") * max(len(steps) / 10, 25)
            local.scales[j] = _robust(_positions(steps, cap)[place])
            local.points[seen, j] = _positions(steps, 1e3 * local.scales[j])[place]
        return local


def _positions(steps: Array, longest: float) -> Array:
    """Return the cumulative sums of the steps from 0, each capped at ``longest``."""
    return np.append(0, steps.clip(max=longest).cumsum())
