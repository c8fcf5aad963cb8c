"""What a column of text holds: labels, numbers or dates.

``interpret`` decides that in ``fit``, and returns what it decided. ``reread`` follows
the decision, so that no answer depends on which rows are asked together.
"""

from __future__ import annotations

import datetime as dt
import reprlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from .._utils.arrays import Array, sample
from .columns import Column
from .dates import ORDERS, looks_like_time, read_dates
from .labels import distinct, text_of
from .numerals import (
    UnreadableError,
    digit_runs,
    number_in,
    read_numbers,
    unit_of,
    with_unit,
)
from .times import TIMES, seconds_of
from .zones import zone_with

_GAPS = {"na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "\\n", "?", "."}
"""Among numbers and dates. So is "None", but not "none" or "-", which can mean 0."""

MOST_GRADES = 20
"""More values than this are a measurement, and not a scale such as 2, 4 and 5more."""

_AS_LABELS = (
    " If the column holds labels, give it a category type or list it in "
    "categorical_features."
)


class Texts:
    """A column's distinct texts, without those that stand for a gap."""

    def __init__(self, column: Column, label: str) -> None:
        labels, self.codes = distinct(column)
        self.label, self.column, self.n_labels = label, column, len(labels)
        self.types = set(map(type, labels))
        self.texts = labels if self.types == {str} else list(map(text_of, labels))
        if min(map(len, self.texts), default=0) <= max(map(len, _GAPS)):
            self.drop([t.lower() in _GAPS or t == "None" for t in self.texts])

    def drop(self, gaps: Sequence[bool]) -> None:
        if any(gaps):
            self.texts = [text for text, gap in zip(self.texts, gaps) if not gap]
            places = np.where(gaps, 0, np.cumsum(np.logical_not(gaps))) - 1
            self.codes = np.append(places, -1)[self.codes]

    def some(self, size: int) -> list[str]:
        """Return a sample, which tells what most of the texts are."""
        return [self.texts[i] for i in sample(len(self.texts), size)]

    def filled(self, kind: str, values: Array, offsets: Array | None = None) -> Column:
        """Return the column, given the value of each text."""
        missing = self.codes < 0
        rows = self.codes[~missing]
        offsets = None if offsets is None else offsets[rows]
        kind = kind if len(rows) else "empty"
        return Column.around_gaps(kind, values[rows], missing, offsets=offsets)

    def about(self, text: str, problem: str) -> str:
        row = np.argmax(self.codes == self.texts.index(text))
        quote = reprlib.Repr()
        quote.maxstring = 60
        return f"{self.label} has {quote.repr(text)} in row {row}, which {problem}."

    @contextmanager
    def naming_the_cell(self, way_out: str) -> Iterator[None]:
        try:
            yield
        except UnreadableError as error:
            raise ValueError(self.about(*error.args) + way_out) from None

    def numbers(self) -> Column:
        return self.filled("number", np.array(read_numbers(self.texts)))

    def times(self, orders: Sequence[str], settle: bool) -> tuple[Column, list[str]]:
        dates = read_dates(self.texts, orders, settle)
        return self.filled(dates.kind, dates.times, dates.offsets), dates.orders


def interpret(
    column: Column, label: str, guess: bool = False, way_out: str = ""
) -> tuple[Column, dict[str, Any]]:
    """Read text as numbers or dates. With ``guess`` it may stay text, as labels.

    Return the column, and what ``reread`` must know besides its kind.
    """
    notes: dict[str, Any] = {}
    if column.kind == "text":
        cells = Texts(column, label)
        with cells.naming_the_cell(_AS_LABELS if guess else way_out):
            column, notes = _interpreted(cells, guess)
    if column.offsets is not None and not column.zone:
        zone = zone_with(column.offsets, seconds_of(column.present))
        column = column._replace(zone=zone)
    return column, notes


def _interpreted(cells: Texts, guess: bool) -> tuple[Column, dict[str, Any]]:
    if not cells.texts:
        return cells.column if guess and cells.n_labels else cells.numbers(), {}
    some = cells.some(100)
    if 2 * sum(number_in(t) is None and looks_like_time(t) for t in some) >= len(some):
        column, orders = cells.times(ORDERS, settle=True)
        if len(orders) < len(ORDERS) and any(
            issubclass(t, dt.date) for t in cells.types
        ):
            raise ValueError(
                f"{cells.label} mixes dates with text that holds dates. A spreadsheet "
                "does that when it has swapped day and month wherever it could. Load "
                "the column as text."
            )
        return column, {"orders": orders}
    if guess and _are_labels(cells):
        return cells.column, {}
    numbers = cells.numbers()
    return cells.column if guess and _are_codes(cells) else numbers, {}


def _are_codes(cells: Texts) -> bool:
    """Whether plain numbers were made text on purpose. Of many, that is not clear."""
    # Nobody pads an amount with zeros, or gives it more whole digits than a float has.
    some = cells.some(1000)
    codes = [
        t
        for t in some
        if (t[0] == "0" and t[1:2].isdigit()) or (t.isdigit() and len(t) > 15)
    ]
    # A blank, or a real number among them, shows that they became text by accident.
    by_accident = (cells.codes[~cells.column.missing] < 0).any() or cells.types != {str}
    if not codes and (by_accident or not all(map(str.isdigit, cells.texts))):
        return False
    if len(cells.texts) > MOST_GRADES:
        raise UnreadableError(
            (codes or cells.texts)[0],
            "is one of many whole or padded numbers stored as text. They may be "
            "amounts, dates or codes. Convert the column to numbers or dates",
        )
    return True


def _are_labels(cells: Texts) -> bool:
    some = cells.some(1000)
    n_texts, n_rows = len(cells.texts), np.sum(cells.codes >= 0)
    repeated = n_texts <= min(MOST_GRADES, n_rows / 2)
    words = [t for t in some if number_in(t) is None and unit_of(t) != ""]
    if 2 * len(words) <= len(some):
        stray = any(_is_stray(text, cells.label) for text in words)
        return bool(repeated and words and not stray)
    measured = len(some) - len(words) + len(with_unit(words))
    doses = n_texts <= 4 and all(len(digit_runs(text)) < 2 for text in some)
    return repeated or doses or 2 * measured <= len(some)


def _is_stray(text: str, label: str) -> bool:
    """Whether a spreadsheet left it there: an error, a dash, a total or a header."""
    dash = not text.strip("-–—")
    return text[0] == "#" or dash or "total" in text.lower() or repr(text) in label


def reread(column: Column, entry: dict[str, Any]) -> Column:
    """Read text as the kind of column that ``fit`` saw."""
    kind = entry.get("of", entry["kind"])
    if column.kind != "text" or not (kind in TIMES or entry["kind"] == "number"):
        return column
    cells = Texts(column, entry["label"])
    with cells.naming_the_cell(""):
        if kind in TIMES and cells.texts:
            return cells.times(entry.get("orders", ORDERS), settle=False)[0]
        return cells.numbers()
