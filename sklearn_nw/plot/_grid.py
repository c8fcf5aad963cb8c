"""Queries that sweep the range of one or two features."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._tables.columns import Column, is_frame, plain_arrow
from .._tables.converting import convert, convert_as
from .._tables.labels import distinct, text_of
from .._tables.reading import column_names, columns_of, series_of
from .._tables.schema import Schema
from .._tables.writing import assemble, new_times
from .._utils.arrays import FEW_VALUES, Array

_MOST_CURVES = 10
"""The commonest levels that get a curve: matplotlib has ten colours."""


def columns_as_read(X: Any, names: list[str], schema: Schema | None) -> list[Column]:
    """Read text as the model does. Behind other steps, guess what they make of it."""
    columns = columns_of(X, names)
    for j, (column, name) in enumerate(zip(columns, names)):
        if schema and j < len(schema):
            entry = schema[j]
            category = column.declared or entry["kind"] == "category"
            column = convert_as(column, entry)
            zone = column.zone or entry.get("zone")
            columns[j] = replace(column, declared=category, zone=zone)
        elif column.kind == "text" and not column.declared:
            with suppress(ValueError):
                if len(distinct(column)[0]) > FEW_VALUES:
                    columns[j] = convert(column, name)[0]
    return columns


def along(column: Column, size: int) -> Array:
    """Return ``size`` evenly spaced values over the range of a column."""
    cells = column.present
    if column.kind == "number":
        return np.linspace(float(cells.min()), float(cells.max()), size)
    cells = cells.astype(np.result_type(cells.dtype, f"{cells.dtype.kind}8[us]"))
    return cells.min() + (cells.max() - cells.min()) * np.linspace(0, 1, size)


def commonest(counts: Array) -> Array:
    """Return the positions of the levels or classes that get a colour, in order."""
    return np.sort(np.argsort(-counts, kind="stable")[:_MOST_CURVES])


def levels_of(column: Column) -> tuple[Array, Array]:
    """Return a row of each common level, and each row's place among those, or -1."""
    labels, codes = distinct(column)
    seen = np.flatnonzero(codes >= 0)
    _, first, level, counts = np.unique(
        np.argsort(np.argsort(np.array(list(map(text_of, labels)), object)))[
            codes[seen]
        ],
        return_index=True,
        return_inverse=True,
        return_counts=True,
    )
    common = commonest(counts)
    places = np.full(len(column.cells), -1)
    places[seen] = np.where(np.isin(level, common), common.searchsorted(level), -1)
    return seen[first[common]], places


def grid_like(
    X: Any, grid: list[Array], columns: list[Column], category: int | None
) -> Any:
    """Return every point of the grid, as the kind of table that X is.

    Along a ``category``, the grid holds numbers of rows, whose cells keep their type.
    """
    axes: list[Any] = [axis.ravel() for axis in np.meshgrid(*grid, indexing="ij")]
    for j, column in enumerate(columns):
        if j == category:
            axes[j] = _taken(series_of(X)[j], axes[j])
        elif column.kind == "zoned date" and is_frame(X):
            library = nw.from_native(X).implementation
            axes[j] = new_times(axes[j], column.kind, column.zone, library)
    return assemble(X, axes, column_names(X) or [])


def _taken(source: Any, rows: Array) -> Any:
    """Return some rows of an array or a series, in its own type."""
    if isinstance(source, np.ndarray):
        return source[rows]
    if nw.dependencies.is_pyarrow_chunked_array(source):  # it takes no rows of a view
        source = plain_arrow(source)
    return nw.from_native(source, series_only=True)[rows].to_native()
