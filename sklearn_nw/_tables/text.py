"""A column of text, as its distinct texts, so that each is read once."""

from __future__ import annotations

import reprlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from .._utils.arrays import SUBSET, Array, sample
from .columns import Column, factorised
from .dates import read_dates
from .labels import texts_of
from .numerals import UnreadableError, read_numbers

_GAPS = {"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "\\n", "?", "."}
"""Among numbers and dates. So is "None", but not "none" or "-", which can mean 0."""


class Texts:
    """A column's distinct texts, without those that stand for a gap."""

    def __init__(self, column: Column, label: str) -> None:
        self.label, self.column = label, column
        cells = column.present
        subset = cells[sample(len(cells), SUBSET)].tolist()
        # Merging a million texts that hardly repeat would take longer than their parse.
        merge = len(set(subset)) < 0.99 * len(subset)
        labels, places = (
            column.factorised if merge else (cells.tolist(), np.arange(len(cells)))
        )
        texts, self.types = texts_of(labels)
        self.has_words = any(texts)
        # Gaps are short, and most dates are not.
        if merge or min(map(len, texts), default=0) <= max(map(len, _GAPS)):
            gapless = ("" if t.lower() in _GAPS or t == "None" else t for t in texts)
            (_, *texts), merged = factorised(["", *gapless])
            places = merged[1:][places] - 1
        self.texts, self.codes = texts, np.full(len(column.cells), -1)
        self.codes[~column.missing] = places

    def sample(self, size: int) -> list[str]:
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
        """Return a message that names a text, its row and its problem."""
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

    def times(self, orders: list[str] | None) -> tuple[Column, list[str]]:
        dates = read_dates(self.texts, orders)
        return self.filled(dates.kind, dates.times, dates.offsets), dates.orders
