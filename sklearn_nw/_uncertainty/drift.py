"""How far y may have moved, beyond the range of the data.

There a mean levels off, while y may go on changing as fast as the estimate does within
the data. That change is taken as the deviation of a normal error.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.special import ndtri

from .._training.model import Model, cached
from .._utils.arrays import EPSILON, Array, ratio
from .._utils.threads import Workers
from .._weights.keys import Queries
from .noise import noise


def drift(model: Model, queries: Queries, levels: Array, workers: Workers) -> Array:
    """Return its (queries, targets, levels) quantiles."""
    training = model.training
    sizes = np.zeros((len(queries), training.keys.values.shape[1]))
    if training.has_features:
        overshoot = training.overshoot(queries.points)
        for j in np.flatnonzero(overshoot.any(axis=0)).tolist():
            slopes = _slopes(model, workers.quiet())(j)
            sizes = np.hypot(sizes, overshoot[:, [j]] * slopes)
    return sizes[:, :, None] * ndtri(levels.clip(EPSILON, 1 - EPSILON))


@cached
def _slopes(model: Model, workers: Workers) -> Callable[[int], Array]:
    """Return the map from a feature to the estimates' usual change over its range."""
    training, n_rows = model.training, noise(model, workers).learned.n_shuffled
    chosen, model = np.resize(training.some_rows(n_rows), n_rows), model.answering_all
    rows, unit = training.row_queries(chosen), np.ptp(training.keys.values, axis=0)
    misses = ratio(model.estimate(rows, workers) - training.values[chosen], unit)

    def misses_at(j: int, cells: Array) -> Array:
        moved = Queries(rows.points.copy(), rows.exclusion)
        moved.points[:, j] = cells
        return ratio(model.estimate(moved, workers) - training.values[chosen], unit)

    @cache
    def along(j: int) -> Array:
        rng, (low, high) = np.random.default_rng(0), training.ranges
        # Even places, or the dense part of a skewed feature would speak for its tail.
        places = rng.random((2, n_rows))
        ends = [misses_at(j, low[j] + each * (high[j] - low[j])) for each in places]
        changes, steps = ends[1] - ends[0], places[1] - places[0]
        if training.settings.degree:  # a polynomial follows a straight line itself
            changes -= np.outer(steps, steps @ changes / (steps @ steps))
        # An estimate also changes by noise. Only a rise in the error shows a slope.
        rises = misses_at(j, rng.permutation(rows.points[:, j])) ** 2 - misses**2
        rise, luck = rises.mean(axis=0), 2 * rises.std(axis=0) / np.sqrt(n_rows)
        real = (1 - ratio(luck, rise) ** 2).clip(0) * (rise > 0)
        return unit * real * np.linalg.norm(changes, axis=0) / np.linalg.norm(steps)

    return along
