"""The forecast's trend, which leaves the slow course of y to the levels."""

from __future__ import annotations

from dataclasses import replace
from math import ceil

import numpy as np

from .._utils.arrays import Array, ratio
from .additive import Design
from .calendar import YEAR
from .forecast import unit_of_level
from .model import HeadsModel
from .regression import Refits
from .sample import Sample
from .series import Series
from .smooth_trend import SmoothTrend
from .trends import Trends

_PIECES = 16
"""The most straight pieces of the slow course."""


def learn_trend(
    model: HeadsModel, rows: Sample, series: Series, seed: int
) -> SmoothTrend:
    """Return it without each fold, and last on all the rows."""
    basis, clock = model.basis, model.training.clock
    assert clock
    seen = [bool(p.calendar) or not clock.running[p.feature] for p in basis.parts]
    shown = np.array(seen)[basis.sources]
    columns = basis(rows.points, np.float32) * shown
    course = _slow_course(model, rows, columns, series)
    rows, last = replace(rows, offset=course), rows.folds == 0
    rng = np.random.default_rng([seed, len(model.fit.heads) + 1])
    n_steps = ceil(0.45 * model.fit.n_steps)
    trend = Trends(rows, basis, columns).across_folds(model.loss, n_steps, rng)
    # A factor on a class's chance stands for a term in its logit only if it is near 1.
    offset = trend.offset + np.average(course[last], 0, rows.weights[last])
    return replace(trend, matrix=trend.matrix * shown[:, None], offset=offset)


def _slow_course(
    model: HeadsModel, rows: Sample, columns: Array, series: Series
) -> Array:
    """Return a broken line in time, plus a line for each series, on the link's scale.

    It is fitted beside the features, so that neither takes the other's effect.
    """
    clock, weights, n_pieces = model.training.clock, rows.weights, _PIECES
    assert clock
    times = rows.points[:, clock.feature]
    for part in model.basis.parts:
        if part.feature == clock.feature and part.calendar and part.period == YEAR:
            # A piece that was shorter than a year would follow the seasons.
            years = np.ptp(part.calendar.days(times)) / YEAR
            n_pieces = int(np.clip(years, 1, _PIECES))
    knots = np.quantile(np.unique(times), np.linspace(0, 1, n_pieces + 1))
    ramps = ratio(times[:, None] - knots[:-1], np.diff(knots)).clip(0, 1)
    # Large columns are all but free of the penalty. A rate that was 0 still needs it.
    free = 3 * np.c_[np.ones(len(times)), ramps - np.average(ramps, 0, weights)]
    design = np.c_[free, columns @ Design.of(model.basis).matrix]
    every = np.ones((len(times), 1), dtype=bool)
    refits = Refits(design, rows.values, weights, every, model.loss)
    solved = refits.solve(1.0)
    if model.fit.loss == "squared_error":
        # The penalty is the noise's variance. A larger one would give the pieces what a
        # slowly moving feature explains.
        misses = rows.values - refits.scores(solved)[:, 0]
        solved = refits.solve(max(np.mean(weights @ misses**2) / len(times), 1e-4))
    course = free @ refits.on_given_columns(solved)[: n_pieces + 1, 0]
    if n_pieces > 1:  # or a series' line would follow its own seasons
        own, means = series.numbers(rows.points), model.loss.mean(refits.scores(solved))
        t = (times - clock.last) / clock.span
        t -= ratio(np.bincount(own, weights * t), np.bincount(own, weights))[own]
        for y, mean, column in zip(rows.values.T, means[:, 0].T, course.T):
            # One Newton step, under a slight penalty, which no low rate can blow up.
            unit = unit_of_level((y + mean) / 2, model.fit.loss)
            rises = np.bincount(own, weights * t * (y - mean))
            column += t * (rises / (np.bincount(own, weights * t**2 * unit) + 0.3))[own]
    return course
