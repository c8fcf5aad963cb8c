"""Queries that sweep the range of one or two features."""

from __future__ import annotations

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._tables.columns import Column, is_frame
from .._tables.reading import column_names, series_of
from .._tables.writing import assemble
from .._utils.arrays import Array

_MOST_CURVES = 10
"""The commonest levels that get a curve: matplotlib has ten colours."""


def along(column: Column, size: int) -> Array:
    cells = column.cells[~column.missing]
    if column.kind == "number":
        return np.linspace(float(cells.min()), float(cells.max()), size)
    cells = cells.astype(np.result_type(cells.dtype, f"{cells.dtype.kind}8[us]"))
    return cells.min() + (cells.max() - cells.min()) * np.linspace(0, 1, size)


def commonest(counts: Array) -> Array:
    """Return the positions of the levels or classes that get a colour, in order."""
    return np.sort(np.argsort(-counts, kind="stable")[:_MOST_CURVES])


def levels_of(column: Column) -> tuple[Array, Array]:
    """Return a row of each common level, and each row's place among those, or -1."""
    seen = np.flatnonzero(~column.missing)
    _, first, level, counts = np.unique(
        column.cells[seen].astype(str),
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
    if category is not None:
        source, rows = series_of(X)[category], axes[category]
        axes[category] = (
            nw.from_native(source, series_only=True)[rows].to_native()
            if is_frame(X)
            else source[rows]
        )
    names = column_names(X) or []
    table = assemble(X, axes, names)
    zoned = [
        name
        for j, name in enumerate(names)
        if columns[j].kind == "zoned date" and j != category
    ]
    if zoned:
        in_utc = nw.col(zoned).dt.replace_time_zone("UTC")
        return nw.from_native(table).with_columns(in_utc).to_native()
    return table
