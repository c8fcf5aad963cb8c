"""Reading one column: of a NumPy array, or of any frame library that narwhals knows."""

from __future__ import annotations

import datetime as dt
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from .._utils.arrays import Array
from .zones import zone_name


class Column(NamedTuple):
    kind: str
    """One of "number", "boolean", "text", "date", "zoned date", "duration", "empty"."""
    cells: Array
    """Zoned dates are in UTC. Only those that are not missing mean anything."""
    missing: Array
    declared: bool = False
    """Whether its type says that it holds categories."""
    zone: str | None = None


def is_frame(data: Any) -> bool:
    if isinstance(data, np.ndarray):
        return False
    known = nw.dependencies
    return known.is_pandas_dataframe(data) or known.is_into_dataframe(data)


def is_series(data: Any) -> bool:
    return nw.dependencies.is_into_series(data)


def read_column(source: Any, label: str) -> Column:
    """Work out what a series or a one-dimensional array holds."""
    if isinstance(source, np.ndarray):
        return _read_cells(source, label)
    if nw.dependencies.is_pandas_series(source):
        # These need no conversion, which would be most of the time of one prediction.
        name = "numpy" if isinstance(source.dtype, np.dtype) else source.dtype.name
        if name in ("numpy", "str") or (name == "category" and not source.hasnans):
            column = _read_cells(np.asarray(source.values), label)
            return column._replace(declared=name == "category")
        if name.startswith("period"):
            source = source.dt.to_timestamp()
    series = nw.from_native(source, series_only=True)
    if (dtype := series.dtype).is_nested():
        raise _nested_error(label)
    declared = dtype in (nw.Categorical, nw.Enum)
    if (declared or dtype.is_integer()) and series.null_count():
        column = _read_around_gaps(series, label)
    else:
        column = _read_cells(series.to_numpy(), label)
    column = column._replace(declared=declared)
    if column.kind == "date" and getattr(dtype, "time_zone", None):
        clock = getattr(getattr(source, "dtype", None), "tz", None)  # pandas
        zone = zone_name(clock) if clock else getattr(dtype, "time_zone", None)
        return column._replace(kind="zoned date", zone=zone)
    return column


def declared_order(source: Any) -> Column | None:
    """Return the levels of an ordered category, from the lowest."""
    if hasattr(source, "cat") and getattr(source.dtype, "ordered", False):  # pandas
        return read_column(source.dtype.categories.to_series(), "")
    series = nw.from_native(source, series_only=True)
    if series.dtype in (nw.Categorical, nw.Enum) and nw.is_ordered_categorical(series):
        return read_column(series.cat.get_categories().to_native(), "")
    return None


def _read_around_gaps(series: Any, label: str) -> Column:
    """Convert only the cells that are there.

    A gap would turn whole numbers into floats, which merge beyond 2⁵³, and pyarrow puts
    a level in the gaps of a dictionary.
    """
    gaps = series.is_null()
    present = _read_cells(series.filter(~gaps).to_numpy(), label)
    missing = gaps.to_numpy().astype(bool)
    cells = np.zeros(len(missing), present.cells.dtype)
    cells[~missing] = present.cells
    missing[~missing] = present.missing
    return Column(present.kind, cells, missing)


def _read_cells(cells: Array, label: str) -> Column:
    if cells.dtype.kind in "OUST":
        return _read_objects(cells.astype(object), label)
    if cells.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: split {label} into two columns.")
    kinds, missing = {"b": "boolean", "m": "duration", "M": "date"}, cells != cells
    kind = "empty" if missing.all() else kinds.get(cells.dtype.kind, "number")
    return Column(kind, cells, missing)


def _nested_error(label: str) -> ValueError:
    return ValueError(
        f"{label} holds lists, arrays or records. Give each of their parts a column."
    )


def refuse_unread_table(data: Any) -> None:
    """NumPy would read such a table, but lose the names and types of its columns."""
    if hasattr(type(data), "columns") and not is_frame(data):
        library = type(data).__module__.partition(".")[0]
        raise TypeError(
            f"A {library} {type(data).__name__} is not read as it is. Convert it to a "
            "pandas, polars or pyarrow table: call collect() on a LazyFrame, compute() "
            "on a Dask frame, or pyarrow.table() on a RecordBatch."
        )


