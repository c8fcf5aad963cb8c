"""Converting text to dates or durations, by pandas' parser under explicit formats.

The first text that is still unread gives a format, which then reads all that it fits.
So a column may mix spellings, and costs one pass for each.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np

from .._utils.arrays import Array, sample
from .numerals import UnreadableError
from .spellings import ELAPSED, ORDERS, Format, formats_of, respelled
from .times import seconds_of
from .zones import DAY

_CONVERT = "Convert the column with its format, as pd.to_datetime(..., format=...) does"

_OTHER_ORDER = "has its day and month in another order than the other dates. Correct it"
_ANY_ORDER = "may have its day, month or year first, and no cell in fit told which"

_DOUBTFUL = np.array(["2040", "2069"], "M8[D]")
"""A two-digit year that ``strptime`` puts in this range may well be a past one."""

_NANO = np.array(["1678", "2262"], "M8[D]")
"""The range of dates in nanoseconds."""

_SLOT = r"(?i)(?<![T:\d])\d\d?(:\d\d)?\s*([AP]M)?\s*-\d\d?(:\d\d)?$"
"""Such as "10:00-11:00" after a date, which may also be a time and its offset."""

_EPOCH = np.datetime64("1900-01-01")
"""The day that ``strptime`` gives to a time without one."""


class Dates(NamedTuple):
    kind: str
    times: Array
    offsets: Array | None
    """The seconds by which each text leads UTC. The times are then in UTC."""
    orders: list[str]
    """The orders of day and month that fit. They all give these times."""


def _parsed(texts: Array, form: Format | None) -> Array:
    """Return the local times, with NaT where a text has another format."""
    import pandas as pd

    if not form:
        return np.full(len(texts), "NaT", "M8[us]")
    if form.directives == ELAPSED:
        spans = [t.replace(", ", " +") * bool(re.fullmatch(ELAPSED, t)) for t in texts]
        return _EPOCH + pd.to_timedelta(spans, errors="coerce").values
    # pandas reads these two words as the present under any format.
    fits = (texts != "now") & (texts != "today")
    if form.suffix:
        fits &= np.fromiter(map(str.endswith, texts, repeat(form.suffix)), bool)
    texts = texts if fits.all() else texts[fits]
    if form.suffix:
        texts = np.fromiter(map(str.removesuffix, texts, repeat(form.suffix)), object)
    parsed = pd.to_datetime(texts, format=form.directives, errors="coerce", cache=False)
    times = np.full(len(fits), "NaT", parsed.dtype)
    times[fits] = parsed.values
    return times


def is_readable(text: str) -> bool:
    forms = filter(None, set(formats_of(text, ORDERS)))
    return any(not np.isnat(_parsed(np.array([text], object), form)) for form in forms)


def _readings(texts: Array, orders: Array) -> tuple[Array, Array, Array]:
    """Return the (orders, texts) local times, the offsets, and which texts lack a day.

    A time is NaT under an order that does not fit its text. An offset may be NaN.
    """
    n, spelled = len(texts), texts
    unread, times = np.arange(n), np.empty((len(orders), n), "M8[us]")
    offsets, dayless = np.zeros(n), np.zeros(n, bool)
    nanoseconds = np.zeros(n, "m8[ns]")
    while len(unread):
        forms = formats_of(first := spelled[unread[0]], orders)
        rest = spelled[unread] if len(unread) < n else spelled
        by_form = {form: _parsed(rest, form) for form in set(forms)}
        read = ~np.all([np.isnat(of_form) for of_form in by_form.values()], axis=0)
        if not read[0]:
            if spelled is not texts or not (
                respelled(first) != first or re.search(r":\d\d\.\d", first)
            ):
                raise UnreadableError(texts[unread[0]], _problem(first))
            spelled = np.fromiter(map(respelled, texts), object)
            continue
        for of_order, form in zip(times, forms):
            of_order[unread] = parsed = by_form[form]
            if form:
                offsets[unread] = form.offset
                dayless[unread] = not re.search("%[YyG]", form.directives)
            if parsed.dtype != of_order.dtype:
                nanoseconds[unread] = np.fmax(
                    nanoseconds[unread], parsed - of_order[unread]
                )
        unread = unread[~read]
    if nanoseconds.any() and not ((times < _NANO[0]) | (times > _NANO[1])).any():
        times = times + nanoseconds
    return times, offsets, dayless


def _problem(text: str) -> str:
    if is_readable(text):
        return f"{_OTHER_ORDER}. {_CONVERT}"
    if re.fullmatch(r"\d+:[\d:.]+", text):
        return "is not a time of day. Convert it to durations, as pd.to_timedelta does"
    return (
        "is not a date that can be read. That takes a year (before pandas 3, from 1678 "
        "to 2261), a month as a number or in English, and no zone but UTC or an offset "
        f"such as +01:00. Correct it, or make it a gap. {_CONVERT}"
    )


def _refuse(texts: Array, wrong: Array, problem: str) -> None:
    if wrong.any():
        raise UnreadableError(texts[wrong.argmax()], f"{problem}. {_CONVERT}")


def _fitting_most(times: Array) -> Array:
    """Return the positions of the orders under which the fewest texts are unread."""
    failures = np.isnat(times).sum(axis=1)
    return np.flatnonzero(failures == failures.min())


def _likeness_to_days(times: Array) -> int:
    """Score the dates' years: days of the month are many, or its first or last."""
    years = set(np.unique((times.astype("M8[Y]").astype(int) + 1970) % 100))
    return 100 if years <= {1, 28, 29, 30, 31} else len(years)


