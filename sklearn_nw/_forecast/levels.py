"""The level and the slope: moments of a series' past under a one-sided kernel.

    level(t) = Σ k_i w_i z_i / Σ k_i w_i,      k_i = exp(-(t - t_i) / width)

This is exponential smoothing, at any spacing. The slope is that of a weighted line
under such a kernel, through z or through log z. The level belongs to the mean of the
times t_i, and the slope carries it on from there.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._utils.arrays import ROUNDING, Array
from .outliers import find_outliers, recurring, without_level_shifts
from .panel import Panel

_NARROWEST, _N_WIDTHS = 0.1, 6
"""The level's widths run from this many steps to twice the series' length."""

_SLOPE_WIDTHS = (0.04, 0.2, 10.0)
"""The slope's widths, as shares of the series' length."""

_MOST_GROWTH = 3.0
"""Compound growth stops where it has multiplied the level by e to this power."""


class Line(NamedTuple):
    """intercept + slope × horizon + base × exp(rate × horizon), from some origins."""

    intercept: Array
    slope: Array
    base: Array
    rate: Array

    def __call__(self, origins: Array, horizons: Array | float) -> Array:
        intercept, slope, base, rate = (array[origins] for array in self)
        return intercept + slope * horizons + base * _growth(rate, horizons)


def _growth(rates: Array, horizons: Array | float) -> Array:
    return np.exp((rates * horizons).clip(max=_MOST_GROWTH))


class Candidates:
    """Every pair of a level and a slope, as they stand at some entries of a panel."""

    def __init__(
        self, panel: Panel, z: Array, weights: Array, entries: Array, compounds: bool
    ) -> None:
        """If growth ``compounds``, the slope of log z is one more candidate."""
        # An entry without weight, such as a closed day, repeats the one before it.
        known = weights > 0.05 * panel.means(weights)[panel.series]
        known[panel.first] = True
        z = z[np.maximum.accumulate(known * np.arange(len(z)))]
        spikes, is_shift = find_outliers(panel, z)
        self.is_spike = spikes != 0
        # Spikes that recur, such as rare sales, are part of the mean: spread them out.
        z = z - spikes + panel.means(recurring(panel, spikes), weights)[panel.series]
        weights = weights * np.where(self.is_spike, ROUNDING, 1)

        def fitted(values: Array, widths: Array) -> Array:
            """Return the local lines' means, lags and slopes, as (3, entries)."""
            return np.vstack(panel.lines(values[None], weights, widths))[:, entries]

        # A level forgets all that came before a level shift.
        lengths = panel.lengths[panel.series]
        widths = np.geomspace(_NARROWEST, 2 * lengths, _N_WIDTHS)
        widths[:, is_shift] = ROUNDING
        self._levels = [fitted(z, width) for width in widths]
        widths, path = np.outer(_SLOPE_WIDTHS, lengths), without_level_shifts(panel, z)
        slopes = [fitted(path, width)[2] for width in widths]
        self._slopes = [
            0 * slopes[0],
            *(share * slope for slope in slopes for share in (0.5, 1)),
        ]
        self.rate, self._compounds = self._slopes[0], compounds
        if compounds:
            logs = without_level_shifts(panel, np.log(z.clip(1e-3)))
            self.rate = fitted(logs, widths[-1])[2]

    def __iter__(self) -> Iterator[Line]:
        zero, rate = self._slopes[0], self.rate
        for level, lag, _ in self._levels:
            for slope in self._slopes:
                yield Line(level + slope * lag, slope, zero, rate)
            if self._compounds:
                yield Line(zero, zero, level * _growth(rate, lag), rate)
