"""The background sample: a few training rows that represent all of them."""

from __future__ import annotations

import numpy as np
from scipy.spatial.distance import pdist, squareform
from scipy.stats import rankdata

from .._training.model import Model
from .._training.rows import Training
from .._utils.arrays import SMALL_SAMPLE, Array, ratio
from .._weights.keys import Queries


def background(training: Training, size: int) -> tuple[Array, Array]:
    """Return at most ``size`` keys, and their shares of the weight.

    The rows are sorted by target and cut into slices. Each slice gives the row that
    brings the sample's features nearest to those of all rows, by the energy distance
    2 E|sample - all| - E|sample - sample|.

    Slices are thinner where the target is unusual, and their rows count for less. So a
    rare class or a long tail is neither missed nor overweighted.
    """
    keys = training.keys
    shares = keys.weights / keys.weights.sum()
    if len(keys) <= size:
        return keys.points, shares
    deviations = np.abs(keys.values - shares @ keys.values)
    oversampling = 1 + ratio(deviations, shares @ deviations).mean(axis=1)
    # Ties are shuffled, or the steps could coincide with the period of a designed
    # experiment.
    order = np.lexsort([np.random.default_rng(0).random(len(keys)), *keys.values.T])
    reached, n = (
        (shares * oversampling)[order].cumsum(),
        size * max(round(SMALL_SAMPLE / size), 1),
    )
    candidates = order[reached.searchsorted((np.arange(n) + 0.5) / n * reached[-1])]
    distances = _distances(keys.points[candidates], training.settings.categorical)
    slices, shares = np.arange(n).reshape(size, -1), 1 / oversampling[candidates]
    from_all, of_slice = distances @ shares, shares[slices].sum(axis=1)
    chosen = slices[:, n // size // 2].copy()
    for i in np.tile(np.arange(size), 3):
        others = np.arange(size) != i
        from_others = distances[np.ix_(slices[i], chosen[others])] @ of_slice[others]
        chosen[i] = slices[i, np.argmin(from_all[slices[i]] - from_others)]
    rows, counts = np.unique(candidates[chosen], return_counts=True)
    shares = counts / oversampling[rows]
    return keys.points[rows], shares / shares.sum()


def partial_dependence(model: Model, j: int, cells: Array) -> Array:
    """Return the mean estimate if every row had each cell (Friedman, 2001).

    The cells are of the j-th feature that the model uses.
    """
    rows, shares = background(model.training, 256)
    points = np.tile(rows, (len(cells), 1))
    points[:, j] = cells.repeat(len(rows))
    estimates = model.estimate(Queries(points))
    return shares @ estimates.reshape(len(cells), len(rows), -1)


def _distances(points: Array, categorical: list[int]) -> Array:
    """Return all pairs' L1 distances in ranks. Two levels differ by half the rows."""
    points = np.nan_to_num(points, nan=np.inf)
    ranks = rankdata(np.delete(points, categorical, axis=1), axis=0)
    distances = pdist(ranks, "cityblock")
    for j in categorical:
        distances += len(points) / 2 * pdist(points[:, [j]], "hamming")
    return squareform(distances)
