"""Reading X, whether an array, a sparse matrix or a data frame."""

from __future__ import annotations

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from .._utils.arrays import Array
from .._utils.validation import check_magnitude, is_named
from .arguments import listed_categories
from .columns import Column, declared_order, is_frame, read_column, unmasked
from .schema import Schema, add_order, describe_column, encode_column, labels_of


def names_of(estimator: Any) -> list[str] | None:
    names = getattr(estimator, "feature_names_in_", None)
    return None if names is None else names.tolist()


def column_names(X: Any) -> list[Any] | None:
    return list(nw.from_native(X).columns) if is_frame(X) else None


def as_table(X: Any) -> Any:
    """Return a frame, a sparse matrix or a 2-D array that keeps each cell's type."""
    if sparse.issparse(X) or (is_frame(X) and all(X.shape)):
        return X
    array = unmasked(X)
    if array.dtype.kind in "US":
        array = np.asarray(X, dtype=object)
    if array.ndim != 2 or not array.size:
        # scikit-learn words these errors well.
        check_array(array, dtype=None, ensure_all_finite=False, input_name="X")
    return array


def is_numeric(X: Any) -> bool:
    if nw.dependencies.is_pandas_dataframe(X):  # far faster on thousands of columns
        return all(dtype.kind in "iuf" for dtype in X.dtypes)
    if is_frame(X):
        return all(
            t.is_integer() or t.is_float() for t in nw.from_native(X).schema.dtypes()
        )
    return X.dtype.kind in "biufc"


def series_of(X: Any) -> list[Any]:
    if nw.dependencies.is_pandas_dataframe(X):  # narwhals refuses repeated names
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
    if is_numeric(X) and not listed:
        return _numbers(estimator, X, copy=True), None
    labels = labels_of(names, n_features)
    columns, schema = columns_of(X, labels), []
    guess = listed is None and is_frame(X)
    shared = getattr(estimator, "bandwidth", None)
    in_ticks = per_feature and (n_features == 1 or not is_named(shared, "loo_shared"))
    for j, (column, label) in enumerate(zip(columns, labels)):
        natural = column.kind == "text" or (per_feature and column.kind == "boolean")
        category = (column.declared or natural) if guess else j in (listed or ())
        schema.append(
            describe_column(
                column, label, category, guess and not column.declared, in_ticks
            )
        )
    for entry, series in zip(
        schema, series_of(X) if with_order and is_frame(X) else ()
    ):
        if entry["kind"] == "category" and (order := declared_order(series)):
            add_order(entry, order)
    return _encoded(estimator, X, columns, schema), schema


def read_queries(estimator: Any, X: Any, schema: Schema | None) -> Any:
    """Return X as numbers, coded as the training rows were."""
    X = as_table(X)
    validate_data(estimator, X, reset=False, skip_check_array=True)
    if schema is None and is_numeric(X):
        return _numbers(estimator, X, copy=False)
    schema = full_schema(estimator, schema)
    return _encoded(
        estimator, X, columns_of(X, [entry["label"] for entry in schema]), schema
    )


def full_schema(estimator: Any, schema: Schema | None) -> Schema:
    if schema is not None:
        return schema
    labels = labels_of(names_of(estimator), estimator.n_features_in_)
    return [{"label": label, "kind": "number"} for label in labels]


def _numbers(estimator: Any, X: Any, copy: bool) -> Any:
    X = check_array(
        X,
        accept_sparse="csr",
        dtype=np.float64,
        order="C",
        copy=copy,
        ensure_all_finite=False,
        input_name="X",
    )
    check_magnitude(X, names_of(estimator))
    return X


def _encoded(estimator: Any, X: Any, columns: list[Column], schema: Schema) -> Array:
    parse_text = not is_frame(X)
    numbers = [encode_column(*pair, parse_text) for pair in zip(columns, schema)]
    points = np.column_stack(numbers)
    check_magnitude(points, names_of(estimator))
    return points
