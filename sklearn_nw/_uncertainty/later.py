"""horizon(x): the error that a query adds by being later than all its series' rows.

Forecasts from earlier origins give the size of such a query's residual. The horizon's
error is the part of it beyond the query's own noise.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

from .._forecast.panel import shrunk
from .._training.held_out import HeldOut
from .._training.model import Model, cached
from .._utils.arrays import (
    EPSILON,
    LARGE_SAMPLE,
    NEGLIGIBLE,
    Array,
    group_means,
    ratio,
    sample,
    weighted_quantiles,
)
from .log_linear import LogLinearScale

_MOST_NOISE = 0.8
"""The largest share of a later residual's size that counts as the query's own noise.
That is measured on all the series together, and can be too large for a quiet one."""


class LaterResiduals:
    """The size of one target's residuals in forecasts from rolling origins.

    It is a scale for each series, times a shape that all share. That rises with
    the log horizon, in three straight pieces. For a positive y it can rise with the log
    estimate too, and so keep up with exponential growth.
    """

    def __init__(self, record: HeldOut, target: int, means: Array) -> None:
        """``means`` are each series' mean absolute y, and last that of a new series."""
        series, weights, horizons = record.series, record.weights, record.horizons
        estimates, sizes = record.estimates[:, target], abs(record.residuals[:, target])
        self._means, self._positive = means, record.targets[:, target].min() > 0
        self._knots = np.log(np.geomspace(horizons.min(), horizons.max(), 4))
        self._longest = np.zeros(len(means))
        np.maximum.at(self._longest, series, horizons)
        self._longest[-1] = horizons.max()
        counts = np.bincount(series, minlength=len(means))

        def scales(sizes: Array) -> Array:
            """Return each series' mean size, shrunk to that of all the series."""
            by_series = group_means(series, sizes, weights, len(means))
            return means * shrunk(ratio(by_series, means), counts / 3)

        subset, scaled = (
            sample(len(sizes), LARGE_SAMPLE),
            ratio(sizes, scales(sizes)[series]),
        )
        relative, rising = self._columns(series, estimates, horizons)
        self._weights = weights[subset]
        self._shape = LogLinearScale(
            scaled[subset], weights[subset], relative[subset], rising[subset], 0.02
        )
        sizes = ratio(sizes, self._shape(relative, rising))
        self._scales = scales(sizes)
        self._scores = record.optimism * ratio(sizes, self._scales[series])[subset]

    def _columns(
        self, series: Array, estimates: Array, horizons: Array
    ) -> tuple[Array, Array]:
        """Return the estimates relative to their series, and the rising predictors."""
        knots, relative = self._knots, ratio(estimates, self._means[series])
        pieces = np.log(horizons)[:, None].clip(knots[:-1], knots[1:]) - knots[1:]
        return relative, np.c_[self._positive * np.log(relative.clip(0.05)), pieces]

    def quantiles(
        self, series: Array, estimates: Array, horizons: Array, levels: Array
    ) -> Array:
        """Return the quantiles' distances from the estimates, as (queries, levels)."""
        sizes = self._shape(*self._columns(series, estimates, horizons))
        # Beyond the longest held-out horizon, the last slope goes on, at 0.25 or more.
        sizes *= (horizons / self._longest[-1]).clip(1) ** max(
            self._shape.slopes[-1], 0.25
        )
        tails = np.abs(levels - 0.5).clip(NEGLIGIBLE, 0.5 - EPSILON) + 0.5
        scores = weighted_quantiles(self._scores, self._weights, 2 * tails - 1)
        # Most scores of a price that rarely moves are 0, and yet it does move.
        deviations = np.maximum(scores / ndtri(tails), 0.25)
        # A series holds few independent forecasts of a long horizon: Student's t.
        freedom = 1 + 1.5 * (self._longest[series] / horizons).clip(1)[:, None]
        return np.outer(self._scales[series] * sizes, deviations) * stdtrit(
            freedom, tails
        )


@cached
def _later_residuals(model: Model) -> list[LaterResiduals]:
    keys, record = model.given.keys, model.forecasts()
    series = model.locate(keys.points).series
    weights = keys.weights * (series >= 0)
    means = (group_means(series.clip(0), abs(y), weights) for y in keys.values.T)
    return [
        LaterResiduals(record, j, np.append(of_target, of_target.mean()))
        for j, of_target in enumerate(means)
    ]


def later_errors(
    model: Model, X: Any, estimates: Array, half_width: Array, levels: Array
) -> tuple[Array, Array]:
    """Return a factor on each query's noise, and the horizon's error by level.

    Let T be the half-width of the backtest's 90% interval, and ρ = min(``half_width`` /
    T, 0.8), where ``half_width`` is that of the noise. The horizon's error is T √(1 -
    ρ²), and the noise shrinks to ρ T. The last level must be 0.95. Its ρ serves all the
    levels, so that no quantiles cross.
    """
    factors, errors = (
        np.ones(estimates.shape),
        np.zeros((*estimates.shape, len(levels))),
    )
    if not (model.given.time and (place := model.locate(X)).horizons.any()):
        return factors, errors
    rows = np.flatnonzero(place.horizons)
    series, horizons, lateness = (array[rows] for array in place)
    for j, residuals in enumerate(_later_residuals(model)):
        whole = residuals.quantiles(series, estimates[rows, j], horizons, levels)
        share = ratio(half_width[rows, j], whole[:, -1]).clip(max=_MOST_NOISE)
        errors[rows, j] = whole * np.sqrt(lateness * (1 - share**2))[:, None]
        # A new series has no residuals of its own, by which its noise could be less.
        reduction = 1 - ratio(share * whole[:, -1], half_width[rows, j])
        factors[rows, j] -= lateness * (series >= 0) * reduction
    return factors, errors
