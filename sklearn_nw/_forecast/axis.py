"""Time in the series' own steps, and where it lies in the cycles of the calendar."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._tables.zones import DAY
from .._utils.arrays import Array
from .calendar import WEEK, YEAR, Calendar
from .panel import Panel

_MONTH = YEAR / 12

_CYCLES = ((1 / 24, 4, 60), (1.0, 4, 96), (WEEK, WEEK, 336), (YEAR, 2, 52))
"""Each cycle's length in days, and its fewest and its most phases."""


class Phases(NamedTuple):
    """The positions of times in one cycle."""

    length: float
    """The cycle's length, in steps."""
    n_phases: int
    numbers: Array
    """The number of each time's cycle, such as its year."""
    phases: Array
    """Each time's position within its cycle, from 0 to ``n_phases - 1``."""


@dataclass(frozen=True)
class Axis:
    """The time axis of a panel: its step and its cycles."""

    step: float
    """The usual gap within a series, in the units of the coded column."""
    calendar: Calendar | None
    n_months: int
    """The months in a step, or 0 if it is no number of months."""
    periods: Array
    """The cycles that the series repeat, as (cycles, 2) days and numbers of phases."""

    @classmethod
    def of(cls, series: Array, times: Array, entry: dict[str, Any]) -> Axis:
        """Find the step and the cycles. ``entry`` is the time feature's schema."""
        panel = Panel(series, times)
        gaps = panel.gaps[np.isfinite(panel.gaps)]
        short, step = np.quantile(gaps, [0.25, 0.5]) if len(gaps) else (1.0, 1.0)
        if "origin" not in entry:
            return cls(step, None, 0, np.empty((0, 2)))
        calendar = Calendar.of(entry)
        days, duration = np.array([step, np.ptp(times)]) / calendar.ticks_in_a_day

        def axis(n_months: int, shift: float = 0.0) -> Axis:
            """Return the axis in steps of some months, or of ``step`` for 0 months."""
            # Short gaps size the phases, since the rows may keep to a few days a week.
            phase = n_months * _MONTH or short / calendar.ticks_in_a_day
            periods = [
                (length, np.clip(round(length / phase), fewest, most))
                for length, fewest, most in _CYCLES
                if 1.5 * phase < length < duration / 1.2
            ]
            shifted = calendar._replace(origin=calendar.origin + shift * DAY)
            return cls(step, shifted, n_months, np.reshape(periods, (-1, 2)))

        def n_regular(axis: Axis) -> int:
            """Return the number of entries that lie one step after the one before."""
            gaps = Panel(series, axis.steps(times)).gaps
            return int(np.sum(abs(gaps - 1) < 0.1))

        if days <= 29:
            return axis(0)
        # Dates on both sides of a month's first day need the months shifted by half.
        # And a step such as 50 days is no number of months.
        n = round(days / _MONTH)
        return max(axis(n), axis(n, n * _MONTH / 2), axis(0), key=n_regular)

    def steps(self, times: Array) -> Array:
        """Return the times in steps. Any day of a month or a quarter names it."""
        if not (self.calendar and self.n_months):
            return times / self.step
        dates = (self.calendar.days(times) // 1).astype("M8[D]")
        return dates.astype("M8[M]").astype(float) // self.n_months

    def cycles(self, times: Array) -> list[Phases]:
        """Return the times' phases in each cycle, from the shortest cycle on."""
        if not self.calendar:
            return []
        step = self.n_months * _MONTH or self.step / self.calendar.ticks_in_a_day
        days = self.steps(times) * step if self.n_months else self.calendar.days(times)
        # A time that is a little early, if only by rounding, keeps its phase.
        return [
            Phases(
                length / step,
                int(n),
                *np.divmod(np.floor(days * n / length + 0.01).astype(int), int(n)),
            )
            for length, n in self.periods
        ]
