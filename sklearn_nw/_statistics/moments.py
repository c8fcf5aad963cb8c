"""Weighted moments of a window, and the ridge regression that they determine."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._ground.arrays import Array, ratio

RANK_TOLERANCE = 1e-11
"""A direction is undetermined if its variance is below this share of the terms'
mean squares about the query."""


class Moments(NamedTuple):
    """For each query, the moments of the terms ``z`` about it and of the values."""

    log_mass: Array
    """The logarithm of the window's total weight; -inf if it is empty."""
    z: Array
    y: Array
    zz: Array
    zy: Array
    """``zz`` and ``zy`` are covariances."""
    squares: Array
    """The sum of squared attention weights: one over the effective number of keys."""

    @classmethod
    def of_products(cls, log_mass: Array, products: Array, squares: Array) -> Moments:
        """Centre the weighted means of ``(1, z) (1, z, y)ᵀ``."""
        size = products.shape[1] - 1
        means = products[:, 0, 1:]
        spread = products[:, 1:, 1:] - means[:, :size, None] * means[:, None, :]
        zz, zy = spread[..., :size], spread[..., size:]
        return cls(log_mass, means[:, :size], means[:, size:], zz, zy, squares)

    def inverse(self, alpha: float) -> tuple[Array, Array]:
        """Invert the ridged covariance; also return which ones were singular."""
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
                matrix[~safe], scale[~safe]
            )
        return inverse, singular

    def lever(self, inverse: Array) -> Array:
        """Return ``g``, for which key j's weight is ``a_j (1 + g·(z_j - z))``."""
        return -np.einsum("qij,qj->qi", inverse, self.z)

    def estimate(self, inverse: Array) -> Array:
        """Evaluate the fitted polynomial at the query."""
        return self.y + np.einsum("qi,qic->qc", self.lever(inverse), self.zy)


def _pseudo_inverse(matrix: Array, scale: Array) -> tuple[Array, Array]:
    """Invert on the determined directions, which are judged free of units."""
    unit = 1 / np.sqrt(np.where(scale > 1e-280, scale, 1.0))
    sizes, vectors = np.linalg.eigh(matrix * unit[:, :, None] * unit[:, None, :])
    vectors *= unit[:, :, None]
    lost = sizes <= RANK_TOLERANCE
    singular = lost[:, 0]
    if singular.any():
        # Slope 0 along the lost directions, which come first, in bandwidth units.
        axes = np.linalg.qr(vectors[singular])[0] * lost[singular, None, :]
        vectors[singular] -= axes @ (axes.swapaxes(1, 2) @ vectors[singular])
    return ratio(vectors, (sizes * ~lost)[:, None, :]) @ vectors.swapaxes(
        1, 2
    ), singular
