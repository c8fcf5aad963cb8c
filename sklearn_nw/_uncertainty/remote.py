"""The quantiles of a stranger: a query that is unlike the training rows."""

from __future__ import annotations

import numpy as np
from scipy.optimize import minimize

from .._training.draws import effective_draws
from .._training.model import Model, cached
from .._training.strangers import Strangers
from .._utils.arrays import Array, ratio, weighted_quantiles
from .._utils.threads import Workers, serial_blas

USUAL_LEVELS = np.array([0.05, 0.95])


class StrangerMisses:
    """One target's misses on rows that were left out with their clusters.

    The clusters are too few for a local mean of the misses' size. So its logarithm is
    a parabola in the estimate's rank, plus a rising line in the log remoteness.
    """

    def __init__(self, record: Strangers, target: int) -> None:
        estimates, weights = record.estimates[:, target], record.weights
        misses, self._weights = record.targets[:, target] - estimates, weights
        levels = np.linspace(0, 1, 21)
        marks, first = np.unique(np.quantile(estimates, levels), return_index=True)
        self._ranks = marks, levels[first] - 0.5
        self._span = np.quantile(record.remoteness, [0.01, 0.5, 0.99]) + 1e-300
        self._unit = np.average(np.abs(misses), weights=weights)
        columns = self._columns(estimates, record.remoteness)
        sizes, shares = ratio(np.abs(misses), self._unit), weights / weights.sum()
        pull = np.r_[1e-3, np.full(3, 0.1 / len(np.unique(record.clusters)))]

        def objective(factors: Array) -> tuple[float, Array]:
            """Return minus the log likelihood of exponential sizes, and its slopes."""
            logs = columns @ factors
            relative = sizes * np.exp(-logs)
            slopes = shares * (1 - relative) @ columns + 2 * pull * factors
            return shares @ (relative + logs) + pull @ factors**2, slopes

        bounds = [(-9, 9)] * 3 + [(0, 1)]
        self._factors = minimize(objective, np.zeros(4), jac=True, bounds=bounds).x
        self._scores = ratio(misses, self._size(estimates, record.remoteness))
        self._n_scores = effective_draws(self._scores[:, None], record.clusters)

    def _columns(self, estimates: Array, remoteness: Array) -> Array:
        ranks, (low, middle, high) = np.interp(estimates, *self._ranks), self._span
        logs = np.log(remoteness.clip(low, high) / middle + 0.05)
        return np.column_stack(
            [np.ones(len(logs)), ranks, 2 * (ranks**2 - 1 / 12), logs]
        )

    def _size(self, estimates: Array, remoteness: Array) -> Array:
        logs = self._columns(estimates, remoteness) @ self._factors
        return self._unit * np.exp(logs)

    def offsets(self, estimates: Array, remoteness: Array, levels: Array) -> Array:
        """Return the (queries, levels) quantiles, less the estimates."""
        widened = (0.5 + (levels - 0.5) * (1 + 1 / self._n_scores)).clip(0, 1)
        tails = weighted_quantiles(self._scores, self._weights, widened)
        return self._size(estimates, remoteness)[:, None] * tails


@cached
@serial_blas()
def _stranger_misses(model: Model, workers: Workers) -> list[StrangerMisses]:
    record = model.strangers(workers)
    assert record
    return [StrangerMisses(record, j) for j in range(record.targets.shape[1])]


def towards_strangers(
    model: Model,
    estimates: Array,
    remoteness: Array | None,
    levels: Array,
    offsets: Array,
    workers: Workers,
) -> Array:
    """Move the quantiles' offsets from the estimates to those of strangers.

    Both have the ``USUAL_LEVELS`` last. Those say which are wider, at all levels alike,
    so that no quantiles cross. Being remote never makes an interval narrower.
    """
    if remoteness is None or not (record := model.strangers(workers)):
        return offsets
    share, result = record.ramp.share(remoteness), offsets.copy()
    if not share.any():
        return offsets
    for target, misses in enumerate(_stranger_misses(model, workers)):
        own = offsets[:, target]
        theirs = misses.offsets(estimates[:, target], remoteness, levels)
        wider = np.diff(theirs[:, -2:]) > np.diff(own[:, -2:])
        result[:, target] += share * wider * (theirs - own)
    return result
