"""Arguments that refer to columns: by name or index, and in their units."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._utils.arrays import Array, Bandwidth
from .._utils.validation import check_bandwidth, is_named, is_whole
from .numerals import number_in
from .schema import Schema
from .times import TIMES, duration_in_seconds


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


def by_position(
    name: str, argument: Any, names: list[Any] | None, n_features: int
) -> dict[int, Any] | None:
    """Return a mapping or a labelled Series by position, and None for anything else.

    Where X has no names, the labels of a Series mean nothing.
    """
    if isinstance(argument, Mapping) or (
        names and nw.dependencies.is_pandas_series(argument)
    ):
        placed = {position(name, f, names, n_features): v for f, v in argument.items()}
        if len(placed) < len(argument):
            raise ValueError(f"{name} refers to a feature twice. Give each one entry.")
        return placed
    return None


def listed_features(
    name: str, argument: Any, names: list[Any] | None, n_features: int
) -> set[int]:
    """Return the positions that an argument lists by index, by name or as a mask."""
    if argument is None:
        return set()
    is_mask = np.asarray(argument).dtype == bool
    if is_mask and (labelled := by_position(name, argument, names, n_features)):
        return {j for j, flag in labelled.items() if flag}
    if np.ndim(argument) != 1:
        raise ValueError(
            f"{name} must be its default, or a list of indices, names or booleans; got "
            f"{argument!r}."
        )
    if not is_mask:
        return {position(name, f, names, n_features) for f in argument}
    if len(argument) != n_features:
        raise ValueError(
            f"{name} is a mask of {len(argument)} entries, but X has {n_features} "
            "features."
        )
    return set(np.flatnonzero(argument).tolist())


def listed_categories(
    argument: Any, names: list[Any] | None, n_features: int
) -> set[int] | None:
    """Return the positions that ``categorical_features`` lists, or None for "auto"."""
    if is_named(argument, "auto"):
        return None
    return listed_features("categorical_features", argument, names, n_features)


def read_parametric(
    argument: Any, schema: Schema, names: list[Any] | None, cycles: Collection[int]
) -> list[int]:
    """Return the positions of the ``parametric`` features, which need a slope."""
    listed = sorted(listed_features("parametric", argument, names, len(schema)))
    for j in listed:
        if schema[j]["kind"] == "category":
            raise ValueError(
                f"parametric needs numbers, and {schema[j]['label']} is a category. "
                "Encode it as columns of 0 and 1, or leave it in the distance."
            )
        if j in cycles:
            raise ValueError(
                f"parametric needs a line, and {schema[j]['label']} has a period. Give "
                "its sine and cosine instead, or leave it in the distance."
            )
    if listed and len(listed) == len(schema):
        raise ValueError(
            "parametric lists every feature, which leaves none for the coefficients to "
            "vary with. Take one off, or use LinearRegression."
        )
    return listed


def read_directions(
    argument: Any, schema: Schema, names: list[Any] | None, cycles: Collection[int]
) -> dict[int, int]:
    """Return the entries of ``monotonic_cst`` that are not 0, by position."""
    if argument is None:
        return {}
    given = by_position("monotonic_cst", argument, names, len(schema))
    if given is None:
        if np.asarray(argument, dtype=object).shape != (len(schema),):
            raise ValueError(
                f"monotonic_cst needs an entry for each of the {len(schema)} features, "
                f"or a dict such as {{'income': -1}}; got {argument!r}."
            )
        given = dict(enumerate(argument))
    for j, direction in given.items():
        label = schema[j]["label"]
        if not (isinstance(direction, Real) and direction in (-1, 0, 1)):
            raise ValueError(
                f"monotonic_cst must be -1, 0 or 1, and has {direction!r} for {label}."
            )
        if direction and schema[j]["kind"] == "category":
            raise ValueError(
                f"monotonic_cst needs numbers, and {label} is a category. Convert it "
                "to numbers in its order, or give it no constraint."
            )
        if direction and j in cycles:
            raise ValueError(
                f"monotonic_cst needs a line, and {label} has a period. Take it out of "
                "one of the two."
            )
    return {j: int(direction) for j, direction in given.items() if direction}


def _parsed_duration(name: str, text: str) -> Any:
    # pandas skips commas and spaces in a number, loses a fraction in ISO's form, and
    # takes the months of "3MS" and "P1M" for milliseconds and minutes.
    if re.search(r"\d[-+,\s]+\d|\.\d*\.|MS|^P([^T]*M|.*\.)", text):
        raise ValueError(
            f"{name} has {text!r}, which is no duration of a fixed, plain length. "
            "Write it as '30 days' or '1.5h', or give a timedelta."
        )
    import pandas as pd

    try:
        return pd.Timedelta(text)
    except ValueError as error:
        raise ValueError(
            f"{name} has {text!r}, which pandas did not read as a duration ({error}). "
            "Give a timedelta."
        ) from error


def in_seconds(name: str, value: Any, entries: Schema) -> Any:
    """Turn a timedelta that applies to these columns into seconds; pass on the rest."""
    timed = entries and all(entry["kind"] in TIMES for entry in entries)
    if (
        isinstance(value, str)
        and timed
        and re.search(r"\d", value)
        and not number_in(value)
    ):
        value = _parsed_duration(name, value)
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


def ticks_in(schema: Schema) -> Array:
    return np.array([entry.get("ticks", 1) for entry in schema], dtype=float)


def _in_ticks(seconds: Any, ticks: Any) -> Array:
    """Convert a length; 0.07 s is 70 ms exactly, although 0.07 × 1000 is not 70."""
    lengths = seconds * ticks
    whole = np.round(lengths)
    return np.where((ticks > 1) & np.isclose(lengths, whole, 1e-14, 0), whole, lengths)


def read_bandwidth(
    bandwidth: Any,
    schema: Schema,
    names: list[Any] | None,
    parametric: Collection[int] = (),
) -> Any:
    """Return the ``bandwidth`` argument by position, with its durations in seconds.

    It stays a dict if it leaves some features out.
    """
    widths = by_position("bandwidth", bandwidth, names, len(schema))
    if widths is None:
        if not (isinstance(bandwidth, list | tuple) or np.ndim(bandwidth) == 1):
            seen = [entry for j, entry in enumerate(schema) if j not in parametric]
            return in_seconds("bandwidth", bandwidth, seen)
        return [
            in_seconds("bandwidth", h, schema[j : j + 1])
            for j, h in enumerate(bandwidth)
        ]
    widths = {
        j: in_seconds("bandwidth", widths[j], [schema[j]]) for j in sorted(widths)
    }
    for j, width in widths.items():
        if not (isinstance(width, Real) and float(width) > 0):
            raise ValueError(
                f"The bandwidth of {schema[j]['label']} must be a positive number, "
                f"or for times a duration; got {width!r}. Omit it to learn it."
            )
    if len(whole := widths | dict.fromkeys(parametric, np.inf)) == len(schema):
        return [whole[j] for j in sorted(whole)]
    return {j: h for j, h in widths.items() if j not in parametric} or "loo"


def bandwidth_in_ticks(bandwidth: Any, schema: Schema) -> Any:
    """Turn widths in seconds into the units of the coded columns; pass on a rule."""
    ticks = ticks_in(schema)
    if isinstance(bandwidth, str) or (ticks == 1).all():
        return bandwidth
    if isinstance(bandwidth, dict):
        return {j: float(_in_ticks(width, ticks[j])) for j, width in bandwidth.items()}
    return _in_ticks(check_bandwidth(bandwidth, len(schema), per_feature=True), ticks)


def bandwidth_in_seconds(bandwidth: Bandwidth, given: Any, schema: Schema) -> Bandwidth:
    """Undo ``bandwidth_in_ticks`` on the widths that came of the argument ``given``."""
    ticks = ticks_in(schema)
    if (ticks == 1).all():
        return bandwidth
    if isinstance(given, Real):
        return float(given)
    return bandwidth / (ticks if np.ndim(bandwidth) else float(ticks[0]))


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
    for j, length in (by_position("period", period, names, len(schema)) or {}).items():
        feature = names[j] if names else j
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
        periods[j] = float(_in_ticks(float(length), ticks_in(schema)[j]))
    return periods
