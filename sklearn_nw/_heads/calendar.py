"""The cycles in a date: the time of day, the weekday and the season."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._tables.zones import utc_offsets
from .._utils.arrays import Array

_DAY, _YEAR = 86_400, 365.2425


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
    return (seconds + utc_offsets(seconds, calendar["zone"])) / _DAY
