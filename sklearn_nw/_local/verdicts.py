"""What a jury settles: the common factor on learned widths, and a classifier's sink."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np

from .._selection.line_search import line_search
from .._selection.losses import log_loss
from .._selection.search import Hyperparameters
from .._smoothers.classes import Sink, with_log_mass
from .._utils.arrays import Array
from .._utils.threads import Workers
from .._weights.keys import Queries
from .jury import Jury

Scaled = Callable[[float], Hyperparameters]
"""Maps the logarithm of a factor to the choice with its learned widths times it."""

_STEP = 0.15
_WIDER = (0.0, 0.15, 0.3, 0.5, 0.7, 1.0, 1.4, 2.0, 3.0)
"""Logarithms of factors. Under the last, a window is as good as flat."""

_LUCK = 4.5
"""The most that k ratios take off the log error of n rows of noise, in units of k / n.
Akaike's rule puts the mean at 2."""

_SINK_LOGS = (3, 2, 1, 0, -0.5, -1, -1.5, -2, -2.5, -3, -4, -5, -6, -8, -10, -15, -30)
_LEAST_SHARES = (0, 0.003, 0.01, 0.03, 0.1, 0.3, 0.5, 0.8)
"""The sinks that are tried. Their log weights are beside that of the usual window."""


def factor_for_targets(jury: Jury, scaled: Scaled, workers: Workers) -> float:
    """Return the log factor. It stays 0 unless the jury clearly objects.

    The search saw no wild targets, but a prediction averages them. So the window must
    also be wide enough to dilute what was clipped off them.
    """
    training = jury.training
    rows, excess = training.validation, training.excess
    wild = np.flatnonzero(excess.any(axis=1))
    values = np.hstack([rows.keys.values, excess])

    @cache
    def errors(log: float) -> tuple[Array, float]:
        """Return each juror's error on the clipped targets, and the whole error."""
        trials = list(jury.trials(scaled(log), values))
        estimates = np.vstack([fit.predict(part, workers) for fit, part in trials])
        squares = (estimates - values[jury.keys]) ** 2
        total = jury.shares @ (
            squares.sum(axis=1) - (excess[jury.keys] ** 2).sum(axis=1)
        )
        if len(wild):
            # No juror need be near a wild row, so count a query on each as well.
            at_wild = Queries(rows.metric.as_queries(rows.keys.points[wild]))
            harm = np.hsplit(trials[0][0].predict(at_wild, workers), 2)[1] ** 2
            total += rows.keys.weights[wild] @ harm.sum(axis=1) / len(rows.keys)
        return np.hsplit(squares, 2)[0].sum(axis=1), total

    def beats(log: float, other: float, margin: float = 1.0) -> bool:
        (each, total), (each_other, total_other) = errors(log), errors(other)
        return total < total_other - margin * jury.luck(each - each_other)

    if not (jury.is_fresh or len(wild)):
        return 0.0
    best = 0.0
    for log in _WIDER:
        if errors(log)[1] < errors(best)[1]:
            best = log
        elif jury.shares @ errors(log)[0] > errors(best)[1]:
            break  # the window now loses more on the bulk than it could gain
    # Among many features, luck can make one look useful in both halves.
    margin = np.sqrt(np.log(training.n_features))
    if jury.is_fresh and not beats(best, _WIDER[-1], margin):
        if not _could_be_luck(jury, scaled(0.0), workers):
            return factor_for_targets(jury.at_own_widths, scaled, workers)
        return max(log for log in _WIDER if not beats(best, log))
    return best if beats(best, 0.0, margin=2.0) else 0.0


def _could_be_luck(jury: Jury, choice: Hyperparameters, workers: Workers) -> bool:
    """Whether noise could have given the search its error.

    If not, the halves were merely too small to find what all the rows show.
    """
    rows = jury.training.validation
    ((fit, part),) = jury.at_own_widths.trials(choice, rows.keys.values)
    error, of_mean = (
        jury.shares @ ((rows.keys.values[jury.keys] - estimates) ** 2).sum(axis=1)
        for estimates in (fit.predict(part, workers), 0.0)
    )
    assert choice.importances is not None
    n_ratios = 1 / np.sum(choice.importances**2)  # those that matter
    return bool(error > of_mean * np.exp(-_LUCK * n_ratios / rows.n_draws))


def factor_for_classes(jury: Jury, scaled: Scaled, workers: Workers) -> float:
    """Return the log factor with the least log loss, each under its own best sink."""

    def error(log: float) -> float:
        return _best_sink(jury, scaled(log), workers)[1]

    return line_search(error, 0.0, 0.0, _STEP, gain=1e-3)


def sink_for(jury: Jury, choice: Hyperparameters, workers: Workers) -> Sink:
    sink, _ = _best_sink(jury, choice, workers)
    ((fit, part),) = jury.at_own_widths.trials(choice, jury.training.tame_keys.values)
    usual = _usual(with_log_mass(fit, part, workers)[1])
    return sink._replace(log_weight=sink.log_weight + usual)


def _usual(log_mass: Array) -> float:
    filled = log_mass[np.isfinite(log_mass)]
    return float(np.median(filled)) if len(filled) else 0.0


def _best_sink(
    jury: Jury, choice: Hyperparameters, workers: Workers
) -> tuple[Sink, float]:
    """Return it with its log loss. Its weight is beside that of the usual window."""
    keys, n_draws = jury.training.tame_keys, jury.training.validation.n_draws
    found = [
        with_log_mass(*trial, workers) for trial in jury.trials(choice, keys.values)
    ]
    log_mass = np.vstack([logs - _usual(logs) for _, logs in found])
    happened = keys.values[jury.keys]
    rates = keys.weights @ keys.values / keys.weights.sum()
    shares = (np.vstack([shares for shares, _ in found]) * happened).sum(axis=1)
    n_classes = np.count_nonzero(rates)
    even_share = n_classes / 2 / (n_draws + n_classes / 2)
    logs, least = np.reshape(np.meshgrid(_SINK_LOGS, _LEAST_SHARES), (2, -1))
    sinks = Sink(logs, least, even_share)

    def losses(share: Array, log_mass: Array, rate: Array) -> Array:
        return log_loss(
            sinks.mix(share[:, None], log_mass, rate[:, None], 1 / n_classes)
        )

    # One more juror's class has no share of a usual window. A few rows that are all
    # right must not rule that out.
    rate, nothing = happened @ rates, np.zeros(1)
    surprise = losses(nothing, nothing, rate.mean(keepdims=True))[0] / n_draws
    errors = jury.shares @ losses(shares, log_mass, rate) + surprise
    best = errors.argmin()
    return Sink(float(logs[best]), float(least[best]), even_share), errors[best]
