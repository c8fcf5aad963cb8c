"""The fast Gauss transform (Greengard and Strain, 1991), in one dimension.

Let a key lie s sides from its box's centre, a query t sides from its own, and the two
centres z bandwidths apart. With g(z) = exp(-z²/2) zᵐ and δ = side / bandwidth:

    g(z + δ (s - t)) = Σ_jk g⁽ʲ⁺ᵏ⁾(z) δʲ⁺ᵏ (sʲ / j!) ((-t)ᵏ / k!)

So a box of keys enters only through its moments Σ sʲ column, and a box of queries needs
only one polynomial in t. The table from the first to the second is the translation.

A box's side is a power of two, so that a point's box and its place in it are exact at
any offset.
"""

from __future__ import annotations

import numpy as np
from numpy.polynomial import polynomial
from scipy.special import factorial

from .._utils.arrays import EPSILON, SMALLEST, Array, blocks
from .line import LineSums

REACH = 10.0
"""In bandwidths. Keys beyond it weigh under 2e-22 each."""


class GaussTransform(LineSums):
    """A Taylor series about each query's box, gathered from the boxes around it.

    The kernel is the Gaussian to an ``exponent``. The keys of a cycle come repeated to
    each side, and a query sees one ``period`` of them. ``approximate`` sums have five
    digits.
    """

    def __init__(
        self,
        x: Array,
        columns: Array,
        bandwidth: float,
        top_power: int,
        exponent: int,
        period: float,
        approximate: bool,
    ) -> None:
        super().__init__(x, columns, bandwidth, top_power)
        width = bandwidth / exponent**0.5
        # Four boxes a bandwidth let ten terms reach the tolerance. Polynomial fits
        # magnify errors, so they take more.
        self.n_terms = (10 + top_power) // (2 if approximate else 1)
        side = min(width, max(x[-1] - x[0], SMALLEST), period) / 4
        self.side = float(np.ldexp(0.5, np.frexp(side)[1]))
        step = self.side / width
        reach = min(np.ceil(REACH / max(step, 1e-3)), 80) + 1
        self.reach = int(min(reach, period / 2 / self.side))
        z = step * np.arange(-self.reach, self.reach + 1)
        self.translation = _translation_table(z, step, self.n_terms, top_power)
        self.translation *= (width / bandwidth) ** np.arange(top_power + 1)
        self.envelope = _error_envelope(z, step, self.n_terms, top_power)
        mass = columns[:, 0].sum()
        self.tail = mass * np.exp(-((z[-1] - step) ** 2) / 2) * 10**top_power
        # Shape (columns, boxes, terms). An empty box comes last. The keys go in chunks
        # that fit the cache, so a box may come in parts.
        chunks = blocks(len(x), 4)
        ids, parts = (np.hstack(arrays) for arrays in zip(*map(self._moments, chunks)))
        self.ids, first = np.unique(np.append(ids, np.inf), return_index=True)
        parts = np.pad(parts, ((0, 0), (0, 1), (0, 0)))
        self.moments = np.add.reduceat(parts, first, axis=1)
        self.wraps = 2 * self.reach * self.side == period
        if self.wraps:
            # The first and last boxes hold the same keys. All count in the first, and
            # prefix sums then move to the last those that are nearer that way round.
            self.moving = (self.translation[-1] - self.translation[0])[..., 0]
            self.translation[-1], self.tail = 0.0, EPSILON * np.sqrt(len(x)) * mass
            powers = polynomial.polyvander(self._places(self.x), self.n_terms - 1)
            self.prefix = np.zeros((len(x) + 1, columns.shape[1], self.n_terms))
            np.multiply(columns[:, :, None], powers[:, None], out=self.prefix[1:])
            np.cumsum(self.prefix, axis=0, out=self.prefix)

    def _runs(self, x: Array) -> tuple[Array, Array]:
        """Return the box of each run of points, and where the runs start and end."""
        ids = np.floor(x / self.side)
        starts = np.append(0, np.flatnonzero(ids[1:] != ids[:-1]) + 1)
        return ids[starts], np.append(starts, len(x))

    def _places(self, x: Array) -> Array:
        """Return offsets from the boxes' centres, in sides."""
        positions = x / self.side
        return positions - np.floor(positions) - 0.5

    def _moments(self, keys: slice) -> tuple[Array, Array]:
        """Return the boxes of a slice of keys, and the sums of sʲ × column in each."""
        (ids, edges), places = self._runs(self.x[keys]), self._places(self.x[keys])
        terms = self.columns[keys].T.copy()
        moments = np.empty((len(terms), len(ids), self.n_terms))
        for power in range(self.n_terms):
            moments[:, :, power] = np.add.reduceat(terms, edges[:-1], axis=1)
            terms *= places
        return ids, moments

    def evaluate(self, q: Array, radii: Array) -> Array:
        (ids, edges), places = self._runs(q), self._places(q)
        groups = blocks(len(ids), self.moments[:, 0].size * len(self.envelope))
        series = np.dstack([self._series(ids[boxes]) for boxes in groups])
        counts = np.diff(edges)
        sums = series[-1].repeat(counts, axis=1)
        for coefficients in series[-2::-1]:
            sums *= places
            sums += coefficients.repeat(counts, axis=1)
        if self.wraps:
            ends = np.array([ids.repeat(counts), q / self.side]) + self.reach
            start, stop = self.prefix[self.x.searchsorted(ends * self.side)]
            moved = np.tensordot(stop - start, self.moving, 1)
            sums[:-1] += polynomial.polyval(places, moved.T, tensor=False)
        return sums

    def _series(self, ids: Array) -> Array:
        """Return the (terms, sums, boxes) coefficients. The last sum is the error."""
        offsets, boxes = np.arange(-self.reach, self.reach + 1), ids[:, None]
        around = self.ids.searchsorted(boxes + offsets)
        around[self.ids[around] - boxes != offsets] = -1
        moments = self.moments.take(around, axis=1)
        totals = np.tensordot(moments, self.translation, 2).transpose(2, 3, 0, 1)
        series = np.zeros((self.n_terms, self.n_sums + 1, len(ids)))
        series[:, :-1] = totals.reshape(self.n_terms, self.n_sums, -1)
        cut_off = np.maximum(ids - self.ids[0], self.ids[-2] - ids) > self.reach
        series[0, -1] = moments[0, :, :, 0] @ self.envelope
        series[0, -1] += self.tail * (cut_off | self.wraps)
        return series


