"""Weighted moments of a window, and the ridge regression that they determine.

The terms z are taken about the query, so the estimate is the fit at z = 0:

    f(q) = mean(y) - mean(z)ᵀ (cov(z, z) + alpha Σ a² I)⁻¹ cov(z, y)
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._utils.arrays import SMALLEST, Array, ratio
from .._utils.sums import Sums
from .inverse import determined_inverse


class Safeguards(NamedTuple):
    """The thresholds that keep a local polynomial stable and affordable."""

    rank_tolerance: float = 1e-7
    """A direction is undetermined if its variance is below this, in squared bandwidths
    plus the terms' mean squares about the query. Rounding, and keys too light to count
    in the mean, are 1e-16 of that. So they move a determined fit by 1e-9 at most."""
    most_magnified: float = 30.0
    """The largest norm of an estimate's weights, near the data. On real tables it
    affects under 1% of narrow windows, which include all the unstable fits."""
    most_levels: int = 12
    """The most levels that each get a slope, since a fit costs their number squared."""


SAFEGUARDS = Safeguards()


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
    extent: Array
    """The range of each term over all the keys, of shape (queries, terms)."""
    noise_z: Array
    noise_zz: Array
    """The mean and covariance of z under the squared weights, which give the estimate's
    variance. Engines do not sum them, and put ``z`` and ``zz`` here."""

    @classmethod
    def of_products(
        cls, sums: Sums, products: Array, squares: Array, extent: Array
    ) -> Moments:
        """Centre the weighted means of ``(1, z) (1, z, y)ᵀ``."""
        size = products.shape[1] - 1
        means = products[:, 0, 1:]
        spread = products[:, 1:, 1:] - means[:, :size, None] * means[:, None, :]
        z = means[:, :size]
        y = means[:, size:]
        zz = spread[..., :size]
        zy = spread[..., size:]
        extent = np.broadcast_to(extent, z.shape)
        return cls(
            sums.log_scale, sums.totals[:, 0], z, y, zz, zy, squares, extent, z, zz
        )

    def moved(self, z: Array, zz: Array, zy: Array) -> Moments:
        """Return an engine's moments after a linear change of the terms."""
        return self._replace(z=z, zz=zz, zy=zy, noise_z=z, noise_zz=zz)

    def only(self, observed: Array | None) -> Moments:
        """Give slope 0 to the terms that a query has not ``observed``."""
        if observed is None:
            return self
        pairs = observed[:, :, None] & observed[:, None, :]
        return self._replace(
            z=self.z * observed,
            zz=np.where(pairs, self.zz, np.eye(observed.shape[1])),
            zy=self.zy * observed[:, :, None],
            noise_z=self.noise_z * observed,
            noise_zz=self.noise_zz * pairs,
        )

    def take(self, rows: Array) -> Moments:
        return Moments(0.0, *(part[rows] for part in self[1:]))

    @property
    def empty(self) -> Array:
        return self.mass == 0

    def merge(self, other: Moments) -> Moments:
        """Pool the moments of two disjoint sets of keys."""
        left = Sums(self.log_scale, np.outer(self.mass, [1, 1, 0]))
        both = left.merge(Sums(other.log_scale, np.outer(other.mass, [1, 0, 1])))
        a, b = np.hsplit(both.means(), 2)
        dz, dy, apart = self.z - other.z, self.y - other.y, self.noise_z - other.noise_z
        first, second = a**2 * self.squares[:, None], b**2 * other.squares[:, None]
        c, d = ratio(first, first + second), ratio(second, first + second)
        return Moments(
            both.log_scale,
            both.totals[:, 0],
            a * self.z + b * other.z,
            a * self.y + b * other.y,
            _pooled(a, self.zz, b, other.zz, dz, dz),
            _pooled(a, self.zy, b, other.zy, dz, dy),
            (first + second)[:, 0],
            np.maximum(self.extent, other.extent),
            c * self.noise_z + d * other.noise_z,
            _pooled(c, self.noise_zz, d, other.noise_zz, apart, apart),
        )

    def inverse(
        self, alpha: float, safeguards: Safeguards, n_linear: int | None = None
    ) -> tuple[Array, Array]:
        """Invert the ridged covariance; also return which ones lost a direction.

        The terms after the first ``n_linear`` are quadratic. Where the fit would
        magnify the noise too much, the weakest directions are dropped until it does
        not.
        """
        n_linear = n_linear or self.z.shape[1]
        tolerance, most = safeguards.rank_tolerance, safeguards.most_magnified
        inverse, singular = self._inverse(alpha, n_linear, tolerance)
        rows = np.flatnonzero(self._is_unstable(inverse, n_linear, most))
        singular[rows] = True
        while len(rows):
            unstable, tolerance = self.take(rows), 10 * tolerance
            inverse[rows] = unstable._inverse(alpha, n_linear, tolerance)[0]
            rows = rows[unstable._is_unstable(inverse[rows], n_linear, most)]
        return inverse, singular

    def _inverse(
        self, alpha: float, n_linear: int, tolerance: float
    ) -> tuple[Array, Array]:
        """Invert the ridged covariance on the directions above ``tolerance``."""
        size, ridge = self.z.shape[1], alpha * self.squares
        matrix = self.zz + ridge[:, None, None] * np.eye(size)
        # A window that is far wider than the data is judged by the data's extent.
        unit = np.where(self.extent > 0, self.extent.clip(SMALLEST, 1.0), 1.0)
        scale = unit**2 + np.abs(np.einsum("qii->qi", matrix)) + self.z**2
        if size == 1:
            singular = ~(matrix[:, 0, 0] > tolerance * scale[:, 0])
            return 1 / np.where(singular[:, None, None], np.inf, matrix), singular
        safe = ridge > tolerance * scale.max(axis=1, initial=0.0)
        inverse, singular = np.empty_like(matrix), np.zeros(len(matrix), dtype=bool)
        inverse[safe] = np.linalg.inv(matrix[safe])
        if size and not safe.all():
            inverse[~safe], singular[~safe] = determined_inverse(
                matrix[~safe], scale[~safe], n_linear, tolerance
            )
        return inverse, singular

    def _is_unstable(self, inverse: Array, n_linear: int, most: float) -> Array:
        """Whether the norm of each query's weights on the keys is too large.

        Extrapolation from well-spread keys rightly magnifies the noise. So the limit
        grows with the query's distance, in bandwidths or in extents of the data.
        """
        g = self.kernel_coefficients(inverse)
        shift = 1 + np.einsum("qi,qi->q", g, self.noise_z - self.z)
        squared_norm = self.squares * (shift**2 + quadratic_form(self.noise_zz, g))
        unstable = squared_norm > most**2
        z, extent = self.z[unstable], self.extent[unstable]
        with np.errstate(over="ignore"):
            far = np.maximum(
                (z[:, :n_linear] ** 2).sum(axis=1),
                (ratio(2 * z, extent) ** 2).sum(axis=1),
            )
            unstable[unstable] = squared_norm[unstable] > 16 * far
        return unstable

    def kernel_coefficients(self, inverse: Array) -> Array:
        """Return g in the equivalent kernel ``l_j = a_j (1 + g·(z_j - mean z))``."""
        return -np.einsum("qij,qj->qi", inverse, self.z)

    def estimate(self, inverse: Array) -> Array:
        """Evaluate the fitted polynomial at the query."""
        return self.y + np.einsum(
            "qi,qic->qc", self.kernel_coefficients(inverse), self.zy
        )


def quadratic_form(matrix: Array, vector: Array) -> Array:
    """Return ``vᵀ M v`` for each query."""
    return np.einsum("qi,qi->q", np.einsum("qij,qj->qi", matrix, vector), vector)


def _pooled(
    a: Array, first: Array, b: Array, second: Array, left: Array, right: Array
) -> Array:
    """Pool covariances with shares a and b, whose means differ by left and right.

    This is the update of Chan, Golub and LeVeque, in which nothing cancels.
    """
    between = (a * b * left)[:, :, None] * right[:, None]
    return a[:, :, None] * first + b[:, :, None] * second + between
