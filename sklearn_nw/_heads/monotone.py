"""Monotone curves: every ramp of a constrained feature has a coefficient of one sign.

Such a feature is in no embedding, so it reaches an estimate only through the trends'
curves. Every later step is monotone in those curves.

A trend is solved for coefficients b with independent priors, of which the ramps' are
linear functions. So the signs make a cone, A b ≥ 0. For a quadratic loss with the
Hessian H and its minimum at b₀, the minimum in the cone is

    b = b₀ + H⁻¹ Aᵀ λ,  with λ ≥ 0 and A b ≥ 0, and one of the two 0 for each ramp
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from .._utils.arrays import ROUNDING, Array


class Cone(NamedTuple):
    """The coefficients with ``outcome_signs * normals @ b ≥ 0``."""

    normals: Array
    outcome_signs: Array
    """1 or -1 for each value column."""

    def nearest(self, free: Array, factor: Array) -> Array:
        """Return the minimum in the cone, from b₀ and H's Cholesky factor."""
        factor = factor.astype(float)
        roots = solve_triangular(factor, self.normals.T, lower=True)
        rises = self.normals @ (free * self.outcome_signs).reshape(len(free), -1)
        responses = roots.T @ roots
        # Ramps that a prior ties to one line would leave it singular.
        responses[np.diag_indices(len(responses))] *= 1 + ROUNDING
        # λ minimises |Lᵀ λ + L⁻¹ A b₀|² over λ ≥ 0, where L Lᵀ = A H⁻¹ Aᵀ.
        lower = np.linalg.cholesky(responses)
        targets = -solve_triangular(lower, rises, lower=True)
        multipliers = np.transpose(
            [
                nnls(lower.T, target, maxiter=len(lower) ** 2 + 100)[0]
                for target in targets.T
            ]
        )
        moves = solve_triangular(factor, roots @ multipliers, "T", lower=True)
        return free + self.outcome_signs * moves.reshape(free.shape)


class Signs(NamedTuple):
    """A coefficient may not differ in sign from ``directions * outcome_signs``."""

    directions: Array
    """For each column of the basis."""
    outcome_signs: Array
    """For each value column."""

    def cone(self, to_terms: Any, others: tuple[int, int] = (0, 0)) -> Cone | None:
        """Return the cone on the terms, with ``others`` columns before and after."""
        ramps = np.flatnonzero(self.directions)
        if not (len(ramps) and self.outcome_signs.any()):
            return None
        normals = self.directions[ramps, None] * to_terms[ramps].toarray()
        return Cone(np.pad(normals, [(0, 0), others]), self.outcome_signs)

    def kept_by(self, by_column: Array) -> Array:
        """Return coefficients on the basis, with 0 where rounding left a wrong sign."""
        signs = self.directions[:, None, None] * self.outcome_signs
        return np.where(signs * by_column < 0, 0.0, by_column)
