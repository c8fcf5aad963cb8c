"""horizon(x): the error that a query adds by being later than all the training rows.

Forecasts from earlier origins show how far such a query is missed. What that has beyond
the query's other errors is the horizon's.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

from .._training.clock import Clock
from .._training.held_out import HeldOut
from .._training.model import Model, cached
from .._training.origins import soonest
from .._utils.arrays import EPSILON, Array, ratio, weighted_quantiles
from .._utils.threads import Workers, serial_blas
from .noise import noise
from .size import Size


class LaterResiduals:
    """One target's residuals of those forecasts.

    Their size rises with the log horizon, in three straight pieces. For a positive y it
    can rise with the log estimate too, and so keep up with exponential growth.
    """

    def __init__(self, record: HeldOut, target: int, clock: Clock) -> None:
        estimates, targets = record.estimates[:, target], record.targets[:, target]
        self._clock, self._weights = clock, record.weights
        self._knots = np.linspace(np.log(clock.step), np.log(clock.reach), 4)
        self._least = np.quantile(targets, 0.01) * (targets.min() > 0)
        self._usual = np.median(targets)
        residuals, rising = (
            targets - estimates,
            self._rising(estimates, record.horizons),
        )
        self._size = Size(residuals, self._weights, estimates, rising, 0.02)
        self._scores = record.optimism * ratio(
            abs(residuals), self._size(estimates, rising)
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
def _later_residuals(model: Model, workers: Workers) -> list[LaterResiduals]:
    record, clock = model.forecasts(workers), model.given.clock
    assert clock
    return [LaterResiduals(record, j, clock) for j in range(record.targets.shape[1])]


def noise_left_later(model: Model, X: Any, workers: Workers) -> Array:
    """Return a factor on each query's own noise, for each target.

    It is below 1 for later queries, if forecasts missed by less than held-out rows.
    """
    clock = model.given.clock
    if not clock or not clock.ahead(X).any():
        return np.ones(1)
    record, rows = model.forecasts(workers), noise(model, workers).residuals.sizes
    residuals = record.optimism * np.abs(record.residuals)
    left = ratio(
        np.average(residuals, axis=0, weights=soonest(record.weights, record.horizons)),
        np.average(rows.values, axis=0, weights=rows.weights),
    )
    return 1 - (clock.lateness(X) * (1 - left.clip(max=1)))


def horizon_errors(
    model: Model, X: Any, estimates: Array, half: Array, levels: Array, workers: Workers
) -> Array:
    """Return the sizes of their quantiles, as (queries, targets, levels).

    ``half`` is half the width of each 90% interval without them. The last level is
    0.95. It says how much is added, at all levels alike, so that no quantiles cross.
    """
    clock, errors = model.given.clock, np.zeros((*estimates.shape, len(levels)))
    if not clock or not len(rows := np.flatnonzero(clock.ahead(X))):
        return errors
    ahead, lateness = clock.ahead(X[rows]), clock.lateness(X[rows])
    for target, residuals in enumerate(_later_residuals(model, workers)):
        reaches = residuals.reaches(estimates[rows, target], ahead, levels)
        explained = ratio(half[rows, target, None], reaches[:, -1:]).clip(max=1)
        errors[rows, target] = reaches * np.sqrt(lateness * (1 - explained**2))
    return errors
