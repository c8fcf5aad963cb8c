"""``smooth`` and ``lowess``: a curve through points, in one call."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import clone

from ._estimators.regressor import NadarayaWatsonRegressor
from ._estimators.window import power_of
from ._metrics.resolve import metric_name, needs_rows
from ._tables.arguments import read_periods
from ._tables.columns import Column
from ._tables.converting import convert_as
from ._tables.schema import describe_column, follow_local_clocks, on_own_clock
from ._tables.targets import numbers_in, one_column, read_weights
from ._tables.writing import like_container
from ._utils.arrays import Array, evenly_spaced, gap_patterns
from ._utils.validation import LEARNED, RULES, check_positive, is_named

_LEAST_OBSERVED = 0.05
"""If observed points hold less of a window's weight, dividing by it loses digits."""


class _CausalRegressor(NadarayaWatsonRegressor):
    _causal = True


def smooth(
    x: Any,
    y: Any,
    at: Any = None,
    *,
    sample_weight: Any = None,
    causal: bool = False,
    **params: Any,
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
    sample_weight : array-like of shape (n_points,), default=None
        Non-negative weights, which all the curves share.
    causal : bool, default=False
        Use only the points at or before each query. This needs a given bandwidth,
        since learning one would look ahead. Before a column's first value there is
        nothing to use, and the result is NaN.
    **params
        Arguments of :class:`NadarayaWatsonRegressor`. The curves share one bandwidth.
        Unless given, it is ``"correlated"``, or ``"loo"`` with settings that rule that
        out. With ``robust_steps``, each curve has its own weights.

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
    if "bandwidth" not in params and _is_plain(model):
        model.set_params(bandwidth="correlated")
    learns = _learns(model) or isinstance(model.span, float) or model.robust_steps
    if causal and (learns or needs_rows(metric_name(model.metric))):
        raise ValueError(
            "causal=True needs a given bandwidth, a span given as a count, no "
            "robust_steps, and a metric that ignores the data: anything else would "
            "look ahead."
        )
    (keys, queries), values = _read_points(x, at, model.period), numbers_in(y, "y")
    if values.ndim not in (1, 2):
        raise ValueError(f"y must have one or two axes; got shape {values.shape}.")
    if len(keys) != len(values):
        raise ValueError(
            f"x has {len(keys)} points and y has {len(values)}; they must match."
        )
    weights = read_weights(sample_weight, len(keys))
    curves = _smooth_columns(
        model, keys, values.reshape(len(keys), -1), weights, queries
    )
    curves = curves.reshape(len(queries), *values.shape[1:])
    return (
        curves[0]
        if at is not None and np.ndim(at) == 0
        else like_container(y, curves, at)
    )


def lowess(
    x: Any, y: Any, span: float = 2 / 3, robust_steps: int = 3, at: Any = None
) -> Any:
    """Cleveland's robust locally weighted regression, exact at every point.

    It is :func:`smooth` with a tricube kernel, local lines and no ridge, and equals
    the ``lowess`` of R with ``delta=0``. So does statsmodels', except where a window
    holds only ties or only rejected points.

    Parameters
    ----------
    x, y, at
        As in :func:`smooth`.
    span : float, default=2/3
        The share of the points in each window. From 1 on it is all of them.
    robust_steps : int, default=3
        How many times outliers are weighed down. R calls this ``iter``.

    Returns
    -------
    smoothed : the same kind of container as y
        In the order of x, or of ``at``; it is not sorted.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_nw import lowess
    >>> x = np.arange(1.0, 21)
    >>> y = np.where(x == 10, 100, x + np.sin(x))
    >>> lowess(x, y, span=0.5, at=[10]).round(2)
    array([10.26])
    """
    share = min(check_positive("span", span), 1.0)
    return smooth(
        x,
        y,
        at,
        kernel="tricube",
        bandwidth=1.0,
        degree=1,
        span=share,
        robust_steps=robust_steps,
    )


def _is_plain(model: NadarayaWatsonRegressor) -> bool:
    """Whether the window has a fixed width on a line, as "correlated" needs."""
    ranked = model.n_neighbors is not None or model.span is not None
    listed = (
        not is_named(model.categorical_features, "auto")
        and model.categorical_features is not None
    )
    return not (ranked or listed or model.period) and power_of(model) is not None


def _learns(model: NadarayaWatsonRegressor) -> bool:
    """Whether the model takes any hyperparameter from the data."""
    return any(
        is_named(value, *LEARNED, *RULES)
        for value in (model.bandwidth, model.alpha, model.span)
    )


def _read_points(x: Any, at: Any, period: Any) -> tuple[Array, Array]:
    """Return x and ``at`` as columns of numbers, dates or durations."""
    points, entry = describe_column(one_column(x, "x"), "x", False, False)
    targets = (
        points
        if at is None
        else convert_as(one_column(at, "at"), entry | {"label": "at"})
    )
    _check_points(points, "x")
    _check_points(targets, "at")
    if points.kind != targets.kind:
        raise ValueError(
            f"x is of kind {points.kind!r} and at of kind {targets.kind!r}. "
            "Convert one."
        )
    follow_local_clocks([entry], read_periods(period, [entry], None))
    keys, queries = (on_own_clock(c.cells, entry)[:, None] for c in (points, targets))
    return keys, queries


def _check_points(column: Column, name: str) -> None:
    if not len(column.cells):
        raise ValueError(f"{name} is empty. Give at least one point.")
    if column.missing.any():
        raise ValueError(
            f"{name} has gaps, as in row {column.missing.argmax()}. Drop those points; "
            "only y may have gaps."
        )


def _smooth_columns(
    model: NadarayaWatsonRegressor,
    keys: Array,
    values: Array,
    weights: Array,
    queries: Array,
) -> Array:
    """Return the (queries, curves) fits, each from the rows where it is observed."""
    seen = ~np.isnan(values) & (weights > 0)[:, None]
    if not seen.any(axis=0).all():
        raise ValueError(
            f"Column {seen.any(axis=0).argmin()} of y has no values. Drop it."
        )
    if seen.all() and not model.robust_steps:
        return model.fit(keys, values, weights).predict(queries)

    def fitted(columns: Array) -> NadarayaWatsonRegressor:
        rows = seen[:, columns[0]]
        return clone(model).fit(keys[rows], values[rows][:, columns], weights[rows])

    def together(columns: Array) -> list[Array]:
        """Group the columns that can share a fit."""
        if model.robust_steps:
            return list(columns[:, None])
        return [columns[alike] for _, alike in gap_patterns(seen[:, columns].T)]

    groups = together(np.arange(seen.shape[1]))
    if len(groups) == 1:
        return fitted(groups[0]).predict(queries)
    if _learns(model):  # the curves share the median of their own choices
        trials = [fitted(group) for group in groups[evenly_spaced(len(groups), 15)]]
        trials.sort(key=lambda trial: (trial.span_ or 0, np.max(trial.bandwidth_)))
        middle = trials[len(trials) // 2]
        model.set_params(
            bandwidth=middle.bandwidth_, alpha=middle.alpha_, span=middle.span_
        )
    result = np.full((len(queries), seen.shape[1]), np.nan)
    if not (model.degree or model.n_neighbors or model.span or model.robust_steps):
        result = _mean_of_observed(model, keys, values, weights, queries)
    for group in together(np.flatnonzero(np.isnan(result).any(axis=0))):
        result[:, group] = fitted(group).predict(queries)
    return result


def _mean_of_observed(
    model: NadarayaWatsonRegressor,
    keys: Array,
    values: Array,
    weights: Array,
    queries: Array,
) -> Array:
    """Smooth every column in one pass; NaN marks what needs a fit of its own."""
    seen = ~np.isnan(values)
    # The point of the range that is nearest to 0 costs no value any digits.
    y_offset = np.clip(0.0, np.nanmin(values, axis=0), np.nanmax(values, axis=0))
    columns = np.hstack([np.where(seen, values - y_offset, 0.0), seen])
    both = (
        clone(model)
        .set_params(on_empty="nan")
        .fit(keys, columns, weights)
        .predict(queries)
    )
    totals, shares = np.hsplit(both, 2)
    return y_offset + totals / np.where(shares >= _LEAST_OBSERVED, shares, np.nan)
