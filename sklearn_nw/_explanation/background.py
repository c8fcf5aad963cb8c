"""A few training rows that stand for all, against which a prediction is explained."""

from __future__ import annotations

import numpy as np
from scipy.spatial.distance import pdist, squareform
from scipy.stats import rankdata

from .._training.model import Model
from .._training.rows import Training
from .._utils.arrays import Array, ratio
from .._utils.threads import Workers
from .._weights.keys import Queries

_CANDIDATES = 1024


def background(training: Training, size: int) -> tuple[Array, Array]:
    """Return at most ``size`` keys, and their shares of the weight.

    The rows are sorted by target and cut into slices. Each slice gives the row that
    brings the sample's features nearest to those of all rows, by the energy distance
    2 E|sample - all| - E|sample - sample|.

    Slices are thinner where the target is unusual, and their rows count for less. So a
    rare class or a long tail is neither missed nor overrated.
    """
    keys = training.keys
    shares = keys.weights / keys.weights.sum()
    if len(keys) <= size:
        return keys.points, shares
    deviations = np.abs(keys.values - shares @ keys.values)
    boost = 1 + ratio(deviations, shares @ deviations).mean(axis=1)
    # Ties are shuffled, or the steps could fall in time with a designed experiment.
    order = np.lexsort([np.random.default_rng(0).random(len(keys)), *keys.values.T])
    reached, n = (shares * boost)[order].cumsum(), size * max(_CANDIDATES // size, 1)
    candidates = order[reached.searchsorted((np.arange(n) + 0.5) / n * reached[-1])]
    apart = _distances(keys.points[candidates], training.settings.categorical)
    slices, shares = np.arange(n).reshape(size, -1), 1 / boost[candidates]
    from_all, of_slice = apart @ shares, shares[slices].sum(axis=1)
    chosen = slices[:, n // size // 2].copy()
    for i in np.tile(np.arange(size), 3):
        others = np.arange(size) != i
        from_others = apart[np.ix_(slices[i], chosen[others])] @ of_slice[others]
        chosen[i] = slices[i, np.argmin(from_all[slices[i]] - from_others)]
    rows, counts = np.unique(candidates[chosen], return_counts=True)
    shares = counts / boost[rows]
    return keys.points[rows], shares / shares.sum()


def partial_dependence(model: Model, j: int, cells: Array, workers: Workers) -> Array:
    """Return the mean estimate if every row had each cell (Friedman, 2001).

    The cells are of the j-th feature that the model uses.
    """
    rows, shares = background(model.training, 256)
    points = np.tile(rows, (len(cells), 1))
    points[:, j] = cells.repeat(len(rows))
    estimates = model.estimate(Queries(points), workers.quiet())
    return shares @ estimates.reshape(len(cells), len(rows), -1)


def _distances(points: Array, categorical: list[int]) -> Array:
    """Add up the features' distances in rank, where another level is half of all."""
    points = np.nan_to_num(points, nan=np.inf)
    ranks = rankdata(np.delete(points, categorical, axis=1), axis=0)
    apart = pdist(ranks, "cityblock")
    for j in categorical:
        apart += len(points) / 2 * pdist(points[:, [j]], "hamming")
    return squareform(apart)
