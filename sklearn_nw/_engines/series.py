"""One feature, in time linear in the keys and queries, whatever the width."""

from __future__ import annotations

from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from .._utils.arrays import (
    FARTHEST,
    ROUNDING,
    SMALL_SAMPLE,
    SMALLEST,
    TINY,
    Array,
    blocks,
    evenly_spaced,
)
from .._utils.sums import Sums
from .._weights.kernel_records import GAUSSIAN, KERNELS
from .._weights.keys import Queries
from .columns import WeightedColumns
from .contract import TOLERANCE, Engine, EngineResult
from .gauss_transform import GaussTransform
from .line import LineSums
from .prefix_sums import PrefixSums, bisect
from .table_line import TableSums, split_features

_DWARFS = 1e3
"""A value that is this many times the size of the others is summed pair by pair."""


class Series(Engine):
    """The fast Gauss transform, or prefix sums for a polynomial kernel."""

    name = "series"

    @property
    def _is_plain(self) -> bool:
        """Whether the features are numbers without gaps or periods."""
        return self.window.metric.plain_power is not None

    def refusal(self) -> str | None:
        window, kernel = self.window, self.window.kernel
        numbers, categories = split_features(window, self.keys.points.shape[1])
        euclidean = window.metric == window.metric.euclidean()
        if (
            len(numbers) != 1
            or len(categories) > 1
            or not (self._is_plain or euclidean)
        ):
            return "one plain numeric feature, or one cycle, and at most one category"
        if window.n_neighbors or window.causal:
            return "a window without n_neighbors or causal"
        if window.span and not (kernel.polynomial and self._is_plain):
            return "a polynomial kernel, such as 'tricube', and no gaps, with span"
        if kernel is GAUSSIAN:
            return None
        if categories or not kernel.polynomial:
            return "the Gaussian kernel or, with no category, a polynomial one"
        if kernel is KERNELS["boxcar"] and window.metric.non_euclidean:
            return "a kernel other than the boxcar, with a period"
        return None

    def serves(self, queries: Queries, degree: int) -> bool:
        """Whether the engine applies to these queries, given that it has no refusal."""
        window, cycles = self.window, self.window.metric.non_euclidean.values()
        if np.min(window.bandwidth) < SMALLEST or window.parametric is not None:
            return False
        # Only the Gauss transform serves a window that reaches round its cycle.
        if window.kernel.compact and any(
            2 * self._bandwidth >= f.period for f in cycles
        ):
            return False
        if self._is_plain and not window.span:
            return 30 * (queries.most_hidden - 1) < len(self.keys)
        return (self._is_plain or not degree) and self._is_local(queries)

    def _is_local(self, queries: Queries) -> bool:
        """Whether a query leaves out only its own row, and still lies at that row."""
        exclusion = queries.exclusion
        if exclusion is None or not exclusion.is_local:
            return exclusion is None
        own = exclusion.own_keys
        same = (self.keys.points[own] == queries.points) | np.isnan(queries.points)
        return bool(same[own >= 0].all())

    def pays(self, n_queries: int, keys_in_reach: float) -> bool:
        """Whether this engine is faster than weighing the keys within reach.

        A query takes as long as some 40 pairs for each term of the kernel's series, and
        a key as 2 or, in the Gauss transform, as 0.7. Ranking for a span makes a pair
        eight times as costly. Further targets add less to a pair than to the series.
        """
        shape = self.window.kernel.polynomial
        n_terms, per_key = (shape[0] * shape[1] + 1, 2) if shape else (10, 0.7)
        per_query = 40 * n_terms + 4 * len(self._outliers)
        linear = per_query * n_queries + per_key * n_terms * len(self.keys)
        n_pairs = n_queries * keys_in_reach * (8 if self.window.span else 1)
        return n_pairs > linear * (1 + self.keys.values.shape[1] / 8)

    @property
    def _bandwidth(self) -> float:
        return min(float(np.max(self.window.bandwidth)), 1 / TINY)

    def sums(self, queries: Queries, weighted: WeightedColumns) -> EngineResult:
        radii = self._radii(queries) if self.window.span else np.ones(len(queries))
        # A window of coincident keys has no radius.
        invalid = ~((radii > SMALLEST) & (radii < 1 / SMALLEST))
        radii[invalid] = 1.0
        totals, error = self._totals(queries, radii, weighted, 1)
        squares = None
        if weighted.squared:
            squares, squares_error = self._totals(queries, radii, weighted.squared, 2)
            invalid |= squares_error > ROUNDING
        error[invalid] = np.inf
        sums = Sums(np.zeros(len(queries)), totals, squares)
        origins = queries.points[:, : weighted.n_coordinates]
        # The expansions' errors grow with the keys' extent, up to the window's radius.
        radii, extent = radii[:, None], np.ptp(self.keys.points[[0, -1], 0])
        scale = np.minimum(extent / self._bandwidth, radii) / radii
        return EngineResult(sums, origins, error, radii=radii, scale=scale)

    @cached_property
    def _rows(self) -> Array:
        """The sorted x, with each key as often as it counts."""
        return self.keys.points[:, 0].repeat(self.keys.counts)

    def _radii(self, queries: Queries) -> Array:
        """Return the distance to the row of the span's rank, in bandwidths."""
        x, q, exclusion = self._rows, queries.points[:, 0], queries.exclusion
        ranks = np.full(len(q), self.window.span_count(len(x) - bool(exclusion)))
        if left_out := queries.left_out(slice(0, len(self.keys))):
            # The rows that are left out lie at distance 0, so look that much further.
            counts = self.keys.counts[left_out.columns]
            ranks[left_out.rows] += np.where(left_out.fraction > 0, counts > 1, counts)
        k = np.minimum(ranks, len(x))
        # The k nearest are a run: the first that would gain nothing by moving on.
        first = bisect(0 * k, len(x) - k, lambda i: q - x[i] <= x[i + k] - q)
        distances = np.maximum(q - x[first], x[first + k - 1] - q)
        with np.errstate(over="ignore"):
            return distances / self._bandwidth * self.window.span_stretch

    @cached_property
    def _built(self) -> WeakKeyDictionary[WeightedColumns, Any]:
        """The results of ``_build``, kept for as long as their columns are in use."""
        return WeakKeyDictionary()

    @cached_property
    def _outliers(self) -> Array:
        """The keys with a value, such as a fill of 1e20, that dwarfs the others.

        An error that is small beside it would still swamp the windows that lack it.
        """
        values = self.keys.values
        subset = values[evenly_spaced(len(values), SMALL_SAMPLE)]
        centre = np.median(subset, axis=0)
        # The ordinary sizes end at the first thousandfold jump above their median.
        sizes = np.sort(np.abs(subset - centre), axis=0)[len(subset) // 2 :]
        jumps = (sizes[1:] / _DWARFS > sizes[:-1]) & (sizes[:-1] > 0)
        sizes[1:][jumps.cumsum(axis=0) > 0] = 0.0
        with np.errstate(over="ignore"):
            limits = np.where(sizes.any(axis=0), _DWARFS * sizes.max(axis=0), np.inf)
        beyond = (values < centre - limits) | (values > centre + limits)
        return np.unique(np.flatnonzero(beyond) // values.shape[1])

    def _build(self, weighted: WeightedColumns, exponent: int) -> Any:
        """Return the linear-time sums over all the keys but the outliers."""
        columns, top_power = weighted.columns, int(weighted.layout()[0].max())
        if len(self._outliers):
            columns = columns.copy()
            columns[self._outliers] = 0.0

        def make_line(x: Array, summed: Array, width: float, period: float) -> LineSums:
            line = x, summed, width, top_power
            if shape := self.window.kernel.polynomial:
                return PrefixSums(*line, shape, exponent)
            return GaussTransform(*line, exponent, period, self.tolerance > TOLERANCE)

        points = self.keys.points
        if self._is_plain:
            return make_line(points[:, 0], columns, self._bandwidth, np.inf)
        return TableSums(self.window, points, columns, exponent, make_line)

    def _totals(
        self, queries: Queries, radii: Array, weighted: WeightedColumns, exponent: int
    ) -> tuple[Array, Array]:
        """Sum under the kernel to this exponent; return the totals and their error."""
        if weighted not in self._built:
            self._built[weighted] = self._build(weighted, exponent)
        line = self._built[weighted]
        if self._is_plain:
            sums = line(queries.points[:, 0], radii)
        else:
            sums = line(queries.points)
        totals = sums[:-1].reshape(-1, line.columns.shape[1], len(queries))
        most = max(queries.most_hidden, len(self._outliers))
        for rows in blocks(len(queries), most) if most else ():
            part = queries.take(rows), exponent, totals[..., rows]
            self._subtract_left_out(*part, line.columns)
            self._add_outliers(*part, radii[rows, None], weighted.columns)
        # Subtracting can cancel, which the error then shows.
        with np.errstate(over="ignore"):
            return totals[weighted.layout()].T, sums[-1] / totals[0, 0].clip(TINY)

    def _offsets(self, x: Array, q: Array, radii: Any) -> Array:
        """Return z, capped where it has no weight."""
        with np.errstate(over="ignore"):
            return ((x - q) / self._bandwidth / radii).clip(-FARTHEST, FARTHEST)

    def _subtract_left_out(
        self, queries: Queries, exponent: int, totals: Array, columns: Array
    ) -> None:
        """Subtract the left-out keys from sums of shape (powers, columns, queries)."""
        if not (cells := queries.left_out(slice(0, len(self.keys)))):
            return
        z = np.zeros(1)
        if self._is_plain:  # a table's queries are local
            x, q = self.keys.points[cells.columns, 0], queries.points[cells.rows, 0]
            z = self._offsets(x, q, 1.0)
        weights = self.window.kernel.function(z)
        lost = weights**exponent - (weights * cells.fraction) ** exponent
        terms = lost * columns[cells.columns].T
        for power in totals:
            power -= [np.bincount(cells.rows, term, len(queries)) for term in terms]
            terms *= z

    def _add_outliers(
        self,
        queries: Queries,
        exponent: int,
        totals: Array,
        radii: Array,
        columns: Array,
    ) -> None:
        """Add the outliers to (powers, columns, queries) sums, pair by pair."""
        if not len(keys := self._outliers):
            return
        u = self.window.distances(queries, self.keys, keys)
        weights = self.window.kernel.function(u / radii)
        if left_out := queries.left_out(keys):
            left_out.thin(weights)
        weights **= exponent
        z = self._offsets(self.keys.points[keys, 0], queries.points[:, :1], radii)
        for power in totals:
            power += (weights @ columns[keys]).T
            weights *= z
