"""The Gaussian leave-one-out error with its gradient, and descent on it."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from .._engines.brute import Block
from .._engines.columns import WeightedColumns
from .._engines.matmul import Matmul
from .._utils.arrays import Array, Scratch, ratio
from .._utils.sums import Tile
from .._utils.threads import Workers
from .._weights.kernel_records import GAUSSIAN
from .._weights.window import Window
from .validation_set import ValidationSet


def error_and_gradient(
    validation: ValidationSet,
    bandwidth: Array,
    chain_rule: Callable[[Block, Array], Array],
    workers: Workers,
    engine: type[Matmul] = Matmul,
) -> tuple[float, Array]:
    """Return the error and its gradient.

    With g = dE/df of shape (queries, targets), and since df/d log K_i = a_i (y_i - f):

        dE/d log K_qi = a_qi Σ_c g_qc (y_ic - f_qc)         shape (queries, keys)

    Each row of that sums to zero. ``chain_rule`` turns a block of it into derivatives
    by the parameters.
    """
    keys, scratch = validation.keys, Scratch()
    columns = WeightedColumns(keys.weights, keys.values).columns

    def visit(block: Block, tile: Tile) -> tuple[float, Array]:
        dtype = tile.weights.dtype
        summed = columns.astype(dtype, copy=False)
        totals = (tile.weights @ summed).astype(float)
        fitted = ratio(totals[:, 1:], totals[:, :1])
        residual_gradient = validation.residual_gradient(fitted, block.rows)
        left = np.column_stack(
            [-(residual_gradient * fitted).sum(axis=1), residual_gradient]
        )
        slopes = scratch.matrix(len(left), len(keys), dtype)
        np.matmul(ratio(left, totals[:, :1]).astype(dtype), summed.T, out=slopes)
        slopes *= tile.weights
        return validation.error(fitted, block.rows), chain_rule(block, slopes)

    tiles = engine(keys, Window(validation.metric, GAUSSIAN, bandwidth))
    errors, gradients = zip(
        *tiles.visit_rows(validation.queries, visit, workers.quiet())
    )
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
        options={"maxfun": steps, "maxiter": steps, "ftol": tolerance, "gtol": 1e-5},
    ).x
