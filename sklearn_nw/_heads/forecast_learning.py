"""Learning the heads' forecast: the features' effects, and then each series."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._forecast.axis import Axis
from .._forecast.fitting import fit_forecast
from .._forecast.links import Link
from .._training.held_out import HeldOut
from .._training.origins import DatedKeys
from .._utils.arrays import ROUNDING, group_means
from .forecast import HeadsForecast
from .forecast_effects import learn_effects
from .model import HeadsModel

_SHARE, _SHARE_OF_CLASSES = 0.3, 0.6
"""The heads' share of a later estimate. Without effects, a regressor's is 0."""

_OPTIMISM, _OPTIMISM_WITH_EFFECTS = 1.03, 1.1
"""The weights and the effects have seen the rows that the origins forecast, so new
errors are this much larger."""


def learn_forecast(model: HeadsModel, entry: dict[str, Any]) -> HeadsForecast:
    """Return the forecast. ``entry`` is the time feature's entry in the schema."""
    fit, basis, series = model.fit, model.basis, model.training.series
    keys = model.training.validation_keys.keys
    dated, weights, timeline = DatedKeys.of(model.training)
    numbers, n_values = series.locate(keys.points[dated]).series, keys.values.shape[1]
    # A mistyped year long ago would stretch the widths, which are shares of the length.
    recent = timeline.times >= series.lasts[numbers] - 2 * series.time.duration
    dated, weights = dated[recent], weights[recent]
    times, numbers = timeline.times[recent], numbers[recent]
    points, y = keys.points[dated], keys.values[dated] / fit.unit

    # 1. Learn the effects of the features, as terms or as factors.
    axis, adds = Axis.of(numbers, times, entry), fit.loss == "squared_error"
    # Factors need positive series. Negative values may sum to 1/19 of the others.
    positive = np.bincount(numbers, (y - 0.9 * abs(y))[:, 0]).min() >= 0
    links = [Link(False)] * adds + [Link(True)] * bool(positive)
    effects = learn_effects(model, dated, weights, numbers, axis, links)
    has_effects = bool(effects[0].trend)
    at_rows = np.array([np.full(y.size, link.neutral) for link in links])
    for rows in basis.blocks(len(y)) if has_effects else ():
        cells = slice(n_values * rows.start, n_values * rows.stop)
        columns = basis(points[rows])
        at_rows[:, cells] = [of(columns, points[rows], n_values) for of in effects]

    # 2. Forecast each series without those effects. Each class has a series of its own.
    by_value = (n_values * numbers[:, None] + np.arange(n_values)).ravel()
    times, weights, y = times.repeat(n_values), weights.repeat(n_values), y.ravel()
    forecast, (held, estimates, horizons) = fit_forecast(
        axis, by_value, times, y, weights, dict(zip(links, at_rows))
    )
    record = HeldOut(
        fit.unit * y[held, None],
        fit.unit * estimates[:, None],
        weights[held],
        horizons=axis.step * horizons,
        series=by_value[held] // n_values,
        optimism=_OPTIMISM_WITH_EFFECTS if has_effects else _OPTIMISM,
    )

    # 3. The heads may differ from it by its mean error; probabilities, by any amount.
    sizes, classes = abs(y[held] - estimates), n_values > 1
    errors = group_means(record.series, sizes, record.weights, len(series.labels))
    margins = np.append(errors + classes, np.inf)
    share = _SHARE_OF_CLASSES if classes else _SHARE * has_effects
    least = -np.inf if adds else ROUNDING
    return HeadsForecast(series, forecast, effects, share, margins, least, record)
