"""The forecast, which a query leans on once it is later than all the training rows.

    forecast = trend(features, calendar) + level(time) + level(series, time)

The trend does not see the running time, so it cannot learn a week by heart. The heads
do see it, and know the latest shape of the cycles, but stay flat past the last date. So
the estimate keeps a share of what they know beyond the forecast:

    estimate = forecast + kept × (heads - forecast with the levels of the last date)

For counts and classes each level is a factor, and not a term.
"""

from __future__ import annotations

from dataclasses import dataclass
from math import inf

import numpy as np

from .._selection.losses import LOSSES
from .._training.clock import Clock
from .._training.held_out import HeldOut
from .._utils.arrays import Array, ratio
from .._utils.threads import Workers
from .basis import Basis
from .levels import Horizons
from .series import Series
from .smooth_trend import SmoothTrend


def unit_of_level(means: Array, loss: str) -> Array:
    """Return what a level of 1 adds to these means."""
    return np.ones_like(means) if loss == "squared_error" else means


def raised(means: Array, levels: Array, loss: str) -> Array:
    if loss == "squared_error":
        return means + levels
    return means * (1 + levels).clip(0.01)


@dataclass(frozen=True)
class Level:
    series: Series
    levels: Array
    slopes: Array
    """Of shape (series + 1, knots, columns). The last series is any new one, at 0."""


@dataclass(frozen=True)
class Logarithm:
    """A positive y is forecast on this scale too, as a second column."""

    shift: float
    """The mean that the heads take off y, in their unit."""
    centre: float
    unit: float
    """The column is ``(log y - centre) / unit``."""
    factor: float = 1.0
    """It turns exp(the mean of log y) into the mean of y (Duan, 1983)."""
    share: float = 1.0
    leeway: float = inf
    """How far the log of an estimate may lie from this scale's forecast."""

    def mixed(self, columns: Array) -> Array:
        """Take both columns, and return y as the heads see it."""
        own = self._own(columns) - self.shift
        return self.bounded(own + (1 - self.share) * (columns[:, :1] - own), columns)

    def bounded(self, estimates: Array, columns: Array) -> Array:
        """A miss that is slight beside large series can be many times a small one."""
        own, room = self._own(columns), np.exp(min(self.leeway, 100))
        return estimates.clip(own / room - self.shift, own * room - self.shift)

    def _own(self, columns: Array) -> Array:
        logs = (self.centre + self.unit * columns[:, 1:]).clip(max=100)
        return self.factor * np.exp(logs)


def as_estimates(columns: Array, loss: str, logarithm: Logarithm | None) -> Array:
    if logarithm:
        return logarithm.mixed(columns)
    return columns / columns.sum(axis=1, keepdims=True) if loss == "log" else columns


@dataclass(frozen=True)
class Forecast:
    clock: Clock
    loss: str
    trend: SmoothTrend
    horizons: Horizons
    levels: tuple[Level, ...]
    logarithm: Logarithm | None
    record: HeldOut
    least_kept: float
    """The heads' share, once a query fully counts as later."""

    def kept(self, points: Array) -> Array:
        """Return the heads' share, as a column. It is 1 within the training period."""
        return 1 - (1 - self.least_kept) * self.clock.lateness(points)

    def carried_on(
        self,
        heads: Array,
        columns: Array,
        points: Array,
        workers: Workers,
        basis: Basis,
    ) -> Array:
        """Take the heads' estimates for later queries, and the basis there."""
        scores = self.trend.scores(columns, points, workers)[:, 0]
        ahead, kept = self.clock.ahead(points), self.kept(points)
        scales = self._at(ahead, scores, points)
        then = as_estimates(scales, self.loss, self.logarithm)
        if self.loss == "log":  # a plain mixture is never much too sure
            return then + kept * (heads - then)
        later = then
        if self.logarithm and basis.directions.any():
            # A level that falls takes most from a high estimate, which could turn a
            # feature's direction round. So its change is measured without those.
            scores -= columns * abs(basis.directions) @ self.trend.by_column[:, 0]
            without = self._at(ahead, scores, points)
            later = as_estimates(without, self.loss, self.logarithm)
        last = self._at(0 * ahead, scores, points)
        now = as_estimates(last, self.loss, self.logarithm)
        if self.loss == "poisson":  # a falling rate must stay above 0
            kept = kept * ratio(later, now).clip(max=1)
        found = then + kept * (heads - then + later - now)
        if self.logarithm:
            excess = found - self.logarithm.bounded(found, scales)
            found -= self.clock.lateness(points) * excess
        return found

    def _at(self, ahead: Array, scores: Array, points: Array) -> Array:
        means, hats = LOSSES[self.loss].mean(scores), self.horizons.hats(ahead)
        damped = self.horizons.damped(ahead)[:, None, None]
        for level in self.levels:
            own = level.series.numbers(points)
            by_knot = level.levels[own] + damped * level.slopes[own]
            means = raised(means, np.einsum("qh,qhc->qc", hats, by_knot), self.loss)
        return means
