"""The heads' estimate for a query that is later than all the rows of its series.

    estimate = (1 - share) × forecast + share × (heads + the rise of the series' line)

The heads stay level past the last date. But they know what the forecast does not: fine
interactions of the features, and what a new series is like.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._forecast.forecast import Forecast
from .._forecast.links import Link
from .._selection.losses import LOSSES
from .._training.held_out import HeldOut
from .._training.series import Series
from .._utils.arrays import Array
from .._utils.threads import Workers
from .smooth_trend import SmoothTrend


class Effects(NamedTuple):
    """The effects of the features, which all the series share."""

    link: Link
    loss: str
    trend: SmoothTrend | None

    def __call__(
        self, columns: Array, points: Array, n_values: int, workers: Workers
    ) -> Array:
        """Return them for each row and value column, flattened."""
        if not self.trend:
            return np.full(len(points) * n_values, self.link.neutral)
        return (
            LOSSES[self.loss].mean(self.trend.scores(columns, points, workers)).ravel()
        )


@dataclass(frozen=True)
class Later:
    series: Series
    forecast: Forecast
    """For classes, it has a series for each class in each of those."""
    effects: tuple[Effects, ...]
    """One for each component of the forecast."""
    share: float
    """The heads' in a known series. In a new one it is 1."""
    margins: Array
    """In each series, and last in a new one, how far the heads count as from the
    forecast at most. They see all series on one scale, and so can miss a small one."""
    least: float
    """The lowest estimate. A rate or a probability stays positive."""
    record: HeldOut
    """The forecasts from rolling origins."""

    def kept(self, points: Array) -> Array:
        """Return the heads' share, as a column. It is 1 within the training period."""
        series, _, lateness = self.series.locate(points)
        return 1 - (lateness * (series >= 0) * (1 - self.share))[:, None]

    def estimate(
        self, heads: Array, columns: Array, points: Array, workers: Workers
    ) -> Array:
        """Take the heads' (queries, value columns) estimates, and their basis."""
        series, _, lateness = (own[:, None] for own in self.series.locate(points))
        n, times = heads.shape[1], points[:, self.series.clock.feature]
        effects = [own(columns, points, n, workers) for own in self.effects]
        each = (n * series + np.arange(n)).ravel()
        forecast, rise = np.reshape(
            self.forecast(each, times.repeat(n), effects), (2, -1, n)
        )
        forecast, margin = forecast.clip(self.least), self.margins[series]
        if n > 1:  # probabilities that were moved would not sum to 1
            forecast, rise = forecast / forecast.sum(axis=1, keepdims=True), 0
        moved = (
            (heads + rise).clip(self.least).clip(forecast - margin, forecast + margin)
        )
        later = np.where(series < 0, moved, forecast + self.share * (moved - forecast))
        return (1 - lateness) * heads + lateness * later
