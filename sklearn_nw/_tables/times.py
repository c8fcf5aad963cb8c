"""Dates and durations as NumPy holds them, and as counts of seconds."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._utils.arrays import Array

TIMES = ("date", "zoned date", "duration")


def numpy_time(cell: Any) -> Any:
    """Convert a date, time of day or duration of any library; a zoned one to UTC."""
    if hasattr(cell, "to_numpy"):  # pandas keeps nanoseconds
        return cell.to_numpy()
    if isinstance(cell, dt.time):
        cell = dt.datetime.combine(dt.date.min, cell, None) - dt.datetime.min
    if isinstance(cell, dt.timedelta | np.timedelta64):
        return np.timedelta64(cell)
    if getattr(cell, "tzinfo", None):
        return np.datetime64(cell.replace(tzinfo=None)) - np.timedelta64(
            cell.utcoffset()
        )
    return np.datetime64(cell)


def time_array(cells: Sequence[Any], letter: str = "M") -> Array:
    """Join NumPy's times in the finest unit that holds them all.

    Nanoseconds reach only from 1678 to 2262, and beyond that wrap around in silence.
    """
    times = np.array(cells, f"{letter}8")
    if np.datetime_data(times.dtype)[0] not in ("ns", "ps", "fs", "as"):
        return times
    fine, coarse = (np.array(cells, f"{letter}8[{unit}]") for unit in ("ns", "us"))
    return fine if (fine.astype(coarse.dtype) == coarse).all() else coarse


def seconds_of(cells: Array, origin: int = 0, ticks: int = 1) -> Array:
    """Return dates after ``origin``, or durations, in ``ticks`` to the second."""
    whole = cells.astype(f"{cells.dtype.kind}8[s]")
    rest = (cells - whole) / np.timedelta64(10**9 // ticks, "ns")
    return (whole.view(np.int64) - origin) * float(ticks) + rest


def ticks_of(cells: Array) -> int:
    """Return the fewest ticks to the second in which all these times are whole."""
    rest = (cells - cells.astype(f"{cells.dtype.kind}8[s]")).astype("m8[ns]")
    return next(
        10**k for k in (0, 3, 6, 9) if not (rest.view(np.int64) % 10 ** (9 - k)).any()
    )


def duration_in_seconds(value: Any) -> float | None:
    """Return a timedelta of any library in seconds, and None for anything else."""
    if isinstance(value, np.timedelta64) and np.datetime_data(value.dtype)[0] in "YM":
        raise ValueError(f"{value!r} has no fixed length. Give a timedelta in days.")
    if isinstance(value, dt.timedelta | np.timedelta64):
        return float(seconds_of(np.array([numpy_time(value)]))[0])
    return None
