"""One bandwidth per feature, by descent on the Gaussian leave-one-out error."""

from __future__ import annotations

import numpy as np

from .._engines.brute import Block
from .._utils.arrays import Array
from .._utils.threads import Workers
from .descent import descend, error_and_gradient
from .validation_set import ValidationSet

_PENALTY = 4.0
"""The strength of the penalty on unequal relevance, in rows' worth of evidence. Less
lets small tables overfit their widths; more keeps useless features in the distance. It
was chosen on the benchmark's small tables."""


def equal_relevance_penalty(relevance: Array, n_rows: int) -> tuple[float, Array]:
    """Return a light penalty on unequal bandwidths, and its slope by their logarithms.

    ``relevance`` is spread over bandwidth. The penalty fades as rows are added.
    """
    used = relevance > 0
    apart = np.zeros(len(relevance))
    apart[used] = np.log(relevance[used]).mean() - np.log(relevance[used])
    return _PENALTY / n_rows * float(apart @ apart), 2 * _PENALTY / n_rows * apart


class BandwidthChainRule:
    """Turns derivatives by log weights into derivatives by log bandwidths.

    Under the Gaussian, d log K / d log h_j = z_j², where z = (q - x) / h. Expanding
    the square makes its sum against a (queries, keys) block two matrix products. The
    result is for the given widths; at others, scale it by (widths / h)².
    """

    def __init__(self, validation: ValidationSet, widths: Array) -> None:
        metric, self.points = validation.metric, validation.keys.points
        filled = metric.filled(self.points)
        self.scaled = (filled - np.median(filled, axis=0)) / widths
        self.squared = self.scaled**2 + metric.gap_variances(self.points, widths)
        self.query_z, self.queries = (
            self.scaled[validation.held_out],
            validation.queries,
        )
        self.non_euclidean, self.widths = metric.non_euclidean, widths

    def __call__(self, block: Block, slopes: Array) -> Array:
        # The queries' own squares drop out, since each row of slopes sums to zero.
        crossed = (self.query_z[block.rows] * (slopes @ self.scaled)).sum(axis=0)
        total = slopes.sum(axis=0) @ self.squared - 2 * crossed
        for j, feature in self.non_euclidean.items():
            squares = feature.squared_differences(
                self.queries.points[block.rows, j], self.points[:, j]
            )
            total[j] = np.vdot(slopes, squares) / self.widths[j] ** 2
        return total


def _steps(validation: ValidationSet) -> Array:
    """Return the usual difference between neighbouring values of each feature."""
    steps = np.zeros(validation.keys.points.shape[1])
    for j, column in enumerate(validation.keys.points.T):
        values = np.unique(column[~np.isnan(column)])
        steps[j] = np.median(np.diff(values)) if len(values) > 1 else 0.0
    for j, feature in validation.metric.non_euclidean.items():
        steps[j] = min(steps[j], feature.largest)
    return steps


def learn_per_feature(
    validation: ValidationSet, start: Array, workers: Workers
) -> Array:
    """Improve on bandwidths that share one factor; infinite ones stay so."""
    chain_rule, used = BandwidthChainRule(validation, start), np.isfinite(start)

    def objective(logs: Array) -> tuple[float, Array]:
        error, gradient = error_and_gradient(
            validation, start * np.exp(logs), chain_rule, workers
        )
        workers.say(f"bandwidth per feature: leave-one-out error {error:.5f}")
        gradient *= np.exp(-2 * logs) / (error + validation.floor)
        cost, by_penalty = equal_relevance_penalty(
            used / np.exp(logs), len(validation.queries)
        )
        return np.log(error + validation.floor) + cost, gradient + by_penalty

    # Far below a discrete feature's step the error is flat, so that the feature would
    # stay narrow even if it is useless.
    first = np.log(np.maximum(0.7 * _steps(validation) / start, 1.0))
    logs, _ = descend(objective, first, 40, 3e-4, reach=10.0)
    return start * np.exp(logs)