def _translation_table(z: Array, step: float, n_terms: int, top_power: int) -> Array:
    """Map the moments of boxes at offsets z to a series about the query's box.

    The table has shape (offsets, terms j, terms k, powers m).
    """
    derivatives = np.empty((len(z), 2 * n_terms - 1, top_power + 1))
    # The derivatives of exp(-z²/2) zᵐ obey g[m]' = m g[m-1] - g[m+1].
    powers = np.arange(top_power + 2 * n_terms)
    g = np.exp(-(z[:, None] ** 2) / 2) * z[:, None] ** powers
    for order in range(2 * n_terms - 1):
        derivatives[:, order] = g[:, : top_power + 1] * step**order
        g = powers[: g.shape[1] - 1] * np.roll(g, 1, axis=1)[:, :-1] - g[:, 1:]
    orders = np.arange(n_terms)
    scale = np.outer(1 / factorial(orders), (-1.0) ** orders / factorial(orders))
    return derivatives.take(np.add.outer(orders, orders), axis=1) * scale[:, :, None]


def _error_envelope(z: Array, step: float, n_terms: int, top_power: int) -> Array:
    """Bound the error for each unit of weight in boxes at offsets z."""
    # Cramér's bound on Hermite functions limits the first term that is dropped.
    dropped = 3 * (step / 2) ** n_terms * factorial(n_terms + top_power) ** 0.5
    fade = np.exp(-(np.maximum(np.abs(z) - step, 0) ** 2) / 4)
    return (dropped / factorial(n_terms) + 16 * EPSILON) * fade
