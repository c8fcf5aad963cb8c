"""The fitted forecast of many series.

    forecast = Σ weight × (level + slope × horizon) with season and effects

The sum is over the candidates for the level and the slope, and over two links: the
season and the features' effects are added to the line, or multiply it. Each series has
its own weights.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._utils.arrays import Array
from .axis import Axis
from .levels import Line
from .links import Link


class Component(NamedTuple):
    """The part of the sum that has one link.

    Each array has an entry for each series, and last their mean, for a new series.
    """

    link: Link
    line: Line
    """The weighted sum of the lines."""
    weight: Array
    """The sum of the weights."""
    seasons: list[Array]
    """For each cycle, the effects as (series, phases)."""


class Forecast(NamedTuple):
    axis: Axis
    lasts: Array
    """Each series' last time, in steps."""
    lengths: Array
    """Each series' length, which is the horizon at which its line levels off."""
    components: tuple[Component, ...]

    def __call__(
        self, series: Array, times: Array, effects: list[Array]
    ) -> tuple[Array, Array]:
        """Return the forecasts, and how far their lines rise from the last times.

        Take each query's series, or -1, and its features' effect under each link.
        """
        horizons = self.axis.steps(times) - self.lasts[series]
        horizons, cycles = (
            horizons.clip(0, self.lengths[series]),
            self.axis.cycles(times),
        )
        total, rise = np.zeros((2, len(times)))
        for (link, line, weight, seasons), effect in zip(self.components, effects):
            for cycle, season in zip(cycles, seasons):
                effect = link.apply(effect, season[series, cycle.phases])
            level = line(series, horizons)
            total += link.apply(level, effect, weight[series])
            rise += level - line(series, 0)
        return total, rise
