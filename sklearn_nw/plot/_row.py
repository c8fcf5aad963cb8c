"""The one row that is to be explained, as the caller wrote it."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np

from .._tables.columns import is_frame, is_series, read_column
from .._tables.reading import as_table, column_names, series_of
from ._labels import cell_texts
from ._pipelines import transformed

_ONE_ROW = "row must be a table of one row, such as X[:1] or X.iloc[[i]]."


def read_row(steps: list[Any], row: Any) -> tuple[Any, dict[str, str]]:
    """Return the row after the steps, and the texts of its cells by their columns."""
    if isinstance(row, dict) or (not is_frame(row) and np.ndim(row) == 0):
        raise ValueError(_ONE_ROW)
    flat = not is_frame(row) and np.ndim(row) == 1
    if flat and steps and len(row) == 1 and not hasattr(steps[0], "n_features_in_"):
        return transformed(steps, row), {}  # a document, as a vectorizer takes it
    table = as_table(_as_a_line(row) if flat else row)
    if table.shape[0] != 1:
        raise ValueError(f"{_ONE_ROW} For several, use predict_contributions.")
    try:
        return transformed(steps, table), _as_written(table)
    except (TypeError, ValueError) as error:
        if not flat:
            raise
        raise ValueError(
            "The pipeline refused a Series or list, which does not keep the columns' "
            f"types. {_ONE_ROW}"
        ) from error


def _as_a_line(cells: Any) -> Any:
    """Turn the cells of one row into a table of one row."""
    if is_series(cells) and hasattr(cells, "infer_objects"):  # pandas' X.iloc[0]
        # A gap may belong to a column of text, so it must not make one of numbers.
        gaps = dict.fromkeys(cells.index[cells.isna()], cells.dtype)
        return cells.to_frame().T.infer_objects().astype(gaps)
    return [list(cells)]


def _as_written(row: Any) -> dict[str, str]:
    """Return the text of each cell of a one-row table, by its column's name."""
    names, texts = column_names(row) or [None] * row.shape[1], {}
    for j, (name, series) in enumerate(zip(names, series_of(row))):
        name = name if isinstance(name, str) else f"x{j}"  # as scikit-learn has it
        with suppress(ValueError):  # a step may take cells that no model does
            column, texts[name] = read_column(series, name), "missing"
            if not column.missing[0]:
                amount = column.kind == "number" and not column.declared
                cells = column.cells.astype(float) if amount else column.cells
                # Nothing tells the column's spread, so give seven digits.
                spread = abs(cells[0]) / 2000 if amount else np.inf
                (texts[name],) = cell_texts(cells, spread, column.zone)
    return texts


def before_steps(
    written: dict[Any, str], names: list[str] | None, values: list[str]
) -> list[str]:
    """Give a feature the value of the column whose name it kept, if there is one."""
    values = [f"{text} (transformed)" for text in values]
    for j, name in enumerate(names or ()):
        # ColumnTransformer puts its steps' names in front, as in "scale__age".
        values[j] = written.get(name, written.get(name.rpartition("__")[2], values[j]))
    return values
