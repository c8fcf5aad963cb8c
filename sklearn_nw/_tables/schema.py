"""From a table's columns to one matrix of numbers, the same way in every call.

A schema is a list with one plain dict per column:
``label``, ``kind``, and ``levels`` (and perhaps their ``ranks``) for a category or
``origin`` and ``zone`` for a date.

Times are held in ``ticks`` to the second, in which they are whole numbers. As seconds,
0.7 - 0.4 would be below 0.3, and a key on a window's edge would fall inside it.
"""

from __future__ import annotations

from itertools import repeat
from numbers import Real
from typing import Any

import numpy as np

from .._utils.arrays import Array
from .._utils.validation import name_column
from .columns import Column, seconds_of, ticks_of
from .labels import check_guessed_labels, warn_of_near_matches

Schema = list[dict[str, Any]]

TIMES = ("date", "zoned date", "duration")


def labels_of(names: list[Any] | None, n_features: int) -> list[str]:
    return [f"{name_column(j, names)} of X" for j in range(n_features)]


def describe_column(
    column: Column, label: str, category: bool, guessed: bool, in_ticks: bool
) -> dict[str, Any]:
    """Return a column's entry in the schema; ``guessed`` says nobody asked for it."""
    entry: dict[str, Any] = {"label": label, "kind": column.kind}
    cells = column.cells[~column.missing]
    if category and column.kind != "empty":
        try:
            levels = [_plain(level) for level in dict.fromkeys(_hashable(cells))]
        except TypeError as error:
            raise ValueError(
                f"{label} holds cells that cannot be labels: {error}. Encode it."
            ) from error
        if guessed and column.kind == "text":
            check_guessed_labels(levels, len(cells), label)
        warn_of_near_matches(levels, levels, label)
        entry.update(kind="category", of=column.kind, levels=sorted(levels, key=repr))
    elif column.kind in ("date", "zoned date"):
        # Counting from the first date keeps fractions of a second exact.
        entry["origin"] = int(cells.min().astype("M8[s]").astype(np.int64))
    elif column.kind in ("boolean", "text"):
        entry["kind"] = "number"
    if in_ticks and entry["kind"] in TIMES:
        entry["ticks"] = ticks_of(cells)
    if column.zone:
        entry["zone"] = column.zone
    return entry


def add_order(entry: dict[str, Any], order: Column) -> None:
    """Give each level its rank. Those that no row has get a code after the rest."""
    ranks = {_plain(level): rank for rank, level in enumerate(_hashable(order.cells))}
    entry["levels"] = list(dict.fromkeys([*entry["levels"], *ranks]))
    entry["ranks"] = [ranks[level] for level in entry["levels"]]


def _hashable(cells: Array) -> list[Any]:
    return (seconds_of(cells) if cells.dtype.kind in "mM" else cells).tolist()


def _plain(level: Any) -> Any:
    return level.item() if isinstance(level, np.generic) else level


def encode_column(column: Column, entry: dict[str, Any], parse_text: bool) -> Array:
    """Return a column as numbers, with NaN for gaps and -1 for an unseen category."""
    numbers = np.full(len(column.cells), np.nan)
    kind, label = entry["kind"], entry["label"]
    if "empty" in (kind, column.kind):
        return numbers
    cells = column.cells[~column.missing]
    if kind == "number" and column.kind == "text":
        numbers[~column.missing] = _parsed(cells, label, parse_text)
        return numbers
    expected = entry.get("of", kind)
    mixed = kind == "category" and any(
        isinstance(v, Real) for v in entry["levels"][-1:]
    )
    numeric = column.kind in ("number", "boolean") and (
        expected in ("number", "boolean") or mixed
    )
    if expected != column.kind and not numeric:
        raise ValueError(
            f"{label} was of kind {expected!r} in fit, and is of kind {column.kind!r} "
            "now. Convert it to the type that it had in fit."
        )
    if kind == "category":
        codes = {level: code for code, level in enumerate(entry["levels"])}
        labels = _hashable(cells)
        cells = np.fromiter(map(codes.get, labels, repeat(-1)), float, len(labels))
        if (cells < 0).any():
            unseen = [level for level in dict.fromkeys(labels) if level not in codes]
            warn_of_near_matches(unseen, entry["levels"], label)
    elif kind in TIMES:
        cells = seconds_of(cells, entry.get("origin", 0), entry.get("ticks", 1))
    numbers[~column.missing] = cells
    return numbers


def _parsed(cells: Array, label: str, allowed: bool) -> Array:
    """Read numbers from an array of objects, as scikit-learn does."""
    advice = "Convert it to numbers, or fit with it listed in categorical_features."
    example = next((cell for cell in cells if isinstance(cell, str)), cells[0])
    try:
        numbers = cells.astype(float) if allowed else None
    except TypeError as error:
        raise TypeError(f"{label}: {error}. {advice}") from error
    except ValueError:
        numbers = None
    if numbers is None:
        raise ValueError(
            f"{label} must hold numbers, but has text such as {example!r}. {advice}"
        )
    return numbers


def categories_in(schema: Schema) -> list[int]:
    return [j for j, entry in enumerate(schema) if entry["kind"] == "category"]


def time_unit(seconds: float) -> tuple[str, float]:
    """Return the unit in which a duration reads best, and its length in seconds."""
    units = {
        "days": 86400.0,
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


def decoded(cells: Array, entry: dict[str, Any]) -> Array:
    """Undo ``encode_column``, for display: durations stay in seconds, dates in UTC."""
    if entry["kind"] == "category":
        return np.array([str(entry["levels"][int(code)]) for code in cells])
    seconds = cells / entry.get("ticks", 1)
    if "origin" in entry:
        return np.datetime64(entry["origin"], "s") + np.round(seconds * 1e6).astype(
            "m8[us]"
        )
    return seconds
