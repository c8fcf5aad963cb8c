"""Dates and times of day that are written as text.

NumPy reads ISO dates, and dateutil the rest. It fills in what a text lacks, and swaps
day and month to make it fit, so its answer counts only if it accounts for the text's
numbers, in their order. Days and clock times are parsed apart, since few are distinct.
"""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from dateutil import parser

from .._utils.arrays import Array
from .numerals import DIGITS, LONGEST, UnreadableError, digit_runs
from .times import time_array

ORDERS = ("DMY", "MDY", "YMD")
"""Those in which a date of three numbers can give its day, month and year."""

_NO_DAY = dt.datetime(4, 1, 1)
_QUARTERS = {"Q1": " Jan ", "Q2": " Apr ", "Q3": " Jul ", "Q4": " Oct "}
_NAMES = parser.parserinfo()
_CONVERT = "Convert the column to dates, with its format"


class Dates(NamedTuple):
    kind: str
    times: Array
    offsets: Array | None
    """The seconds by which each leads UTC, in which the times then are."""
    orders: list[str]
    """Those that the texts leave open. They all give these times."""


def _parsed(text: str, **options: Any) -> dt.datetime | None:
    def zone(name: str | None, offset: int | None) -> int | None:
        if name and offset is None:  # "IST" is Indian, Irish or Israeli
            raise ValueError(name)
        return offset

    with suppress(ValueError, ArithmeticError):
        if len(text) <= LONGEST:
            return parser.parse(text, default=_NO_DAY, tzinfos=zone, **options)
    return None


def _names_a_month(text: str) -> bool:
    words = ("".join(run) for letters, run in groupby(text, str.isalpha) if letters)
    return any(map(_NAMES.month, words))


def _split(text: str) -> tuple[str, str]:
    """Return the day and the clock time, of which either may be empty."""
    text = " ".join(text.split())
    if "W" in text[4:6] and text[:4].isdigit():
        text = f"{text[:4]}-W{text.partition('W')[2]}"
    if text[4:6] == "-W" or (text[8:9] == "T" and text[:8].isdigit()):
        with suppress(ValueError, OverflowError):
            text = parser.isoparse(text).isoformat()
    head, colon, tail = text.partition(":")
    if not colon:
        for quarter, month in _QUARTERS.items() if "Q" in text else ():
            text = " ".join(text.replace(quarter, month).replace("-", " ").split())
        return text, ""
    day = head.rstrip(DIGITS)
    if len(head) - len(day) > 2:  # 17OCT2020:13:45
        return head, tail
    clock = text[len(day) :]
    if clock[-5:-4] == " " and clock[-4:].isdigit():  # Sat Oct 17 13:45:00 2020
        return day + clock[-4:], clock[:-5]
    return day.removesuffix("T"), clock


def _day(text: str, order: str) -> dt.date | None:
    """Read a day, or a month with its year. The order matters only for mere numbers."""
    runs = digit_runs(text)
    if not 1 <= len(runs) <= 3 or len(text) > LONGEST:
        return None
    if len(runs) == 1 and len(runs[0]) == 8:
        runs = [runs[0][:4], runs[0][4:6], runs[0][6:]]
    named = _names_a_month(text)
    if len(runs[0]) == 4:
        order = "YMD"
    elif named or len(runs) < 3:
        order = "DMY"
    whole = len(runs) + named == 3
    day = _parsed(text, dayfirst=whole and order == "DMY", yearfirst=order == "YMD")
    fields = [f for f in order if {"M": not named, "D": whole}.get(f, True)]
    if day is None or day.time() != dt.time() or len(fields) != len(runs):
        return None
    written = dict(zip(fields, runs))
    year = int(written["Y"])
    if whole and len(written["Y"]) == 2:  # by POSIX's rule; dateutil's moves each year
        year += 1900 if year >= 69 else 2000
    elif len(written["Y"]) != 4 or not (whole or 1500 <= year < 2200):
        return None
    read = {"D": day.day, "M": day.month, "Y": day.year}
    if any(int(written[field]) % 100 != read[field] % 100 for field in fields):
        return None
    with suppress(ValueError):
        return dt.date(year, day.month, day.day)
    return None


def _clock(text: str) -> tuple[dt.timedelta, float] | None:
    """Return the time since midnight, and the offset in seconds or NaN."""
    for utc in ("UTC", "GMT"):  # dateutil takes UTC+1 to be an hour behind
        text = text.replace(f"{utc}+", "+").replace(f"{utc}-", "-")
    time = _parsed(text) if text else _NO_DAY
    if time is None or time.date() != _NO_DAY.date():
        return None
    with suppress(ValueError):  # of an offset beyond a day
        offset = time.utcoffset()
        since = time.replace(tzinfo=None) - _NO_DAY
        return since, np.nan if offset is None else offset.total_seconds()
    return None


def looks_like_time(text: str) -> bool:
    """Whether a text is meant as a date or a time of day, even if it cannot be read."""
    day, clock = _split(text)
    runs = digit_runs(day) if len(day + clock) <= LONGEST else []
    fields = digit_runs(clock[:LONGEST])[1 : 1 + clock.count(":")]
    if clock[:1].isdigit() and set(map(len, fields)) == {2}:
        rest = "".join(c for c in clock.upper() if c not in DIGITS + ":. ")
        return bool(runs) or (not day and rest in ("", "AM", "PM"))
    terms = len(day) == 6 and day[:4].isdigit() and day[5] in "1234"  # as in 2020-1
    if not runs or clock or terms:
        return False
    if _names_a_month(day) and _parsed(day):
        return True
    # Such as "17. Oktober 2020" and "2020年10月17日".
    years = [run for run in runs if len(run) == 4 and run[:2] in ("19", "20")]
    days = [run for run in runs if len(run) <= 2]
    worded = len(days) == 1 and any(map(str.isalpha, day)) and runs[-1] in years
    shaped = len(years) == 1 and len(runs) == 1 + len(days) and day[0].isdigit()
    if shaped and (len(days) == 2 or worded):
        return True
    return len(runs) > 1 and any(_day(day, order) for order in ORDERS)


