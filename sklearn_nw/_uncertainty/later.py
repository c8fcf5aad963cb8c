"""The quantiles of a query that is later than all the training rows.

Forecasts from earlier origins show how far such a query is missed. What that adds to
the query's own noise is an error of the level, which is as likely up as down:

    offset² = own offset² + added²
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

from .._training.clock import Clock
from .._training.model import Model, cached
from .._training.origins import Forecasts, soonest
from .._utils.arrays import EPSILON, Array, ratio, weighted_quantiles
from .._utils.threads import Workers, serial_blas
from .noise import noise
from .remote import with_added_error
from .size import Size


class LaterMisses:
    """One target's misses by those forecasts.

    Their size rises with the log horizon, in three straight pieces. For a positive y it
    can rise with the log estimate too, and so keep up with exponential growth.
    """

    def __init__(self, record: Forecasts, target: int, clock: Clock) -> None:
        estimates, targets = record.estimates[:, target], record.targets[:, target]
        self._clock, self._weights = clock, record.weights
        self._knots = np.linspace(np.log(clock.step), np.log(clock.reach), 4)
        self._least = np.quantile(targets, 0.01) * (targets.min() > 0)
        self._usual = np.median(targets)
        misses, rising = targets - estimates, self._rising(estimates, record.horizons)
        self._size = Size(misses, self._weights, estimates, rising, 0.02)
        self._scores = record.flattery * ratio(
            abs(misses), self._size(estimates, rising)
        )

    def _rising(self, estimates: Array, ahead: Array) -> Array:
        knots = self._knots
        pieces = np.log(ahead)[:, None].clip(knots[:-1], knots[1:]) - knots[1:]
        if not self._least:
            return pieces
        return np.c_[np.log(estimates.clip(self._least) / self._usual), pieces]

    def reaches(self, estimates: Array, ahead: Array, levels: Array) -> Array:
        """Return the quantiles' (queries, levels) distances from the estimates."""
        clock, tails = self._clock, np.abs(levels - 0.5).clip(1e-6, 0.5 - EPSILON) + 0.5
        sizes = self._size(estimates, self._rising(estimates, ahead))
        # Beyond what was tried, they go on as they ended, and never level off.
        sizes *= (ahead / clock.reach).clip(1) ** max(self._size.slopes[-1], 0.25)
        # The period holds few independent forecasts of a long horizon: Student's t.
        freedom = 1 + 0.35 * clock.span / ahead.clip(max=clock.reach)[:, None]
        scores = weighted_quantiles(self._scores, self._weights, np.abs(2 * levels - 1))
        return sizes[:, None] * scores * stdtrit(freedom, tails) / ndtri(tails)


@cached
@serial_blas()
def _later_misses(model: Model, workers: Workers) -> list[LaterMisses]:
    record, clock = model.forecasts(workers), model.given.clock
    assert clock
    return [LaterMisses(record, j, clock) for j in range(record.targets.shape[1])]


def noise_left_later(model: Model, X: Any, workers: Workers) -> Array:
    """Return a factor on each query's own noise, for each target.

    It is below 1 for later queries, if forecasts missed by less than held-out rows.
    """
    clock = model.given.clock
    if not clock or not clock.ahead(X).any():
        return np.ones(1)
    record, rows = model.forecasts(workers), noise(model, workers).learned
    misses = record.flattery * np.abs(record.targets - record.estimates)
    left = ratio(
        np.average(misses, axis=0, weights=soonest(record.weights, record.horizons)),
        np.average(rows.sizes, axis=0, weights=rows.weights),
    )
    return 1 - (clock.lateness(X) * (1 - left.clip(max=1)))[:, :, None]


def with_later(
    model: Model,
    X: Any,
    estimates: Array,
    levels: Array,
    offsets: Array,
    workers: Workers,
) -> Array:
    """Spread the quantiles' offsets from the estimates, for the queries that are later.

    Both have the ``USUAL_LEVELS`` last. Those say how much is added, at all levels
    alike, so that no quantiles cross.
    """
    clock = model.given.clock
    if not clock or not len(rows := np.flatnonzero(clock.ahead(X))):
        return offsets
    ahead, lateness = clock.ahead(X[rows]), clock.lateness(X[rows])
    result = offsets.copy()
    for target, misses in enumerate(_later_misses(model, workers)):
        own = offsets[rows, target]
        theirs = misses.reaches(estimates[rows, target], ahead, levels)
        explained = ratio(np.diff(own[:, -2:]) / 2, theirs[:, -1:]).clip(max=1)
        added = theirs * np.sqrt(lateness * (1 - explained**2))
        result[rows, target] = with_added_error(own, added, levels)
    return result
