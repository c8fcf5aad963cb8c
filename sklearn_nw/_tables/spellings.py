"""The spellings of dates and times that can be read, and a text's explicit format.

A spelling lists its fields as ``strptime`` names them, and a space in it stands for any
separators. A text's format is that text with each field replaced by its directive.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from .numerals import LONGEST

ORDERS = {
    "DMY": ("%d %m %Y%X", "%d %m %y%X", "%d %b %y%X", "%b %d %y%X"),
    "MDY": ("%m %d %Y%X", "%m %d %y%X", "%d %b %y%X", "%b %d %y%X"),
    "YMD": ("%y %m %d%X", "%y %b %d%X", "%b %d %y%X"),
}
"""The spellings that depend on the order of day, month and year. %X is any time."""

UNAMBIGUOUS = (
    "%Y %m %d%X",
    "%Y %b %d%X",
    "%d %b %Y%X",
    "%b %d %Y%X",
    "%b %d%X %Y",
    "%G W%V %u%X",
    "%Y M?%m",
    "%m %Y",
    "%Y %b",
    "%b %Y",
)

MONTHS = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(tember)?|"
    "oct(ober)?|nov(ember)?|dec(ember)?"
)
_DIGITS = {"Y": "4", "G": "4", "y": "2", "m": "1,2", "d": "1,2", "V": "2", "u": "1"}
WEEKDAY = r"((?P<a>(mon|tue|wed|thu|fri|sat|sun)(\w*day)?)\W+)?"
_CLOCK = (
    r"(?P<H>\d\d?)(?![,.\s]+\d)"
    r"(:(?P<M>\d\d)(:(?P<S>\d\d)([.,](?P<f>\d+))?)?)?\s*(?P<p>[AP]M)?"
)
_TIME_OF_DAY = rf"^T?(?=\d+:){_CLOCK}(Z|\+00(:?00)?)?"
# SAS writes a colon there. In "May 14 13:05", it must not make 13 a year.
_BEFORE_CLOCK = r"T|(?<=\d{4}):|:(?=\d+:\d+:)|,?\s+(at\s+|-\s+(?=\d+:))?"
_ZONE = (
    r"(?P<zone>\s*(Z|UTC|GMT)?\s*"
    r"((?P<sign>[+-])(?P<hours>1[0-4]|0?\d)(:?(?P<minutes>[0-5]\d))?)?)"
)
_FIELDS = {
    **{f"%{f}": rf"(?<!\d)(?P<{f}>\d{{{n}}})(?!\d)" for f, n in _DIGITS.items()},
    "%b": f"(?P<b>{MONTHS})",
    "%X": f"(({_BEFORE_CLOCK}){_CLOCK}{_ZONE})?",
    " ": r"[-/.,'\s]*",
}

_QUARTERS = {"1": "Jan", "2": "Apr", "3": "Jul", "4": "Oct"}
_RESPELLINGS = (
    # Quotes, and the zone's name that a browser writes after its offset.
    (r"^'|'$|(?<=[+-]\d{4}) \(.*\)$", ""),
    # With nanoseconds, pandas would not reach a date such as 9999-12-31.
    (r"^(\d{4}-.*\.\d{6})\d+", r"\1"),
    (r"^(\d{4})(\d\d)(\d\d)(?=$|[T ])", r"\1-\2-\3"),
    (r"(?<=\dT)(\d\d)(\d\d)(\d\d)", r"\1:\2:\3"),
    (r"(?<=\dT)(\d\d)(\d\d)", r"\1:\2"),
    (r"^(\d{4})[- ]?W(\d\d)-?(\d)", r"\1-W\2-\3"),
    (r"^(\d{4})[- ]?W(\d\d)$", r"\1-W\2-1"),
    (r"(?<=\d)(st|nd|rd|th)\b( of)?|(?<=sep)t\b", ""),
    (r"\b([AP])\.M\.", r"\1M"),
    (r"(?<=^\d{4})\W?Q\d$|^Q\d(?=\W?\d{4}$)", lambda q: _QUARTERS.get(q[0][-1], q[0])),
)
"""What ``strptime`` has no directive for, or would cut into the wrong fields."""

ELAPSED = r"-?\d+ days?,? \+?\d\d?:\d\d:\d\d(\.\d+)?"
"""A duration as pandas and Python print it."""


class Format(NamedTuple):
    """How to read all the texts that are spelled as one is."""

    directives: str
    """For ``strptime``, on the text before the suffix; or ``ELAPSED``."""
    suffix: str
    offset: float | None
    """The seconds by which that text's zone leads UTC, if it has one."""


@cache
def _pattern(spelling: str) -> re.Pattern[str]:
    fields = re.sub("%.| ", lambda match: _FIELDS[match[0]], spelling)
    return re.compile(rf"{WEEKDAY}{fields}[.,]?", re.IGNORECASE)


def respelled(text: str) -> str:
    for old, new in _RESPELLINGS:
        text = re.sub(old, new, text, flags=re.IGNORECASE)
    return text


def formats_of(text: str, orders: Iterable[str]) -> list[Format | None]:
    """Return a text's under each order, or None where no spelling fits it."""
    shared = _format(text, (*UNAMBIGUOUS, _TIME_OF_DAY))
    if re.fullmatch(ELAPSED, text):
        shared = Format(ELAPSED, "", None)
    return [shared or _format(text, ORDERS[order]) for order in orders]


def _format(text: str, spellings: tuple[str, ...]) -> Format | None:
    matches = (_pattern(spelling).fullmatch(text) for spelling in spellings)
    if len(text) > LONGEST or not (match := next(filter(None, matches), None)):
        return None
    fields, directives, end = match.groupdict(""), "", 0
    present = (name for name in fields if fields[name] and len(name) == 1)
    for name in sorted(present, key=match.start):
        directive = "I" if name == "H" and fields["p"] else name
        if name in "ab" and len(fields[name]) > 3:  # a name in full
            directive = name.upper()
        directives += f"{text[end : match.start(name)]}%{directive}"
        end = match.end(name)
    offset = None
    if fields.get("zone", "").strip():
        hours, minutes = (
            int(f"{fields['sign']}0{fields[n]}") for n in ("hours", "minutes")
        )
        offset = 3600 * hours + 60 * minutes
    return Format(directives, text[end:], offset)
