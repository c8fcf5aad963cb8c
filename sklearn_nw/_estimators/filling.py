"""Writing imputed cells back into the caller's kind of table."""

from __future__ import annotations

import datetime as dt
import sys
from typing import Any

import numpy as np

from .._ground.arrays import Array
from .._ground.columns import Column, library_of, read_column
from .._ground.table import TIMES


def filled_column(source: Any, entry: dict[str, Any], numbers: Array) -> Any:
    """Return a column with its gaps taken from ``numbers``, which are encoded."""
    column, kind = read_column(source, entry["label"]), entry["kind"]
    if not column.missing.any():
        return source
    fills, holds = numbers[column.missing].tolist(), entry.get("of", kind)
    if kind == "category":
        fills = [entry["levels"][int(code)] for code in fills]
    if holds in TIMES:
        cells = _with_times(column, entry.get("origin", 0), np.array(fills), holds)
    elif kind == "category":
        cells = column.cells.astype(object)
        cells[column.missing] = fills
    else:
        cells = numbers
    library = library_of(source)
    if library is None:
        return cells
    build = _pandas_series if library == "pandas" else _polars_series
    keep_type = kind not in ("number", "empty") and (
        column.kind != "empty" or column.declared
    )
    return build(source, cells, keep_type, holds == "zoned date")


def _with_times(column: Column, origin: int, seconds: Array, holds: str) -> Array:
    """Return the column's dates or durations, with these in its gaps."""
    letter = "m" if holds == "duration" else "M"
    cells = (
        column.cells.copy()
        if column.kind != "empty"
        else np.empty(len(column.cells), f"{letter}8[us]")
    )
    # Casting to a coarse unit floors, so half of that unit makes it round.
    half = np.array(1, f"m8[{np.datetime_data(cells.dtype)[0]}]").astype("m8[us]") // 2
    start = np.array(origin).astype(f"{letter}8[s]")
    cells[column.missing] = start + np.round(seconds * 1e6).astype("m8[us]") + half
    return cells


def _pandas_series(source: Any, cells: Array, keep_type: bool, zoned: bool) -> Any:
    series = type(source)(cells, index=source.index)
    if zoned:
        series = series.dt.tz_localize("UTC")
    if not keep_type:
        return series
    if str(source.dtype).startswith("period"):
        return series.dt.to_period(source.dtype.freq)
    if str(source.dtype) == "category":
        new = [level for level in series.unique() if level not in source.cat.categories]
        return source.cat.add_categories(new).where(
            source.notna().to_numpy(), series.to_numpy()
        )
    if source.dtype == object and cells.dtype != object:
        return _like_objects(source, series)
    return series.astype(source.dtype)


def _like_objects(source: Any, times: Any) -> Any:
    """Fill a pandas column of Python dates or times with objects of its own type."""
    example = source.dropna().iloc[0]
    if isinstance(example, dt.time):
        times = (np.datetime64(0, "s") + times).dt.time
    elif type(example) is dt.date:
        times = times.dt.date
    return source.where(source.notna().to_numpy(), times.astype(object).to_numpy())


def _polars_series(source: Any, cells: Array, keep_type: bool, zoned: bool) -> Any:
    if keep_type and str(source.dtype) == "Time":
        cells = cells.astype("m8[ns]").astype(np.int64)
    series = type(source)(
        cells.tolist() if cells.dtype == object else cells, strict=False
    )
    if zoned:
        series = series.dt.replace_time_zone("UTC")
    return series.cast(source.dtype) if keep_type else series


def assemble(like: Any, columns: list[Any], names: list[str]) -> Any:
    """Join columns into a table of the same library as ``like``."""
    library = library_of(like)
    if library is None:
        same = len({column.dtype for column in columns}) == 1
        return np.array(
            columns if same else [list(c) for c in columns], None if same else object
        ).T
    frame = sys.modules[library].DataFrame
    if library == "polars":
        return frame(dict(zip(names, columns)))
    arrays = [getattr(column, "array", column) for column in columns]
    return frame(dict(zip(names, arrays)), index=like.index)
