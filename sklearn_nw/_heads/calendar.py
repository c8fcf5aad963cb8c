"""The cycles in a date: the time of day, the weekday and the season."""

from __future__ import annotations

import datetime as dt
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from .._utils.arrays import Array

_DAY, _YEAR = 86_400, 365.2425
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.timezone.utc)


def calendar_parts(cells: Array, entry: dict[str, Any]) -> list[dict[str, Any]]:
    """Return a part of the basis for each cycle that these dates go round twice."""
    calendar = {name: entry.get(name) for name in ("origin", "ticks", "zone")}
    days, parts = local_days(cells, calendar), list[dict[str, Any]]()
    if np.ptp(days) >= 2 and np.ptp(days % 1) > 1e-6:
        parts.append({"period": 1.0, "harmonics": 6})
    if np.ptp(days) >= 14 and np.ptp(days // 1 % 7):
        parts.append({"levels": np.unique(days // 1 % 7)})
    if np.ptp(days) >= 1.5 * _YEAR:
        parts.append({"period": _YEAR, "harmonics": 4})
    return [{**part, "calendar": calendar} for part in parts]


def local_days(cells: Array, calendar: dict[str, Any]) -> Array:
    """Return the days since 1970 on the clocks of the zone that ``fit`` saw."""
    seconds = np.nan_to_num(cells) / (calendar["ticks"] or 1) + calendar["origin"]
    if calendar["zone"]:
        zone = _zone(calendar["zone"])
        # Clocks change on the hour, and Python's dates end near these.
        hours, place = np.unique(seconds.clip(-6e10, 2e11) // 3600, return_inverse=True)
        times = (_EPOCH + dt.timedelta(hours=hour) for hour in hours.tolist())
        offsets = np.array([t.astimezone(zone).utcoffset() for t in times], "m8[s]")
        seconds = seconds + offsets.astype(float)[place]
    return seconds / _DAY


def _zone(name: str) -> dt.tzinfo | None:
    """Read a name such as "Europe/Paris", or an offset such as "UTC+01:00"."""
    if name[-3:-2] == ":":
        return dt.datetime.strptime(name.removeprefix("UTC"), "%z").tzinfo
    return ZoneInfo(name)
