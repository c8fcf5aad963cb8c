"""LOWESS in linear time: one feature, a polynomial kernel, and a radius set by rank.

On each side of the query the kernel is a polynomial, so a window's sums follow from
differences of prefix sums of the powers of x. Those would cancel over a long stretch.
So queries go in blocks a fraction of a radius wide, each with its own prefix sums of
``t = (x - centre) / radius``. For a query at t = s whose radius is r in those units:

    Σ K(z) zᵐ column = Σ_j c_j r^-(j+m) Σ (t - s)^(j+m) column,    K(z) = Σ_j c_j zʲ
"""

from __future__ import annotations

from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.polynomial import polynomial

from .._utils.arrays import EPSILON, Array, even_slices
from .._utils.threads import Workers
from .._weights.kernel_records import KERNELS
from .._weights.keys import Queries
from .columns import WeightedColumns
from .contract import EngineResult
from .polynomial_expansion import window_edge
from .series import Series, to_sum

_BLOCK = 0.3
"""A block's width, in radii. Wider ones share more work, and lose more digits."""

_RUN = 512
"""Prefix sums are taken within runs of this many keys, then across the runs. One long
running sum would gather rounding errors as the root of its length."""

_CHUNK = 2**13
"""Queries whose powers are shifted at once, within the cache."""


