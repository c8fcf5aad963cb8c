"""Reading Dask collections and local data as Dask arrays, with their rows paired."""

from __future__ import annotations

import re
from typing import Any

import dask.array as da
import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from .._tables.columns import as_cells, is_frame, is_series
from .._tables.reading import column_names, series_of
from .._tables.targets import numbers_in
from .._utils.arrays import LARGE_SAMPLE

_LOCAL_ROWS = LARGE_SAMPLE
"""Rows in a partition of local data, so that a task's work outweighs scheduling."""


_SHUFFLE = re.compile(r"(?:shuffle-partition|shuffle-transfer|join-transfer)-(\w+)")
"""The tasks of a shuffle that keeps rows in their order of arrival, and its token."""


def _is_dask_frame(data: Any) -> bool:
    return hasattr(data, "to_dask_array")


def header_of(data: Any) -> Any:
    """Return local data, or an empty table with a collection's names and types."""
    if _is_dask_frame(data):
        return data._meta
    if isinstance(data, da.Array):
        return np.empty((0, *data.shape[1:]), data.dtype)
    return as_cells(data)


def boolean_columns(name: str, data: Any) -> list[int]:
    """Refuse whatever is not numbers, and return a frame's boolean columns."""
    if sparse.issparse(data):
        raise ValueError(f"The Dask regressor takes no sparse {name}. Use toarray().")
    header, booleans = header_of(data), []
    for j, column in enumerate(series_of(header) if is_frame(header) else [header]):
        if is_series(column):
            dtype = nw.from_native(column, series_only=True).dtype
            booleans += [j] * (dtype == nw.Boolean)
            numeric = dtype.is_numeric() or dtype == nw.Boolean
        else:
            dtype = column.dtype
            numeric = dtype.kind in "biufO"
        if not numeric:
            names = column_names(header)
            where = f"Column {names[j]!r} of " if names else ""
            raise ValueError(
                f"{where}{name} is of type {dtype}, and the Dask regressor serves no "
                "categorical_features or dates. Encode it."
            )
    return booleans


def as_array(name: str, data: Any, sized: bool = True) -> da.Array:
    """Return a Dask array; with ``sized``, one that knows its chunks' lengths."""
    boolean_columns(name, data)
    if _is_dask_frame(data):
        # Optimising can fuse partitions, so it must come before they are counted.
        data = data.astype(float).optimize().to_dask_array()
    if not isinstance(data, da.Array):
        array = np.array(numbers_in(data, name), ndmin=1)
        return da.from_array(array, chunks=(_LOCAL_ROWS, *array.shape[1:]))
    unsized = sized and np.isnan(data.shape).any()
    return data.copy().compute_chunk_sizes() if unsized else data


def _side_by_side(*parts: Any) -> Any:
    """Join one partition of each frame; if their lengths differ, return no rows."""
    arrays = [part.astype(float).to_numpy() for part in parts]
    if len(set(map(len, arrays))) > 1:
        arrays = [array[:0] for array in arrays]
    return pd.DataFrame(np.column_stack(arrays))


def _check_row_order(frame: str, named: dict[str, Any]) -> None:
    """Refuse pandas rows that are those of this Dask frame, in another order."""
    local = {
        name: data.index
        for name, data in named.items()
        if hasattr(data, "iloc") and not _is_dask_frame(data)
    }
    if not local:
        return
    index = named[frame].index.compute()
    for name, labels in local.items():
        if not labels.equals(index) and labels.sort_values().equals(
            index.sort_values()
        ):
            raise ValueError(
                f"{frame} and {name} have the same index in another order, so their "
                "rows would be paired wrongly. Dask's from_pandas sorts by the index: "
                f"give it sort=False, or make {name} a Dask collection the same way."
            )


def _check_same_shuffles(arrays: dict[str, da.Array]) -> None:
    """Refuse arrays whose rows come in no fixed order, unless they share that order."""
    shuffles = {
        frozenset(_SHUFFLE.findall(str(list(array.dask)))) for array in arrays.values()
    }
    if len(shuffles) > 1:
        raise ValueError(
            f"The rows of {' and '.join(arrays)} would be paired wrongly: they come "
            "from a merge, sort or shuffle, which orders them anew for each. Give all "
            "of them as columns of one Dask frame, as in fit(frame[features], "
            "frame[target]), without .values. Or call frame.persist() first."
        )


def _joined(frames: dict[str, Any]) -> dict[str, da.Array]:
    """Return frames with matching partitions as slices of one array; else nothing."""
    if len(frames) < 2 or len({data.npartitions for data in frames.values()}) > 1:
        return {}
    import dask.dataframe as dd

    for name, data in frames.items():
        boolean_columns(name, data)
    meta = _side_by_side(*map(header_of, frames.values()))
    joined = dd.map_partitions(
        _side_by_side, *frames.values(), meta=meta, align_dataframes=False
    )
    whole, start, arrays = as_array("X", joined), 0, {}
    for name, data in frames.items():
        if len(data) != len(whole):
            return {}
        stop = start + (len(data.columns) if data.ndim == 2 else 1)
        arrays[name] = whole[:, start:stop] if data.ndim == 2 else whole[:, start]
        start = stop
    return arrays


def _paired(**named: Any) -> list[da.Array]:
    """Return X and what goes with it as arrays whose rows correspond.

    A shuffle orders its rows anew each time that it runs. Frames that are turned into
    arrays one by one each run their own, so they are joined into one frame first.
    """
    frames = {name: data for name, data in named.items() if _is_dask_frame(data)}
    for frame in list(frames)[:1]:
        _check_row_order(frame, named)
    arrays = _joined(frames)
    arrays = {
        name: arrays[name] if name in arrays else as_array(name, data)
        for name, data in named.items()
    }
    _check_same_shuffles(arrays)
    return list(arrays.values())


def read_rows(X: Any, y: Any, sample_weight: Any) -> list[da.Array]:
    """Return X, y and the weights as arrays of the same rows."""
    if sample_weight is None or np.isscalar(sample_weight):
        points, values = _paired(X=X, y=y)
        weight = 1.0 if sample_weight is None else sample_weight
        weights = da.full(len(points), weight, chunks=(points.chunks[0],), dtype=float)
    else:
        points, values, weights = _paired(X=X, y=y, sample_weight=sample_weight)
    if (
        not 0 < len(points) == len(values) == len(weights)
        or values.ndim > 2
        or weights.ndim > 1
    ):
        raise ValueError(
            "X, y and sample_weight need the same, positive number of rows; "
            f"got shapes {points.shape}, {values.shape} and {weights.shape}."
        )
    return [points, values, weights]
