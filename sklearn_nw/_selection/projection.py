"""A linear map of queries and keys, by descent on the Gaussian leave-one-out error.

This is metric learning for kernel regression (Weinberger and Tesauro, 2007).
"""

from __future__ import annotations

import numpy as np

from .._softmax.scores import ScoreGradient
from .._utils.arrays import SUBSET, Array, Index
from .._utils.threads import serial_blas
from .descent import descend, error_and_gradient
from .validation_set import ValidationSet

_FREE_MOVE = 0.01
"""The mean squared change of an entry beyond which the penalty flattens. So noise is
shrunk to the start, and strong structure is not."""


@serial_blas()
def learn_map(
    validation: ValidationSet, spread: Array, bandwidth: Array, rank: int
) -> Array:
    """Return a (rank, features) map whose rows are orthogonal in units of spread.

    It starts from the per-feature bandwidths and is shrunk toward them.
    """
    used = spread > 0
    components = np.zeros((rank, len(spread)))
    if not used.any():
        return components
    validation = validation.subset(SUBSET)
    points = validation.keys.points[:, used]
    points = (points - np.median(points, axis=0)) / spread[used]
    anchor = np.diag(spread[used] / bandwidth[used])
    matrix = _principal(_descend(validation, points, anchor))
    if rank < len(matrix):
        matrix = _principal(_descend(validation, points, matrix[:rank]))
    components[: len(matrix), used] = matrix / spread[used]
    return components


def _principal(matrix: Array) -> Array:
    """Rotate the output axes so that the strongest comes first, with fixed signs."""
    _, sizes, axes = np.linalg.svd(matrix, full_matrices=False)
    largest = axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)]
    return (sizes * np.sign(largest))[:, None] * axes


def _descend(validation: ValidationSet, points: Array, start: Array) -> Array:
    """Return the map after penalised L-BFGS from ``start``."""

    def objective(flat: Array) -> tuple[float, Array]:
        matrix = flat.reshape(start.shape)
        mapped = validation.with_points(points @ matrix.T)

        def chain_rule(rows: Index, slopes: ScoreGradient) -> Array:
            # log K = -|A (q - x)|² / 2, so d log K / dA = -A (q - x) (q - x)ᵀ.
            # The term in q qᵀ drops out, since each row of slopes sums to zero.
            keys, queries = mapped.keys.points, mapped.queries.points[rows]
            sums = slopes.T @ np.column_stack([queries, np.ones(len(queries))])
            toward_keys = sums[:, :-1] - sums[:, -1:] * keys
            return toward_keys.T @ points + (slopes @ keys).T @ points[rows]

        error, gradient = error_and_gradient(mapped, np.ones(len(matrix)), chain_rule)
        change = matrix - start
        moved = _FREE_MOVE + np.mean(change**2)
        floored, n_rows = error + validation.floor, validation.n_draws
        value = np.log(floored) + change.size / n_rows * np.log(moved / _FREE_MOVE)
        gradient = gradient / floored + 2 * change / (moved * n_rows)
        return value, gradient.ravel()

    return descend(objective, start.ravel(), 60, 1e-4).reshape(start.shape)
