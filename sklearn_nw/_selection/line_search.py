"""Minimising an error along the logarithm of one factor, despite local minima."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.optimize import minimize_scalar

from .._utils.arrays import NEGLIGIBLE, TIE

GRID_STEP = 0.6
"""The spacing of a grid, in log width. A smooth error has no dip that is narrower."""

_MOST_EXTRA_STEPS = 10
"""The most steps that a grid of one point grows to each side."""


def line_search(
    error: Callable[[float], float],
    low: float,
    high: float,
    step: float = GRID_STEP,
    *,
    precision: float | None = None,
    gain: float = NEGLIGIBLE,
    most_rise: float = np.inf,
) -> float:
    """Return the log factor with the least error: from a grid, then by Brent's method.

    The grid runs from ``high`` down to ``low``, or until the error is ``most_rise``
    times the least. A point replaces the best one only if its error is lower by the
    share ``gain``, so of near ties the highest wins. A grid of one point grows to
    either side for as long as the error falls.

    With a ``precision``, the minimum is then sought between the best point's
    neighbours. If that is a sixth of the step or more, one parabolic interpolation
    replaces Brent's method.
    """
    error, best = cache(error), 0

    def at(index: int) -> float:
        return float(high - index * step)

    def improves(index: int) -> bool:
        return error(at(index)) < error(at(best)) * (1 - gain) - TIE

    for index in range(1, int(np.ceil((high - low) / step)) + 1):
        if improves(index):
            best = index
        elif error(at(index)) > most_rise * error(at(best)):
            break
    for direction in (-1, 1) if low == high else ():
        for _ in range(_MOST_EXTRA_STEPS):
            if not improves(best + direction):
                break
            best += direction
    if precision is None:
        return at(best)

    left, middle, right = (error(at(best + offset)) for offset in (1, 0, -1))
    if min(left, right) <= middle + TIE:  # a plateau
        return at(best)
    log = at(best) + step * (left - right) / (2 * (left - 2 * middle + right))
    if precision < step / 6:
        bounds, options = (at(best + 1), at(best - 1)), {"xatol": precision}
        log = minimize_scalar(error, bounds=bounds, options=options).x
    return float(log) if error(log) < middle else at(best)


def refined(error: Callable[[float], float], start: float) -> float:
    """Return the minimum next to a point of the grid, to a tenth in the log factor."""
    return line_search(error, start, start, GRID_STEP / 2, precision=0.1)
