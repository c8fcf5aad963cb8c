"""The ratios between the features' widths, by descent from one start or two."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._smoothers.mean import Smoother
from .._utils.arrays import Array
from .._weights.kernel_records import GAUSSIAN
from .._weights.window import Window
from .line_search import line_search
from .local_linear import learn_linear
from .per_feature import learn_per_feature
from .spread import LocalScales
from .width_error import LooCriterion

_CLEAR_GAIN = 0.97
"""An error must fall to this share of another, or its gain may be noise."""


def learn_ratios(pilot: LooCriterion) -> LooCriterion:
    """Return the error of the Gaussian model at the widths that suit it best.

    The pilot's widths are the features' spreads, which are a good start on most tables.
    But descent finds a local minimum, so a second start is tried if its error is lower.
    """
    spread, rows = np.asarray(pilot.window.bandwidth), pilot.validation
    mean = _as_gaussian_mean(pilot)
    if mean.factor_range() is None:
        return mean
    local = LocalScales.of(mean.validation, spread)
    starts = []
    for guess in _guesses(mean, local):
        bounds = guess.factor_range()
        # Where the weights are flat the gradient is too, so start short of there.
        log = min(line_search(guess, *bounds), 0.7) if bounds else 0.0
        starts.append(guess.at(guess.window_at(log).bandwidth))

    # A row with a rare value has no neighbours until the window spans a step. And far
    # below a step the error is flat, so even a useless feature would stay narrow.
    steps = local.steps * pilot.free
    widths = np.maximum(starts[0].window.bandwidth, steps * local.rarity)
    start = starts[0].at(widths)
    best = mean.at(_descend_from(start, least_start=0.7 * steps).window.bandwidth)
    best = _with_rare_level(best, local.steps)

    other = min(starts, key=lambda error: error(0.0))
    if rows.classes and best(0.0) > 0.95:
        # Nothing was found. Until useless features are out, the log loss can prefer a
        # window so wide that it has no slope. So start below Scott's rule instead.
        scott = rows.n_draws ** (-1 / (np.isfinite(spread).sum() + 4))
        other = mean.at(mean.window_at(np.log(0.7 * scott)).bandwidth)
    elif other(0.0) >= _CLEAR_GAIN * best(0.0):
        return _for_degree(pilot, best, start)
    if (end := _descend_from(other))(0.0) < _CLEAR_GAIN * best(0.0):
        best, start = end, other
    return _for_degree(pilot, best, start)


def _with_rare_level(best: LooCriterion, steps: Array) -> LooCriterion:
    """Try a narrow width for the feature whose levels best explain the residuals.

    The few rows of a rare level are so far apart that no gradient leads to that width.
    """
    rows, widths = best.validation.fine, np.array(best.window.bandwidth)
    fit = Smoother(rows.keys, best.window, "mean", tolerance=best.tolerance)
    residuals = rows.targets - fit.predict(rows.queries)
    squares, explained = (residuals**2).sum(axis=1), np.zeros(len(widths))
    for j in np.flatnonzero(best.free & (widths > steps / 4) & (steps > 0)):
        cells, level = np.unique(rows.queries.points[:, j], return_inverse=True)
        if len(cells) <= np.sqrt(len(level)) or j in rows.metric.non_euclidean:
            # Products of two different rows of a level hold its effect and no noise.
            sums = np.array(
                [np.bincount(level, rows.shares * column) for column in residuals.T]
            )
            pairs = (sums**2).sum(axis=0) - np.bincount(level, rows.shares**2 * squares)
            explained[j] = np.sum(pairs / np.bincount(level, rows.shares))
    j = explained.argmax()
    if explained[j] <= 0:
        return best
    widths[j] = steps[j] / 8
    other = best.at(widths)
    if explained[j] > 0.1 * rows.shares @ squares:  # it has biased the other widths
        other = _descend_from(other)
    return min(best, other, key=lambda error: replace(error, validation=rows)(0.0))


def _as_gaussian_mean(pilot: LooCriterion) -> LooCriterion:
    """Return the error of the Gaussian local mean, whose gradient is known."""
    window = pilot.window
    metric, widths = window.metric.euclidean() or window.metric, window.bandwidth
    given = widths / window.kernel.width_factor(np.size(widths))
    mean = pilot.of_mean()
    return replace(
        mean,
        validation=replace(mean.validation, metric=metric).coarse,
        window=Window(metric, GAUSSIAN, np.where(pilot.free, widths, given)),
    ).approximate()


def _guesses(mean: LooCriterion, local: LocalScales) -> list[LooCriterion]:
    """Return the starts: the spreads, and others where the spreads may mislead."""
    spread = np.asarray(mean.window.bandwidth)
    used = np.isfinite(spread) & mean.free
    guesses = [mean]
    if mean.validation.classes:  # a few far rows can mislead the first
        guesses.insert(0, replace(mean, validation=mean.validation.uncapped()))
    if (local.scales < spread / 4)[used].any():  # a spread spans distant clusters
        rows = mean.validation.with_points(local.points)
        window = Window(rows.metric, GAUSSIAN, np.where(used, local.scales, spread))
        guesses.append(replace(mean, validation=rows, window=window))
    if spread[used].max() > 2 * spread[used].min():  # the features may share a unit
        guesses.append(mean.at(np.where(used, spread[used].max(), spread)))
    return guesses


def _descend_from(
    start: LooCriterion, least_start: Array | float = 0.0
) -> LooCriterion:
    """Return the error at the widths that descent reaches from ``start``."""
    rows, widths = start.validation.fine, np.asarray(start.window.bandwidth)
    learned = learn_per_feature(rows, widths, start.free, least_start, start.tolerance)
    return start.at(learned)


def _for_degree(
    pilot: LooCriterion, mean: LooCriterion, start: LooCriterion
) -> LooCriterion:
    """Continue from the mean's widths to a local line's, above degree 0."""
    line = replace(mean, degree=1)
    plain = pilot.window.parametric is None and np.all(pilot.free)
    if not (pilot.degree and pilot.alpha is None and plain):
        return mean
    # The local linear descent sums terms² columns, which is too slow beyond 40 terms.
    terms = line.terms
    if terms.size >= min(40, pilot.validation.n_draws) or terms.local_coordinates.wraps:
        return mean
    wider = line.choice_at(line_search(line, 0.3, 1.5))
    anchor = np.nan_to_num(start.window.bandwidth, posinf=0.0)
    widths, alpha = learn_linear(line.validation.fine, *wider, anchor)
    return replace(line.at(widths), alpha=alpha)
