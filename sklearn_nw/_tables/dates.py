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


def _words(text: str) -> list[str]:
    return ["".join(run) for letters, run in groupby(text, str.isalpha) if letters]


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
        if text[4:5] == "M" and text[:4].isdigit() and text[5:].isdigit():
            return text.replace("M", "-"), ""
        for quarter, month in _QUARTERS.items() if "Q" in text.upper() else ():
            text = " ".join(
                text.upper().replace(quarter, month).replace("-", " ").split()
            )
        return text, ""
    day = head.rstrip(DIGITS)
    if len(head) - len(day) > 2:  # 17OCT2020:13:45
        return head, tail
    clock = text[len(day) :]
    if clock[-5:-4] == " " and clock[-4:].isdigit():  # Sat Oct 17 13:45:00 2020
        return day + clock[-4:], clock[:-5]
    return day.removesuffix("T"), clock


def _day(text: str, order: str) -> dt.date | None:
    """Read a day, or a month with its year. A full year shows its own place."""
    runs = digit_runs(text)
    if not 1 <= len(runs) <= 3 or len(text) > LONGEST:
        return None
    if len(runs) == 1 and len(runs[0]) == 8:
        runs = [runs[0][:4], runs[0][4:6], runs[0][6:]]
    named = any(map(_NAMES.month, _words(text)))
    whole = len(runs) + named == 3
    if len(runs[0]) == 4:
        order = "YMD"
    elif not whole or (
        named and (order == "MDY" or len(runs[-1]) == 4 or text[0].isalpha())
    ):
        order = "DMY"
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
    lap = text.count(":") == 1 and text.partition(".")[2][:1].isdigit()  # as 1:23.4 is
    if time is None or time.date() != _NO_DAY.date() or lap:
        return None
    with suppress(ValueError):  # of an offset beyond a day
        offset = time.utcoffset()
        since = time.replace(tzinfo=None) - _NO_DAY
        return since, np.nan if offset is None else offset.total_seconds()
    return None


def _elapsed(day: str) -> int | None:
    """Read what comes before the clock in a duration such as "4 days 19:24:00"."""
    count, _, unit = day.rstrip(" ,+").partition(" ")
    if (
        unit in ("day", "days")
        and count.removeprefix("-").isdecimal()
        and len(count) < 8
    ):
        return int(count)
    return None if day else 0


def looks_like_time(text: str) -> bool:
    """Whether a text is meant as a date or a time of day, even if it cannot be read."""
    text = " ".join(text.split())
    if len(text) > LONGEST or not (runs := digit_runs(text)):
        return False
    day, clock = _split(text)
    years = [run for run in runs if len(run) in (4, 8) and run[:2] in ("19", "20")]
    if {len(run) for run in digit_runs(clock)[1 : 1 + clock.count(":")]} == {2}:
        bare = _words(clock.upper().replace(".", "")) in ([], ["AM"], ["PM"], ["Z"])
        return bool(digit_runs(day) or years) or (bare and not day and "-" not in clock)
    if clock or (len(text) == 6 and text[4] in "-/" and text[5] in "1234"):  # a term
        return False
    months = [word for word in _words(text) if _NAMES.month(word[:3])]
    if months and (years or len(runs) > 4 or _parsed(text)):
        return True
    # Such as "17. Oktober 2020", "2020年10月17日" and "20201017_134500".
    sizes = [0 if run in years else len(run) for run in runs]
    short = len(years) == 1 and text[0].isdigit() and max(sizes) <= 2
    if short and (len(runs) > 2 or (runs[-1] in years and _words(text))):
        return True
    return (sizes == [0, 6] and len(runs[0]) == 8) or any(_day(day, o) for o in ORDERS)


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


def _likeness_to_days(dates: list[Any]) -> int:
    """Score the dates' years: days of the month are many, or its first or last."""
    years = {date.year % 100 for date in dates}
    return 100 if years <= {1, 28, 29, 30, 31} else len(years)


def _days(
    texts: dict[str, str], orders: Sequence[str], settle: bool
) -> tuple[dict[str, Any], list[str]]:
    """Read days, each given with a whole text. Return the orders that remain too."""
    days = {order: [_day(day, order) for day in texts] for order in orders}
    cells = list(texts.values())
    fewest = min(days[order].count(None) for order in orders)
    kept = [o for o in orders if not settle or days[o].count(None) == fewest]
    if settle and not fewest and kept[-1] == "YMD" and days["YMD"] != days[kept[0]]:
        # 17/10/20 could be in 2017, but then the days of the month would be years.
        first, last = (_likeness_to_days(days[order]) for order in ("YMD", kept[0]))
        kept = kept[:-1] if first >= last else kept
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
    elapsed = {day: _elapsed(day) for day in set(days)}
    durations = 2 * sum(elapsed[day] is None for day in days) < len(days)
    for text, day, clock in zip(texts, days, clocks):
        if durations and (
            elapsed[day] is None or not read[clock] or abs(read[clock][1]) > 0
        ):
            raise UnreadableError(
                text, "is not a time of day. Correct it, or convert it to durations"
            )
        if not read[clock]:
            raise UnreadableError(
                text,
                "has a time that cannot be read, or a zone that is neither UTC nor an "
                f"offset such as +01:00. Correct it. {_CONVERT}",
            )
    offsets = np.array([read[clock][1] for clock in clocks])
    times = _each({clock: read[clock][0] for clock in read}, clocks, "m8[us]")
    if durations:
        return _each(elapsed, days, "m8[D]") + times, offsets * np.nan, list(orders)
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
