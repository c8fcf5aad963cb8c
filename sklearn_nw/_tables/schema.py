"""From a table's columns to one matrix of numbers, the same way in every call.

A schema is a list with one plain dict per column, and is part of the pickle format:
``label``, ``kind``, and ``levels`` for a category or ``origin`` for a date.
"""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from .._utils.arrays import Array
from .._utils.validation import is_whole, name_column
from .columns import Column, disguise_of, duration_in_seconds, seconds_of

Schema = list[dict[str, Any]]

TIMES = ("date", "zoned date", "duration")


def labels_of(names: list[Any] | None, n_features: int) -> list[str]:
    return [f"{name_column(j, names)} of X" for j in range(n_features)]


def position(name: str, feature: Any, names: list[Any] | None, n_features: int) -> int:
    """Find a feature that the argument ``name`` gives by index or by name."""
    if is_whole(feature) and 0 <= feature < n_features:
        return int(feature)
    if isinstance(feature, str) and feature in (names or ()):
        return list(names or ()).index(feature)
    known = f", or one of {names}" if names else ""
    raise ValueError(
        f"{name} refers to {feature!r}, which X does not have. Use an index from 0 to "
        f"{n_features - 1}{known}."
    )


def listed_categories(
    argument: Any, names: list[Any] | None, n_features: int
) -> set[int] | None:
    """Return the positions that ``categorical_features`` lists, or None for "auto"."""
    if isinstance(argument, str) and argument == "auto":
        return None
    if argument is None:
        return set()
    if np.ndim(argument) != 1:
        raise ValueError(
            "categorical_features must be 'auto', None, or a list of indices, names or "
            f"booleans; got {argument!r}."
        )
    if np.asarray(argument).dtype != bool:
        return {
            position("categorical_features", f, names, n_features) for f in argument
        }
    if len(argument) != n_features:
        raise ValueError(
            f"categorical_features is a mask of {len(argument)} entries, but X has "
            f"{n_features} features."
        )
    return set(np.flatnonzero(argument).tolist())


def describe_column(
    column: Column, label: str, category: bool, guessed: bool
) -> dict[str, Any]:
    """Return a column's entry in the schema; ``guessed`` says nobody asked for it."""
    entry: dict[str, Any] = {"label": label, "kind": column.kind}
    cells = column.cells[~column.missing]
    if category and column.kind != "empty":
        levels = [_plain(level) for level in dict.fromkeys(_hashable(cells))]
        disguise = guessed and column.kind == "text" and disguise_of(levels)
        if disguise:
            raise ValueError(
                f"{label} holds {disguise[0]} stored as text, such as {disguise[1]!r}. "
                f"Convert it to {disguise[0]}; or, if they are labels, give it a "
                "category type or list it in categorical_features."
            )
        entry.update(kind="category", of=column.kind, levels=sorted(levels, key=repr))
    elif column.kind in ("date", "zoned date"):
        # Counting from the first date keeps fractions of a second exact.
        entry["origin"] = int(cells.min().astype("M8[s]").astype(np.int64))
    elif column.kind in ("boolean", "text"):
        entry["kind"] = "number"
    return entry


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
        cells = np.array([codes.get(cell, -1) for cell in _hashable(cells)])
    elif kind in TIMES:
        cells = seconds_of(cells, entry.get("origin", 0))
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


def in_seconds(name: str, value: Any, entries: Schema) -> Any:
    """Turn a timedelta that applies to these columns into seconds; pass on the rest."""
    seconds = duration_in_seconds(value)
    if seconds is None:
        return value
    for entry in entries:
        if entry["kind"] not in TIMES:
            raise ValueError(
                f"{name} is a timedelta, but {entry['label']} holds no dates or "
                "durations. Give a number for that feature."
            )
    return seconds


def read_bandwidth(bandwidth: Any, schema: Schema) -> Any:
    """Return the ``bandwidth`` argument with its timedeltas in seconds."""
    if isinstance(bandwidth, list | tuple) or np.ndim(bandwidth) == 1:
        pairs = enumerate(bandwidth)
        return [in_seconds("bandwidth", width, schema[j : j + 1]) for j, width in pairs]
    return in_seconds("bandwidth", bandwidth, schema)


def read_periods(
    period: Any, schema: Schema, names: list[Any] | None
) -> dict[int, float]:
    """Return the ``period`` argument as numbers by position."""
    if period is not None and not isinstance(period, Mapping):
        raise ValueError(
            "period must map a feature's index or name to its period, as in {0: 24}; "
            f"got {period!r}."
        )
    periods = {}
    for feature, length in (period or {}).items():
        j = position("period", feature, names, len(schema))
        length = in_seconds("period", length, [schema[j]])
        if not (isinstance(length, Real) and 0 < float(length) < np.inf):
            raise ValueError(
                f"period[{feature!r}] must be positive and finite; got {length!r}."
            )
        if schema[j]["kind"] == "category":
            raise ValueError(
                f"period needs numbers, and {schema[j]['label']} is a category. "
                "Convert it."
            )
        periods[j] = float(length)
    return periods


def categories_in(schema: Schema) -> list[int]:
    return [j for j, entry in enumerate(schema) if entry["kind"] == "category"]
