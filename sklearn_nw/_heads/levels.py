"""A level that moves in time: a Nadaraya-Watson mean of the past, plus its slope.

    level(t) = Σ k_i w_i z_i / (Σ k_i w_i + sink),      k_i = exp(-(t - t_i) / width)

over the rows of one series up to t. This is exponential smoothing, at any spacing. The
sink draws a series with few rows to 0. The slope is that of a line under such a kernel.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_banded

from .._training.clock import Clock
from .._training.origins import Timeline
from .._utils.arrays import Array, ratio

_BINS = 2000
"""Rows of a series within one such part of the period count as simultaneous."""

_N_WIDTHS, _SINKS = 6, np.array([0.0, 10.0])
"""The level's settings. Its widths run from half a step to the period, and its sinks
are in rows."""

_SLOPE_WIDTHS, _SLOPE_SHARES = np.array([0.03, 0.1, 0.3, 2.0]), np.array([0, 0.5, 1])
"""The slope's settings. Its widths are shares of the period."""


@dataclass(frozen=True)
class Horizons:
    """The horizons at which settings are weighed. Between them, weights interpolate."""

    knots: Array
    damping: float
    """Far ahead, a slope has carried the level as far as it would in this time."""

    @classmethod
    def of(cls, clock: Clock) -> Horizons:
        n = int(np.clip(np.log2(clock.reach / clock.step) + 1, 1, 7))
        return cls(np.geomspace(clock.reach, clock.step, n)[::-1], clock.span / 2)

    def hats(self, ahead: Array) -> Array:
        """Return each horizon's share of each knot."""
        logs, knots = np.log(ahead.clip(self.knots[0])), np.log(self.knots)
        return np.array([np.interp(logs, knots, hat) for hat in np.eye(len(knots))]).T

    def damped(self, ahead: Array) -> Array:
        return self.damping * np.tanh(ahead / self.damping)


class States(NamedTuple):
    """What some series have shown up to their origins, which are the last axis."""

    levels: Array
    """By width and sink."""
    lags: Array
    """By width: how long ago the rows behind the level were, on average."""
    slopes: Array
    """By share, slope's width, and sink."""

    def forecasts(self, ahead: Array) -> Array:
        """Return those of each setting, by width, share, slope's width and sink."""
        rises = self.slopes * (self.lags + ahead)[:, None, None, None]
        return self.levels[:, None, None] + rises

    def mixed(self, weights: Array) -> tuple[Array, Array]:
        """Return the (origins, knots) level and slope under each knot's weights."""
        by_width = np.einsum("hwabk,abko->hwo", weights, self.slopes, optimize=True)
        levels = np.einsum("hwk,wko->oh", weights.sum(axis=(2, 3)), self.levels)
        return levels + (by_width * self.lags).sum(axis=1).T, by_width.sum(axis=1).T


class History:
    """Rows merged into cells, which are sorted by series and then by time."""

    def __init__(self, series: Array, line: Timeline) -> None:
        self._clock = clock = line.clock
        times = line.times
        bins = np.unique(times // (clock.span / _BINS), return_inverse=True)[1]
        self._ends = np.full(bins.max() + 1, -np.inf)
        np.maximum.at(self._ends, bins, times)
        self._codes, self.cell_of_row = np.unique(
            series * len(self._ends) + bins, return_inverse=True
        )
        self.series, bins = np.divmod(self._codes, len(self._ends))
        self.times = self._ends[bins]
        firsts = np.diff(self.series, prepend=-1) > 0
        self._gaps = np.where(firsts, np.inf, np.diff(self.times, prepend=0))
        narrowest = max(clock.step / 2, clock.span / _BINS)
        self._widths = np.geomspace(narrowest, clock.span, _N_WIDTHS)
        self._sinks = _SINKS if series.any() else _SINKS[:1]

    def summed(self, by_row: Array) -> Array:
        return np.bincount(self.cell_of_row, by_row)

    def last_states(self, sums: Array, masses: Array) -> States:
        """Return those of every series at the end of the training period."""
        series = np.arange(self.series[-1] + 1)
        return self.states(sums, masses, series, np.full(len(series), self._clock.last))

    def now(self, sums: Array, masses: Array, settings: Array) -> Array:
        """Return the level at each row's own time, as for the shortest horizon."""
        states = self.states(sums, masses, self.series, self.times)
        return states.mixed(settings[:1])[0][self.cell_of_row, 0]

    def states(
        self, sums: Array, masses: Array, series: Array, origins: Array
    ) -> States:
        """Take each cell's Σ w z and Σ w."""
        bins = self._ends.searchsorted(origins, "right")
        at = self._codes.searchsorted(series * len(self._ends) + bins) - 1
        begun = (at >= 0) & (self.series[at] == series)
        since = np.where(begun, origins - self.times[at], np.inf)
        span, sinks = self._clock.span, self._sinks[:, None]
        t, now = (self.times - self._clock.last) / span, (origins - self._clock.last)
        moments = np.array([masses, sums, masses * t, sums * t, masses * t**2]).T

        def past(n_moments: int, width: float) -> tuple[Array, Array]:
            """Return the share that each sink leaves, and the moments' means."""
            # total_i - decay_i total_(i-1) = own_i is a triangular system.
            bands = np.ones((2, len(t)))
            bands[1, :-1] = -np.exp(-self._gaps[1:] / width)
            own = moments[:, :n_moments]
            totals = solve_banded((1, 0), bands, own, check_finite=False)[at].T
            mass = totals[0] * np.exp(-(since / width).clip(max=100)) * begun
            return ratio(mass, mass + sinks), ratio(totals[1:], totals[0])

        levels, lags, slopes = [], [], []
        for width in self._widths:
            kept, (z, when) = past(3, width)
            levels.append(kept * z)
            lags.append(now - when * span)
        for width in _SLOPE_WIDTHS * span:
            kept, (z, when, product, square) = past(5, width)
            spread = (square - when**2).clip(0) + (self._clock.step / span) ** 2
            kept = ratio(kept, kept + 10 * (1 - kept))  # a slope needs more rows
            slopes.append(kept * (product - when * z) / spread / span)
        shared = _SLOPE_SHARES[:, None, None, None] * np.array(slopes)
        return States(np.array(levels), np.array(lags), shared)
