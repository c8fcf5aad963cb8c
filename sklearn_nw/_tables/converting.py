"""Converting a column of text to the dates or the numbers that it holds."""

from __future__ import annotations

import datetime as dt
from dataclasses import replace
from typing import Any

from .columns import Column
from .recognising import recognise
from .spellings import ORDERS
from .text import Texts
from .times import TIMES, seconds_of
from .zones import zone_with

_AS_LABELS = (
    " If the column holds labels, give it a category type or list it in "
    "categorical_features."
)


def convert(
    column: Column, label: str, may_be_labels: bool = False, way_out: str = ""
) -> tuple[Column, dict[str, Any]]:
    """Convert text to the kind that is recognised in it.

    Return the column, and what ``convert_as`` must know besides its kind.
    """
    notes: dict[str, Any] = {}
    if column.kind == "text":
        cells = Texts(column, label)
        with cells.naming_the_cell(_AS_LABELS if may_be_labels else way_out):
            kind = recognise(cells, may_be_labels)
            if kind == "number":
                column = cells.numbers()
            elif kind == "date":
                column, notes["orders"] = cells.times(None)
        has_dates = any(issubclass(cell_type, dt.date) for cell_type in cells.types)
        if has_dates and len(notes.get("orders", ORDERS)) < len(ORDERS):
            raise ValueError(
                f"{label} mixes dates with text that holds dates. A spreadsheet does "
                "that when it has swapped day and month wherever it could. Load the "
                "column as text."
            )
    if column.offsets is not None and not column.zone:
        zone = zone_with(column.offsets, seconds_of(column.present))
        column = replace(column, zone=zone)
    return column, notes


def convert_as(column: Column, entry: dict[str, Any]) -> Column:
    """Convert text to the kind that ``fit`` saw, as its entry in the schema has it."""
    kind = entry.get("of", entry["kind"])
    if column.kind != "text" or not (kind in TIMES or entry["kind"] == "number"):
        return column
    cells = Texts(column, entry["label"])
    with cells.naming_the_cell(""):
        if kind in TIMES and cells.texts:
            return cells.times(entry.get("orders", [*ORDERS]))[0]
        return cells.numbers()
