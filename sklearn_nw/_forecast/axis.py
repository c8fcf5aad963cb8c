"""Time in the series' own steps, and where it lies in the cycles of the calendar."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._utils.arrays import Array
from .calendar import YEAR, Calendar
from .panel import Panel

_MONTH = YEAR / 12

_CYCLES = ((1 / 24, 4, 60), (1.0, 4, 96), (7.0, 7, 336), (YEAR, 2, 52))
"""Each cycle's length in days, and its fewest and its most phases."""


class Phases(NamedTuple):
    """The positions of times in one cycle."""

    length: float
    """The cycle's length, in steps."""
    n_phases: int
    turns: Array
    phases: Array


@dataclass(frozen=True)
class Axis:
    """The time axis of a panel: its step and its cycles."""

    step: float
    """The usual gap within a series, in the units of the coded column."""
    calendar: Calendar | None
    n_months: int
    """The months in a step, or 0 if it is shorter than one."""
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
        days = step / calendar.ticks_in_a_day
        n_months = round(days / _MONTH) if days > 29 else 0
        # The short gaps size the phases, since the rows may keep to a few days a week.
        short = n_months * _MONTH or short / calendar.ticks_in_a_day
        periods = [
            (length, np.clip(round(length / short), fewest, most))
            for length, fewest, most in _CYCLES
            if 1.5 * short < length < np.ptp(times) / calendar.ticks_in_a_day / 1.2
        ]
        axis = cls(step, calendar, n_months, np.reshape(periods, (-1, 2)))
        if not n_months:
            return axis
        # Dates on both sides of a month's first day would put two rows in one month.
        half = n_months * _MONTH / 2 * 86_400
        moved = replace(axis, calendar=calendar._replace(origin=calendar.origin + half))
        return max(
            axis,
            moved,
            key=lambda candidate: len(Panel(series, candidate.steps(times)).times),
        )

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
