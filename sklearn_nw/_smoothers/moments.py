"""Weighted moments of a window, and the ridge regression that they determine.

The terms z are taken about the query, so the estimate is the fit at z = 0:

    f(q) = mean(y) - mean(z)ᵀ (cov(z, z) + alpha Σ a² I)⁻¹ cov(z, y)
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._utils.arrays import Array, ratio
from .._utils.sums import Sums

RANK_TOLERANCE = 1e-11
"""A direction is undetermined if its variance is below this share of the terms'
mean squares about the query. That is well above the rounding in the moments."""


class Moments(NamedTuple):
    """For each query, the moments of the terms ``z`` about it and of the values."""

    log_scale: Any
    mass: Array
    """The window's total weight, in units of ``exp(log_scale)``."""
    z: Array
    y: Array
    """The means, of shapes (queries, terms) and (queries, values)."""
    zz: Array
    zy: Array
    """The covariances: (queries, terms, terms) and (queries, terms, values)."""
    squares: Array
    """The sum of squared attention weights: one over the effective number of keys."""

    @classmethod
    def of_products(cls, sums: Sums, products: Array, squares: Array) -> Moments:
        """Centre the weighted means of ``(1, z) (1, z, y)ᵀ``."""
        size = products.shape[1] - 1
        means = products[:, 0, 1:]
        spread = products[:, 1:, 1:] - means[:, :size, None] * means[:, None, :]
        zz, zy = spread[..., :size], spread[..., size:]
        return cls(
            sums.log_scale,
            sums.totals[:, 0],
            means[:, :size],
            means[:, size:],
            zz,
            zy,
            squares,
        )

    @property
    def empty(self) -> Array:
        return self.mass == 0

    def merge(self, other: Moments) -> Moments:
        """Pool the moments of two disjoint sets of keys, without cancelling.

        With shares a and b: cov = a cov₁ + b cov₂ + a b Δz Δyᵀ (Chan, Golub and
        LeVeque).
        """
        mine = Sums(self.log_scale, np.outer(self.mass, [1, 1, 0]))
        both = mine.merge(Sums(other.log_scale, np.outer(other.mass, [1, 0, 1])))
        a, b = np.hsplit(both.means(), 2)
        dz, dy = self.z - other.z, self.y - other.y
        between, left, right = (a * b * dz)[:, :, None], a[:, :, None], b[:, :, None]
        return Moments(
            both.log_scale,
            both.totals[:, 0],
            a * self.z + b * other.z,
            a * self.y + b * other.y,
            left * self.zz + right * other.zz + between * dz[:, None],
            left * self.zy + right * other.zy + between * dy[:, None],
            a[:, 0] ** 2 * self.squares + b[:, 0] ** 2 * other.squares,
        )

    def inverse(self, alpha: float, n_linear: int | None = None) -> tuple[Array, Array]:
        """Invert the ridged covariance; also return which ones were singular.

        The terms after the first ``n_linear`` are quadratic.
        """
        size = self.z.shape[1]
        ridge = alpha * self.squares
        matrix = self.zz + ridge[:, None, None] * np.eye(size)
        scale = np.abs(np.einsum("qii->qi", matrix)) + self.z**2
        if size == 1:
            singular = ~(matrix[:, 0, 0] > RANK_TOLERANCE * scale[:, 0] + 1e-280)
            return 1 / np.where(singular[:, None, None], np.inf, matrix), singular
        safe = ridge > 1e3 * RANK_TOLERANCE * scale.max(axis=1, initial=0.0)
        inverse, singular = np.empty_like(matrix), np.zeros(len(matrix), dtype=bool)
        inverse[safe] = np.linalg.inv(matrix[safe])
        if size and not safe.all():
            inverse[~safe], singular[~safe] = _pseudo_inverse(
                matrix[~safe], scale[~safe], n_linear or size
            )
        return inverse, singular

    def lever(self, inverse: Array) -> Array:
        """Return ``g``, for which key j's weight is ``a_j (1 + g·(z_j - z))``."""
        return -np.einsum("qij,qj->qi", inverse, self.z)

    def estimate(self, inverse: Array) -> Array:
        """Evaluate the fitted polynomial at the query."""
        return self.y + np.einsum("qi,qic->qc", self.lever(inverse), self.zy)


def _pseudo_inverse(matrix: Array, scale: Array, n_linear: int) -> tuple[Array, Array]:
    """Invert on the determined directions, which are judged free of units."""
    unit = 1 / np.sqrt(np.where(scale > 1e-280, scale, 1.0))
    sizes, vectors = np.linalg.eigh(matrix * unit[:, :, None] * unit[:, None, :])
    vectors *= unit[:, :, None]
    lost = sizes <= RANK_TOLERANCE
    singular = lost[:, 0]
    if singular.any():
        # Slope 0 along the lost directions, which come first, in bandwidth units.
        # Curvature costs far more, so a window that determines only a line gets one.
        cost = np.where(np.arange(len(sizes.T)) < n_linear, 1.0, 1e6)[:, None]
        some = cost * vectors[singular]
        axes = np.linalg.qr(some)[0] * lost[singular, None, :]
        vectors[singular] = (some - axes @ (axes.swapaxes(1, 2) @ some)) / cost
    return ratio(vectors, (sizes * ~lost)[:, None, :]) @ vectors.swapaxes(
        1, 2
    ), singular