class SpanSeries(Series):
    def refusal(self) -> str | None:
        if self.window.kernel.polynomial is None:
            return "a polynomial kernel, such as 'tricube', with span"
        return super().refusal()

    def cost(self, queries: Queries, n_columns: int) -> float:
        if not queries.is_local:
            return np.inf
        n_keys, count = len(self.keys), self.window.span_count(self.keys.n_rows)
        n_blocks = min(len(queries), 2 / _BLOCK * max(self.keys.n_rows / count, 2))
        per_block = 4e5 + min(count, n_keys) * (60 + 10 * n_columns)
        return 3e5 + n_blocks * per_block + 600 * len(queries)

    @cached_property
    def _rows(self) -> Array:
        """The sorted x, with each key as often as it counts."""
        return self.keys.points[:, 0].repeat(self.keys.counts)

    def _radii(self, queries: Queries) -> Array:
        """Return the distance to the row of the span's rank, in the units of x."""
        x, q, exclusion = self._rows, queries.points[:, 0], queries.exclusion
        ranks = np.full(len(q), self.window.span_count(len(x) - bool(exclusion)))
        if left_out := queries.left_out(slice(0, len(self.keys))):
            # The rows that are left out lie at distance 0, so look that much further.
            counts = self.keys.counts[left_out.columns]
            ranks[left_out.rows] += np.where(left_out.fraction > 0, counts > 1, counts)
        k = np.minimum(ranks, len(x))
        # The k nearest are a run. Bisect for the first whose left end is the nearer.
        first, last = np.zeros_like(k), len(x) - k
        for bit in reversed(range(len(x).bit_length())):
            trial = np.minimum(first + (1 << bit), last)
            first = np.where(q - x[trial - 1] > x[trial + k - 1] - q, trial, first)
        return np.maximum(q - x[first], x[first + k - 1] - q)

    def _serves(self, queries: Queries, weighted: WeightedColumns) -> bool:
        return queries.is_local

    def _fill(
        self,
        answer: EngineResult,
        queries: Queries,
        weighted: WeightedColumns,
        workers: Workers,
    ) -> None:
        x, distances = self.keys.points[:, 0], self._radii(queries)
        with np.errstate(over="ignore"):
            radii = distances / self._bandwidth * self.window.span_stretch
        if answer.radii is not None:
            answer.origins[:], answer.radii[:] = queries.points, radii
        # A window of coincident keys has no radius; another engine answers for it.
        usable = np.flatnonzero((radii > 1e-140) & (radii < 1e140))
        order = usable[np.argsort(queries.points[usable, 0])]
        q, reach = queries.points[order, 0], distances[order] * self.window.span_stretch

        def sum_block(block: slice) -> None:
            rows = order[block]
            low, high = q[block] - reach[block], q[block] + reach[block]
            ends = [x.searchsorted(low, "right"), *x.searchsorted([q[block], high])]
            if self.window.kernel is KERNELS["boxcar"]:  # it has weight at its edge
                ends[::2] = (
                    window_edge(x, q[block], side, self._bandwidth, radii[rows])
                    for side in (-1, 1)
                )
            found = [
                self._block_sums(q[block], reach[block], np.array(ends), *summands)
                for summands in to_sum(weighted)
            ]
            answer.put(rows, *self._finished(queries.take(rows), weighted, found), None)

        starts = [0]
        while starts[-1] < len(q):
            end = q[starts[-1]] + _BLOCK * reach[starts[-1]]
            starts.append(int(np.searchsorted(q, end, "right")))
        blocks = [slice(*ends) for ends in pairwise(starts)]
        workers.for_cost(100 * len(q)).map(sum_block, blocks)

    def _block_sums(
        self,
        q: Array,
        reach: Array,
        ends: Array,
        columns: Array,
        top_power: int,
        exponent: int,
    ) -> tuple[Array, Array]:
        """Return (powers, columns, queries) sums, with the kernel to that exponent.

        ``ends`` holds where each window starts, passes its query and stops.
        """
        p, m = self.window.kernel.polynomial or (0, 0)
        kernel = polynomial.polypow([1.0] + [0.0] * (p - 1) + [-1.0], m * exponent)
        n_terms, keys = len(kernel) + top_power, slice(ends.min(), ends.max())
        centre, unit = q[0] + (q[-1] - q[0]) / 2, reach[0]
        t = (self.keys.points[keys, 0] - centre) / unit
        s = (q - centre) / unit
        r = reach / unit
        prefix, places = _prefix_sums(t, columns[keys].T, n_terms, ends - keys.start)
        totals = np.zeros((top_power + 1, columns.shape[1], len(q)))
        signs = np.array([[-1.0], [1.0]])
        for some in even_slices(len(q), max(_CHUNK // columns.shape[1], 64)):
            # Shape (powers, columns, sides, queries).
            sums = np.diff(prefix.take(places[:, some], axis=2), axis=2)
            for j in range(1, n_terms):  # Horner's shift, from powers of t to t - s
                sums[j:] -= s[some] * sums[j - 1 : -1]
            sums *= polynomial.polyvander(1 / r[some], n_terms - 1).T[:, None, None]
            for j in np.flatnonzero(kernel).tolist():
                totals[..., some] += (
                    kernel[j] * signs**j * sums[j : j + top_power + 1]
                ).sum(axis=2)
        # Rounding acts on the terms before they cancel, and grows with the run's
        # length. Their size is convex in t, so the ends of a few keys bound it.
        starts = np.arange(0, len(t), 64)
        z = np.maximum(np.abs(t[starts]), np.abs(t.take(starts + 63, mode="clip")))
        z, mass = (z + abs(s[0])) / r.min(), np.add.reduceat(columns[keys, 0], starts)
        growth = (1 + z**p) ** (m * exponent) * np.maximum(z, 1) ** top_power
        rounding = EPSILON * (1 + np.sqrt(_RUN + len(t) / _RUN) / 32)
        return totals, np.full(len(q), rounding * (growth @ mass))


def _prefix_sums(
    t: Array, columns: Array, n_terms: int, ends: Array
) -> tuple[Array, Array]:
    """Return the (powers of t, columns, places) prefix sums, and the ends' places.

    Most keys lie in long stretches where no window ends. Each counts as one place.
    """
    between = zip(ends[:-1].max(axis=1), ends[1:].min(axis=1))
    stretches, kept = [slice(a, b) for a, b in between if b > a], np.ones(len(t), bool)
    for stretch in stretches:
        kept[stretch.start + 1 : stretch.stop] = False
    places = np.append(0, kept.cumsum())
    prefix = np.zeros((n_terms, len(columns), (places[-1] // _RUN + 1) * _RUN))
    terms, factors = columns.compress(kept, axis=1), t[kept]
    for power in prefix:
        power[:, 1 : places[-1] + 1] = terms
        terms *= factors
    for stretch in stretches:
        terms = columns[:, stretch].copy()
        for power in prefix:
            power[:, places[stretch.stop]] = terms.sum(axis=1)
            terms *= t[stretch]
    runs = prefix.reshape(n_terms, len(columns), -1, _RUN)
    np.cumsum(runs, axis=3, out=runs)
    runs[:, :, 1:] += runs[:, :, :-1, -1:].cumsum(axis=2)
    return prefix, places[ends]
