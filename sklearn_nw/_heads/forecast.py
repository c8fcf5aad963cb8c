"""The heads' estimate for a query that is later than all the rows of its series.

    moved    = heads + the rise of the series' line, clipped to forecast ± margin
    later    = (1 - share) × forecast + share × moved
    estimate = (1 - lateness) × heads + lateness × later

``lateness`` rises from 0 to 1 just after the series' last time. The heads stay level
from there on. But they know what the forecast does not: fine interactions of the
features, and what a new series is like.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._forecast.forecast import Forecast
from .._forecast.links import Link
from .._selection.losses import LOSSES
from .._training.held_out import HeldOut
from .._training.series import TimeSeries
from .._utils.arrays import Array
from .smooth_trend import SmoothTrend


class Effects(NamedTuple):
    """The effects of the features, which all the series share."""

    link: Link
    loss: str
    trend: SmoothTrend | None

    def __call__(self, columns: Array, points: Array, n_values: int) -> Array:
        """Return the effects for each row and value column, flattened."""
        if not self.trend:
            return np.full(len(points) * n_values, self.link.neutral)
        return LOSSES[self.loss].mean(self.trend.scores(columns, points)).ravel()


@dataclass(frozen=True)
class HeadsForecast:
    """The forecast of each series, and how it is mixed with the heads."""

    series: TimeSeries
    forecast: Forecast
    """For classes, it has one series for each class in each series of the table."""
    effects: tuple[Effects, ...]
    """One for each component of the forecast."""
    share: float
    """The heads' share of the estimate in a known series. In a new one it is 1."""
    margins: Array
    """For each series, and last for a new one, a cap on the heads' distance from the
    forecast. The heads see all series on one scale, and can be far off in a small
    one."""
    least: float
    """The lowest estimate. A rate or a probability stays positive."""
    record: HeldOut
    """The forecasts from rolling origins."""

    def heads_share(self, points: Array) -> Array:
        """Return the heads' share, as a column. It is 1 within the training period."""
        series, _, lateness = self.series.locate(points)
        return 1 - (lateness * (series >= 0) * (1 - self.share))[:, None]

    def estimate(self, heads: Array, columns: Array, points: Array) -> Array:
        """Move the heads' (queries, values) estimates to the queries' later times."""
        series, _, lateness = (part[:, None] for part in self.series.locate(points))
        n, times = heads.shape[1], points[:, self.series.time.feature]
        effects = [part(columns, points, n) for part in self.effects]
        by_value = (n * series + np.arange(n)).ravel()
        forecast, rise = np.reshape(
            self.forecast(by_value, times.repeat(n), effects), (2, -1, n)
        )
        forecast, margin = forecast.clip(self.least), self.margins[series]
        if n > 1:  # probabilities that were moved would not sum to 1
            forecast, rise = forecast / forecast.sum(axis=1, keepdims=True), 0
        moved = (
            (heads + rise).clip(self.least).clip(forecast - margin, forecast + margin)
        )
        later = np.where(series < 0, moved, forecast + self.share * (moved - forecast))
        return (1 - lateness) * heads + lateness * later
