"""Sums along a line under a polynomial kernel, from prefix sums of powers of x.

On each side of a query, K(z) zᵐ is a polynomial in z = (x - q) / radius. So its sum
over a run of keys follows from differences of prefix sums of xʲ × column. This is the
updating method of Seifert, Brockmann, Engel and Gasser (1994).

Over a long stretch those differences would cancel. So the queries go in blocks that are
a fraction of a radius wide, each with prefix sums of its own t = (x - centre) / unit.
For a query at t = s, whose radius is r units, Taylor's formula about z = -s / r gives

    Σ f(z) column = Σ_j f⁽ʲ⁾(-s / r) / (j! rʲ) Σ tʲ column,        f(z) = K(z) zᵐ
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from itertools import pairwise
from math import factorial

import numpy as np
from numpy.polynomial import polynomial

from .._utils.arrays import CACHE_CELLS, SMALLEST, Array, block_size, even_slices
from .contract import EXACT
from .line import LineSums

_RUN = 256
"""Prefix sums are taken within runs of this length, then across the runs. One long
running sum would gather rounding errors as the root of its length."""


def bisect(low: Array, high: Array, passes: Callable[[Array], Array]) -> Array:
    """Return the first position in [low, high) at which a monotone test passes."""
    for bit in reversed(range(int((high - low).max()).bit_length())):
        trial = np.minimum(low + (1 << bit), high)
        low = np.where(passes(trial - 1), low, trial)
    return low


class PrefixSums(LineSums):
    """The kernel is ``(1 - |z|**p)**k`` to an ``exponent``; ``shape`` is (p, k)."""

    def __init__(
        self,
        x: Array,
        columns: Array,
        bandwidth: float,
        top_power: int,
        shape: tuple[int, int],
        exponent: int,
    ) -> None:
        super().__init__(x, columns, bandwidth, top_power)
        self.taylor = _taylor_table(shape[0], shape[1] * exponent, top_power)
        self.n_terms = self.taylor.shape[-1]

    def _blocks(self, q: Array, reach: Array) -> tuple[Array, Array]:
        """Return each block's first query, and its unit."""
        # A window that is far wider than the data is judged by the data's extent.
        units = np.minimum(reach, np.maximum(q - self.x[0], self.x[-1] - q) + SMALLEST)
        # Wider blocks share more work, and high powers lose more digits in them.
        widths = np.minimum(units[1:], units[:-1]) * 5 / (self.n_terms + 2)
        steps = np.minimum(np.abs(np.diff(q)), 2 * widths) / widths
        starts = _changes(np.append(0, steps).cumsum() // 1)
        return starts, units[starts]

    def chunks(self, q: Array, radii: Array) -> list[slice]:
        starts, units = self._blocks(q, radii * self.bandwidth)
        low, high = self.x.searchsorted([q[starts] - units, q[starts] + units])
        # One running sum serves a chunk, so its rounding error grows with each block.
        sizes = np.maximum(
            (high - low) * self.columns.shape[1] * 2 / CACHE_CELLS,
            (self.n_terms / 64) ** 2,
        )
        cuts = starts[_changes(sizes.cumsum() // 1)]
        return [slice(*ends) for ends in pairwise([*cuts, len(q)])]

    def _window_end(self, q: Array, radii: Array, side: int) -> Array:
        """Return each window's first key or its stop, rounded as ``cdist`` does."""
        x, reach = self.x, radii * self.bandwidth

        def passes(keys: Array) -> Array:
            z = (x[keys] - q) / self.bandwidth
            return z > -radii if side < 0 else z >= radii

        edge, slack = q + side * reach, EXACT * (np.abs(q) + reach)
        low, high = x.searchsorted([edge - slack, edge + slack])
        return bisect(low, high, passes)

    def evaluate(self, q: Array, radii: Array) -> Array:
        reach = radii * self.bandwidth
        ends = [self._window_end(q, radii, side) for side in (-1, 1)]
        if len(self.taylor) == 2:  # the two sides have different polynomials
            ends.insert(1, self.x.searchsorted(q))
        starts, units = self._blocks(q, reach)
        sizes = np.diff(starts, append=len(q))
        centres = (q[starts] + q[starts + sizes - 1]) / 2

        # Lay the blocks' keys end to end.
        first = np.minimum.reduceat(ends[0], starts)
        stop = np.maximum.reduceat(ends[-1], starts)
        lengths = stop - first
        shifts = lengths.cumsum() - stop
        keys = np.arange(lengths.sum()) - shifts.repeat(lengths)
        t = (self.x[keys] - centres.repeat(lengths)) / units.repeat(lengths)
        places = np.array(ends) + shifts.repeat(sizes)
        terms = self.columns.T.take(keys, axis=1)
        prefix, places = _prefix_sums(t, terms, self.n_terms, places)

        z, scale = (centres.repeat(sizes) - q) / reach, units.repeat(sizes) / reach
        result = np.empty((self.n_sums + 1, len(q)))
        for block in even_slices(len(q), block_size(2 * prefix[..., 0].size)):
            # Shapes (sides, powers, terms, queries), (terms, columns, ends, queries).
            factors = self.taylor @ polynomial.polyvander(z[block], self.n_terms - 1).T
            factors *= polynomial.polyvander(scale[block], self.n_terms - 1).T
            at_ends = prefix.take(places[:, block], axis=2)
            sums = np.diff(at_ends, axis=2)
            totals = np.einsum("smjq,jcsq->mcq", factors, sums)
            result[:-1, block] = totals.reshape(self.n_sums, -1)
            # Rounding acts on the prefix sums before they cancel.
            rounded = np.abs(at_ends[:, 0]).max(axis=1)
            bound = np.einsum("sjq,jq->q", np.abs(factors[:, 0]), rounded)
            result[-1, block] = 2 * EXACT * bound
        return result * (ends[0] < ends[-1])  # an empty window is exact


def _changes(labels: Array) -> Array:
    """Return where each run of equal labels starts."""
    return np.flatnonzero(np.diff(labels, prepend=-1))


def _prefix_sums(
    t: Array, terms: Array, n_terms: int, ends: Array
) -> tuple[Array, Array]:
    """Return (powers of t, columns, places) prefix sums, and the place of each end.

    The keys between one end and the next are summed first. ``terms`` is overwritten.
    """
    is_end = np.zeros(len(t) + 1, bool)
    is_end[ends] = True
    cuts = np.flatnonzero(is_end[:-1])
    prefix = np.zeros((n_terms, len(terms), (len(cuts) // _RUN + 1) * _RUN))
    for power in prefix:
        np.add.reduceat(terms, cuts, axis=1, out=power[:, 1 : len(cuts) + 1])
        terms *= t
    by_run = prefix.reshape(n_terms, len(terms), -1, _RUN)
    np.cumsum(by_run, axis=-1, out=by_run)
    by_run[:, :, 1:] += by_run[:, :, :-1, -1:].cumsum(axis=2)
    return prefix, cuts.searchsorted(ends)


@cache
def _taylor_table(p: int, k: int, top_power: int) -> Array:
    """Return the coefficients of f⁽ʲ⁾(z) / j!, by side, m, j and power of z."""
    n_terms, signs = p * k + top_power + 1, (-1, 1) if p % 2 else (1,)
    table = np.zeros((len(signs), top_power + 1, n_terms, n_terms))
    for side, m, j in np.ndindex(table.shape[:-1]):
        kernel = polynomial.polypow([1] + [0] * (p - 1) + [-signs[side]], k)
        derivative = polynomial.polyder(np.append(np.zeros(m), kernel), j)
        table[side, m, j, : len(derivative)] = derivative / factorial(j)
    return table
