"""Learning the heads' forecast: the features' effects, and then each series' course."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._forecast.axis import Axis
from .._forecast.fitting import fit_forecast
from .._forecast.links import Link
from .._training.held_out import HeldOut
from .._training.origins import Dated
from .._utils.arrays import group_means
from .._utils.threads import Workers
from .effects import learn_effects
from .later import Later
from .model import HeadsModel

_SHARE, _SHARE_OF_CLASSES = 0.3, 0.6
"""The heads' in a later estimate. Without any effects, they have nothing to add."""

_OPTIMISM, _OPTIMISM_WITH_EFFECTS = 1.03, 1.1
"""The weights and the effects have seen the rows that the origins forecast, so new
errors are this much larger."""


def learn_later(model: HeadsModel, entry: dict[str, Any], workers: Workers) -> Later:
    """``entry`` is that of the time feature in the schema."""
    fit, basis, series = model.fit, model.basis, model.training.series
    keys = model.training.validation_keys.keys
    dated, weights, line = Dated.of(model.training)
    numbers, n = series.locate(keys.points[dated]).series, keys.values.shape[1]
    # A mistyped year long ago would stretch the widths, which are shares of the length.
    recent = line.times >= series.lasts[numbers] - 2 * series.clock.span
    dated, weights = dated[recent], weights[recent]
    times, numbers = line.times[recent], numbers[recent]
    points, y = keys.points[dated], keys.values[dated] / fit.unit
    axis, adds = Axis.of(numbers, times, entry), fit.loss == "squared_error"
    # Factors need positive series, but an odd refund does no harm.
    positive = np.bincount(numbers, (y - 0.9 * abs(y))[:, 0]).min() >= 0
    links = [Link(False)] * adds + [Link(True)] * bool(positive)
    effects = learn_effects(model, dated, weights, numbers, axis, links)
    has_effects = bool(effects[0].trend)
    at_rows = np.array([np.full(y.size, link.neutral) for link in links])
    for some in basis.blocks(len(y)) if has_effects else ():
        columns, cells = basis(points[some]), slice(n * some.start, n * some.stop)
        at_rows[:, cells] = [own(columns, points[some], n, workers) for own in effects]
    # Each class has a series of its own.
    each = (n * numbers[:, None] + np.arange(n)).ravel()
    times, weights, y = times.repeat(n), weights.repeat(n), y.reshape(-1, 1)
    forecast, (rows, estimates, horizons) = fit_forecast(
        axis, each, times, y[:, 0], weights, dict(zip(links, at_rows))
    )
    record = HeldOut(
        fit.unit * y[rows],
        fit.unit * estimates[:, None],
        weights[rows],
        horizons=axis.step * horizons,
        series=each[rows] // n,
        optimism=_OPTIMISM_WITH_EFFECTS if has_effects else _OPTIMISM,
    )
    sizes = abs(y[rows, 0] - estimates)
    errors = group_means(record.series, sizes, record.weights, len(series.labels))
    share = _SHARE_OF_CLASSES if n > 1 else _SHARE * has_effects
    margins = np.append(errors + (n > 1), np.inf)  # probabilities differ by 1 at most
    least = -np.inf if adds else 1e-9
    return Later(series, forecast, effects, share, margins, least, record)
