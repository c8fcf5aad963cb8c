"""One bandwidth per feature, by descent on the Gaussian leave-one-out error."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._metrics.expansion import Expansion
from .._utils.arrays import Array, Index
from .descent import descend, error_and_gradient
from .validation_set import ValidationSet

_PENALTY = 4.0
"""The strength of the penalty on unequal relevance, as a number of rows. Less lets
small tables overfit their widths, and more keeps useless features in the distance."""


def equal_relevance_penalty(relevance: Array, n_rows: float) -> tuple[float, Array]:
    """Return (4 / n) Σ (r_j - mean r)², and its gradient by the log bandwidths.

    Here r is the logarithm of ``relevance``: each feature's reference scale, divided by
    its bandwidth. A feature with a relevance of 0 is left out.
    """
    used = relevance > 0
    deviations = np.zeros(len(relevance))
    deviations[used] = np.log(relevance[used]).mean() - np.log(relevance[used])
    strength = _PENALTY / n_rows
    return strength * float(deviations @ deviations), 2 * strength * deviations


class BandwidthChainRule:
    """Turns derivatives by log weights into derivatives by log bandwidths.

    Under the Gaussian, d log K / d log h_j = z_j², where z = (q - x) / h. Expanding
    the square makes its sum against a (queries, keys) block one matrix product. The
    result is for the given widths; at others, scale it by (widths / h)².
    """

    def __init__(self, validation: ValidationSet, widths: Array) -> None:
        self.keys, self.queries = validation.keys.points, validation.queries.points
        self.expansion = expansion = Expansion(validation.metric, self.keys, widths)
        z, squares = expansion.key_coordinates(self.keys)
        query_z, self.observed = expansion.query_coordinates(self.queries)
        indicators = expansion.indicators(self.keys, as_keys=True)
        self.right = np.hstack([squares, z, indicators])
        self.rounded = self.right.astype(np.float32)
        levels = expansion.indicators(self.queries, as_keys=False)
        levels *= expansion.precisions[expansion.sources]
        self.left = np.hstack([2 * query_z, levels])
        self.sources = np.append(np.flatnonzero(expansion.on_line), expansion.sources)

    def __call__(self, rows: Index, slopes: Any) -> Array:
        # The queries' own squares drop out, since each row of slopes sums to zero.
        expansion, observed = self.expansion, self.observed[rows]
        sums = slopes @ (self.rounded if slopes.dtype == np.float32 else self.right)
        squares, crossed = np.hsplit(sums, [observed.shape[1]])
        total = np.zeros(len(expansion.widths))
        total[expansion.on_line] = (observed * squares).sum(axis=0, dtype=float)
        np.subtract.at(total, self.sources, (self.left[rows] * crossed).sum(axis=0))
        for j, feature in expansion.pairwise.items():
            pairs = feature.squared_differences(self.queries[rows, j], self.keys[:, j])
            total[j] = np.vdot(slopes, pairs) * expansion.precisions[j]
        return total


def learn_per_feature(
    validation: ValidationSet,
    start: Array,
    free: Any,
    least_start: Array | float,
    tolerance: float,
) -> Array:
    """Return the widths h after L-BFGS on those that are finite and ``free``.

        minimise  log(leave-one-out error + floor) + equal_relevance_penalty(start / h)

    The descent begins at ``start``, raised to ``least_start``.
    """
    chain_rule, used = BandwidthChainRule(validation, start), np.isfinite(start) & free

    def objective(logs: Array) -> tuple[float, Array]:
        error, gradient = error_and_gradient(
            validation, start * np.exp(logs), chain_rule, tolerance
        )
        gradient *= free * np.exp(-2 * logs) / (error + validation.floor)
        cost, by_penalty = equal_relevance_penalty(
            used / np.exp(logs), validation.n_draws
        )
        return np.log(error + validation.floor) + cost, gradient + by_penalty

    first = np.log(np.maximum(least_start / start, 1.0))
    logs = descend(objective, first, 40, 3e-4, reach=10.0)
    return start * np.exp(logs)
