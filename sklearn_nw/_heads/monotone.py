"""Monotone curves: every ramp of a constrained feature has a coefficient of one sign.

Such a feature is in no embedding, so it reaches an estimate only through the trends'
curves. All that comes after them rises as they do.

A trend is solved for coefficients b with independent priors, of which the ramps' are
linear functions. So the signs make a cone, A b ≥ 0. Under a parabola with the Hessian H
and its lowest point at b₀, the lowest point in the cone is

    b = b₀ + H⁻¹ Aᵀ λ,  with λ ≥ 0 and A b ≥ 0, and one of the two 0 for each ramp
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from .._utils.arrays import Array


class Cone(NamedTuple):
    """The coefficients with ``with_y * normals @ b ≥ 0``."""

    normals: Array
    with_y: Array
    """1 or -1 for each value column."""

    def nearest(self, free: Array, factor: Array) -> Array:
        """Take b₀ as (columns, refits, value columns), and H's Cholesky factor."""
        factor = factor.astype(float)
        roots = solve_triangular(factor, self.normals.T, lower=True)
        rises = self.normals @ (free * self.with_y).reshape(len(free), -1)
        responses = roots.T @ roots
        # Ramps that a prior ties to one line would leave it singular.
        responses[np.diag_indices(len(responses))] *= 1 + 1e-10
        pushes = np.transpose([_pushes(responses, own) for own in rises.T])
        moves = solve_triangular(factor, roots @ pushes, "T", lower=True)
        return free + self.with_y * moves.reshape(free.shape)


def _pushes(responses: Array, rises: Array) -> Array:
    """Return λ, given A H⁻¹ Aᵀ and A b₀, by block pivoting (Júdice and Pires, 1994).

    It changes its mind on many ramps at once, where SciPy's ``nnls`` takes one a step.
    With 60 constrained features, that makes a fit three times as fast.
    """
    flat, slack = rises < 0, 1e-9 * np.abs(rises).max()
    fewest, chances = len(rises) + 1, 0
    for _ in range(100 + 10 * len(rises)):  # it takes a handful, but for rounding
        pushes = np.zeros(len(rises))
        among = cho_factor(responses[np.ix_(flat, flat)], check_finite=False)
        pushes[flat] = cho_solve(among, -rises[flat], check_finite=False)
        moved = np.where(
            flat, pushes * responses.diagonal(), responses @ pushes + rises
        )
        if not len(wrong := np.flatnonzero(moved < -slack)):
            break
        chances = 10 if len(wrong) < fewest else chances - 1
        fewest = min(fewest, len(wrong))
        # Whole blocks can go round in circles, and the last ramp alone cannot.
        flat[wrong if chances > 0 else wrong[-1]] ^= True
    return pushes


class Signs(NamedTuple):
    """A coefficient may not differ in sign from ``directions * with_y``."""

    directions: Array
    """For each column of the basis."""
    with_y: Array
    """For each value column."""

    def cone(self, to_terms: Any, others: tuple[int, int] = (0, 0)) -> Cone | None:
        """Return it for the terms, with some ``others`` before and after them."""
        ramps = np.flatnonzero(self.directions)
        if not (len(ramps) and self.with_y.any()):
            return None
        normals = self.directions[ramps, None] * to_terms[ramps].toarray()
        return Cone(np.pad(normals, [(0, 0), others]), self.with_y)

    def kept_by(self, by_column: Array) -> Array:
        """Return coefficients on the basis, with 0 where rounding left a wrong sign."""
        signs = self.directions[:, None, None] * self.with_y
        return np.where(signs * by_column < 0, 0.0, by_column)
