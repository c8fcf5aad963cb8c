"""A few training rows that stand for all, against which a prediction is explained."""

from __future__ import annotations

import numpy as np
from scipy.spatial.distance import pdist, squareform
from scipy.stats import rankdata

from .._utils.arrays import Array
from .training import Training

_CANDIDATES = 1024


def background(training: Training, size: int) -> tuple[Array, Array]:
    """Return at most ``size`` keys, and their shares of the weight.

    The rows are sorted by target and cut into slices of equal weight. Each slice gives
    the row that brings the sample's features nearest to those of all rows, by the
    energy distance 2 E|sample - all| - E|sample - sample|.
    """
    keys = training.keys
    if len(keys) <= size:
        return keys.points, keys.weights / keys.weights.sum()
    # Ties are shuffled, or the steps could fall in time with a designed experiment.
    order = np.lexsort([np.random.default_rng(0).random(len(keys)), *keys.values.T])
    reached, n = keys.weights[order].cumsum(), size * max(_CANDIDATES // size, 1)
    candidates = order[reached.searchsorted((np.arange(n) + 0.5) / n * reached[-1])]
    apart = _distances(keys.points[candidates], training.settings.categorical)
    slices, from_all = np.arange(n).reshape(size, -1), apart.mean(axis=1)
    chosen = slices[:, n // size // 2].copy()
    for i in np.tile(np.arange(size), 3):
        from_others = apart[np.ix_(slices[i], np.delete(chosen, i))].sum(axis=1)
        chosen[i] = slices[i, np.argmin(from_all[slices[i]] - from_others / size)]
    rows, counts = np.unique(candidates[chosen], return_counts=True)
    return keys.points[rows], counts / size


def _distances(points: Array, categorical: list[int]) -> Array:
    """Add up the features' distances in rank, where another level is half of all."""
    points = np.nan_to_num(points, nan=np.inf)
    ranks = rankdata(np.delete(points, categorical, axis=1), axis=0)
    apart = pdist(ranks, "cityblock")
    for j in categorical:
        apart += len(points) / 2 * pdist(points[:, [j]], "hamming")
    return squareform(apart)
