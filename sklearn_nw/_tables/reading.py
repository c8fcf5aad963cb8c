"""Reading X, whether an array, a sparse matrix or a data frame.

Each column goes through these steps once. A query skips the second.

1. ``columns`` takes its cells out of their library's storage.
2. ``recognising`` finds whether text holds dates, numbers or labels.
3. ``converting`` turns it into those dates or numbers.
4. ``schema`` codes it as floats.
"""

from __future__ import annotations

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from .._utils.arrays import Array
from .._utils.validation import check_magnitude, is_named
from .arguments import listed_categories, read_periods
from .columns import Column, as_cells, declared_order, is_frame, read_column
from .recognising import check_header, check_separator
from .schema import (
    Schema,
    add_order,
    describe_column,
    encode_column,
    follow_local_clocks,
    labels_of,
)

_is_pandas = nw.dependencies.is_pandas_dataframe

_LIST_IT = " If the column holds labels, list it in categorical_features."
_KEEP_THE_FRAME = (
    " Or give a data frame, whose text is read as labels: a ColumnTransformer returns "
    "one after set_output(transform='pandas')."
)


def names_of(estimator: Any) -> list[str] | None:
    names = getattr(estimator, "feature_names_in_", None)
    return None if names is None else names.tolist()


def column_names(X: Any) -> list[Any] | None:
    return list(nw.from_native(X).columns) if is_frame(X) else None


def as_table(X: Any) -> Any:
    """Return a frame, a sparse matrix or a 2-D array that keeps each cell's type."""
    if sparse.issparse(X) or (is_frame(X) and all(X.shape)):
        return X
    array = np.asarray(as_cells(X))
    if array.ndim != 2 or not array.size:
        # scikit-learn words these errors well.
        check_array(array, dtype=None, ensure_all_finite=False, input_name="X")
    return array


def is_numeric(X: Any) -> bool:
    if _is_pandas(X):  # far faster on thousands of columns
        return all(dtype.kind in "iuf" for dtype in X.dtypes.tolist())
    if is_frame(X):
        return all(
            t.is_integer() or t.is_float() for t in nw.from_native(X).schema.dtypes()
        )
    return X.dtype.kind in "biuf"


def floats_of(X: Any) -> Array:
    """Return a numeric frame or array as floats, with NaN in its gaps."""
    if _is_pandas(X):
        return X.to_numpy(np.float64, na_value=np.nan)
    return np.asarray(nw.from_native(X).to_numpy() if is_frame(X) else X, np.float64)


def series_of(X: Any) -> list[Any]:
    if _is_pandas(X):  # narwhals refuses repeated names
        return [series for _, series in X.items()]
    if is_frame(X):
        return [series.to_native() for series in nw.from_native(X).iter_columns()]
    return list((X.toarray() if sparse.issparse(X) else X).T)


def columns_of(X: Any, labels: list[str]) -> list[Column]:
    return [read_column(series, label) for series, label in zip(series_of(X), labels)]


def read_training(
    estimator: Any, X: Any, per_feature: bool = True, with_order: bool = False
) -> tuple[Any, Schema | None]:
    """Return a numeric copy of X, and its schema unless it is plain numbers.

    Only a metric with a width ``per_feature`` takes booleans as categories, and lets
    each time have its own unit. ``with_order`` keeps that of ordered categories.
    """
    X = as_table(X)
    validate_data(estimator, X, skip_check_array=True)
    names, n_features = names_of(estimator), X.shape[1]
    listed = listed_categories(estimator.categorical_features, names, n_features)
    check_separator(names or [])
    if is_numeric(X) and not listed:
        return _numbers(estimator, X, copy=True), None
    labels = labels_of(names, n_features)
    guess = listed is None and is_frame(X)
    shared = getattr(estimator, "bandwidth", None)
    in_ticks = per_feature and (n_features == 1 or not is_named(shared, "loo_shared"))
    way_out = _LIST_IT + _KEEP_THE_FRAME * (not is_frame(X))
    sources, columns, schema = series_of(X), [], []
    stored = list(map(read_column, sources, labels))
    if guess:
        check_header(names or [], stored)
    for j, (series, column, label) in enumerate(zip(sources, stored, labels)):
        category: bool | None = j in (listed or ())
        if guess:
            declared = column.declared or (per_feature and column.kind == "boolean")
            category = declared or None
        column, entry = describe_column(column, label, category, in_ticks, way_out)
        ordered = with_order and is_frame(X) and entry["kind"] == "category"
        if ordered and (order := declared_order(series)):
            add_order(entry, order)
        columns.append(column)
        schema.append(entry)
    follow_local_clocks(schema, read_periods(estimator.period, schema, names))
    return _encoded(estimator, columns, schema), schema


def read_queries(estimator: Any, X: Any, schema: Schema | None) -> Any:
    """Return X as numbers, coded as the training rows were."""
    X = as_table(X)
    # scikit-learn's check takes longer than one prediction, so equal names skip it.
    if not (_is_pandas(X) and [*map(str, X.columns.tolist())] == names_of(estimator)):
        try:
            validate_data(estimator, X, reset=False, skip_check_array=True)
        except ValueError:  # a file that was read wrongly has other names
            names = [*map(str, column_names(X) or [])]
            check_separator(names)
            check_header(names, columns_of(X, names))
            raise
    if schema is None and is_numeric(X):
        return _numbers(estimator, X, copy=False)
    schema = full_schema(estimator, schema)
    return _encoded(estimator, columns_of(X, [e["label"] for e in schema]), schema)


def full_schema(estimator: Any, schema: Schema | None) -> Schema:
    if schema is not None:
        return schema
    labels = labels_of(names_of(estimator), estimator.n_features_in_)
    return [{"label": label, "kind": "number"} for label in labels]


def _numbers(estimator: Any, X: Any, copy: bool) -> Any:
    if sparse.issparse(X):
        X = check_array(X, "csr", dtype=float, copy=copy, ensure_all_finite=False)
    else:
        cells = floats_of(X) if is_frame(X) else X
        X = np.array(cells, float, order="C", copy=copy or None)
    check_magnitude(X, names_of(estimator))
    return X


def _encoded(estimator: Any, columns: list[Column], schema: Schema) -> Array:
    points = np.column_stack(list(map(encode_column, columns, schema)))
    check_magnitude(points, names_of(estimator))
    return points
