"""Learning the forecast.

1. Find the slow course of y, and learn the trend beside it. Blocks of time are its
   folds, and recent rows weigh more.
2. Follow what the trend leaves with a shared level, and then with each series' own.
3. Weigh the plain and the log scale, and record how the forecasts fared.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import expit

from .._training.held_out import HeldOut
from .._training.origins import BLOCKS, Dated, soonest
from .._utils.arrays import Array
from .._utils.threads import Workers
from .following import Past
from .forecast import Forecast, Logarithm, as_estimates
from .forecast_trend import learn_trend
from .model import HeadsModel
from .sample import Sample
from .series import Series, naming_features

_ORIGINS, _PAIRS = 150, 4000

_OPTIMISM = 1.15
"""Those pairs weigh the settings too, and their trend has seen later blocks."""


def learn_forecast(
    model: HeadsModel, rows: Sample, values: Array, seed: int, workers: Workers
) -> Forecast:
    """``values`` are those of all the validation keys, as the heads see them."""
    fit, training, clock = model.fit, model.training, model.training.clock
    assert clock
    keys, _, exclusion, _ = training.validation_keys
    dated, weights, line = Dated.of(training)
    points = keys.points[dated]
    y, logarithm = _on_both_scales(model, values[dated])
    # Rows of one stretch of time repeat each other, as those of one group do.
    units, folds = (4 * BLOCKS * line.ages).astype(int), line.blocks
    if training.groups is not None:
        units = np.unique(exclusion.units[dated], return_inverse=True)[1]
        folds = np.where(folds > 0, 1 + units % (BLOCKS - 1), 0)
    pairs = line.rolling(_ORIGINS, _PAIRS)
    votes = (weights * line.recency)[pairs.rows]
    past = Past(points, y, weights, line, folds, pairs, votes, fit.loss)

    # The trend learns from the heads' sample, and from rows of every fold.
    some = dated.searchsorted(rows.keys[np.isin(rows.keys, dated)])
    some = np.r_[some, np.setdiff1d(np.unique(folds, return_index=True)[1], some)]
    say = weights[some] / np.bincount(some)[some] * np.exp(-2 * line.ages[some])
    say *= len(some) / say.sum()
    dealt = units[some], folds[some], some
    few = Sample(points[some], y[some], say, *dealt, 20, with_y=rows.with_y)
    named = naming_features(few.points, clock.feature, training.settings)
    series = [Series.of([], points)] + [Series.of(named, points)] * bool(named)
    trend = learn_trend(model, few, series[-1], seed)
    blocks = (points[block] for block in model.basis.blocks(len(points)))
    means = [model.loss.mean(trend.scores(model.basis(p), p, workers)) for p in blocks]
    by_refit = _with_known_series(np.concatenate(means), series[-1], past)
    levels, found = past.follow(series, by_refit)

    logarithm = logarithm and _weighed(logarithm, past, found)
    estimates = model.ensemble.in_units_of_y(as_estimates(found, fit.loss, logarithm))
    true = training.values_of(training.row_of_validation_key[dated[pairs.rows]])
    record = HeldOut(true, estimates, votes, horizons=past.ahead, optimism=_OPTIMISM)
    kept = 0.6 if fit.loss == "log" else 0.4 * _trust_in_heads(model, record)
    return Forecast(
        clock,
        fit.loss,
        trend.last_refit(),
        past.horizons,
        levels,
        logarithm,
        record,
        kept,
    )


def _with_known_series(means: Array, series: Series, past: Past) -> Array:
    """Give a series that lies in one fold the trend of all the rows, in every refit.

    To its own refit it is a new series, whose residuals would drown the others'.
    Where most series are that short, as among single events, they are the usual case.
    """
    numbers = series.numbers(past.points)
    n_folds = np.bincount(np.unique([numbers, past.folds], axis=1)[0])
    if (short := n_folds[numbers] == 1).mean() < 0.5:
        means[short] = means[short, -1:]
    return means


def _trust_in_heads(model: HeadsModel, record: HeldOut) -> float:
    """Return 1, unless they fill holes far worse than the next rows are forecast.

    That happens when the series are too many for the heads to tell apart.
    """
    fit, keys = model.fit, model.training.keys
    y = (keys.values[:, 0] - fit.centre) / fit.unit
    variance = np.cov(y, aweights=keys.weights, bias=True)
    heads = variance * (1 - fit.scores.score if fit.scores else 0)
    misses = record.residuals[:, 0] / fit.unit
    near = soonest(record.weights, record.horizons)
    forecast = 2 * np.average(misses**2, weights=near)
    return float(forecast / heads) if heads > forecast else 1.0


def _on_both_scales(model: HeadsModel, y: Array) -> tuple[Array, Logarithm | None]:
    fit, least = model.fit, model.training.keys.values.min()
    if fit.loss != "squared_error" or least <= 0:
        return y, None
    shift = fit.centre / fit.unit
    logs = np.log(np.maximum(y + shift, least / fit.unit).clip(1e-300))
    logarithm = Logarithm(shift, float(logs.mean()), float(logs.std()) + 1e-12)
    return np.c_[y, (logs - logarithm.centre) / logarithm.unit], logarithm


def _weighed(logarithm: Logarithm, past: Past, found: Array) -> Logarithm:
    """Learn its factor and its share from the pairs' forecasts on both scales."""
    y = past.y[past.pairs.rows]
    misses = logarithm.unit * (y - found)[:, 1]
    # The factor is for the noise, which the shortest horizons show.
    near = soonest(past.votes, past.ahead)
    misses = (misses - np.average(misses, weights=near)).clip(max=100)
    leeway = 0.4 + 3 * np.sqrt(np.average(misses**2, weights=past.votes))
    own = replace(
        logarithm,
        leeway=float(leeway),
        factor=float(np.average(np.exp(misses), weights=near)),
    )
    plain, logged = (
        past.votes @ (each[:, 0] - y[:, 0]) ** 2 + 1e-300
        for each in (found, own.mixed(found))
    )
    return replace(own, share=float(expit(8 * (np.log(plain) - np.log(logged)))))
