"""Reading one column: of a NumPy array, or of any frame library that narwhals knows.

All but tables of plain numbers come through here: X, y, the weights and the groups. It
says what the storage holds; ``recognising`` says what a text means.
"""

from __future__ import annotations

import datetime as dt
from collections.abc import Hashable
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from itertools import count
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._utils.arrays import Array
from .times import TIMES, numpy_time, seconds_of, time_array
from .zones import zone_name


@dataclass(frozen=True, eq=False)
class Column:
    """One column's cells, with their kind and their gaps."""

    kind: str
    """One of "number", "boolean", "text", "date", "zoned date", "duration", "empty".
    Cells of several kinds count as text."""
    cells: Array
    """Zoned dates are in UTC. Only those that are not missing mean anything."""
    missing: Array
    declared: bool = False
    """Whether its type says that it holds categories."""
    zone: str | None = None
    offsets: Array | None = None
    """For zoned dates that name no one zone, the seconds by which each leads UTC."""

    @classmethod
    def around_gaps(
        cls, kind: str, cells: Array, missing: Array, **rest: Any
    ) -> Column:
        """Make a column from its present cells, and the mask of its gaps."""
        padded = np.zeros(len(missing), cells.dtype)
        padded[~missing] = cells
        if cells.dtype.kind in "mM":
            padded[missing] = "NaT"
        return cls(kind, padded, missing, **rest)

    @property
    def present(self) -> Array:
        """The cells that are not missing."""
        return self.cells[~self.missing] if self.missing.any() else self.cells

    @cached_property
    def factorised(self) -> tuple[list[Any], Array]:
        """The distinct present cells, and each one's place. Times count in seconds."""
        cells = seconds_of(self.present) if self.kind in TIMES else self.present
        return factorised(cells.tolist())


def factorised(cells: list[Any]) -> tuple[list[Any], Array]:
    """Return the distinct cells as they first come, and each cell's place."""
    seen: dict[Any, int] = {}
    first = np.fromiter(map(seen.setdefault, cells, count()), int, len(cells))
    return list(seen), np.cumsum(first == np.arange(len(cells)))[first] - 1


class NestedCellError(ValueError, TypeError):
    """scikit-learn expects a TypeError for such a cell."""

    @classmethod
    def about(cls, label: str) -> NestedCellError:
        return cls(
            f"{label} holds lists, arrays or records, but a cell of an argument must "
            "be a string, a date or a number. Give each of their parts a column."
        )


def is_frame(data: Any) -> bool:
    if isinstance(data, np.ndarray):
        return False
    known = nw.dependencies
    return known.is_pandas_dataframe(data) or known.is_into_dataframe(data)


def is_series(data: Any) -> bool:
    return not isinstance(data, np.ndarray) and nw.dependencies.is_into_series(data)


def as_cells(data: Any) -> Any:
    """Return a frame, a series, or an unmasked array that keeps each cell's type."""
    if nw.dependencies.is_pandas_index(data):
        return data.to_series()
    if (arrow := nw.dependencies.get_pyarrow()) and isinstance(data, arrow.Array):
        return arrow.chunked_array([data])
    if is_frame(data) or is_series(data):
        return data
    if hasattr(type(data), "columns") and getattr(data, "ndim", 2) != 1:
        # NumPy would read such a table, but lose the names and types of its columns.
        library = type(data).__module__.partition(".")[0]
        raise TypeError(
            f"A {library} {type(data).__name__} is not read as it is. Convert it to a "
            "pandas, polars or pyarrow table: call collect() on a LazyFrame, compute() "
            "on a Dask frame, or pyarrow.table() on a RecordBatch."
        )
    array = np.asarray(data)
    if array.dtype.kind in "US":
        array = np.asarray(data, dtype=object)
    if not (np.ma.isMA(data) and np.ma.is_masked(data)):
        return array
    kind = array.dtype.kind
    gap = np.array("NaT", array.dtype) if kind in "mM" else np.nan
    return np.where(data.mask, gap, array)


def unwrapped(source: Any) -> Any:
    """Return a pandas series that wraps sparse or Arrow storage as a plain one."""
    if not nw.dependencies.is_pandas_series(source):
        return source
    if hasattr(source.dtype, "pyarrow_dtype"):
        return source.array.__arrow_array__()
    return source.sparse.to_dense() if hasattr(source.dtype, "fill_value") else source


def plain_arrow(source: Any) -> Any:
    """Undo a dictionary or a view. pyarrow puts a level in the gaps of the first."""
    import pyarrow as pa

    if pa.types.is_dictionary(source.type):
        parts = [
            plain_arrow(pa.chunked_array([chunk.dictionary])).take(chunk.indices)
            for chunk in source.chunks or [pa.array([], source.type)]
        ]
        return pa.chunked_array(
            [c for part in parts for c in part.chunks], parts[0].type
        )
    if pa.types.is_string_view(source.type):
        return pa.chunked_array([source.to_pylist()], pa.large_string())
    return source


