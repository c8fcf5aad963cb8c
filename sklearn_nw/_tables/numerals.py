"""Numbers that are written as text: plain ones, and those that only look like one."""

from __future__ import annotations

from collections import Counter
from itertools import groupby
from unicodedata import category

DIGITS = "0123456789"
_SEPARATORS = ",.'’ \xa0\u202f"

LONGEST = 64
"""The most characters in a date, or in a number with its unit."""


class UnreadableError(ValueError):
    """It holds a text, and what is wrong with it. Whoever knows the row words it."""


def digit_runs(text: str) -> list[str]:
    return ["".join(run) for digit, run in groupby(text, DIGITS.__contains__) if digit]


def number_in(text: str) -> float | None:
    """Return the plain number that a text is. ``float`` alone would take "1_2" too."""
    try:
        return None if "_" in text else float(text.replace("−", "-").replace("．", "."))
    except ValueError:
        return None


def unit_of(text: str) -> str | None:
    """Return what stands around a number such as "29.6 kg", or "" for "1,234.5"."""
    if len(text) > LONGEST or not (runs := digit_runs(text)):
        return None
    if any(len(run) not in (2, 3) for run in runs[1:-1]):  # no thousands, as in 1.2.3
        return None
    start = text.index(runs[0])
    rest = text[start:].lstrip(DIGITS + _SEPARATORS)
    before = text[:start].strip("+-−(" + _SEPARATORS)
    after = rest.rstrip(")" + _SEPARATORS)
    # A word before a number mostly makes it a name, such as "Store 12" or "E11.9".
    code = len(before) <= 3 and text[start - 1 : start] == " " and len(runs) > 1
    sign = any(category(letter) in ("Sc", "Sm") for letter in before)
    more_digits = digit_runs(after.removesuffix("m2").removesuffix("m3"))
    if (before and not (code or sign)) or more_digits:
        return None
    return before + after


def with_unit(texts: list[str]) -> list[str]:
    """Return the texts that are measurements: in the usual unit, or with decimals."""
    units = {text: unit for text in texts if (unit := unit_of(text))}
    usual = Counter(units.values()).most_common(1)
    return [t for t in units if units[t] == usual[0][0] or len(digit_runs(t)) > 1]


def read_numbers(texts: list[str]) -> list[float]:
    numbers = list(map(number_in, texts))
    if None not in numbers:
        return numbers  # type: ignore[return-value]
    text = texts[numbers.index(None)]
    if unit := unit_of(text):
        problem = f"has the unit or mark {unit!r}. Convert the column to plain numbers"
    elif unit is not None:
        problem = (
            "is not a plain number, and its separators can mean several things. Load "
            "the file with the reader's own options, such as decimal=',' or "
            "thousands=',' in pandas"
        )
    else:
        problem = "is not a number. Correct it, make it a gap or drop the row"
    raise UnreadableError(text, problem)
