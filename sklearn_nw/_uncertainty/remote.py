"""The quantiles of a stranger: a query that is unlike the training rows."""

from __future__ import annotations

import numpy as np

from .._training.draws import effective_draws
from .._training.model import Model, cached
from .._training.strangers import Strangers
from .._utils.arrays import Array, ratio, weighted_quantiles
from .._utils.threads import Workers, serial_blas
from .size import Size

USUAL_LEVELS = np.array([0.5, 0.05, 0.95])


def with_added_error(offsets: Array, added: Array, levels: Array) -> Array:
    """Spread offsets about their median, by an independent error with these quantiles.

    Both have the ``USUAL_LEVELS`` last.
    """
    median = offsets[..., [-3]]
    return median + np.sign(levels - 0.5) * np.hypot(offsets - median, added)


class StrangerMisses:
    """One target's misses on rows that were left out with their clusters.

    Their size rises with the log remoteness.
    """

    def __init__(self, record: Strangers, target: int) -> None:
        estimates, self._weights = record.estimates[:, target], record.weights
        misses = record.targets[:, target] - estimates
        self._span = np.quantile(record.remoteness, [0.01, 0.5, 0.99]) + 1e-300
        rising = self._rising(record.remoteness)
        pull = 0.1 / len(np.unique(record.clusters))
        self._size = Size(misses, record.weights, estimates, rising, pull)
        self._scores = ratio(misses, self._size(estimates, rising))
        self._n_scores = effective_draws(self._scores[:, None], record.clusters)

    def _rising(self, remoteness: Array) -> Array:
        low, middle, high = self._span
        return np.log(remoteness.clip(low, high) / middle + 0.05)[:, None]

    def offsets(self, estimates: Array, remoteness: Array, levels: Array) -> Array:
        """Return the (queries, levels) quantiles, less the estimates."""
        widened = (0.5 + (levels - 0.5) * (1 + 1 / self._n_scores)).clip(0, 1)
        tails = weighted_quantiles(self._scores, self._weights, widened)
        return self._size(estimates, self._rising(remoteness))[:, None] * tails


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
