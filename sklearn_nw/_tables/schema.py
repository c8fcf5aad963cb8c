"""From a table's columns to one matrix of numbers, the same way in every call.

A schema is a list with one plain dict per column: its ``label`` and ``kind``, and

- for a category, its ``levels``, the kind that they are ``of``, and perhaps ``ranks``;
- for a date, its ``origin`` and ``zone``, and whether it counts ``local`` time;
- for what was text, the notes of ``convert``.

Times are held in ``ticks`` to the second, in which they are whole numbers. As seconds,
0.7 - 0.4 would be below 0.3, and a key on a window's edge would fall inside it.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from .._utils.arrays import Array
from .._utils.validation import name_column, warn_unreliable
from .columns import Column
from .converting import convert, convert_as
from .labels import codes_among, distinct, text_of, warn_of_twins
from .times import TIMES, seconds_of, ticks_of
from .zones import DAY, local_times, utc_offsets

Schema = list[dict[str, Any]]


def labels_of(names: list[Any] | None, n_features: int) -> list[str]:
    return [f"{name_column(j, names)} of X" for j in range(n_features)]


def describe_column(
    column: Column, label: str, category: bool | None, in_ticks: bool, way_out: str = ""
) -> tuple[Column, dict[str, Any]]:
    """Return the column with its text read, and its entry in the schema.

    If ``category`` is None, it is one if it holds text that is no numbers or dates.
    """
    notes: dict[str, Any] = {}
    if not (category and column.kind == "text"):
        column, notes = convert(column, label, category is None, way_out)
    entry = {"label": label, "kind": column.kind, **notes}
    if category or column.kind == "text":
        entry |= _category(column, label, guessed=not category)
    elif column.kind in ("date", "zoned date"):
        # Counting from the first date keeps fractions of a second exact.
        entry["origin"] = int(column.present.min().astype("M8[s]").astype(np.int64))
    elif column.kind == "boolean":
        entry["kind"] = "number"
    if in_ticks and entry["kind"] in TIMES:
        entry["ticks"] = ticks_of(column.present)
    if column.zone:
        entry["zone"] = column.zone
    return column, entry


def _category(column: Column, label: str, guessed: bool) -> dict[str, Any]:
    levels, codes = distinct(column)
    if not levels:
        return {"kind": "empty"}
    if guessed and len(levels) > max(0.9 * (n_cells := np.sum(codes >= 0)), 10):
        warn_unreliable(
            f"{label} has {len(levels)} different texts in {n_cells} rows. They count "
            "as labels, which say nothing of a new row. Drop the column if it is an "
            "identifier, or encode it first, as TfidfVectorizer does for free text."
        )
    if column.kind not in TIMES:
        warn_of_twins(levels, label)
    levels = sorted(map(_plain, levels), key=text_of)
    return {"kind": "category", "of": column.kind, "levels": levels}


def add_order(entry: dict[str, Any], order: Column) -> None:
    """Give each level its rank. Those that no row has get a code after the rest."""
    declared = {text_of(level): _plain(level) for level in distinct(order)[0]}
    ranks = {text: rank for rank, text in enumerate(declared)}
    levels = {text_of(level): level for level in entry["levels"]}
    levels |= {text: level for text, level in declared.items() if text not in levels}
    entry.update(levels=list(levels.values()), ranks=[ranks[text] for text in levels])


def follow_local_clocks(schema: Schema, periods: dict[int, float]) -> None:
    """Count a zoned date on its own clocks, if its period is a shift or whole days.

    People keep such cycles when the clocks change. Others, such as the tides', do not.
    """
    for j, period in periods.items():
        hours = period / schema[j].get("ticks", 1) / 3600
        if "zone" in schema[j] and hours % 1 == 0 and 0 in (hours % 24, 24 % hours):
            schema[j]["local"] = True


def on_own_clock(cells: Array, entry: dict[str, Any]) -> Array:
    return local_times(cells, entry["zone"]) if entry.get("local") else cells


def _plain(level: Any) -> Any:
    return level.item() if isinstance(level, np.generic) else level


def encode_column(column: Column, entry: dict[str, Any]) -> Array:
    """Return a column as numbers, with NaN for gaps and -1 for an unseen category."""
    column, kind, label = convert_as(column, entry), entry["kind"], entry["label"]
    numbers = np.full(len(column.cells), np.nan)
    if "empty" in (kind, column.kind):
        return numbers
    expected = entry.get("of", kind)
    if (expected, column.kind) == (
        "text",
        "date",
    ):  # a batch can lack the labels' words
        days = np.datetime_as_string(column.cells, "auto").astype(object)
        codes = codes_among(
            entry["levels"], Column("text", days, column.missing), label
        )
        if not (codes < 0).any():
            return codes
    if expected != column.kind and (expected in TIMES or column.kind in TIMES):
        raise ValueError(
            f"{label} was of kind {expected!r} in fit, and is of kind {column.kind!r} "
            "now. Convert it to the type that it had in fit."
        )
    if kind == "category":
        codes = codes_among(entry["levels"], column, label)
        if (expected, column.kind) == ("boolean", "text"):
            _refuse_other_words(column, codes, label)
        return codes
    cells = on_own_clock(column.present, entry)
    if kind in TIMES:
        cells = seconds_of(cells, entry.get("origin", 0), entry.get("ticks", 1))
    numbers[~column.missing] = cells
    return numbers


def _refuse_other_words(column: Column, codes: Array, label: str) -> None:
    new = replace(column, missing=codes != -1)
    unknown = np.flatnonzero(codes_among([False, True], new, label) < 0)
    if len(unknown):
        raise ValueError(
            f"{label} held booleans in fit, and has {column.cells[unknown[0]]!r} in "
            f"row {unknown[0]}. Convert it to True and False."
        )


def categories_in(schema: Schema) -> list[int]:
    return [j for j, entry in enumerate(schema) if entry["kind"] == "category"]


def time_unit(seconds: float) -> tuple[str, float]:
    """Return the unit in which a duration reads best, and its length in seconds."""
    units = {
        "days": DAY,
        "hours": 3600.0,
        "minutes": 60.0,
        "seconds": 1.0,
        "milliseconds": 1e-3,
        "microseconds": 1e-6,
    }
    if seconds > 1000 * units["days"]:
        return "years", 365.25 * units["days"]
    return next(
        (unit for unit in units.items() if seconds >= unit[1]), ("nanoseconds", 1e-9)
    )


def seconds_since_origin(cells: Array, entry: dict[str, Any]) -> Array:
    """Undo ``encode_column`` for a date or a duration."""
    seconds = cells / entry.get("ticks", 1)
    if not entry.get("local"):
        return seconds
    # The offset is looked up in UTC, which takes a first guess of it.
    local = seconds + entry["origin"]
    return seconds - utc_offsets(
        local - utc_offsets(local, entry["zone"]), entry["zone"]
    )


def decoded(cells: Array, entry: dict[str, Any]) -> Array:
    """Undo ``encode_column``, for display: durations stay in seconds, dates in UTC."""
    if entry["kind"] == "category":
        return np.array([str(entry["levels"][int(code)]) for code in cells])
    seconds = seconds_since_origin(cells, entry)
    if "origin" in entry:
        return np.datetime64(entry["origin"], "s") + np.round(seconds * 1e6).astype(
            "m8[us]"
        )
    return seconds
