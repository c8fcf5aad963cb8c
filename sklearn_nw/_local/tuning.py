"""What cross-cv chooses: the widths' common factor, and a classifier's sink.

A sink is a pseudo-count that shrinks the class probabilities toward the base rates.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from .._selection.line_search import line_search
from .._selection.losses import log_loss
from .._selection.search import Hyperparameters
from .._smoothers.classes import Sink, with_log_mass
from .._smoothers.mean import Smoother
from .._training.held_out import HeldOut
from .._utils.arrays import Array
from .._weights.keys import Queries
from .smoother import width_error
from .validation import CrossValidation

Scaled = Callable[[float], Hyperparameters]
"""Maps the logarithm of a factor to the choice with its learned widths times it."""

_WIDER = np.arange(9) ** 2 / 20
"""The log factors that are tried. Under the last, a window is as good as flat."""

_SINK_LOGS = np.r_[3:0:-1, 0:-3:-0.5, -3 * 1.33 ** np.arange(9)]
_LEAST_SHARES = (0, 0.003, 0.01, 0.03, 0.1, 0.3, 0.5, 0.8)
"""The sinks that are tried. Log weights are relative to the median window's."""


def factor_for_targets(cv: CrossValidation, scaled: Scaled) -> float:
    """Return the log factor on the widths: 0, unless wider is clearly better.

    The search saw winsorised targets, but a prediction averages the raw ones. What was
    clipped off a row is noise, which costs its square times the row's own weight in the
    window, as in Mallows' Cp.

    A wider window must lower the held-out error by two standard errors. After refits on
    halves, the best factor must also beat a flat window, by √(log d) of them. If it
    does not, and the fit could be noise, the widest factor within one standard error of
    the best is taken. If the fit cannot be noise, the refits are set aside.
    """
    training = cv.training
    clipped, excess = training.validation.keys, training.excess
    outliers = np.flatnonzero(excess.any(axis=1))
    if not (cv.refits or len(outliers)):
        return 0.0
    _, source, _, of_row = training.validation_keys
    first = np.unique(source, return_index=True)[1]
    keys = replace(training.keys, values=np.hstack([clipped.values, excess])[first])
    at_outliers = Queries(training.metric.as_queries(clipped.points[outliers]))
    n_targets = excess.shape[1]

    @cache
    def errors(log: float) -> tuple[HeldOut, Array]:
        """Return the held-out rows, and their squared errors with that cost added."""
        choice, cost = scaled(log), 0.0
        rows = cv.held_out(choice, keys, lambda s, q: s.predict(q))
        residuals = clipped.values[of_row[rows.rows]] - rows.estimates[:, :n_targets]
        if len(outliers):
            smoothed = cv.smoother(choice, keys).predict(at_outliers)
            costs = (smoothed[:, n_targets:] * excess[outliers]).sum(axis=1)
            cost = clipped.weights[outliers] @ costs / len(clipped)
        return rows, (residuals**2).sum(axis=1) + cost

    def beats(log: float, other: float, margin: float) -> bool:
        """Whether ``log`` beats ``other`` by ``margin`` standard errors."""
        rows, gains = errors(log)[0], errors(other)[1] - errors(log)[1]
        return rows.mean(gains) > margin * rows.standard_error(gains)

    best = 0.0
    for log in _WIDER:
        if beats(log, best, 0):
            best = log
        elif beats(best, log, 2):
            break
    # Among many features, one can look useful in both halves by chance.
    margin = np.sqrt(np.log(training.n_features))
    if cv.refits and not beats(best, _WIDER[-1], margin):
        if not _could_be_noise(cv, scaled(0.0)):
            return factor_for_targets(cv._replace(refits={}), scaled)
        return max(log for log in _WIDER if not beats(best, log, 1))
    return best if beats(best, 0.0, 2) else 0.0


def _could_be_noise(cv: CrossValidation, choice: Hyperparameters) -> bool:
    """Whether tuning on pure noise could have given the search its error.

    If not, the halves were merely too small to find what all the rows show. On n rows,
    k ratios take 2 k / n off the log error by Akaike's rule, and seldom over 4.5 k / n.
    """
    training, widths = (
        cv.training,
        choice.of_features(cv.used).bandwidth,
    )
    error = width_error(training, choice.alpha, widths)(0.0)
    assert choice.importances is not None
    n_ratios = 1 / np.sum(choice.importances**2)  # the effective number of features
    return error > np.exp(-4.5 * n_ratios / training.validation.n_draws)


def factor_for_classes(cv: CrossValidation, scaled: Scaled) -> float:
    """Return the log factor with the least log loss, each under its own best sink."""

    def error(log: float) -> float:
        return _best_sink(cv, scaled(log))[1]

    return line_search(error, 0.0, 0.0, 0.15, gain=1e-3)


def sink_for(cv: CrossValidation, choice: Hyperparameters) -> Sink:
    """Return the sink with the least held-out log loss."""
    sink, training = _best_sink(cv, choice)[0], cv.training
    queries = training.left_out(training.validation.fine.held_out)
    smoother = cv.smoother(choice, training.keys)
    median = _finite_median(with_log_mass(smoother, queries)[1])
    return sink._replace(log_weight=sink.log_weight + median)


def _finite_median(log_mass: Array) -> float:
    filled = log_mass[np.isfinite(log_mass)]
    return float(np.median(filled)) if len(filled) else 0.0


def _best_sink(cv: CrossValidation, choice: Hyperparameters) -> tuple[Sink, float]:
    """Return the best sink, relative to the median window, and its log loss."""
    training = cv.training
    keys, n_draws = training.keys, training.validation.n_draws

    def shares_and_mass(smoother: Smoother, queries: Queries) -> Array:
        shares, log_mass = with_log_mass(smoother, queries)
        return np.hstack([shares, log_mass - _finite_median(log_mass)])

    rows = cv.held_out(choice, keys, shares_and_mass)
    indicators = training.values[rows.rows]
    rates = np.average(keys.values, axis=0, weights=keys.weights)
    n_classes = np.count_nonzero(rates)
    even_share = n_classes / (2 * n_draws + n_classes)
    logs, least = np.reshape(np.meshgrid(_SINK_LOGS, _LEAST_SHARES), (2, -1))
    # Add one row whose class has no share of a median window. A few rows that are all
    # classified rightly must not rule that case out.
    rate = indicators @ rates
    shares = np.r_[np.vecdot(rows.estimates[:, :-1], indicators), 0][:, None]
    log_mass, rate = np.r_[rows.estimates[:, -1:], [[0]]], np.r_[rate, rate.mean()]
    weights = np.r_[rows.weights / rows.weights.sum(), 1 / n_draws]
    sinks = Sink(logs, least, even_share)
    mixed = sinks.mix(shares, log_mass, rate[:, None], 1 / n_classes)
    best = (errors := weights @ log_loss(mixed)).argmin()
    return Sink(float(logs[best]), float(least[best]), even_share), errors[best]
