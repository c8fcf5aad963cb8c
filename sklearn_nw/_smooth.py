"""One call for curves."""

from __future__ import annotations

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import clone

from ._estimators.regressor import NadarayaWatsonRegressor
from ._metrics.resolve import metric_name, needs_rows
from ._tables.columns import Column, is_series, read_column, unmasked
from ._tables.targets import refuse_times
from ._tables.writing import like_container
from ._utils.arrays import Array, evenly_spaced

# Where observed points hold less than this share of a window's weight, dividing by
# it would magnify errors.
_LEAST_OBSERVED = 0.05


class _CausalRegressor(NadarayaWatsonRegressor):
    _causal = True


def smooth(
    x: Any, y: Any, at: Any = None, *, causal: bool = False, **params: Any
) -> Any:
    """Smooth one curve, or many that share their x.

    Parameters
    ----------
    x : array-like of shape (n_points,)
        Numbers, dates or durations, in any order.
    y : list, array, Series or data frame of shape (n_points,) or (n_points, n_curves)
        The values. Gaps are skipped in each column, and filled in the result.
    at : scalar or array-like of shape (n_queries,), default=None
        Where to evaluate the curves. None means at x.
    causal : bool, default=False
        Use only the points at or before each query. This needs a given bandwidth,
        since learning one would look ahead. Before a column's first value there is
        nothing to use, and the result is NaN.
    **params
        Arguments of :class:`NadarayaWatsonRegressor`. The curves share one bandwidth.

    Returns
    -------
    smoothed : the same kind of container as y
        A pandas result keeps the index of y, or takes ``at`` as its index.

    Examples
    --------
    >>> from sklearn_nw import smooth
    >>> smooth([0, 1, 2, 3], [0, 2, None, 6], kernel="boxcar", bandwidth=1.5)
    [1.0, 1.0, 4.0, 6.0]
    """
    model = (_CausalRegressor if causal else NadarayaWatsonRegressor)(**params)
    learns = isinstance(model.bandwidth, str) or isinstance(model.span, float)
    if causal and (learns or needs_rows(metric_name(model.metric))):
        raise ValueError(
            "causal=True needs a given bandwidth, a span given as a count, and a "
            "metric that ignores the data: anything else would look ahead."
        )
    points, values = _column(x, "x"), _values(y)
    targets = points if at is None else _column(at, "at")
    if points.kind != targets.kind:
        raise ValueError(
            f"x is of kind {points.kind!r} and at of kind {targets.kind!r}. "
            "Convert one."
        )
    keys, queries = points.cells[:, None], targets.cells[:, None]
    if len(keys) != len(values):
        raise ValueError(
            f"x has {len(keys)} points and y has {len(values)}; they must match."
        )
    curves = _smooth_columns(model, keys, values.reshape(len(keys), -1), queries)
    curves = curves.reshape(len(queries), *values.shape[1:])
    return (
        curves[0]
        if at is not None and np.ndim(at) == 0
        else like_container(y, curves, at)
    )


def _column(x: Any, name: str) -> Column:
    """Return one column of numbers, dates or durations."""
    if nw.dependencies.is_pandas_index(x):
        x = x.to_series()
    if not is_series(x):
        x = np.atleast_1d(unmasked(x))
        if x.size != len(x):
            raise ValueError(
                f"{name} must be one column; got shape {x.shape}. For several features "
                "use NadarayaWatsonRegressor."
            )
        x = x.ravel()
    if not len(x):
        raise ValueError(f"{name} is empty. Give at least one point.")
    column = read_column(x, name)
    if column.missing.any():
        raise ValueError(f"{name} has gaps. Drop those points; only y may have gaps.")
    if column.kind in ("text", "empty"):
        raise ValueError(f"{name} must hold numbers, dates or durations. Convert it.")
    return column


def _values(y: Any) -> Array:
    refuse_times(y)
    values = unmasked(y)
    if values.dtype == object:  # None and NA are gaps
        gaps = read_column(values.ravel(), "y").missing.reshape(values.shape)
        values = np.where(gaps, np.nan, values)
    values = values.astype(float, copy=False)
    if values.ndim not in (1, 2):
        raise ValueError(f"y must have one or two axes; got shape {values.shape}.")
    return values


def _smooth_columns(
    model: NadarayaWatsonRegressor, keys: Array, values: Array, queries: Array
) -> Array:
    seen = ~np.isnan(values)
    if seen.all():
        return model.fit(keys, values).predict(queries)
    if not seen.any(axis=0).all():
        raise ValueError(
            f"Column {seen.any(axis=0).argmin()} of y has no values. Drop it."
        )

    def fitted(columns: Array) -> NadarayaWatsonRegressor:
        rows = seen[:, columns[0]]
        return clone(model).fit(keys[rows], values[rows][:, columns])

    groups = _same_gaps(seen, np.arange(seen.shape[1]))
    if len(groups) == 1:
        return fitted(groups[0]).predict(queries)
    if isinstance(model.bandwidth, str):
        trials = [fitted(group) for group in groups[evenly_spaced(len(groups), 15)]]
        middle = sorted(trials, key=lambda trial: np.max(trial.bandwidth_))[
            len(trials) // 2
        ]
        model.set_params(bandwidth=middle.bandwidth_, alpha=middle.alpha_)
    result = np.full((len(queries), seen.shape[1]), np.nan)
    if model.degree == 0 and model.n_neighbors is None and model.span is None:
        result = _mean_of_observed(model, keys, values, queries)
    for group in _same_gaps(seen, np.flatnonzero(np.isnan(result).any(axis=0))):
        result[:, group] = fitted(group).predict(queries)
    return result


def _same_gaps(seen: Array, columns: Array) -> list[Array]:
    """Group the columns that have their gaps in the same rows."""
    groups: dict[bytes, list[int]] = {}
    for column in columns:
        groups.setdefault(seen[:, column].tobytes(), []).append(column)
    return [np.array(group) for group in groups.values()]


def _mean_of_observed(
    model: NadarayaWatsonRegressor, keys: Array, values: Array, queries: Array
) -> Array:
    """Smooth every column in one pass; NaN marks what needs a fit of its own."""
    seen = ~np.isnan(values)
    # The point of the range that is nearest to 0 costs no value any digits.
    y_offset = np.clip(0.0, np.nanmin(values, axis=0), np.nanmax(values, axis=0))
    columns = np.hstack([np.where(seen, values - y_offset, 0.0), seen])
    both = clone(model).set_params(on_empty="nan").fit(keys, columns).predict(queries)
    totals, shares = np.hsplit(both, 2)
    return y_offset + totals / np.where(shares >= _LEAST_OBSERVED, shares, np.nan)
