"""One bandwidth per feature, by descent on the Gaussian leave-one-out error."""

from __future__ import annotations

import numpy as np

from .._engines.brute import Block
from .._ground.arrays import Array
from .._ground.threads import Workers
from .descent import ERROR_FLOOR, descend, error_and_gradient
from .problem import Problem

PULL = 4.0
"""How hard each log bandwidth is drawn to their mean, over the number of rows."""


def learn_ratios(problem: Problem, start: Array, workers: Workers) -> Array:
    """Improve on bandwidths that share one factor; infinite ones stay so."""
    used = np.isfinite(start)
    points = problem.keys.points
    scaled = (points - np.median(points, axis=0))[:, used] / start[used]
    squared, probes = scaled**2, scaled[problem.probes]
    pull = PULL / len(probes)

    def chain(block: Block, slopes: Array) -> Array:
        crossed = (probes[block.rows] * (slopes @ scaled)).sum(axis=0)
        return slopes.sum(axis=0) @ squared - 2 * crossed

    def widths(logs: Array) -> Array:
        bandwidth = start.copy()
        bandwidth[used] *= np.exp(logs)
        return bandwidth

    def objective(logs: Array) -> tuple[float, Array]:
        error, gradient = error_and_gradient(problem, widths(logs), chain, workers)
        workers.say(f"bandwidth per feature: leave-one-out error {error:.5f}")
        gradient *= np.exp(-2 * logs) / (error + ERROR_FLOOR)
        apart = logs - logs.mean()
        value = np.log(error + ERROR_FLOOR) + pull * apart @ apart
        return value, gradient + 2 * pull * apart

    logs, _ = descend(objective, np.zeros(used.sum()), 40, 3e-4, reach=10.0)
    return widths(logs)