def unmasked(data: Any) -> Array:
    """Return an array with gaps in place of a mask."""
    refuse_unread_table(data)
    array = np.asarray(data)
    if not (np.ma.isMA(data) and np.ma.is_masked(data)):
        return array
    kind = array.dtype.kind
    gap = (
        np.array("NaT", array.dtype)
        if kind in "mM"
        else np.array(np.nan if kind in "fiub" else None)
    )
    return np.where(data.mask, gap, array.astype(object) if kind in "US" else array)


def _kind_of(cell: Any) -> str:
    if cell is None or type(cell).__name__ in ("NAType", "NaTType"):
        return "empty"
    if isinstance(cell, str | bytes):
        return "text"
    if isinstance(cell, list | set | np.ndarray):
        return "nested"
    if isinstance(cell, bool | np.bool_):
        return "boolean"
    if isinstance(cell, dt.date | np.datetime64):
        kind = "zoned date" if getattr(cell, "tzinfo", None) else "date"
    elif isinstance(cell, dt.timedelta | dt.time | np.timedelta64):
        kind = "duration"
    elif isinstance(cell, Real | Decimal):
        kind = "number"
    else:
        return "text"
    return kind if cell == cell else "empty"


def _read_objects(cells: Array, label: str) -> Column:
    if set(map(type, cells)) == {str}:
        return Column("text", cells, np.zeros(len(cells), dtype=bool))
    kinds = ["text" if type(cell) is str else _kind_of(cell) for cell in cells]
    missing = np.array([kind == "empty" for kind in kinds], dtype=bool)
    found = set(kinds) - {"empty"}
    if "nested" in found:
        raise _nested_error(label)
    timed = found & {"date", "zoned date", "duration"}
    if timed and len(found) > 1:
        raise ValueError(
            f"{label} mixes cells of kinds {sorted(found)}. Convert it to one."
        )
    if timed:
        times = np.array([_numpy_time(cell) for cell in cells[~missing]])
        zones = {zone_name(getattr(cell, "tzinfo", None)) for cell in cells[~missing]}
        cells = np.full(len(cells), "NaT", dtype=times.dtype)
        cells[~missing] = times
        return Column(
            timed.pop(), cells, missing, zone=zones.pop() if len(zones) == 1 else None
        )
    kind = next((k for k in ("text", "number", "boolean") if k in found), "empty")
    return Column(kind, cells, missing)


def _numpy_time(cell: Any) -> Any:
    if hasattr(cell, "to_numpy"):  # pandas keeps nanoseconds
        return cell.to_numpy()
    if isinstance(cell, dt.time):
        cell = dt.datetime.combine(dt.date.min, cell, None) - dt.datetime.min
    if isinstance(cell, dt.timedelta | np.timedelta64):
        return np.timedelta64(cell)
    if getattr(cell, "tzinfo", None):
        cell = cell.astimezone(dt.timezone.utc).replace(tzinfo=None)
    return np.datetime64(cell)


def seconds_of(cells: Array, origin: int = 0, ticks: int = 1) -> Array:
    """Return dates after ``origin``, or durations, in ``ticks`` to the second."""
    whole = cells.astype(f"{cells.dtype.kind}8[s]")
    rest = (cells - whole) / np.timedelta64(10**9 // ticks, "ns")
    return (whole.view(np.int64) - origin) * float(ticks) + rest


def ticks_of(cells: Array) -> int:
    """Return the fewest ticks to the second in which all these times are whole."""
    rest = (cells - cells.astype(f"{cells.dtype.kind}8[s]")).astype("m8[ns]")
    return next(
        10**k for k in (0, 3, 6, 9) if not (rest.view(np.int64) % 10 ** (9 - k)).any()
    )


def duration_in_seconds(value: Any) -> float | None:
    """Return a timedelta of any library in seconds, and None for anything else."""
    if isinstance(value, np.timedelta64) and np.datetime_data(value.dtype)[0] in "YM":
        raise ValueError(f"{value!r} has no fixed length. Give a timedelta in days.")
    if isinstance(value, dt.timedelta | np.timedelta64):
        return float(seconds_of(np.array([_numpy_time(value)]))[0])
    return None
