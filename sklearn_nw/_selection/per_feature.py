"""One bandwidth per feature, by descent on the Gaussian leave-one-out error."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._engines.brute import Block
from .._metrics.expansion import Expansion
from .._utils.arrays import Array, ratio
from .._utils.threads import Workers
from .descent import descend, error_and_gradient
from .validation_set import ValidationSet

_PENALTY = 4.0
"""The strength of the penalty on unequal relevance, in rows' worth of evidence. Less
lets small tables overfit their widths; more keeps useless features in the distance. It
was chosen on the benchmark's small tables."""


_FEW_ROWS = 10.0
"""The rows that a value needs before they can stand without the others."""


def equal_relevance_penalty(relevance: Array, n_rows: float) -> tuple[float, Array]:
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
        self.keys, self.queries = validation.keys.points, validation.queries.points
        self.expansion = expansion = Expansion(
            validation.metric, self.keys, widths, 1e60
        )
        z, self.squares = expansion.key_lines(self.keys)
        query_z, self.observed = expansion.query_lines(self.queries)
        self.right = np.hstack([z, expansion.indicators(self.keys, as_keys=True)])
        levels = (
            expansion.indicators(self.queries, as_keys=False)
            * expansion.precisions[expansion.sources]
        )
        self.left = np.hstack([2 * query_z, levels])
        self.sources = np.append(np.flatnonzero(expansion.on_line), expansion.sources)

    def __call__(self, block: Block, slopes: Array) -> Array:
        # The queries' own squares drop out, since each row of slopes sums to zero.
        expansion, observed = self.expansion, self.observed[block.rows]
        crossed = (self.left[block.rows] * (slopes @ self.right)).sum(axis=0)
        total = np.zeros(len(expansion.widths))
        np.subtract.at(total, self.sources, crossed)
        if observed.all():
            total[expansion.on_line] += slopes.sum(axis=0) @ self.squares
        else:
            total[expansion.on_line] += (observed * (slopes @ self.squares)).sum(axis=0)
        for j, feature in expansion.rest.items():
            squares = feature.sum_squares(
                slopes, self.queries[block.rows, j], self.keys[:, j]
            )
            total[j] = squares * expansion.precisions[j]
        return total


def _steps(validation: ValidationSet) -> tuple[Array, Array]:
    """Return each feature's usual step between values, and its rows off the mode."""
    steps, unusual = np.zeros((2, validation.keys.points.shape[1]))
    draws = validation.exclusion.draws
    for j, column in enumerate(validation.keys.points.T):
        seen = ~np.isnan(column)
        values, place = np.unique(column[seen], return_inverse=True)
        if len(values) > 1:
            counts = np.bincount(place, draws[seen])
            steps[j] = np.median(np.diff(values))
            unusual[j] = counts.sum() - counts.max()
    for j, feature in validation.metric.non_euclidean.items():
        steps[j] = min(steps[j], feature.largest)
    return steps, unusual


def widened_for_rare_values(validation: ValidationSet, widths: Array) -> Array:
    """Start a rare flag wide, although its spread is tiny.

    A narrow width answers a flagged query from the few flagged rows alone, and those
    are too few for the leave-one-out error to show the harm.
    """
    steps, unusual = _steps(validation)
    return np.maximum(
        widths, steps * np.minimum(ratio(np.array(_FEW_ROWS), unusual), 1.0)
    )


def learn_per_feature(
    validation: ValidationSet, start: Array, workers: Workers, free: Any = True
) -> Array:
    """Improve on bandwidths that share one factor; only finite, free ones move."""
    chain_rule, used = BandwidthChainRule(validation, start), np.isfinite(start) & free

    def objective(logs: Array) -> tuple[float, Array]:
        error, gradient = error_and_gradient(
            validation, start * np.exp(logs), chain_rule, workers
        )
        workers.say(f"bandwidth per feature: leave-one-out error {error:.5f}")
        gradient *= free * np.exp(-2 * logs) / (error + validation.floor)
        cost, by_penalty = equal_relevance_penalty(
            used / np.exp(logs), validation.n_draws
        )
        return np.log(error + validation.floor) + cost, gradient + by_penalty

    # Far below a discrete feature's step the error is flat, so that the feature would
    # stay narrow even if it is useless.
    first = np.log(np.maximum(0.7 * _steps(validation)[0] / start, 1.0))
    logs, _ = descend(objective, first * free, 40, 3e-4, reach=10.0)
    return start * np.exp(logs)
