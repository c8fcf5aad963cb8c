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
from .contract import ROUGH_TOLERANCE, Engine, EngineResult
from .gaussian_expansion import GaussianExpansion, RoughGaussianExpansion
from .polynomial_columns import PolynomialColumns
from .polynomial_expansion import PolynomialExpansion

LineSums = Callable[[Array], tuple[Array, Array]]
"""Maps queries to (powers, columns, queries) sums and a bound on their error."""


class Series(Engine):
    name = "series"
    gaussian = GaussianExpansion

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
        left_out = np.mean(queries.exclusion.n_rows) - 1 if queries.exclusion else 0
        set_up = 1e6 + n_queries * left_out * (30 + 5 * n_columns)
        shape = self.window.kernel.polynomial
        if shape is not None:
            n_terms = shape[0] * shape[1] + 1
            pieces = 3.5 * PolynomialExpansion.boxes_per_width(n_terms) + 2
            per_query = 300 + pieces * (50 + 6 * n_terms * n_columns)
            per_key = 30 + 12 * n_terms * n_columns
            return set_up + n_keys * per_key + n_queries * per_query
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

    def _serves(self, queries: Queries, weighted: WeightedColumns) -> bool:
        return self._bandwidth >= 1e-140  # or the boxes' numbers would overflow

    def sums(
        self, queries: Queries, weighted: WeightedColumns, workers: Workers
    ) -> EngineResult:
        answer = EngineResult.blank(len(queries), weighted)
        answer.error.fill(np.inf)  # until a query is answered
        if self.window.span and weighted.n_coordinates:
            answer = answer._replace(radii=np.ones(len(queries)))
        if self._serves(queries, weighted) and not weighted.has_wild_values:
            self._fill(answer, queries, weighted, workers)
        return answer

    def _fill(
        self,
        answer: EngineResult,
        queries: Queries,
        weighted: WeightedColumns,
        workers: Workers,
    ) -> None:
        """Put the sums into the answer. Each series does this its own way."""
        workers = workers.for_cost(200 * (len(queries) + len(self.keys)))
        if weighted not in self._built:
            line = self.keys.points[:, 0], self.window.kernel, self._bandwidth
            self._built[weighted] = [
                line_sums(*line, *summands, workers, self.gaussian)
                for summands in to_sum(weighted)
            ]
        q = queries.points[:, 0]
        order = None if (q[1:] >= q[:-1]).all() else rough_order(q)

        def sum_chunk(chunk: slice) -> None:
            rows = chunk if order is None else order[chunk]
            part = queries.take(rows)
            found = [expand(part.points[:, 0]) for expand in self._built[weighted]]
            origins = part.points[:, : weighted.n_coordinates]
            answer.put(rows, *self._finished(part, weighted, found), origins)

        size = max(2**16 // weighted.n_columns, 64)
        workers.map(sum_chunk, even_slices(len(queries), size))

    def _finished(
        self,
        queries: Queries,
        weighted: WeightedColumns,
        found: list[tuple[Array, Array]],
    ) -> tuple[Sums, Array]:
        """Turn the totals and bounds for ``to_sum`` into sums and their error.

        Taking weight off can cancel, which the error shows. An empty window is exact.
        """
        totals, bound = found[0]
        squares = found[1][0][0, 0] if weighted.squares else None
        self._leave_out(queries, weighted, totals, squares)
        with np.errstate(over="ignore"):
            error = bound / np.maximum(totals[0, 0], 1e-300)
        if squares is not None:
            error[found[1][1] > 1e-9 * squares] = np.inf
        return Sums(0.0, totals[layout_of(weighted)].T, squares), error

    def _leave_out(
        self,
        queries: Queries,
        weighted: WeightedColumns,
        totals: Array,
        squares: Array | None,
    ) -> None:
        """Take what the queries may not see off (powers, columns, queries) sums."""
        exclusion, x, q = queries.exclusion, self.keys.points, queries.points
        if exclusion is None:
            return
        for some in even_slices(len(queries), 2**18 // max(exclusion.most_keys, 1)):
            cells = exclusion.take(some).cells(slice(0, len(x)))
            rows, keys, fraction = cells.rows, cells.columns, cells.fraction
            kernel, z, size = 1.0, np.zeros(1), some.stop - some.start
            if not exclusion.is_local:  # a row's own weight is 1, whatever its gaps
                with np.errstate(over="ignore"):
                    z = (x[keys, 0] - q[some][rows, 0]) / self._bandwidth
                kernel = self.window.kernel.function(z)
            terms = kernel * (1 - fraction) * rows_of(weighted.columns, keys).T
            for power in totals[:1] if exclusion.is_local else totals:
                power[:, some] -= [np.bincount(rows, term, size) for term in terms]
                terms = terms * z.clip(-1e3, 1e3)
            if squares is not None:
                lost = kernel**2 * (1 - fraction**2) * weighted.squared_weights[keys]
                squares[some] -= np.bincount(rows, lost, size)


class RoughSeries(Series):
    tolerance, gaussian = ROUGH_TOLERANCE, RoughGaussianExpansion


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


def to_sum(weighted: WeightedColumns) -> list[tuple[Array, int, int]]:
    """Return the columns, their top power of z and the kernel's exponent, for each sum.

    The squared weights are a second sum, under the squared kernel.
    """
    wanted = [(weighted.columns, int(layout_of(weighted)[0].max()), 1)]
    if weighted.squares:
        wanted.append((weighted.squared_weights[:, None], 0, 2))
    return wanted


def line_sums(
    x: Array,
    kernel: Kernel,
    bandwidth: float,
    columns: Array,
    top_power: int,
    exponent: int,
    workers: Workers,
    gaussian: type[GaussianExpansion] = GaussianExpansion,
) -> LineSums:
    """Expand the kernel, raised to ``exponent``, over keys at the sorted x."""
    if kernel.polynomial is None:
        return gaussian(
            x, columns, bandwidth / np.sqrt(exponent), top_power, workers.quiet()
        )
    p, m = kernel.polynomial
    return PolynomialExpansion(x, columns, bandwidth, top_power, (p, m * exponent))