def _iso(texts: list[str]) -> tuple[Array, Array] | None:
    """Return the local times and offsets, if every text is a full ISO date."""
    if {text[4:8:3] for text in texts} != {"--"} or max(map(len, texts)) > LONGEST:
        return None
    endings = [text[11:].lstrip("0123456789:.") for text in texts]
    offsets = {}
    for ending in set(endings):
        clock = _clock(f"13:00:00 {ending}")  # an hour that refuses AM and PM
        if not clock or (ending and np.isnan(clock[1])):
            return None
        offsets[ending] = clock[1]
    with suppress(ValueError):
        times = time_array(list(map(str.removesuffix, texts, endings)))
        return times, np.fromiter(map(offsets.get, endings), float, len(texts))
    return None


def _days(
    texts: dict[str, str], orders: Sequence[str], settle: bool
) -> tuple[dict[str, Any], list[str]]:
    """Read days, each given with a whole text. Return the orders that remain too."""
    days = {order: [_day(day, order) for day in texts] for order in orders}
    cells = list(texts.values())
    fewest = min(days[order].count(None) for order in orders)
    kept = [o for o in orders if not settle or days[o].count(None) == fewest]
    if settle and not fewest and kept[-1] == "YMD":
        # 17/10/20 could be in 2017, but then the days of a month would be years.
        n_years = [len({day.year for day in days[order] if day}) for order in kept]
        kept = kept[:-1] if n_years[-1] > n_years[0] else kept
    for cell, day, *readings in zip(cells, texts, *(days[order] for order in kept)):
        if not any(readings) and not any(_day(day, order) for order in ORDERS):
            raise UnreadableError(
                cell,
                "is not a date that can be read: that takes a year, and a month as a "
                f"number or in English. Correct it, or make it a gap. {_CONVERT}",
            )
        if None in readings and (settle or not any(readings)):
            raise UnreadableError(
                cell,
                "has its day and month in another order than the other dates"
                f"{'' if settle else ' had in fit'}. Correct it. {_CONVERT}",
            )
        if len(set(readings)) > 1 and not (settle and fewest):
            raise UnreadableError(
                cell,
                "may have its day, month or year first, and no cell in fit told "
                f"which. {_CONVERT}, as pd.to_datetime(..., format='%d/%m/%Y') does",
            )
        year = readings[0].year if readings[0] else 0
        if 2040 <= year < 2069 and str(year) not in cell:
            raise UnreadableError(cell, f"may be of either century. {_CONVERT}")
    return dict(zip(texts, days[kept[0]])), kept


def _spelled(
    texts: list[str], orders: Sequence[str], settle: bool
) -> tuple[Array, Array, list[str]]:
    """Return the local times and offsets of dates in any spelling, and the orders."""
    days, clocks = zip(*map(_split, texts))
    read: dict[str, Any] = {clock: _clock(clock) for clock in set(clocks)}
    durations = 2 * days.count("") > len(days)
    for text, day, clock in zip(texts, days, clocks):
        if durations and (day or not read[clock]):
            raise UnreadableError(
                text, "is not a time of day. Correct it, or convert it to durations"
            )
        if not read[clock]:
            raise UnreadableError(
                text,
                "has a time or zone that cannot be read: a zone is UTC, or an offset "
                f"such as +01:00. Correct it. {_CONVERT}",
            )
    offsets = np.array([read[clock][1] for clock in clocks])
    times = _each({clock: read[clock][0] for clock in read}, clocks, "m8[us]")
    if durations:
        return times, offsets * np.nan, list(orders)
    dates, kept = _days(dict(zip(days, texts)), orders, settle)
    return _each(dates, days, "M8[us]") + times, offsets, kept


def _each(values: dict[str, Any], keys: Sequence[str], dtype: str) -> Array:
    """Look up each key's time. NumPy converts Python's times slowly, so once each."""
    counts = dict(zip(values, np.array([*values.values()], dtype).view("i8").tolist()))
    return np.fromiter(map(counts.get, keys), "i8", len(keys)).view(dtype)


def read_dates(texts: list[str], orders: Sequence[str], settle: bool) -> Dates:
    """Read texts as all the ``orders`` do, or ``settle`` on those that fit them."""
    if iso := _iso(texts):
        times, offsets, kept = *iso, list(orders)
    else:
        times, offsets, kept = _spelled(texts, orders, settle)
    times = times.astype(np.result_type(times, f"{times.dtype.kind}8[us]"))
    if (plain := np.isnan(offsets)).all():
        return Dates(
            "date" if times.dtype.kind == "M" else "duration", times, None, kept
        )
    if plain.any():
        odd = plain if plain.mean() < 0.5 else ~plain
        raise UnreadableError(
            texts[odd.argmax()],
            "mixes dates that have a zone with dates that have none. Give each a zone",
        )
    return Dates("zoned date", times - offsets.astype("m8[s]"), offsets, kept)
