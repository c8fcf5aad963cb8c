"""Fitting a forecast: seasons first, then levels and slopes, and last their weights."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._utils.arrays import Array
from .axis import Axis
from .forecast import Component, Forecast
from .levels import Candidates, Line
from .links import Link
from .origins import Trials
from .panel import Panel
from .seasons import fit_season


class Backtest(NamedTuple):
    """Forecasts of some rows from earlier origins."""

    rows: Array
    estimates: Array
    horizons: Array
    """In steps."""


def fit_forecast(
    axis: Axis,
    series: Array,
    times: Array,
    y: Array,
    weights: Array,
    effects: dict[Link, Array],
) -> tuple[Forecast, Backtest]:
    """Each array has an entry for each row. The series are numbered from 0."""
    panel = Panel(series, axis.steps(times))
    # In units of each series' size and mean weight, so that all series count alike.
    means, masses = panel.merged(y, weights)
    sizes = panel.means(abs(means), masses)
    sizes[sizes == 0] = sizes.max() or 1
    y, weights = y / sizes[series], weights / panel.means(masses)[series]
    means, masses = panel.merged(y, weights)
    trials, cycles = Trials(panel), axis.cycles(times[panel.rows])
    targets, rows = trials.targets, panel.rows[trials.targets]
    entries = np.union1d(trials.origins, panel.last)
    origins = entries.searchsorted(trials.origins)
    least = -np.inf if y.min() < 0 else 0

    # Under each link, take out the effects and then each cycle's season. z is left.
    fits = []
    for link, effect in effects.items():
        unit = sizes ** (1 - link.neutral)  # that of an effect
        effect, seasons = effect / unit[series], []
        z, exposure = panel.merged(*link.remove(y, weights, effect))
        # At each target: the mean effect on its entry, and that on one of its rows.
        effect = np.array([panel.merged(effect, weights)[0][targets], effect[rows]])
        for cycle in cycles:
            past, season = fit_season(panel, z, exposure, cycle, link)
            z, exposure = link.remove(z, exposure, past)
            effect = link.apply(effect, past[trials.near_origins(cycle)])
            seasons.append(_with_mean(season * unit[:, None]))
        candidates = Candidates(panel, z, exposure, entries, link.multiplies)
        fits.append((link, candidates, effect, seasons))

    observed, horizons = means[targets], trials.horizons
    residuals = (
        observed - link.apply(line(origins, horizons), effect[0]).clip(least)
        for link, candidates, effect, _ in fits
        for line in candidates
    )
    # No candidate could foresee a spike, whose residual would hide their differences.
    masses *= ~np.all([candidates.is_spike for _, candidates, *_ in fits], axis=0)
    naive = z[targets] - z[trials.origins]
    shares = iter(trials.weigh(residuals, masses[targets], naive))

    # Sum the lines: from the origins for the backtest, and from the last entries.
    components, estimates = [], np.zeros(len(rows))
    of_entry, lasts = panel.series[entries], entries.searchsorted(panel.last)
    for link, candidates, effect, seasons in fits:
        terms, weight = np.zeros((3, len(entries))), np.zeros(len(sizes))
        for line, share in zip(candidates, shares):
            terms += (share * sizes)[of_entry] * line[:3]
            weight += share
        line = Line._make([*terms, candidates.rate])
        tried = line(origins, horizons)
        estimates += link.apply(tried, effect[1], (weight * sizes)[series[rows]])
        line = Line(*(_with_mean(own[lasts]) for own in line))
        components.append(Component(link, line, _with_mean(weight), seasons))
    ends, lengths = panel.times[panel.last], _with_mean(panel.lengths)
    forecast = Forecast(axis, np.append(ends, ends.max()), lengths, tuple(components))
    return forecast, Backtest(rows, estimates.clip(least), horizons)


def _with_mean(table: Array) -> Array:
    return np.concatenate([table, table.mean(axis=0)[None]])
