"""The additive trend g: a ridge regression on the basis.

Each feature has a line and bends, or an effect for each level. Each of these groups of
coefficients has a normal prior, whose variance is learned by MacKay's (1992) updates.
So a feature stays straight unless the data show a bend, and a useless one fades.
"""

from __future__ import annotations

from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, cho_factor, cho_solve

from .._utils.arrays import Array
from .._weights.exclusion import Exclusion
from .basis import Basis

# These were chosen on the benchmark's small tables, where none of them is critical.
_FIRST_BEND = 0.1
"""A bend's prior variance before the updates, over a line's."""
_SLOPE_MEMORY, _ROUGH = 2.0, 0.4
"""Over how many ranges of a feature its slope drifts, and the share that jumps."""


class Design(NamedTuple):
    """Maps the basis to columns with independent priors."""

    matrix: Array
    """Of shape (basis columns, design columns)."""
    groups: Array
    """Each design column's group: twice its feature, plus 1 for a bend."""

    @classmethod
    def of(cls, basis: Basis) -> Design:
        blocks, groups = [], []
        for j, (part, size) in enumerate(zip(basis.parts, basis.sizes)):
            block, n = np.eye(size), len(part["means"])
            groups += [2 * j] * size
            if "knots" in part and n > 1:
                block = block_diag(
                    _line_and_bends(part["knots"], part["means"]), np.eye(size - n)
                )
                groups[-size:] = (
                    [2 * j]
                    + [2 * j + 1] * (len(block.T) - 1 - size + n)
                    + [2 * j] * (size - n)
                )
            blocks.append(block)
        return cls(block_diag(*blocks), np.array(groups, dtype=np.intp))


def _line_and_bends(knots: Array, means: Array) -> Array:
    """Return each ramp's rise under a line, then under bends that are mostly smooth."""
    rises = np.diff(knots)
    rises = np.minimum(
        rises, 20 * np.median(rises)
    )  # a fill value must not be the line
    # The variance of Σ rise × ramp, with ramps taken as steps that their means pass.
    covariance = np.minimum.outer(means, means) - np.outer(means, means)
    line = rises / rises.max()
    line /= 2 * np.sqrt(line @ covariance @ line)
    n, order = len(rises), np.arange(len(rises))
    # Slopes that drift from ramp to ramp, by ranks, plus some that jump.
    prior = np.exp(
        -np.abs(order[:, None] - order) / (_SLOPE_MEMORY * n)
    ) + _ROUGH * np.eye(n)
    return np.column_stack([line, 2 * np.linalg.cholesky(prior) / n])


class Ridge(NamedTuple):
    coefficients: Array
    out_of_fold: Array
    """Each row's fit from the other folds."""


def fit_ridge(
    columns: Array,
    y: Array,
    weights: Array,
    groups: Array,
    folds: Array,
) -> Ridge:
    """Fit centred targets of shape (rows, targets), which share the priors."""
    root = np.sqrt(weights)[:, None]
    parts = []
    for fold in np.unique(folds):
        rows = folds == fold
        scaled = columns[rows] * root[rows]
        parts.append((rows, scaled.T @ scaled, scaled.T @ (y[rows] * root[rows])))
    gram, moment = (reduce(np.add, (part[i] for part in parts)) for i in (1, 2))
    variances = _prior_variances(
        gram, moment, float(weights @ (y**2).sum(axis=1)), len(y), groups
    )

    def solve(gram: Array, moment: Array) -> Array:
        return cho_solve(
            cho_factor(gram + np.diag(1 / variances), check_finite=False), moment
        )

    out_of_fold = np.zeros_like(y)
    for rows, own_gram, own_moment in parts:
        out_of_fold[rows] = columns[rows] @ solve(gram - own_gram, moment - own_moment)
    return Ridge(solve(gram, moment), out_of_fold)


def random_folds(exclusion: Exclusion, seed: int) -> Array:
    """Deal the rows into ten folds, keeping together those that leave together."""
    units = np.unique(exclusion.units, return_inverse=True)[1]
    return np.random.default_rng(seed).permutation(units.max() + 1)[units] % 10


def _prior_variances(
    gram: Array, moment: Array, total: float, n_rows: int, groups: Array
) -> Array:
    """Set each group's variance to its squared coefficients over their freedom.

    The pooled variance of its kind counts as one more degree, since one line is one
    draw.
    """
    kinds = np.arange(groups.max(initial=0) + 1) % 2
    variances = np.where(kinds, _FIRST_BEND, 1.0)
    for _ in range(6):
        inverse = np.linalg.inv(gram + np.diag(1 / variances[groups]))
        beta = inverse @ moment
        freedom = np.bincount(
            groups, 1 - np.diag(inverse) / variances[groups], len(kinds)
        )
        residual = max(
            total - np.vdot(beta, 2 * moment - gram @ beta), 1e-6 * total, 1e-300
        )
        noise = residual / max(n_rows - freedom.sum() - 1, 1)
        squares = np.bincount(groups, (beta**2).sum(axis=1), len(kinds)) / noise
        pooled = (np.bincount(kinds, squares) + 1e-3) / (
            np.bincount(kinds, freedom) + 0.1
        )
        variances = ((squares + pooled[kinds]) / (freedom + 1)).clip(1e-6, 1e5)
    return variances[groups]
