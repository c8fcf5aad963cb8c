"""Numbers that are written as text: plain ones, and those that only look like one."""

from __future__ import annotations

import re
from unicodedata import category

LONGEST = 100
"""The most characters in a date, or in a number with its unit."""

_QUANTITY = (
    r"(?P<before>[^\d.,]*)[.,]?\d+(?P<groups>([,.'’\s]\d{2,3}(?!\d))*([,.]\d+)?)"
    r"(?P<after>[.,\s]*((?!/\d)[^\d.,\s_:-].*|-\D*|(?<= )10?[\^*/].*)?)"
)
"""A number with its separators, and what stands around it. A unit may hold digits."""


class UnreadableError(ValueError):
    """Holds a text and its problem. A caller that knows the row words the message."""


def number_in(text: str) -> float | None:
    """Return the plain number that a text is. ``float`` alone would take "1_2" too."""
    try:
        return None if "_" in text else float(text.replace("−", "-").replace("．", "."))
    except ValueError:
        return None


def unit_of(text: str) -> str | None:
    """Return what stands around a number such as "29.6 kg", or "" for "1,234.5"."""
    if len(text) > LONGEST or not (match := re.fullmatch(_QUANTITY, text)):
        return None
    before = match["before"].strip("+-−( \xa0\u202f")
    # A word before a number mostly makes it a name, such as "Store 12" or "E11.9".
    code = len(before) <= 3 and match["before"].endswith(" ") and match["groups"]
    sign = any(category(letter) in ("Sc", "Sm") for letter in before)
    if before and not (code or sign):
        return None
    return before + match["after"].strip(")., \xa0\u202f")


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
        problem = (
            "is not a number. Correct it, make it a gap or drop the row. If it is the "
            "column's name, give the reader skiprows"
        )
    raise UnreadableError(text, problem)
