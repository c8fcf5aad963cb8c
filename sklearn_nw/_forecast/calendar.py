"""Dates as days on a local clock, in which the calendar's cycles can be seen."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._tables.zones import DAY, utc_offsets
from .._utils.arrays import Array

WEEK, YEAR = 7, 365.2425
"""In days."""


class Calendar(NamedTuple):
    """How a column codes its dates, as in its entry of the schema."""

    origin: float
    ticks: float | None
    zone: str | None

    @classmethod
    def of(cls, entry: dict[str, Any]) -> Calendar:
        return cls(entry["origin"], entry.get("ticks"), entry.get("zone"))

    @property
    def ticks_in_a_day(self) -> float:
        return DAY * (self.ticks or 1)

    def days(self, cells: Array) -> Array:
        """Return the days since 1970 on the clocks of the zone that ``fit`` saw."""
        seconds = np.nan_to_num(cells) / (self.ticks or 1) + self.origin
        return (seconds + utc_offsets(seconds, self.zone)) / DAY


def field_of(days: Array, name: str) -> Array:
    """Return the days' codes in one field of the calendar, such as "weekday"."""
    weekday = days // 1 % WEEK
    if name == "weekday":  # the usual one, which needs no months
        return weekday
    dates = (days // 1).astype("M8[D]")
    months = dates.astype("M8[M]")
    month = months.astype(int) % 12
    since = (dates - months).astype(int)
    until = (months + np.timedelta64(1, "M") - dates).astype(int) - 1

    def nth(n_days: Array) -> Array:
        """Number the month, the week from one of its ends, and the weekday."""
        return WEEK * (5 * month + n_days // WEEK) + weekday

    return {
        "month": month,
        "day": since,
        "days left": until,
        "anniversary": 31 * month + since,
        "nth weekday": nth(since),
        "nth last weekday": nth(until),
    }[name]
