"""Writing imputed cells back into the caller's kind of table."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from .._ground.arrays import Array
from .._ground.columns import library_of, read_column
from .._ground.table import TIMES


def filled_column(source: Any, entry: dict[str, Any], numbers: Array) -> Any:
    """Return a column with its gaps taken from ``numbers``, which are encoded."""
    column, kind = read_column(source, entry["label"]), entry["kind"]
    if not column.missing.any():
        return source
    fills = numbers[column.missing]
    if kind == "category":
        cells = column.cells.astype(object)
        cells[column.missing] = [entry["levels"][int(code)] for code in fills]
    elif kind in TIMES:
        letter = "m" if kind == "duration" else "M"
        start = np.array(entry.get("origin", 0)).astype(f"{letter}8[s]")
        times = start + np.round(fills * 1e6).astype("m8[us]")
        cells = times if column.kind == "empty" else column.cells.copy()
        cells[column.missing] = times
    else:
        cells = numbers
    library = library_of(source)
    if library is None:
        return cells
    build = _pandas_series if library == "pandas" else _polars_series
    keep_type = kind == "category" and (column.kind != "empty" or column.declared)
    return build(source, cells, keep_type, kind == "zoned date")


def _pandas_series(source: Any, cells: Array, keep_type: bool, zoned: bool) -> Any:
    series = type(source)(cells, index=source.index)
    if zoned:
        return series.dt.tz_localize("UTC").dt.tz_convert(
            getattr(source.dtype, "tz", "UTC")
        )
    if keep_type and str(source.dtype) == "category":
        new = [
            level
            for level in dict.fromkeys(cells)
            if level not in source.cat.categories
        ]
        return series.astype(source.cat.add_categories(new).dtype)
    return series.astype(source.dtype) if keep_type else series


def _polars_series(source: Any, cells: Array, keep_type: bool, zoned: bool) -> Any:
    series = type(source)(
        cells.tolist() if cells.dtype == object else cells, strict=False
    )
    if zoned:
        zone = getattr(source.dtype, "time_zone", "UTC")
        return series.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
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
