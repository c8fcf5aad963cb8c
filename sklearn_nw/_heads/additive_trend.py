"""The additive trend: a ridge regression on the basis.

Each feature has a linear and a nonlinear part, or an effect for each level. Each group
of coefficients has a normal prior, whose variance is learned by MacKay's (1992)
updates. So a feature stays linear unless the data bend, and a useless one shrinks to 0.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from .._utils.arrays import NEGLIGIBLE, TINY, Array
from .basis import Basis
from .regression import gram_of, inverse_of, ridge_factor

_FIRST_BEND = 0.1
"""The nonlinear part's initial prior variance, relative to the linear part's."""
_SLOPE_MEMORY, _ROUGH = 2.0, 0.4
"""The prior of a feature's slopes from ramp to ramp: their correlation length, in
ranges of the feature, and the relative variance of independent jumps."""


class Design(NamedTuple):
    """Maps the basis to columns with independent priors."""

    matrix: sparse.csr_array
    """Of shape (basis columns, design columns)."""
    groups: Array
    """Each design column's group: twice its part's number, plus 1 if nonlinear."""

    @classmethod
    def of(cls, basis: Basis) -> Design:
        blocks, groups = [], list[int]()
        for j, (part, size) in enumerate(zip(basis.parts, basis.sizes)):
            block, bends = np.eye(size), np.zeros(size, dtype=np.intp)
            if part.knots is not None and part.size > 1:
                ramps = _line_and_bends(part.knots, np.asarray(part.means))
                block = block_diag(ramps, np.eye(size - part.size))
                bends = np.repeat([0, 1, 0], [1, part.size, size - part.size])
            groups.extend(2 * j + bends)
            blocks.append(sparse.coo_array(block))
        matrix = sparse.block_diag(blocks, "csr", np.float32)
        matrix.eliminate_zeros()
        return cls(matrix, np.array(groups, dtype=np.intp))


def _line_and_bends(knots: Array, means: Array) -> Array:
    """Return the (ramps, 1 + ramps) coefficients of a line and of smooth bends."""
    rises = np.diff(knots)
    # A fill value must not be the whole line.
    rises = np.minimum(rises, 20 * np.median(rises))
    # The variance of Σ rise × ramp, with ramps taken as steps that their means pass.
    covariance = np.minimum.outer(means, means) - np.outer(means, means)
    line = rises / rises.max()
    line /= 2 * np.sqrt(line @ covariance @ line)
    n, order = len(rises), np.arange(len(rises))
    # Slopes that drift from ramp to ramp, by ranks, plus some that jump.
    drift = np.exp(-np.abs(order[:, None] - order) / (_SLOPE_MEMORY * n))
    prior = drift + _ROUGH * np.eye(n)
    return np.column_stack([line, 2 * np.linalg.cholesky(prior) / n])


class Additive(NamedTuple):
    """A fitted additive trend."""

    to_terms: sparse.csr_array
    """Maps the basis to columns whose priors are standard, in units of the noise."""
    coefficients: Array
    """The posterior means, of shape (basis columns, targets)."""
    residuals: Array
    left_out_residuals: Array
    """Each row's residual from a fit without it."""


def fit_additive(columns: Array, design: Design, y: Array, weights: Array) -> Additive:
    """Fit centred targets of shape (rows, targets), which share the priors."""
    terms = np.ascontiguousarray(columns @ design.matrix)
    wide = terms.shape[1] > len(terms)
    solve = (_by_rows if wide else _by_columns)(terms, y, weights)
    variances = _prior_variances(solve, y, weights, design.groups)
    beta, _, _, leverage = solve(variances)
    residuals = y - terms @ beta.astype(terms.dtype)
    return Additive(
        sparse.csr_array(design.matrix * np.sqrt(variances).astype(np.float32)),
        design.matrix @ beta,
        residuals,
        residuals / np.maximum(1 - leverage(), 1e-3)[:, None],
    )


class Posterior(NamedTuple):
    """The ridge regression under given prior variances."""

    coefficients: Array
    freedom: Array
    """Each coefficient's effective degrees of freedom, from 0 to 1."""
    residual: float
    """The weighted sum of squares."""
    leverage: Callable[[], Array]


Solver = Callable[[Array], Posterior]
"""Maps the coefficients' prior variances to their posterior."""


def _by_columns(terms: Array, y: Array, weights: Array) -> Solver:
    """Solve the normal equations, which cost the columns cubed."""
    weighted = y * weights[:, None]
    gram, moment = gram_of(terms, weights), terms.T @ weighted.astype(terms.dtype)

    def solve(variances: Array) -> Posterior:
        root = inverse_of(ridge_factor(gram, 1 / variances))
        beta = (root.T @ (root @ moment)).astype(float)
        return Posterior(
            beta,
            1 - (root**2).sum(axis=0) / variances,
            np.vdot(weighted, y) - np.vdot(beta, 2 * moment - gram @ beta),
            lambda: weights * np.square(terms @ root.T).sum(axis=1),
        )

    return solve


def _by_rows(terms: Array, y: Array, weights: Array) -> Solver:
    """Solve the dual, β = V Xᵀ (X V Xᵀ + I)⁻¹ y, which is linear in the columns."""
    terms, y = (np.sqrt(weights)[:, None] * array for array in (terms, y))

    def solve(variances: Array) -> Posterior:
        root = inverse_of(ridge_factor((terms * variances) @ terms.T, 1.0))
        residuals = root.T @ (root @ y)
        return Posterior(
            variances[:, None] * (terms.T @ residuals),
            variances * np.square(root @ terms).sum(axis=0),
            np.vdot(residuals, residuals),
            lambda: 1 - (root**2).sum(axis=0),
        )

    return solve


def _prior_variances(solve: Solver, y: Array, weights: Array, groups: Array) -> Array:
    """Set each group's variance to its sum of squares over its degrees of freedom.

    One slope cannot estimate its own variance. So each is shrunk to the pooled variance
    of its kind, linear or nonlinear, which counts as one more degree of freedom.
    """
    kinds = np.arange(groups.max(initial=0) + 1) % 2
    variances = np.where(kinds, _FIRST_BEND, 1.0)
    for _ in range(6):
        beta, freedom, residual, _ = solve(variances[groups])
        freedom = np.bincount(groups, freedom, len(kinds))
        residual = max(residual, NEGLIGIBLE * np.sum(weights @ y**2), TINY)
        noise = residual / max(weights.sum() - freedom.sum() - 1, 1)
        squares = np.bincount(groups, (beta**2).sum(axis=1), len(kinds)) / noise
        pooled = (np.bincount(kinds, squares) + 1e-3) / (
            np.bincount(kinds, freedom) + 0.1
        )
        variances = ((squares + pooled[kinds]) / (freedom + 1)).clip(NEGLIGIBLE, 1e5)
    return variances[groups]
