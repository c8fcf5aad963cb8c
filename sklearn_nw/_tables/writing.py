"""Writing cells back into the caller's kind of table."""

from __future__ import annotations

import datetime as dt
from itertools import chain
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._utils.arrays import Array
from .columns import Column, is_frame, is_series, plain_arrow, read_column, unwrapped
from .converting import convert_as
from .labels import text_of
from .reading import column_names
from .schema import seconds_since_origin
from .times import TIMES


def filled_column(
    source: Any, entry: dict[str, Any], numbers: Array, gaps: Array
) -> Any:
    """Return a column with its ``gaps`` taken from ``numbers``, which are encoded.

    Text that holds numbers or dates comes back as those. All else keeps its type.
    """
    stored = read_column(source, entry["label"])
    column, kind = convert_as(stored, entry), entry["kind"]
    if kind == "empty":  # fit saw no value, so there is none to give but 0
        gaps = column.missing
        if column.kind not in ("number", "empty"):
            return source
        numbers = np.where(gaps, 0, column.cells).astype(float)
    if column is stored and not gaps.any():
        return source
    if kind in ("number", "empty"):
        return numbers
    holds, fills = entry.get("of", kind), numbers[gaps]
    if kind == "category":
        fills = np.fromiter((entry["levels"][int(code)] for code in fills), object)
    else:
        fills = seconds_since_origin(fills, entry)
    untyped = column is not stored or (column.kind == "empty" and not column.declared)
    if holds in TIMES:
        cells = _with_times(column, entry.get("origin", 0), fills.astype(float), holds)
    else:
        cells = column.cells.astype(object)
        cells[gaps] = fills
        if column.kind not in (holds, "empty"):  # such as a code that is a number now
            retype = text_of if "text" in (holds, column.kind) else float
            cells, untyped = np.array(list(map(retype, cells)), dtype=object), True
    if isinstance(source, np.ndarray):
        return cells
    series = nw.from_native(source, series_only=True)
    if untyped:
        if holds not in TIMES:
            return nw.new_series(
                "", list(cells), backend=series.implementation
            ).to_native()
        zone = getattr(series.dtype, "time_zone", None) or entry.get("zone")
        return new_times(cells, holds, zone, series.implementation)
    return _in_own_type(source, cells, gaps, holds)


def new_times(cells: Array, kind: str, zone: str | None, library: Any) -> Any:
    """Return a series of times, in their zone. polars has none for a mere offset."""
    series = nw.new_series("", cells, backend=library)
    if kind == "zoned date":
        series = series.dt.replace_time_zone("UTC")
        if zone and (library.is_pandas_like() or not zone.startswith("UTC")):
            series = series.dt.convert_time_zone(zone)
    return series.to_native()


def _in_own_type(source: Any, cells: Array, gaps: Array, holds: str) -> Any:
    """Copy the cells in the gaps into a series."""
    plain = unwrapped(source)
    arrow = nw.dependencies.is_pyarrow_chunked_array(plain)
    series = nw.from_native(plain_arrow(plain) if arrow else plain, series_only=True)
    library, fills = series.implementation, list(cells[gaps])
    if holds in TIMES:
        example = next(iter(series.drop_nulls().head(1).to_list()), None)
        zoned = holds == "zoned date"
        if zoned and not library.is_pandas_like():
            example = None  # the cast below converts from UTC
        fills = [_time_like(example, time, zoned) for time in fills]
    if arrow:
        filled = _filled_arrow(plain, gaps, fills)
        return filled if plain is source else type(source.array)(filled)
    if library.is_pandas_like():
        return _filled_pandas(plain, gaps, fills)
    if holds in TIMES:
        new = nw.new_series("", fills, backend=library).cast(series.dtype)
        return series.scatter(np.flatnonzero(gaps).tolist(), new).to_native()
    dtype = series.dtype
    if holds == "text" and dtype != nw.Binary:
        cells[gaps] = fills = list(map(text_of, fills))
    if isinstance(dtype, nw.Enum):
        dtype = nw.Enum(dict.fromkeys([*dtype.categories, *fills]))
    return nw.new_series("", list(cells), backend=library).cast(dtype).to_native()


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
    import pyarrow.compute as pc

    plain, kind = plain_arrow(source), source.type
    joined = pa.chunked_array([*plain.chunks, pa.array(fills, plain.type)])
    places = np.where(missing, len(missing) + missing.cumsum() - 1, range(len(missing)))
    result = joined.take(places).combine_chunks()
    if not pa.types.is_dictionary(kind):
        return pa.chunked_array(
            [result if kind == plain.type else result.to_pylist()], kind
        )
    # The levels keep their order, which may be their rank.
    declared = (chunk.dictionary.to_pylist() for chunk in source.chunks)
    levels = list(dict.fromkeys(chain(*declared, fills)))
    indices = pc.index_in(result, pa.array(levels, plain.type)).cast(kind.index_type)
    values = pa.array(levels, kind.value_type)
    return pa.chunked_array(
        [pa.DictionaryArray.from_arrays(indices, values, ordered=kind.ordered)]
    )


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
