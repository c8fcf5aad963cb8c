"""Time zones, which the state holds by name, beside dates in UTC."""

from __future__ import annotations

import datetime as dt
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from .._utils.arrays import Array

_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.timezone.utc)


def zone_name(clock: Any) -> str | None:
    """Return a name such as "Europe/Paris", or an offset such as "UTC+01:00"."""
    if clock is None:
        return None
    if (offset := clock.utcoffset(None)) is not None:
        return str(dt.timezone(offset))
    # zoneinfo and pytz print as the name, and dateutil as the path that ends in it.
    name = str(clock).rpartition("zoneinfo/")[2].removesuffix("')")
    return None if "(" in name else name


def zone_named(name: str) -> dt.tzinfo | None:
    """Undo ``zone_name``."""
    if name[-3:-2] == ":":
        return dt.datetime.strptime(name.removeprefix("UTC"), "%z").tzinfo
    return ZoneInfo(name)


def utc_offsets(seconds: Array, name: str | None) -> Array:
    """Return the seconds by which a zone's clocks lead UTC, at seconds since 1970."""
    if not name:
        return np.zeros(len(seconds))
    # Clocks change on the hour, and Python's dates end near these.
    hours, place = np.unique(seconds.clip(-6e10, 2e11) // 3600, return_inverse=True)
    times = (_EPOCH + dt.timedelta(hours=hour) for hour in hours.tolist())
    zone = zone_named(name)
    offsets = np.array([time.astimezone(zone).utcoffset() for time in times], "m8[s]")
    return offsets.astype(float)[place]
