"""Learning the effects of the features and of special days, which all series share.

They are learned from what a slow curve in time leaves of each series. The curve and a
feature that moves slowly could each take the other's part. So the curve is fitted
beside an additive trend, by the double residual method (Robinson, 1988).
"""

from __future__ import annotations

from dataclasses import replace
from math import ceil

import numpy as np

from .._forecast.axis import Axis
from .._forecast.links import Link
from .._forecast.panel import Panel
from .._selection.losses import LOSSES
from .._training.origins import BLOCKS, Timeline
from .._utils.arrays import Array, even_slices, group_means, ratio, sample
from .additive import Design, fit_additive
from .later import Effects
from .model import HeadsModel
from .sample import MOST_ROWS, Sample, with_outcome
from .special_days import OF_DAYS, learned_values
from .trends import Trends

_WIDTH = 1 / 16
"""That of the curve's kernel, as a share of the series' length. It is at least a
quarter of the longest cycle, or the curve would follow the season."""

_FEWEST_SERIES, _MOST_ALIKE = 50, 20
"""The series in a sample of many, and the rows of a stretch that repeat each other."""


class _Curves:
    """A local line in time through each series."""

    def __init__(self, rows: Sample, series: Array, times: Array, axis: Axis) -> None:
        self._y, self._weights, self._series = rows.values, rows.weights, series
        self._panel = Panel(series, axis.steps(times))
        cycle = max((own.length for own in axis.cycles(times[:1])), default=0)
        lengths = self._panel.lengths[self._panel.series]
        self._widths = np.maximum(_WIDTH * lengths, max(cycle / 4, 2))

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
        curve = np.hstack([self(own[:, None], w) for own, w in zip(z.T, exposure.T)])
        if link.multiplies:
            sizes = self._by_series(y)[:, None]
            curve, weights = curve.clip(sizes / 50), ratio(weights, sizes)
        left, weights = link.remove(y, weights, curve)
        noise = self._by_series((left - link.neutral) ** 2)
        weights = weights.mean(axis=1) / (noise + np.median(noise) / 10 + 1e-300)
        return left, ratio(weights, weights.mean()) + 1e-9


def _rows(model: HeadsModel, keys: Array, weights: Array) -> Sample:
    """Deal some validation keys into blocks of time, or with ``groups`` into those."""
    training, clock = model.training, model.training.series.clock
    points = training.validation_keys.keys.points[keys]
    y = learned_values(training, model.fit.loss, model.basis)[keys] / model.fit.unit
    line = Timeline(points[:, clock.feature], clock)
    units, folds = (4 * BLOCKS * line.ages).astype(int), line.blocks
    if training.groups is not None:
        groups = training.validation_keys.exclusion.units[keys]
        units = np.unique(groups, return_inverse=True)[1]
        folds = np.where(folds > 0, 1 + units % (BLOCKS - 1), 0)
    return Sample(points, y, weights, units, folds, keys, _MOST_ALIKE, with_outcome(y))


def learn_effects(
    model: HeadsModel,
    keys: Array,
    weights: Array,
    series: Array,
    axis: Axis,
    links: list[Link],
) -> tuple[Effects, ...]:
    """Take some validation keys, with their weights and their series' numbers."""
    fit, basis, named = model.fit, model.basis, model.training.series
    loss, time = "poisson" if fit.loss == "log" else fit.loss, named.clock.feature
    # The trend sees no running time, but it does see the calendar, so that no feature
    # stands in for a season. In monthly rows, the day within the month must not count.
    seen = [
        (not axis.n_months or p.field == "month")
        if p.calendar
        else not named.clock.running[p.feature]
        for p in basis.parts
    ]
    parts = (p for p, is_seen in zip(basis.parts, seen) if is_seen)
    if all(
        p.feature in (time, *named.features) and p.field not in OF_DAYS for p in parts
    ):
        return tuple(Effects(link, loss, None) for link in links)

    # The sample is of whole series, so that each one has the rows for its curve.
    n_series = len(named.labels)
    chosen = sample(n_series, max(n_series * MOST_ROWS // len(keys), _FEWEST_SERIES))
    some = np.flatnonzero(np.isin(series, chosen))
    some = some[sample(len(some), MOST_ROWS)]
    rows, shown = _rows(model, keys[some], weights[some]), np.array(seen)[basis.sources]
    series = np.unique(series[some], return_inverse=True)[1]
    curves = _Curves(rows, series, rows.points[:, time], axis)
    columns = basis(rows.points, np.float32) * shown
    within = columns.copy()
    for few in even_slices(len(shown), 64):
        within[:, few] -= curves(columns[:, few], rows.weights)

    def learned(link: Link) -> Effects:
        left, weights = curves.removed(link, np.array(link.neutral))
        additive = fit_additive(within, Design.of(basis), left - link.neutral, weights)
        effects = link.neutral + columns @ additive.coefficients
        left, weights = curves.removed(
            link, effects.clip(0.05) if link.multiplies else effects
        )
        unit = np.ones(1)
        if loss == "squared_error":  # the trend's priors are for a y of size 1
            unit *= np.sqrt(np.mean(weights * (left.T - link.neutral) ** 2)) + 1e-12
        trends = Trends(
            replace(rows, values=left / unit, weights=weights), basis, columns
        )
        rng = np.random.default_rng(fit.seed)
        trend = trends.across_folds(LOSSES[loss], ceil(0.45 * fit.n_steps), rng)
        trend = trend.last_refit().mixed(unit)
        return Effects(link, loss, replace(trend, matrix=trend.matrix * shown[:, None]))

    return tuple(map(learned, links))
