"""One common factor on the bandwidths, by a scan: the error has local minima."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize_scalar

from .._ground.arrays import Array, thinned
from .._ground.window import Window
from .problem import Problem

LogError = Callable[[float], float]
"""The leave-one-out error as a function of the factor's logarithm."""


def factor_range(problem: Problem, window: Window) -> tuple[float, float] | None:
    """Return log factors at which windows hold the nearest key and all the keys.

    None means that no factor can matter.
    """
    queries = problem.queries.take(thinned(len(problem.queries), 48))
    u = window.distances(queries, problem.keys, slice(0, len(problem.keys)))
    if not window.geometry.is_distance:
        u = np.sqrt(u - u.min(axis=1, keepdims=True, initial=1e300))
    u[(u <= 0) | np.isinf(u)] = np.nan
    u = u[~np.isnan(u).all(axis=1)]
    if not len(u):
        return None
    near = np.quantile(np.nanmin(u, axis=1), 0.2)
    far = np.median(np.nanquantile(u, 0.95, axis=1, method="lower"))
    # The odd constants keep the grid off the distances themselves, where a compact
    # kernel would tip on a rounding error.
    if window.kernel.compact:
        return float(np.log(0.713 * near)), float(np.log(4.31 * far))
    width = min(window.kernel.width_factor(1), 1.0)
    return float(np.log(0.107 * near * width)), float(np.log(4.31 * far))


def best_of(logs: Array, errors: Array) -> int:
    """Return the position of the least error; of near ties, the widest."""
    tied = errors <= errors.min() * (1 + 1e-9) + 1e-12
    return int(np.where(tied, logs, -np.inf).argmax())


def scan(error: LogError, low: float, high: float, step: float) -> float:
    """Return the best log factor on a grid."""
    logs = np.arange(high, low - step, -step)
    return float(logs[best_of(logs, np.array([error(log) for log in logs]))])


def walk(error: LogError, log: float, step: float, gain: float = 1e-6) -> float:
    """Step downhill for as long as the error falls by the share ``gain``."""
    for direction in (step, -step):
        for _ in range(10):
            if error(log + direction) >= error(log) * (1 - gain) - 1e-12:
                break
            log += direction
    return log


def polish(error: LogError, log: float, step: float, precision: float) -> float:
    """Walk downhill, then close in on the minimum of a smooth error."""
    log = walk(error, log, step)
    left, middle, right = error(log - step), error(log), error(log + step)
    if min(left, right) <= middle + 1e-12:  # a plateau
        return log
    guess = log + step * (left - right) / (2 * (left - 2 * middle + right))
    if precision < step / 8:
        bounds, options = (log - step, log + step), {"xatol": precision}
        guess = minimize_scalar(
            error, bounds=bounds, method="bounded", options=options
        ).x
    return float(guess) if error(guess) < middle else log


def narrow(error: LogError, low: float, log_growth: float, n_features: int) -> float:
    """Guess the log factor for ``exp(log_growth)`` times more rows than it was set on.

    Theory gives the guess. But more rows can show detail that the few did not, so
    it narrows on until noise takes over, and believes a clearly lower error.
    """
    best = log = -log_growth / (n_features + 4)
    while log > low - log_growth / n_features and error(log) < 1.05 * error(best):
        log -= 1.1
        if error(log) < 0.98 * error(best):
            best = log
    return best


def comb(error: LogError, low: float, high: float, budget: int) -> float:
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
