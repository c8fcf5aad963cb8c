"""Reading y as classes, and the weights of those."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from .._utils.arrays import FEW_VALUES, Array
from .._utils.validation import is_named, refuse_masked
from .columns import Column, as_cells, is_frame, is_series, read_column
from .labels import distinct, text_of, warn_of_twins
from .numerals import number_in
from .schema import encode_column
from .targets import check_gaps, one_column, read_weights
from .times import TIMES

MOST_INDICATED = 64
"""The most classes that each get a column in the sums."""


def read_classes(
    X: Any,
    y: Any,
    sample_weight: Any,
    check_count: Callable[[int], None] = lambda _: None,
) -> tuple[Array, Array, Array]:
    """Return the sorted classes, the number of each row's, and the rows' weights."""
    refuse_masked("y", y)
    if not is_series(cells := as_cells(y)):
        column_or_1d(np.empty(cells.shape, bool), warn=True)
    column = one_column(cells, "y")
    labels, codes = distinct(column)
    gaps, floats = codes < 0, column.cells.dtype.kind == "f"
    check_gaps(X, gaps, "NaN" if floats else "None, NA or a blank")
    if not floats:  # those are likely a quantity, which the check below says
        check_count(len(labels))
    rows = _usual_rows(column, labels, codes)
    classes = _as_given(y, column, rows)
    if column.kind == "number":
        assert_all_finite(classes, input_name="y")
        check_classification_targets(classes[codes])
    elif column.kind == "text":
        warn_of_twins(labels, "y")
        _warn_of_merged(column, rows[codes], gaps)
    check_count(len(classes))
    order = np.argsort(classes)
    weights = read_weights(sample_weight, len(codes), gaps)
    return classes[order], np.argsort(order)[codes], weights


def _usual_rows(column: Column, labels: list[Any], codes: Array) -> Array:
    """Return a row for each label: one that spells it without padding, if any does.

    A class keeps a spelling of the caller's, since scorers compare it with their y.
    """
    rows = np.zeros(len(labels) + 1, int)  # the last takes the gaps
    rows[codes[::-1]] = np.arange(len(codes))[::-1]
    if column.kind == "text":
        cells = np.where(codes < 0, "", column.cells)
        tidy = cells == np.fromiter([*labels, None], object)[codes]
        rows[codes[tidy]] = np.flatnonzero(tidy)
    return rows[:-1]


def _warn_of_merged(column: Column, usual: Array, gaps: Array) -> None:
    cells = column.cells[~gaps], column.cells[usual[~gaps]]
    if (other := cells[0] != cells[1]).any():
        warnings.warn(
            f"y has {cells[0][other][0]!r} and {cells[1][other][0]!r}, which are one "
            "class here, and two to scikit-learn's scorers and calibrators. Give them "
            "one spelling before you use those.",
            DataConversionWarning,
            stacklevel=2,
        )


def _as_given(y: Any, column: Column, rows: Array) -> Array:
    """Return these rows of y, in its own type where that can be sorted."""
    cells = column.cells[rows]
    if column.kind in TIMES:
        return np.asarray(y).ravel()[rows]
    if column.kind != "text":
        return np.array(cells.tolist()) if cells.dtype == object else cells
    if len(set(map(type, cells))) > 1:
        cells = np.array(list(map(text_of, cells)), dtype=object)
    in_objects = is_series(y) or is_frame(y) or np.asarray(y[:1]).dtype.kind == "O"
    return cells if in_objects else np.array(cells.tolist())


def places_among(classes: Array, labels: Any, name: str) -> Array:
    """Return each label's position in ``classes``, or -1."""
    known = read_column(classes, "y")
    levels = distinct(known)[0] if known.kind in TIMES else classes.tolist()
    entry = {"label": name, "kind": "category", "of": known.kind, "levels": levels}
    return np.nan_to_num(encode_column(one_column(labels, name), entry), nan=-1).astype(
        int
    )


def class_columns(codes: Array) -> Array:
    """Return one indicator for each class. If they are very many, some share one.

    A search can still tell nearly any two classes apart by them, in bounded memory.
    """
    return np.eye(min(codes.max() + 1, MOST_INDICATED))[codes % MOST_INDICATED]


def looks_like_classes(y: Any) -> bool:
    """Whether y is words, booleans, or integers with few values."""
    if not is_series(y := as_cells(y)) and len(y.shape) != 1:
        return False
    column = read_column(y, "y")
    if column.kind == "text" and not column.declared:
        numbers = [number_in(text_of(label)) for label in distinct(column)[0]]
        discrete = len(numbers) <= FEW_VALUES and all(
            n is None or n % 1 == 0 for n in numbers
        )
        return discrete or 2 * numbers.count(None) > len(numbers)
    whole = (
        column.cells.dtype.kind in "iu" and len(np.unique(column.present)) <= FEW_VALUES
    )
    return whole or column.kind in ("text", "boolean")


def class_weighted(
    class_weight: Any, classes: Array, codes: Array, weights: Array
) -> Array:
    """Return the sample weights times their classes' weights."""
    if class_weight is None:
        return weights
    factors = np.ones(len(classes))
    if is_named(class_weight, "balanced"):
        rows = weights > 0  # a class without weight has no share to balance
        present = np.unique(codes[rows])
        factors[present] = compute_class_weight(
            "balanced", classes=present, y=codes[rows], sample_weight=weights[rows]
        )
        return weights * factors[codes]
    if not isinstance(class_weight, Mapping) or not all(
        isinstance(w, Real) and 0 <= float(w) < np.inf for w in class_weight.values()
    ):
        raise ValueError(
            "class_weight must be None, 'balanced', or a dict from labels to weights "
            f"of 0 or more; got {class_weight!r}."
        )
    places = places_among(classes, np.fromiter(class_weight, object), "class_weight")
    # A fold may lack a class, so a spare key is a mistake only if a class has none.
    lacking = np.delete(classes, places[places >= 0])
    if len(lacking) and (places < 0).any():
        raise ValueError(
            f"class_weight has {list(class_weight)[places.argmin()]!r}, which y lacks, "
            f"and the classes {lacking.tolist()} are not in class_weight. Use the "
            "labels of y."
        )
    factors[places[places >= 0]] = np.array([*class_weight.values()])[places >= 0]
    return read_weights(weights * factors[codes], len(codes))