def read_column(source: Any, label: str) -> Column:
    """Work out what a series or a one-dimensional array holds."""
    if isinstance(source := unwrapped(source), np.ndarray):
        return _read_cells(source, label)
    if nw.dependencies.is_pandas_series(source):
        # These need no conversion, which would be most of the time of one prediction.
        name = "numpy" if isinstance(source.dtype, np.dtype) else source.dtype.name
        if name in ("numpy", "str"):
            return _read_cells(np.asarray(source.values), label)
        if name == "category":
            codes, levels = source.values.codes, source.dtype.categories
            if len(levels) < 1000:  # NumPy picks faster, but converts every level
                levels = np.asarray(levels)
            cells = np.asarray(levels.take(codes[codes >= 0]))
            column = _read_around(codes < 0, cells, label)
            return replace(column, declared=True)
        if name.startswith("period"):
            source = source.dt.to_timestamp()
    series = nw.from_native(source, series_only=True)
    declared = series.dtype in (nw.Categorical, nw.Enum)
    if series.implementation.is_pyarrow():
        series = nw.from_native(plain_arrow(source), series_only=True)
    if (dtype := series.dtype).is_nested():
        raise NestedCellError.about(label)
    if (declared or dtype.is_integer()) and series.null_count():
        # A gap would turn whole numbers into floats, which merge beyond 2⁵³.
        gaps = series.is_null()
        cells = series.filter(~gaps).to_numpy()
        column = _read_around(gaps.to_numpy().astype(bool), cells, label)
    else:
        column = _read_cells(series.to_numpy(), label)
    column = replace(column, declared=declared)
    if column.kind == "date" and getattr(dtype, "time_zone", None):
        clock = getattr(getattr(source, "dtype", None), "tz", None)  # pandas
        zone = zone_name(clock) if clock else getattr(dtype, "time_zone", None)
        return replace(column, kind="zoned date", zone=zone)
    return column


def declared_order(source: Any) -> Column | None:
    """Return the levels of an ordered category, from the lowest."""
    source = unwrapped(source)
    if nw.dependencies.is_pyarrow_chunked_array(source):
        if not getattr(source.type, "ordered", False):
            return None
        levels = source.combine_chunks().dictionary
    elif getattr(source.dtype, "ordered", type(source.dtype).__name__ == "Enum"):
        levels = source.dtype.categories
    else:
        return None
    return read_column(as_cells(levels), "")


def _read_around(gaps: Array, cells: Array, label: str) -> Column:
    """Read the cells that lie between the gaps."""
    column = _read_cells(cells, label)
    if not gaps.any():
        return column
    gaps[~gaps] = column.missing
    return Column.around_gaps(column.kind, column.present, gaps, zone=column.zone)


def _read_cells(cells: Array, label: str) -> Column:
    if cells.dtype.kind in "OUST":
        return _read_objects(cells.astype(object, copy=False), label)
    if cells.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: split {label} into two columns.")
    kinds, missing = {"b": "boolean", "m": "duration", "M": "date"}, cells != cells
    kind = "empty" if missing.all() else kinds.get(cells.dtype.kind, "number")
    return Column(kind, cells, missing)


def _kind_of(cell: Any) -> str:
    if cell is None or type(cell).__name__ in ("NAType", "NaTType"):
        return "empty"
    if isinstance(cell, bool | np.bool_):
        return "boolean"
    if isinstance(cell, dt.date | np.datetime64):
        kind = "zoned date" if getattr(cell, "tzinfo", None) else "date"
    elif isinstance(cell, dt.timedelta | dt.time | np.timedelta64):
        kind = "duration"
    elif isinstance(cell, Real | Decimal):
        kind = "number"
    else:
        return "text" if isinstance(cell, Hashable) else "nested"
    return kind if cell == cell else "empty"


def _read_objects(cells: Array, label: str) -> Column:
    if set(map(type, cells)) == {str}:
        return Column("text", cells, np.zeros(len(cells), dtype=bool))
    kinds = ["text" if type(cell) is str else _kind_of(cell) for cell in cells]
    missing = np.array(kinds, dtype=object) == "empty"
    distinct = set(kinds) - {"empty"}
    if "nested" in distinct:
        raise NestedCellError.about(label)
    if distinct <= {"number", "boolean"}:
        return Column(max(distinct, default="empty"), cells, missing)
    if len(distinct) > 1 or (kind := distinct.pop()) not in TIMES:
        return Column("text", cells, missing)
    present = cells[~missing]
    times = time_array(list(map(numpy_time, present)), "mM"[kind != "duration"])
    column = Column.around_gaps(kind, times, missing)
    if kind != "zoned date":
        return column
    zones = {zone_name(cell.tzinfo) for cell in present}
    offsets = np.array([cell.utcoffset().total_seconds() for cell in present])
    return replace(
        column, zone=zones.pop() if len(zones) == 1 else None, offsets=offsets
    )
