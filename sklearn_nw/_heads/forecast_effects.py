"""Learning the effects of the features and of special days, which all series share.

They are learned from what a slow curve in time leaves of each series. The curve and a
feature that moves slowly could each take the other's part. So the curve is fitted
beside an additive trend, by the double residual method (Robinson, 1988).
"""

from __future__ import annotations

from dataclasses import replace
from itertools import compress
from math import ceil

import numpy as np

from .._forecast.axis import Axis
from .._forecast.links import Link
from .._forecast.panel import Panel
from .._selection.losses import LOSSES
from .._training.origins import BLOCKS, Timeline
from .._training.remote import MOST_CORRELATED
from .._utils.arrays import (
    LARGE_SAMPLE,
    ROUNDING,
    SMALL_BLOCK,
    TIE,
    TINY,
    Array,
    even_slices,
    group_means,
    ratio,
    sample,
)
from .additive_trend import Design, fit_additive
from .forecast import Effects
from .model import HeadsModel
from .sample import Sample, signs_of_outcome
from .special_days import OF_DAYS, learned_values
from .trend_learning import Trends

_WIDTH = 1 / 16
"""The bandwidth of the curve, as a share of the series' length. It is at least a
quarter of the longest cycle, or the curve would follow the season."""

_FEWEST_SERIES = 50
"""The fewest series in the sample of a large panel."""


class _Curves:
    """A local line in time through each series."""

    def __init__(self, rows: Sample, series: Array, times: Array, axis: Axis) -> None:
        self._y, self._weights, self._series = rows.values, rows.weights, series
        self._panel = Panel(series, axis.steps(times))
        longest = max((cycle.length for cycle in axis.cycles(times[:1])), default=0)
        lengths = self._panel.lengths[self._panel.series]
        self._widths = np.maximum(_WIDTH * lengths, max(longest / 4, 2))

    def __call__(self, values: Array, weights: Array) -> Array:
        """Smooth the (rows, columns) values."""
        entries = self._panel.merged(values.T, weights)
        means, lags, slopes = self._panel.lines(*entries, self._widths, (1, -1))
        return (means + lags * slopes).T[self._panel.of_row]

    def _by_series(self, values: Array) -> Array:
        return group_means(self._series, values.mean(axis=1), self._weights)[
            self._series
        ]

    def removed(self, link: Link, effects: Array) -> tuple[Array, Array]:
        """Return y without the curve beside some effects, and its inverse variances."""
        y, weights = self._y, self._weights[:, None]
        z, exposure = np.broadcast_arrays(*link.remove(y, weights, effects))
        curve = np.hstack(
            [self(column[:, None], w) for column, w in zip(z.T, exposure.T)]
        )
        if link.multiplies:
            sizes = self._by_series(y)[:, None]
            curve, weights = curve.clip(sizes / 50), ratio(weights, sizes)
        residuals, weights = link.remove(y, weights, curve)
        noise = self._by_series((residuals - link.neutral) ** 2)
        weights = weights.mean(axis=1) / (noise + np.median(noise) / 10 + TINY)
        return residuals, ratio(weights, weights.mean()) + ROUNDING


def _rows(model: HeadsModel, keys: Array, weights: Array) -> Sample:
    """Return validation keys in folds: blocks of time, or else their ``groups``."""
    training, time = model.training, model.training.series.time
    points = training.validation_keys.keys.points[keys]
    y = learned_values(training, model.fit.loss, model.basis)[keys] / model.fit.unit
    timeline = Timeline(points[:, time.feature], time.duration)
    units, folds = (4 * BLOCKS * timeline.ages).astype(int), timeline.blocks
    if training.groups is not None:
        groups = training.validation_keys.exclusion.units[keys]
        units = np.unique(groups, return_inverse=True)[1]
        folds = np.where(folds > 0, 1 + units % (BLOCKS - 1), 0)
    return Sample(
        points, y, weights, units, folds, keys, MOST_CORRELATED, signs_of_outcome(y)
    )


def learn_effects(
    model: HeadsModel,
    keys: Array,
    weights: Array,
    series: Array,
    axis: Axis,
    links: list[Link],
) -> tuple[Effects, ...]:
    """Return the effects under each link, from validation keys and their series."""
    fit, basis, labels = model.fit, model.basis, model.training.series.labels
    loss = "poisson" if fit.loss == "log" else fit.loss
    if (shown := _columns_with_effects(model, axis)) is None:
        return tuple(Effects(link, loss, None) for link in links)

    # The sample is of whole series, so that each one has the rows for its curve.
    n_series = max(len(labels) * LARGE_SAMPLE // len(keys), _FEWEST_SERIES)
    chosen = np.flatnonzero(np.isin(series, sample(len(labels), n_series)))
    chosen = chosen[sample(len(chosen), LARGE_SAMPLE)]
    rows = _rows(model, keys[chosen], weights[chosen])
    series = np.unique(series[chosen], return_inverse=True)[1]
    times = rows.points[:, model.training.series.time.feature]
    curves = _Curves(rows, series, times, axis)
    columns = basis(rows.points, np.float32) * shown
    detrended = columns.copy()
    for block in even_slices(len(shown), SMALL_BLOCK):
        detrended[:, block] -= curves(columns[:, block], rows.weights)

    def learned(link: Link) -> Effects:
        # Additive effects from both residuals give the curve; the trend gets the rest.
        y, weights = curves.removed(link, np.array(link.neutral))
        additive = fit_additive(detrended, Design.of(basis), y - link.neutral, weights)
        effects = link.neutral + columns @ additive.coefficients
        y, weights = curves.removed(
            link, effects.clip(0.05) if link.multiplies else effects
        )
        unit = np.ones(1)
        if loss == "squared_error":  # the trend's priors are for a y of size 1
            unit *= np.sqrt(np.mean(weights * (y.T - link.neutral) ** 2)) + TIE
        trends = Trends(replace(rows, values=y / unit, weights=weights), basis, columns)
        rng = np.random.default_rng(fit.seed)
        trend = trends.across_folds(LOSSES[loss], ceil(fit.n_steps / 3), rng)
        trend = trend.last_refit().mixed(unit)
        return Effects(link, loss, replace(trend, matrix=trend.matrix * shown[:, None]))

    return tuple(map(learned, links))


def _columns_with_effects(model: HeadsModel, axis: Axis) -> Array | None:
    """Return the mask of the basis that the effects may use; None if none are needed.

    The effects see no feature that tracks the time. They do see the calendar, so that
    no feature stands in for a season. In monthly rows, only the month counts.
    """
    series, parts = model.training.series, model.basis.parts
    seen = [
        (not axis.n_months or part.field == "month")
        if part.calendar
        else not series.time.tracks_time[part.feature]
        for part in parts
    ]
    in_forecast = series.time.feature, *series.features
    needed = any(
        part.feature not in in_forecast or part.field in OF_DAYS
        for part in compress(parts, seen)
    )
    return np.array(seen)[model.basis.sources] if needed else None
