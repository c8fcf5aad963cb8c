"""Time zones, which the state holds by name, beside dates in UTC."""

from __future__ import annotations

import datetime as dt
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from .._utils.arrays import Array, evenly_spaced
from .times import seconds_of

DAY = 86_400
"""In seconds."""

_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.timezone.utc)


def zone_name(clock: Any) -> str | None:
    """Return a name such as "Europe/Paris", or an offset such as "UTC+01:00"."""
    if (offset := clock.utcoffset(None)) is not None:
        return str(dt.timezone(offset))
    # zoneinfo and pytz print as the name, and dateutil as the path that ends in it.
    name = str(clock).rpartition("zoneinfo/")[2].removesuffix("')")
    return None if "(" in name else name


def zone_named(name: str) -> Any:
    """Undo ``zone_name``. pyarrow writes an offset as "+01:00" or "+0100"."""
    offset = name.removeprefix("UTC") or "Z"
    if offset == "Z" or offset[0] in "+-":
        return dt.datetime.strptime(offset, "%z").tzinfo
    return ZoneInfo(name)


def utc_offsets(seconds: Array, name: str | None) -> Array:
    """Return the seconds by which a zone's clocks lead UTC, at seconds since 1970."""
    if not name:
        return np.zeros(len(seconds))
    zone = zone_named(name)

    def look_up(moments: Array) -> Array:
        moments, place = np.unique(moments, return_inverse=True)
        times = (_EPOCH + dt.timedelta(seconds=moment) for moment in moments.tolist())
        offsets = [time.astimezone(zone).utcoffset() for time in times]
        return np.array(offsets, "m8[s]").astype(float)[place]

    seconds = seconds.clip(-6e10, 2e11)  # Python's dates end near these
    midnight = seconds // DAY * DAY
    offsets = look_up(midnight)
    changing = offsets != look_up(midnight + DAY)
    offsets[changing] = look_up(seconds[changing] // 1)
    return offsets


def local_times(times: Array, name: str | None) -> Array:
    """Return dates in UTC as a zone's clocks showed them."""
    return times + utc_offsets(seconds_of(times), name).astype("m8[s]")


def zone_with(offsets: Array, seconds: Array) -> str | None:
    """Find a zone whose clocks led UTC by these offsets, at these seconds since 1970.

    Text keeps a date's offset and not its zone. Rows from several zones have none.
    """
    if np.ptp(offsets) == 0:
        return str(dt.timezone(dt.timedelta(seconds=float(offsets[0]))))
    order = np.argsort(seconds)
    changes = np.flatnonzero(np.diff(offsets[order]))
    probes = order[np.r_[changes, changes + 1]]
    probes, rest = (
        r[evenly_spaced(len(r), n)] for r, n in ((probes, 40), (order, 999))
    )
    # Many zones share their rules. In plain order, Paris would be Africa/Ceuta.
    for name in sorted(
        available_timezones(), key=lambda n: (not n.startswith(("Eur", "Aus")), n)
    ):
        if "/" in name and all(
            (utc_offsets(seconds[rows], name) == offsets[rows]).all()
            for rows in (probes[:1], probes, rest)
        ):
            return name
    return None
