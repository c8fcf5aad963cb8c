"""Writing cells back into the caller's kind of table."""

from __future__ import annotations

import datetime as dt
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._utils.arrays import Array
from .columns import Column, is_frame, is_series, read_column
from .reading import column_names
from .schema import TIMES


def filled_column(source: Any, entry: dict[str, Any], numbers: Array) -> Any:
    """Return a column with its gaps taken from ``numbers``, which are encoded."""
    column, kind = read_column(source, entry["label"]), entry["kind"]
    if not column.missing.any():
        return source
    fills, holds = numbers[column.missing].tolist(), entry.get("of", kind)
    if kind == "category":
        fills = [entry["levels"][int(code)] for code in fills]
    elif kind not in TIMES:
        return numbers
    cells = column.cells.astype(object)
    if holds in TIMES:
        cells = _with_times(
            column,
            entry.get("origin", 0),
            np.array(fills) / entry.get("ticks", 1),
            holds,
        )
    else:
        cells[column.missing] = fills
    if isinstance(source, np.ndarray):
        return cells
    series = nw.from_native(source, series_only=True)
    if holds in TIMES:
        example = next(iter(series.drop_nulls().head(1).to_list()), None)
        if holds == "zoned date" and not series.implementation.is_pandas_like():
            example = None  # the cast below converts from UTC
        zoned = holds == "zoned date"
        fills = [_time_like(example, time, zoned) for time in cells[column.missing]]
    if column.kind == "empty" and not column.declared:  # it has no type to keep
        new = nw.new_series("", fills, backend=series.implementation)
        zone = getattr(series.dtype, "time_zone", None) or entry.get("zone")
        return (
            new.dt.convert_time_zone(zone) if zone and holds == "zoned date" else new
        ).to_native()
    if series.implementation.is_pandas_like():
        return _filled_pandas(source, column.missing, fills)
    if series.implementation.is_pyarrow():
        return _filled_arrow(source, column.missing, fills)
    if holds in TIMES:
        new = nw.new_series("", fills, backend=series.implementation).cast(series.dtype)
        return series.scatter(np.flatnonzero(column.missing).tolist(), new).to_native()
    new = nw.new_series("", cells.tolist(), backend=series.implementation)
    dtype = series.dtype
    if isinstance(dtype, nw.Enum):
        dtype = nw.Enum(dict.fromkeys([*dtype.categories, *fills]))
    return new.cast(dtype).to_native()


def _with_times(column: Column, origin: int, seconds: Array, holds: str) -> Array:
    """Return the column's dates or durations, with these in its gaps."""
    letter = "m" if holds == "duration" else "M"
    cells = column.cells.copy()
    if column.kind == "empty":
        cells = np.empty(len(cells), f"{letter}8[us]")
    # Casting to a coarse unit floors, so half of that unit makes it round.
    half = np.array(1, f"m8[{np.datetime_data(cells.dtype)[0]}]").astype("m8[us]") // 2
    start = np.array(origin).astype(f"{letter}8[s]")
    cells[column.missing] = start + np.round(seconds * 1e6).astype("m8[us]") + half
    return cells


def _time_like(example: Any, time: Any, zoned: bool) -> Any:
    """Turn a NumPy time into an object like the column's others."""
    cell = time.astype(f"{time.dtype.kind}8[us]").item()
    if isinstance(example, dt.time):
        return (dt.datetime.min + cell).time()
    if zoned:
        instant = cell.replace(tzinfo=dt.timezone.utc)
        return instant.astimezone(example.tzinfo) if example else instant
    if hasattr(example, "freq"):  # a period of pandas
        return type(example)(cell, example.freq)
    return cell.date() if type(example) is dt.date else cell


def _filled_pandas(source: Any, missing: Array, fills: list[Any]) -> Any:
    """pandas has types that narwhals cannot name, so assign in a copy."""
    result = source.copy()
    if source.dtype == "category":
        new = [v for v in dict.fromkeys(fills) if v not in source.cat.categories]
        result = result.cat.add_categories(new)
    result.iloc[np.flatnonzero(missing)] = fills
    return result


def _filled_arrow(source: Any, missing: Array, fills: list[Any]) -> Any:
    """So has pyarrow, such as dates in milliseconds and dictionaries of numbers."""
    import pyarrow as pa

    coded = pa.types.is_dictionary(source.type)
    plain = source.cast(source.type.value_type) if coded else source
    joined = pa.chunked_array([*plain.chunks, pa.array(fills, plain.type)])
    places = np.where(missing, len(missing) + missing.cumsum() - 1, range(len(missing)))
    result = joined.take(places)
    return result.dictionary_encode().cast(source.type) if coded else result


def assemble(like: Any, columns: list[Any], names: list[Any]) -> Any:
    """Join columns into a table of the same library as ``like``."""
    if is_frame(like):
        frame = nw.from_native(like)
        if frame.implementation.is_pandas_like():  # by position, under the same index
            arrays = [getattr(column, "array", column) for column in columns]
            index = like.index if len(like) == len(columns[0]) else None
            return type(like)(dict(zip(names, arrays)), index=index)
        return nw.from_dict(
            dict(zip(names, columns)), backend=frame.implementation
        ).to_native()
    if len({column.dtype for column in columns}) == 1:
        return np.array(columns).T
    return np.array([list(column) for column in columns], dtype=object).T


def like_container(y: Any, curves: Array, at: Any) -> Any:
    """Put curves in the kind of container that y came in, indexed as y or by ``at``."""
    if not (is_frame(y) or is_series(y)):
        return curves.tolist() if isinstance(y, list | tuple) else curves
    if hasattr(y, "iloc"):  # pandas allows repeated names, which narwhals does not
        index = y.index if at is None else at if np.ndim(at) == 1 else np.ravel(at)
        labels = {"name": y.name} if y.ndim == 1 else {"columns": y.columns}
        return type(y)(curves, index=index, **labels)
    if is_frame(y):
        return assemble(y, list(curves.T), column_names(y) or [])
    series = nw.from_native(y, series_only=True)
    return nw.new_series(series.name, curves, backend=series.implementation).to_native()
