"""The Gaussian leave-one-out error with its gradient, and descent on it."""

from __future__ import annotations

from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np
from scipy.optimize import minimize

from .._engines.columns import WeightedColumns
from .._engines.contract import TOLERANCE
from .._engines.matmul import Matmul
from .._softmax.contract import differentiated, most_queries
from .._softmax.scores import Scores
from .._utils.arrays import Array, Index, cut, even_slices, ratio
from .._utils.threads import Workload, map_tasks
from .._weights.kernel_records import GAUSSIAN
from .._weights.window import Window
from .validation_set import ValidationSet


def error_and_gradient(
    validation: ValidationSet,
    bandwidth: Array,
    chain_rule: Callable[[Index, Any], Array],
    tolerance: float = TOLERANCE,
) -> tuple[float, Array]:
    """Return the leave-one-out error under a Gaussian, and its gradient.

    With g = dE/df of shape (queries, targets), and since df/d log K_i = a_i (y_i - f):

        dE/d log K_qi = a_qi Σ_c g_qc (y_ic - f_qc)         shape (queries, keys)

    Each row of that sums to zero. ``chain_rule`` turns a block of those into
    derivatives by the parameters.
    """
    keys, queries = validation.keys, validation.queries
    columns = WeightedColumns(keys.weights, keys.values).columns
    tiles = Matmul(keys, Window(validation.metric, GAUSSIAN, bandwidth), tolerance)
    workload = Workload(len(queries), *keys.points.shape)

    def of_block(rows: Index, scores: Scores) -> tuple[float, Array]:
        sums, backward = differentiated(scores, columns)
        totals = sums.totals.astype(float)
        fitted = ratio(totals[:, 1:], totals[:, :1])
        g = validation.error_gradient(fitted, rows)
        by_totals = np.column_stack([-(g * fitted).sum(axis=1), g])
        slopes = backward(ratio(by_totals, totals[:, :1]))
        return validation.error(fitted, rows), chain_rule(rows, slopes)

    def of_group(rows: Index) -> list[tuple[float, Array]]:
        scores = tiles.scorer(queries.take(rows))(slice(0, len(keys)))
        size = most_queries(scores)
        pairs = zip(cut(rows, size), even_slices(len(scores.left), size))
        return [
            of_block(block, scores.of_queries(within_group))
            for block, within_group in pairs
        ]

    with workload.compiling():
        parts = map_tasks(of_group, tiles.group(queries), workload.repays_threads)
    errors, gradients = zip(*chain(*parts))
    return sum(errors), np.sum(gradients, axis=0)


def descend(
    objective: Callable[[Array], tuple[float, Array]],
    start: Array,
    steps: int,
    tolerance: float,
    reach: float = np.inf,
) -> Array:
    """Run L-BFGS within ``reach`` of the start, and return where it ends."""
    return minimize(
        objective,
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=list(zip(start - reach, start + reach)) if reach < np.inf else None,
        options={"maxfun": steps, "maxiter": steps, "ftol": tolerance},
    ).x
