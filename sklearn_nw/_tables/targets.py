"""Reading what comes with each row: y as value columns, and its group."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import assert_all_finite, check_array, column_or_1d
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from .._utils.arrays import Array
from .._utils.validation import check_sample_weight, is_named, refuse_masked
from .columns import is_frame, is_series, read_column, unmasked
from .labels import warn_of_near_matches
from .reading import is_numeric, series_of
from .schema import TIMES

MOST_INDICATED = 64
"""The most classes that each get a column in the sums."""


def require_target(estimator: Any, y: Any) -> None:
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is "
            "None."
        )


def refuse_times(y: Any) -> None:
    """Dates would turn into counts of whatever unit they happen to be stored in."""
    if sparse.issparse(y) or (is_frame(y) and is_numeric(y)):
        return
    columns = (
        series_of(y) if is_frame(y) else [y if is_series(y) else np.asarray(y).ravel()]
    )
    for column in columns:
        plain = isinstance(column, np.ndarray) and column.dtype.kind not in "mMO"
        if not plain and read_column(column, "y").kind in TIMES:
            raise ValueError(
                "y holds dates or durations. Convert it to numbers, such as seconds."
            )


def read_numbers(y: Any) -> Array:
    """Return a finite float copy of y, with one or two axes."""
    refuse_times(y)
    refuse_masked("y", y)
    y = check_array(y, ensure_2d=False, dtype=np.float64, copy=True, input_name="y")
    assert_all_finite(y, input_name="y")
    return y


def read_classes(
    y: Any, check_count: Callable[[int], None] = lambda _: None
) -> tuple[Array, Array]:
    """Return the sorted classes, and the number of each row's."""
    refuse_masked("y", y)
    gaps = is_series(y) and nw.from_native(y, series_only=True).null_count()
    y = column_or_1d(y, warn=True) if not gaps else y
    if gaps or (y.dtype == object and read_column(y, "y").missing.any()):
        raise ValueError(
            "y contains None, NA or NaN. Drop the rows that have no label."
        )
    assert_all_finite(y, input_name="y")
    if y.dtype.kind != "f":  # sorting many labels takes seconds, so count some first
        check_count(len(set(y[:1_000_000].tolist())))
    check_classification_targets(y)
    classes, codes = np.unique(y, return_inverse=True)
    check_count(len(classes))
    return classes, codes


def class_columns(codes: Array) -> Array:
    """Return one indicator for each class. If they are very many, some share one.

    A search can still tell nearly any two classes apart by them, in bounded memory.
    """
    return np.eye(min(codes.max() + 1, MOST_INDICATED))[codes % MOST_INDICATED]


def looks_like_classes(y: Any) -> bool:
    """Whether y is text, booleans, or integers with few values."""
    y = np.asarray(y)
    if y.ndim != 1:
        return False
    if y.dtype == object:
        return any(isinstance(label, str | bool) for label in y)
    return y.dtype.kind in "bUS" or (y.dtype.kind in "iu" and len(np.unique(y)) <= 20)


def read_groups(groups: Any, weights: Array) -> Array | None:
    """Return each row's group as a number from 0."""
    if groups is None:
        return None
    if is_frame(groups) and groups.shape[1] == 1:
        groups = series_of(groups)[0]
    if not is_series(groups):
        groups = unmasked(
            np.array(groups, dtype=object) if isinstance(groups, list) else groups
        )
        groups = groups[:, 0] if groups.shape[1:] == (1,) else groups
    shape = (len(groups),) if is_series(groups) else groups.shape
    if shape != weights.shape:
        raise ValueError(
            f"groups has shape {shape}; give one label for each of "
            f"the {len(weights)} rows."
        )
    column = read_column(groups, "groups")
    if column.missing.any():
        raise ValueError("groups has gaps. Give each such row a label of its own.")
    numbers: dict[Any, int] = {}
    codes = np.array(
        [numbers.setdefault(g, len(numbers)) for g in column.cells.tolist()]
    )
    warn_of_near_matches(list(numbers), list(numbers), "groups")
    if np.ptp(codes[weights > 0]) == 0:
        raise ValueError(
            "groups has a single label, so no row could be predicted from another "
            "group. Give two or more, or leave groups out."
        )
    return codes


def class_weighted(
    class_weight: Any, classes: Array, codes: Array, sample_weight: Any
) -> Array:
    """Return the sample weights times their classes' weights."""
    if class_weight is None:
        return sample_weight
    weights = check_sample_weight(sample_weight, len(codes))
    balanced = is_named(class_weight, "balanced")
    valid = isinstance(class_weight, Mapping) and all(
        isinstance(w, Real) and 0 <= float(w) < np.inf for w in class_weight.values()
    )
    if not (balanced or valid):
        raise ValueError(
            "class_weight must be None, 'balanced', or a dict from labels to weights "
            f"of 0 or more; got {class_weight!r}."
        )
    # A class without weight has no share to balance.
    rows = weights > 0 if balanced else slice(None)
    present, place = np.unique(codes[rows], return_inverse=True)
    weights[rows] *= compute_class_weight(
        class_weight if balanced else dict(class_weight),
        classes=classes[present],
        y=classes[codes[rows]],
        sample_weight=weights[rows],
    )[place]
    return weights
