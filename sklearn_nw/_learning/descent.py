"""The Gaussian leave-one-out error with its gradient, and descent on it."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from .._engines.brute import Block
from .._engines.matmul import Matmul
from .._ground.arrays import Array, ratio
from .._ground.profiles import GAUSSIAN
from .._ground.summand import Summand
from .._ground.sums import Tile
from .._ground.threads import Workers
from .._ground.window import Window
from .problem import Problem


def error_and_gradient(
    problem: Problem,
    bandwidth: Array,
    chain: Callable[[Block, Array], Array],
    workers: Workers,
) -> tuple[float, Array]:
    """Return the error and its gradient.

    ``chain`` turns the derivatives by each log weight in a block, whose rows sum to
    zero, into derivatives by the parameters.
    """
    keys = problem.keys
    columns = Summand(keys.weights, keys.values).columns

    def visit(block: Block, tile: Tile) -> tuple[float, Array]:
        totals = tile.weights @ columns
        fitted = ratio(totals[:, 1:], totals[:, :1])
        misses = fitted - problem.targets[block.rows]
        pulls = problem.shares[block.rows, None] * misses
        left = np.column_stack([-(pulls * fitted).sum(axis=1), pulls])
        slopes = ratio(2 * left, totals[:, :1]) @ columns.T
        slopes *= tile.weights
        return (pulls * misses).sum(), chain(block, slopes)

    engine = Matmul(keys, Window(problem.geometry, GAUSSIAN, bandwidth))
    errors, gradients = zip(*engine.scan(problem.queries, visit, workers.quiet()))
    return sum(errors), np.sum(gradients, axis=0)


def descend(
    objective: Callable[[Array], tuple[float, Array]],
    start: Array,
    steps: int,
    tolerance: float,
    reach: float = np.inf,
) -> tuple[Array, float]:
    """Run L-BFGS within ``reach`` of the start; return the point and its value."""
    result = minimize(
        objective,
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=list(zip(start - reach, start + reach)) if reach < np.inf else None,
        options={"maxfun": steps, "maxiter": steps, "ftol": tolerance, "gtol": 1e-5},
    )
    return result.x, float(result.fun)
