"""Fitting a forecast: seasons first, then levels and slopes, and last their weights."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._utils.arrays import Array
from .axis import Axis
from .forecast import Component, Forecast
from .levels import Candidates, Line
from .links import Link
from .origins import RollingOrigins
from .panel import Panel
from .seasons import fit_season


class Backtest(NamedTuple):
    """Forecasts of some rows from earlier origins."""

    rows: Array
    estimates: Array
    horizons: Array
    """The time from each origin to its row, in steps."""


class _Deseasonalised(NamedTuple):
    """The series under one link, without the features' effects and the seasons."""

    link: Link
    z: Array
    """The remainder at each entry."""
    candidates: Candidates
    effect: Array
    """The features' and seasons' effect at the backtest's targets, as (2, targets): on
    each entry's mean, and on one of its rows."""
    seasons: list[Array]


def fit_forecast(
    axis: Axis,
    series: Array,
    times: Array,
    y: Array,
    weights: Array,
    effects: dict[Link, Array],
) -> tuple[Forecast, Backtest]:
    """Return the forecast, and its estimates from rolling origins.

    Each array has an entry for each row. The series are numbered from 0. ``effects``
    holds the features' effects on the rows, under each link that is to be tried.
    """
    # 1. Scale each series by its mean size and weight, so that all count alike.
    panel = Panel(series, axis.steps(times))
    means, totals = panel.merged(y, weights)
    sizes = panel.means(abs(means), totals)
    sizes[sizes == 0] = sizes.max() or 1
    y, weights = y / sizes[series], weights / panel.means(totals)[series]
    means, totals = panel.merged(y, weights)
    rolling, cycles = RollingOrigins(panel), axis.cycles(times[panel.rows])
    targets, rows = rolling.targets, panel.rows[rolling.targets]
    entries = np.union1d(rolling.origins, panel.last)
    origins, horizons = entries.searchsorted(rolling.origins), rolling.horizons
    least = -np.inf if y.min() < 0 else 0

    # 2. Under each link, take out the effects and then each cycle's season.
    def deseasonalised(link: Link, effect: Array) -> _Deseasonalised:
        unit = sizes ** (1 - link.neutral)  # a factor has no unit
        effect, seasons = effect / unit[series], []
        z, z_weights = panel.merged(*link.remove(y, weights, effect))
        effect = np.array([panel.merged(effect, weights)[0][targets], effect[rows]])
        for cycle in cycles:
            past, season = fit_season(panel, z, z_weights, cycle, link)
            z, z_weights = link.remove(z, z_weights, past)
            effect = link.apply(effect, past[rolling.near_origins(cycle)])
            seasons.append(_with_mean(season * unit[:, None]))
        candidates = Candidates(panel, z, z_weights, entries, link.multiplies)
        return _Deseasonalised(link, z, candidates, effect, seasons)

    fits = [deseasonalised(link, effect) for link, effect in effects.items()]

    # 3. Weigh every candidate line by its residuals from the origins.
    observed = means[targets]
    residuals = (
        observed - fit.link.apply(line(origins, horizons), fit.effect[0]).clip(least)
        for fit in fits
        for line in fit.candidates
    )
    # No candidate could foresee a spike, whose residual would hide their differences.
    totals *= ~np.all([fit.candidates.is_spike for fit in fits], axis=0)
    naive = fits[-1].z[targets] - fits[-1].z[rolling.origins]
    shares = iter(rolling.weigh(residuals, totals[targets], naive))

    # 4. Sum the lines: from the origins for the backtest, and from the last entries.
    components, estimates = [], np.zeros(len(rows))
    of_entry, lasts = panel.series[entries], entries.searchsorted(panel.last)
    for link, _, candidates, effect, seasons in fits:
        terms, weight = np.zeros((3, len(entries))), np.zeros(len(sizes))
        for line, share in zip(candidates, shares):
            terms += (share * sizes)[of_entry] * line[:-1]
            weight += share
        line = Line._make([*terms, candidates.rate])
        backtest = line(origins, horizons)
        estimates += link.apply(backtest, effect[1], (weight * sizes)[series[rows]])
        line = Line(*(_with_mean(array[lasts]) for array in line))
        components.append(Component(link, line, _with_mean(weight), seasons))
    ends, lengths = panel.times[panel.last], _with_mean(panel.lengths)
    forecast = Forecast(axis, np.append(ends, ends.max()), lengths, tuple(components))
    return forecast, Backtest(rows, estimates.clip(least), horizons)


def _with_mean(table: Array) -> Array:
    """Append the mean over the series, which serves a new series."""
    return np.concatenate([table, table.mean(axis=0)[None]])
