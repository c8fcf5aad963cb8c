"""Reading y into value columns."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import assert_all_finite, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from .._utils.arrays import Array


def require_target(estimator: Any, y: Any) -> None:
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is "
            "None."
        )


def refuse_times(y: Any) -> None:
    """Dates would turn into counts of whatever unit they happen to be stored in."""
    if not sparse.issparse(y) and (
        getattr(getattr(y, "dtype", None), "kind", "") == "M"
        or np.asarray(y).dtype.kind in "mM"
    ):
        raise ValueError(
            "y holds dates or durations. Convert it to numbers, such as seconds."
        )


def read_numbers(y: Any) -> Array:
    """Return a finite float copy of y, with one or two axes."""
    refuse_times(y)
    y = check_array(y, ensure_2d=False, dtype=np.float64, copy=True, input_name="y")
    assert_all_finite(y, input_name="y")
    return y


def read_classes(y: Any) -> tuple[Array, Array]:
    """Return the sorted classes and one indicator column for each."""
    y = column_or_1d(y, warn=True)
    if y.dtype == object and any(label is None for label in y):
        raise ValueError("y contains None. Drop the rows that have no label.")
    assert_all_finite(y, input_name="y")
    check_classification_targets(y)
    classes, codes = np.unique(y, return_inverse=True)
    return classes, (codes[:, None] == np.arange(len(classes))).astype(float)


def looks_like_classes(y: Any) -> bool:
    """Whether y is text, booleans, or integers with few values."""
    y = np.asarray(y)
    if y.ndim != 1:
        return False
    if y.dtype == object:
        return any(isinstance(label, str | bool) for label in y)
    return y.dtype.kind in "bUS" or (y.dtype.kind in "iu" and len(np.unique(y)) <= 20)
