"""Recognising what a column of text holds: dates, numbers or labels.

Only ``fit`` does so. A query is converted to the kind that was found, so that no answer
depends on which rows are asked together.
"""

from __future__ import annotations

import re
from collections import Counter

import numpy as np

from .._utils.arrays import FEW_VALUES, SMALL_SAMPLE
from .columns import Column
from .dates import is_readable
from .numerals import LONGEST, UnreadableError, number_in, unit_of
from .spellings import MONTHS, WEEKDAY, respelled
from .text import Texts

_YEAR = r"(?<!\d)(19|20)\d\d(?!\d)"
_SIGNS_OF_A_TIME = (
    r"^\d+:\d\d(:\d\d(\.\d+)?([+-]\d\d(:?\d\d)?)?|\.\d+)? ?([AP]M|Z)?$",  # 25:30:00
    r"^[^:]*\d[^:\d]+\d\d?:\d\d(?!\d)",  # a number, and then a time of day
    r"^\d\d?/\d\d?/\d\d \d|^(19|20)\d{6}\D\d{4}",  # 17/10/20 13.45, 20201017_1345
    rf"^b?\W*{_YEAR}\D{{1,3}}\d\d?\D{{1,3}}\d\d?(?!\d)",  # 2020年10月17日
    rf"(^\W*|\s)\d\d?([\W_]+\d\d?[\W_]+|\W*[^\W\d]\D*){_YEAR}",  # 17. Oktober 2020
    rf"(?<![^\W\d])({MONTHS})\D{{0,9}}(\d\d?\D+)?{_YEAR}",  # Januar 2000
    rf"^{WEEKDAY}(\d\d?\W*({MONTHS})|({MONTHS})\W*\d\d?)\b",  # Jan-15
)
_TERM_OR_CODE = r"\d{4}[-/][1-4]|(?!.*(1[5-9]|2[01])\d\d)(\d{4}\D+\d+|\d+\D+\d{4})"
"""Such as 2020-1 and 12-3456, which are seldom meant as months."""


def check_separator(names: list[str]) -> None:
    """Refuse the names that a reader leaves when it misses a file's separator."""
    for name in names:
        marks = re.findall(r"[;\t|]" if len(names) == 1 else r"[;\t]", name)
        if len(marks) >= min(len(names), 2):
            raise ValueError(
                f"X has the column {name[:60]!r}, so its file seems to have another "
                f"separator. Give the reader sep={marks[0]!r}, or rename the column."
            )


def check_header(names: list[str], columns: list[Column]) -> None:
    """Refuse blank names above nothing but text, which the real names then are in."""
    # pandas and polars give these to blank names. The first may be that of an index.
    blank = [n for n in names if re.fullmatch(r"Unnamed: [1-9]\d*|_duplicated_\d+|", n)]
    texts = all(column.kind == "text" and not column.declared for column in columns)
    if texts and blank and 2 * len(blank) >= len(names):
        raise ValueError(
            f"X has text in columns such as {blank[0]!r}, so its file seems to have a "
            "title above the header. Give the reader skiprows, or name the columns."
        )


def recognise(cells: Texts, may_be_labels: bool) -> str:
    """Return "date", "number" or "text". Times of day and durations count as dates."""
    if not cells.texts:
        return "text" if may_be_labels and cells.has_words else "number"
    texts = cells.sample(100)
    if 2 * sum(map(_looks_like_time, texts)) >= len(texts):
        return "date"
    if may_be_labels and (_are_labels(cells) or _are_codes(cells)):
        return "text"
    return "number"


def _looks_like_time(text: str) -> bool:
    """Whether a text is meant as a date or a time of day, even if it cannot be read."""
    if len(text) > LONGEST or not re.search(r"\d", text) or number_in(text) is not None:
        return False
    if re.fullmatch(_TERM_OR_CODE, text := respelled(text)):
        return False
    signs = re.search("|".join(_SIGNS_OF_A_TIME), text, re.IGNORECASE)
    return bool(signs) or is_readable(text)


def _are_labels(cells: Texts) -> bool:
    """Whether texts with words or units are labels, and not amounts."""
    texts = cells.sample(SMALL_SAMPLE)
    n_texts, n_rows = len(cells.texts), np.sum(cells.codes >= 0)
    repeated = n_texts <= min(FEW_VALUES, n_rows / 2)
    units = {t: u for t in texts if number_in(t) is None and (u := unit_of(t)) != ""}
    if 2 * len(units) <= len(texts):
        stray = any(_is_stray(text, cells.label) for text in units)
        return bool(repeated and units and not stray)
    # A measurement is in the usual unit, or has decimals and a plain unit.
    usual = dict(Counter(filter(None, units.values())).most_common(1))
    decimal = {text for text in texts if re.fullmatch(r"\D*\d+[.,]\d+\D*", text)}
    words = [t for t, u in units.items() if not (u in usual or (u and t in decimal))]
    doses = n_texts <= 4 and not decimal
    return repeated or doses or 2 * len(words) >= len(texts)


def _is_stray(text: str, label: str) -> bool:
    """Whether a text is a spreadsheet's error, dash, total or repeated header."""
    dash = not text.strip("-–—")
    return text[0] == "#" or dash or "total" in text.lower() or repr(text) in label


def _are_codes(cells: Texts) -> bool:
    """Whether plain numbers were made text on purpose. Of many, that is not clear."""
    texts = cells.sample(SMALL_SAMPLE)
    # Nobody pads an amount with zeros, or gives it more whole digits than a float has.
    codes = [text for text in texts if re.match(r"0\d|\d{16,}$", text)]
    # A blank, or a real number among them, shows that they became text by accident.
    by_accident = (cells.codes[~cells.column.missing] < 0).any() or cells.types != {str}
    if not codes and (by_accident or not all(map(str.isdigit, cells.texts))):
        return False
    cells.numbers()  # a cell that is no number comes first, if there is one
    if len(cells.texts) > FEW_VALUES:
        raise UnreadableError(
            (codes or cells.texts)[0],
            "is one of many whole or padded numbers stored as text. They may be "
            "amounts, dates or codes. Convert the column to numbers or dates",
        )
    return True