def _settled(texts: Array, times: Array, orders: Array) -> Array:
    """Return the positions of the orders that fit all the texts."""
    kept = _fitting_most(times)
    first, last = times[kept[[0, -1]]]
    _refuse(texts, np.isnat(first), _OTHER_ORDER)
    # 17/10/20 could be in 2017, but then the days of the month would be years.
    differ = orders[kept[-1]] == "YMD" and (first != last).any()
    unlikely = differ and _likeness_to_days(last) >= _likeness_to_days(first)
    return kept[:-1] if unlikely else kept


def read_dates(cells: list[str], known: Sequence[str] | None = None) -> Dates:
    """Read texts as all the ``known`` orders do, or find the orders that fit them."""
    texts, orders = np.fromiter(cells, object, len(cells)), np.array(known or [*ORDERS])
    if not known:
        subset = texts[sample(len(texts), 200)]
        # A sample rules out most wrong orders, each of which would cost a pass.
        orders = orders[_fitting_most(_readings(subset, orders)[0])]
    times, offsets, dayless = _readings(texts, orders)
    kept = slice(None) if known else _settled(texts, times, orders)
    (times, *others), left = times[kept], orders[kept].tolist()
    for other in others:
        _refuse(texts, other != times, _ANY_ORDER)
    doubtful = np.flatnonzero((times >= _DOUBTFUL[0]) & (times < _DOUBTFUL[1]))
    short = np.array([str(times[i])[:4] not in texts[i] for i in doubtful])
    _refuse(texts[doubtful], short, "may be of either century")
    _refuse(texts, times < np.datetime64("0001"), "has a year below 1")
    zoned = ~np.isnan(offsets)
    for mask, what in (dayless, "a day"), (zoned, "a zone"):
        odd = mask != (2 * mask.sum() > len(mask))
        _refuse(texts, odd, f"mixes times that have {what} with times that have none")
    if dayless[0]:
        return Dates("duration", times - _EPOCH, None, left)
    if not zoned[0]:
        return Dates("date", times, None, left)
    # A slot ends within half a day of its start. Times with an offset seldom all would.
    brief = (-offsets - seconds_of(times)) % DAY <= DAY / 2
    if not known and brief.all() and all(re.search(_SLOT, text) for text in subset):
        _refuse(texts, brief, "may be a slot of time, or a time with an offset")
    return Dates("zoned date", times - offsets.astype("m8[s]"), offsets, left)
