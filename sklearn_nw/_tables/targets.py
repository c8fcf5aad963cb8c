"""Reading what comes with each row: its y, its weight and its group."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from .._utils.arrays import Array
from .._utils.validation import name_column, refuse_masked
from .columns import Column, as_cells, is_frame, is_series, read_column
from .converting import convert
from .labels import distinct, warn_of_twins
from .reading import as_table, column_names, floats_of, is_numeric, series_of
from .schema import encode_column
from .times import TIMES


def require_target(estimator: Any, y: Any) -> None:
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is "
            "None."
        )


def one_column(data: Any, name: str) -> Column:
    """Read a list, a series, or a table of one column."""
    if not is_series(data := as_cells(data)):
        if data.shape[1:] not in ((), (1,)):
            raise ValueError(f"{name} has shape {data.shape}. Give one column.")
        data = series_of(data)[0] if is_frame(data) else data.ravel()
    return read_column(data, name)


def numbers_in(data: Any, name: str, way_out: str = "") -> Array:
    """Return floats of the same shape, with NaN for gaps. It may be no copy."""
    if sparse.issparse(data):
        raise TypeError(f"{name} is sparse. Use {name}.toarray().")
    if is_series(data := as_cells(data)):
        return _as_numbers(data, name, way_out)
    if is_numeric(data) or not all(data.shape):
        return floats_of(data)
    if len(data.shape) != 2:
        return _as_numbers(data.ravel(), name, way_out).reshape(data.shape)
    names = column_names(data)
    return np.column_stack(
        [
            _as_numbers(series, f"{name_column(j, names)} of {name}", way_out)
            for j, series in enumerate(series_of(data))
        ]
    )


def _as_numbers(source: Any, label: str, way_out: str) -> Array:
    column, _ = convert(read_column(source, label), label, way_out=way_out)
    if column.kind in TIMES:  # they would count in whatever unit they are stored in
        raise ValueError(
            f"{label} holds dates or durations. Convert it to numbers, such as seconds."
        )
    return encode_column(column, {"label": label, "kind": "number"})


def _weights_in(sample_weight: Any, n_rows: int) -> Array:
    refuse_masked("sample_weight", sample_weight)
    weights = numbers_in(sample_weight, "sample_weight")
    if weights.shape not in ((), (n_rows,)):
        raise ValueError(
            f"sample_weight has shape {weights.shape}; give one weight for each of "
            f"the {n_rows} rows."
        )
    return np.broadcast_to(weights, n_rows)


def read_weights(
    sample_weight: Any, n_rows: int, skipped: Any = False, allow_all_zero: bool = False
) -> Array:
    """Return the weights as a new array, with 0 for the ``skipped`` rows."""
    given = np.ones(n_rows)
    if sample_weight is not None:
        given = _weights_in(sample_weight, n_rows)
    weights = np.where(skipped, 0.0, given)
    if not np.isfinite(weights).all():
        raise ValueError(
            "sample_weight contains NaN, another gap or infinity, in row "
            f"{np.isfinite(weights).argmin()}; use 0 to drop a row."
        )
    if (weights < 0).any():
        raise ValueError("sample_weight has negative entries; use 0 to drop a row.")
    if not (allow_all_zero or weights.any()):
        raise ValueError("sample_weight is zero for all rows; make one positive.")
    return weights


def read_query_weights(sample_weight: Any, n_queries: int) -> Array | None:
    if sample_weight is None:
        return None
    weights = _weights_in(sample_weight, n_queries)
    if (wrong := ~(np.isfinite(weights) & (weights > 0))).any():
        raise ValueError(
            f"sample_weight has {weights[wrong][0]} in row {wrong.argmax()}, and a "
            "query's noise needs a finite weight above 0. Leave such queries out."
        )
    return weights


def check_gaps(X: Any, gaps: Array, what: str) -> None:
    """Refuse a gap in y, unless its whole row is empty, as in a spreadsheet."""
    if not gaps.any():
        return
    wrong = gaps.copy()
    X = None if X is None or sparse.issparse(X) or gaps.all() else as_table(X)
    if X is not None and X.shape[0] == len(gaps):
        codes = (distinct(read_column(cells, "X"))[1] for cells in series_of(X))
        wrong &= np.any([code >= 0 for code in codes], axis=0)
    if wrong.any():
        raise ValueError(
            f"y contains {what}, in row {wrong.argmax()}. Drop the rows that have no y."
        )


def read_numbers(X: Any, y: Any, sample_weight: Any) -> tuple[Array, Array]:
    """Return a finite float copy of y, with one or two axes, and the rows' weights."""
    refuse_masked("y", y)
    options = {"ensure_2d": False, "ensure_all_finite": "allow-nan", "input_name": "y"}
    y = check_array(numbers_in(y, "y"), copy=True, **options)
    gaps = np.isnan(y).reshape(len(y), -1).any(axis=1)
    check_gaps(X, gaps, "NaN or another gap")
    y[gaps] = y[gaps.argmin()]
    return y, read_weights(sample_weight, len(y), gaps)


def read_groups(groups: Any, weights: Array) -> Array | None:
    """Return each row's group as a number from 0."""
    if groups is None:
        return None
    column = one_column(groups, "groups")
    if column.cells.shape != weights.shape:
        raise ValueError(
            f"groups has shape {column.cells.shape}; give one label for each of "
            f"the {len(weights)} rows."
        )
    if column.kind in TIMES:  # as seconds, two nanoseconds would be one
        column = replace(column, kind="number", cells=column.cells.view(np.int64))
    labels, codes = distinct(column)
    if (gaps := (codes < 0) & (weights > 0)).any():
        raise ValueError(
            f"groups has gaps, as in row {gaps.argmax()}. Give each such row a label "
            "of its own."
        )
    if column.kind == "text":
        warn_of_twins(labels, "groups")
    if np.ptp(codes[weights > 0]) == 0:
        raise ValueError(
            "groups has a single label, so no row could be predicted from another "
            "group. Give two or more, or leave groups out."
        )
    return codes.clip(0)
