"""One bandwidth per feature, by descent on the Gaussian leave-one-out error."""

from __future__ import annotations

import numpy as np

from .._engines.brute import Block
from .._ground.arrays import Array
from .._ground.geometry import Minkowski
from .._ground.threads import Workers
from .descent import descend, error_and_gradient
from .problem import Problem

_PULL = 4.0


def pull_together(relevance: Array, n_rows: int) -> tuple[float, Array]:
    """Return a light penalty on unequal bandwidths, and its slope by their logarithms.

    ``relevance`` is spread over bandwidth. The penalty fades as rows are added.
    """
    used = relevance > 0
    apart = np.zeros(len(relevance))
    apart[used] = np.log(relevance[used]).mean() - np.log(relevance[used])
    return _PULL / n_rows * float(apart @ apart), 2 * _PULL / n_rows * apart


class FeatureChain:
    """Turns derivatives by log weights into derivatives by log bandwidths.

    It sums them against each feature's squared differences in the given widths.
    """

    def __init__(self, problem: Problem, widths: Array) -> None:
        geometry, self.points = problem.geometry, problem.keys.points
        assert isinstance(geometry, Minkowski)
        filled = geometry.filled(self.points)
        self.scaled = (filled - np.median(filled, axis=0)) / widths
        self.squared = self.scaled**2 + geometry.gap_variances(self.points, widths)
        self.probes, self.queries = self.scaled[problem.probes], problem.queries
        self.special, self.widths = geometry.special, widths

    def __call__(self, block: Block, slopes: Array) -> Array:
        # The queries' own squares drop out, since each row of slopes sums to zero.
        crossed = (self.probes[block.rows] * (slopes @ self.scaled)).sum(axis=0)
        total = slopes.sum(axis=0) @ self.squared - 2 * crossed
        for j, feature in self.special.items():
            squares = feature.squared_differences(
                self.queries.points[block.rows, j], self.points[:, j]
            )
            total[j] = np.vdot(slopes, squares) / self.widths[j] ** 2
        return total


def _steps(problem: Problem) -> Array:
    """Return the usual difference between neighbouring values of each feature."""
    steps = np.zeros(problem.keys.points.shape[1])
    for j, column in enumerate(problem.keys.points.T):
        values = np.unique(column[~np.isnan(column)])
        steps[j] = np.median(np.diff(values)) if len(values) > 1 else 0.0
    assert isinstance(problem.geometry, Minkowski)
    for j, feature in problem.geometry.special.items():
        steps[j] = min(steps[j], feature.largest)
    return steps


def learn_ratios(problem: Problem, start: Array, workers: Workers) -> Array:
    """Improve on bandwidths that share one factor; infinite ones stay so."""
    chain, used = FeatureChain(problem, start), np.isfinite(start)

    def objective(logs: Array) -> tuple[float, Array]:
        error, gradient = error_and_gradient(
            problem, start * np.exp(logs), chain, workers
        )
        workers.say(f"bandwidth per feature: leave-one-out error {error:.5f}")
        gradient *= np.exp(-2 * logs) / (error + problem.floor)
        cost, by_pull = pull_together(used / np.exp(logs), len(problem.queries))
        return np.log(error + problem.floor) + cost, gradient + by_pull

    # Far below a discrete feature's step the error is flat, so that the feature would
    # stay narrow even if it is useless.
    first = np.log(np.maximum(0.7 * _steps(problem) / start, 1.0))
    logs, _ = descend(objective, first, 40, 3e-4, reach=10.0)
    return start * np.exp(logs)
