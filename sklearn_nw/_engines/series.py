"""One feature, in time linear in the keys and queries, whatever the width."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from .._utils.arrays import Array, even_slices, evenly_spaced, rows_of
from .._utils.sums import Sums
from .._utils.threads import Workers
from .._weights.kernel_records import GAUSSIAN, Kernel
from .._weights.keys import Queries
from .columns import WeightedColumns
from .contract import Engine, EngineResult
from .gaussian_expansion import GaussianExpansion
from .polynomial_columns import PolynomialColumns
from .polynomial_expansion import PolynomialExpansion

LineSums = Callable[[Array], tuple[Array, Array]]
"""Maps queries to (powers, columns, queries) sums and a bound on their error."""


class Series(Engine):
    name = "series"

    def refusal(self) -> str | None:
        window = self.window
        if window.metric.plain_power is None or self.keys.points.shape[1] != 1:
            return "one plain numeric feature under a Minkowski metric"
        if window.kernel is not GAUSSIAN and window.kernel.polynomial is None:
            return "the Gaussian kernel or a polynomial one"
        if window.n_neighbors or window.causal:
            return "a window without n_neighbors or causal"
        return None

    @cached_property
    def _built(self) -> WeakKeyDictionary[WeightedColumns, list[LineSums]]:
        """The keys' moments, kept for as long as their columns are in use."""
        return WeakKeyDictionary()

    @property
    def _bandwidth(self) -> float:
        return float(np.max(self.window.bandwidth))

    def cost(self, queries: Queries, n_columns: int) -> float:
        n_queries, n_keys = len(queries), len(self.keys)
        left_out = (
            float(np.mean(queries.exclusion.n_rows)) - 1 if queries.exclusion else 0
        )
        set_up = 1e6 + n_queries * left_out * (30 + 5 * n_columns)
        shape = self.window.kernel.polynomial
        if shape is not None:
            n_terms = shape[0] * shape[1] + 1
            pieces = 3.5 * PolynomialExpansion.boxes_per_width(n_terms) + 2
            per_query = 300 + pieces * (50 + 6 * n_terms * n_columns)
            return (
                set_up
                + n_keys * (30 + 12 * n_terms * n_columns)
                + n_queries * per_query
            )
        per_point = n_keys * (10 + 8 * n_columns) + n_queries * (60 + 15 * n_columns)
        moments = self._count_boxes(self.keys.points) * 100 * n_columns
        translations = self._count_boxes(queries.points) * (2000 + 3000 * n_columns)
        return set_up + per_point + moments + translations

    def _count_boxes(self, points: Array) -> float:
        """Estimate how many of the Gaussian expansion's boxes hold a point."""
        x = np.sort(points[evenly_spaced(len(points), 256), 0])
        with np.errstate(over="ignore"):
            between = np.diff(x) / self._bandwidth * 11
        return float(np.minimum(between, len(points) / len(x)).sum())

    def _expansion(
        self, columns: Array, top_power: int, exponent: int, workers: Workers
    ) -> LineSums:
        x, kernel = self.keys.points[:, 0], self.window.kernel
        return line_sums(
            x, columns, kernel, self._bandwidth, top_power, exponent, workers
        )

    def sums(
        self, queries: Queries, weighted: WeightedColumns, workers: Workers
    ) -> EngineResult:
        answer = EngineResult.blank(len(queries), weighted)
        # Below that width, the boxes' numbers would overflow.
        if self._bandwidth < 1e-140 or weighted.has_wild_values:
            answer.error.fill(np.inf)
            return answer
        powers, columns = layout_of(weighted)
        workers = workers.for_cost(200 * (len(queries) + len(self.keys)))
        if weighted not in self._built:
            built = [self._expansion(weighted.columns, int(powers.max()), 1, workers)]
            if weighted.squares:
                built.append(
                    self._expansion(weighted.squared_weights[:, None], 0, 2, workers)
                )
            self._built[weighted] = built
        expansion, squared = self._built[weighted][0], self._built[weighted][-1]
        order = rough_order(queries.points[:, 0])

        def sum_chunk(chunk: slice) -> None:
            part = queries.take(order[chunk])
            q = part.points[:, 0]
            totals, bound = expansion(q)
            squares, squares_bound = squared(q) if weighted.squares else (None, bound)
            # Taking weight off can cancel. The error bound shows when.
            self._leave_out(part, weighted, totals, squares)
            sums, error = checked_sums(
                totals[powers, columns], bound, squares, squares_bound
            )
            answer.put(
                order[chunk], sums, error, part.points[:, : weighted.n_coordinates]
            )

        workers.map(
            sum_chunk, even_slices(len(queries), max(2**16 // weighted.n_columns, 64))
        )
        return answer

    def _leave_out(
        self,
        queries: Queries,
        weighted: WeightedColumns,
        totals: Array,
        squares: Array | None,
    ) -> None:
        """Take what the queries may not see off (powers, columns, queries) sums."""
        if queries.exclusion is None:
            return
        everything = slice(0, len(self.keys))
        for some in even_slices(
            len(queries), 2**18 // max(queries.exclusion.most_keys, 1)
        ):
            rows, keys, fraction, _ = queries.exclusion.take(some).cells(everything)
            with np.errstate(over="ignore"):
                z = (
                    self.keys.points[keys, 0] - queries.points[some][rows, 0]
                ) / self._bandwidth
            apart, size = z.any(), some.stop - some.start
            kernel = self.window.kernel.function(z) if apart else 1.0
            terms = kernel * (1 - fraction) * rows_of(weighted.columns, keys).T
            for power in totals if apart else totals[:1]:
                power[:, some] -= [np.bincount(rows, term, size) for term in terms]
                terms = terms * z.clip(-1e3, 1e3)
            if squares is not None:
                lost = kernel**2 * (1 - fraction**2) * weighted.squared_weights[keys]
                squares[0, 0, some] -= np.bincount(rows, lost, size)


def rough_order(q: Array) -> Array:
    """Put near queries together, which is all that the expansions need for speed.

    Each number carries its position in its last bits, since ``sort`` is several times
    faster than ``argsort``.
    """
    mask = (1 << len(q).bit_length()) - 1
    packed = q - np.median(q[evenly_spaced(len(q), 101)])
    packed[packed == 0] = 1e-300  # a zero would turn denormal
    bits = packed.view(np.int64)
    bits &= ~mask
    bits |= np.arange(len(q))
    packed.sort()
    return bits & mask


def layout_of(weighted: WeightedColumns) -> tuple[Array, Array]:
    """Return the power of z and the base column behind each total."""
    # In one dimension the product of terms i and j is the power i + j.
    if not isinstance(weighted, PolynomialColumns):
        return np.zeros(weighted.n_columns, dtype=int), np.arange(weighted.n_columns)
    pairs = np.add(*weighted.triangle)
    powers, values = np.divmod(
        np.arange(weighted.n_columns - len(pairs)), weighted.n_values
    )
    return np.append(pairs, powers), np.append(0 * pairs, 1 + values)


def checked_sums(
    totals: Array, bound: Array, squares: Array | None, squares_bound: Array
) -> tuple[Sums, Array]:
    """Return (columns, queries) totals as sums, with their relative error.

    An empty window is exact, with a bound of 0.
    """
    with np.errstate(over="ignore"):
        error = bound / np.maximum(totals[0], 1e-300)
    if squares is not None:
        squares = squares.ravel()
        error[squares_bound > 1e-9 * squares] = np.inf
    return Sums(0.0, totals.T, squares), error


def line_sums(
    x: Array,
    columns: Array,
    kernel: Kernel,
    bandwidth: float,
    top_power: int,
    exponent: int,
    workers: Workers,
) -> LineSums:
    """Expand the kernel, raised to ``exponent``, over keys at the sorted x."""
    if kernel.polynomial is None:
        return GaussianExpansion(
            x, columns, bandwidth / np.sqrt(exponent), top_power, workers.quiet()
        )
    p, m = kernel.polynomial
    return PolynomialExpansion(x, columns, bandwidth, top_power, (p, m * exponent))
