"""Monotone curves: every ramp of a constrained feature has a coefficient of one sign.

Such a feature is in no embedding, so it reaches an estimate only through the trends'
curves. All that comes after them rises as they do.

A trend is solved for coefficients b with independent priors, of which the ramps' are
linear functions. So the signs make a cone, A b ≥ 0. Under a parabola with the Hessian
H = L Lᵀ and its lowest point at b₀, the lowest point in the cone is

    b = b₀ + H⁻¹ Aᵀ λ,  where λ ≥ 0 minimises |L⁻¹ Aᵀ λ + Lᵀ b₀|
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from .._utils.arrays import Array


class Cone(NamedTuple):
    """The coefficients with ``with_y * normals @ b ≥ 0``."""

    normals: Array
    with_y: Array
    """1 or -1 for each value column."""

    def nearest(self, free: Array, factor: Array) -> Array:
        """Take b₀ as (columns, refits, value columns), and H's Cholesky factor."""
        factor, shape = factor.astype(float), (len(free), -1)
        roots = solve_triangular(factor, self.normals.T, lower=True)
        starts = factor.T @ (free * self.with_y).reshape(shape)
        # The rotation to as many rows as ramps leaves each solution as it is.
        axes, triangle = np.linalg.qr(roots)
        steps = 30 * len(self.normals)
        multipliers = [nnls(triangle, -b, maxiter=steps)[0] for b in starts.T @ axes]
        moves = solve_triangular(
            factor, roots @ np.transpose(multipliers), "T", lower=True
        )
        return free + self.with_y * moves.reshape(free.shape)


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
