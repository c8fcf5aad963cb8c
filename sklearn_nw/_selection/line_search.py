"""Minimising along one common factor on the bandwidths, despite local minima."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize_scalar

from .._utils.arrays import Array

GRID_STEP = 0.6
"""The spacing of a grid, in log width. A smooth error has no dip that is narrower."""

LogError = Callable[[float], float]
"""The leave-one-out error as a function of the factor's logarithm."""


def best_of(logs: Array, errors: Array) -> int:
    """Return the position of the least error; of near ties, the widest."""
    tied = errors <= errors.min() * (1 + 1e-9) + 1e-12
    return int(np.where(tied, logs, -np.inf).argmax())


def grid_search(error: LogError, low: float, high: float, step: float) -> float:
    """Return the best log factor on a grid."""
    logs = np.arange(high, low - step, -step)
    return float(logs[best_of(logs, np.array([error(log) for log in logs]))])


def step_downhill(
    error: LogError, log: float, step: float, gain: float = 1e-6
) -> float:
    """Step downhill for as long as the error falls by the share ``gain``."""
    for direction in (step, -step):
        for _ in range(10):
            if error(log + direction) >= error(log) * (1 - gain) - 1e-12:
                break
            log += direction
    return log


def refine_minimum(
    error: LogError, log: float, step: float, precision: float = 0.0
) -> float:
    """Step downhill, then close in on the minimum of a smooth error."""
    log = step_downhill(error, log, step)
    left, middle, right = error(log - step), error(log), error(log + step)
    if min(left, right) <= middle + 1e-12:  # a plateau
        return log
    # The vertex of the parabola through the three points.
    guess = log + step * (left - right) / (2 * (left - 2 * middle + right))
    if precision:
        bounds, options = (log - step, log + step), {"xatol": precision}
        guess = minimize_scalar(
            error, bounds=bounds, method="bounded", options=options
        ).x
    return float(guess) if error(guess) < middle else log


def rescale_to_full_data(
    error: LogError, low: float, log_growth: float, n_features: int
) -> float:
    """Guess the log factor for ``exp(log_growth)`` times more rows than it was set on.

    The best width shrinks as n^(-1/(d+4)), so start from the subset's width times that
    factor. But more rows can show detail that the few did not. So keep dividing the
    width by 3 until the error is 5% up, and believe an error that is 2% lower: smaller
    changes are within the noise of the held-out sample.
    """
    best = log = -log_growth / (n_features + 4)
    while log > low - log_growth / n_features and error(log) < 1.05 * error(best):
        log -= 1.1
        if error(log) < 0.98 * error(best):
            best = log
    return best


def zoom_grid_search(error: LogError, low: float, high: float, budget: int) -> float:
    """Minimise a jagged error in about ``budget`` trials, zooming in on the best."""
    logs = np.linspace(high, low, max(budget // 2, int((high - low) / 0.5) + 2))
    step = logs[0] - logs[1]
    errors = np.array([error(log) for log in logs])
    for _ in range(3):
        leaders = logs[
            np.argsort(errors.round(10), kind="stable")[: max(budget // 24, 1)]
        ]
        step /= 3
        fresh = np.setdiff1d(np.add.outer(leaders, [-step, step]), logs)
        logs = np.append(logs, fresh)
        errors = np.append(errors, [error(log) for log in fresh])
    return float(logs[best_of(logs, errors)])
