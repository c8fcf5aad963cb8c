"""Compact kernels from the matrix product of ``Matmul``.

A product gives u² only to within rounding. That matters for a key on the boxcar's edge,
for a window whose keys all lie near its edge, and at the triangle's peak, where the
root magnifies it. Each query's error is bounded, and ``cdist`` takes those above the
tolerance.

The same pass finds the nearest key, which answers for an empty window.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from .._softmax.contract import compact_sums
from .._softmax.scores import MARGIN, CompactSums
from .._softmax.tiled import GROUP_ROWS
from .._utils.arrays import CACHE_CELLS, EPSILON, LARGEST, SMALLEST, Array, Index, cut
from .._utils.sums import merged
from .._weights.keys import Queries
from .columns import WeightedColumns
from .contract import EXACT, EngineResult
from .matmul import Matmul, keys_per_piece
from .neighbours import SortedIndex


class CompactMatmul(Matmul):
    def refusal(self) -> str | None:
        kinds = self.window.metric.non_euclidean.values()
        if not all(feature.n_indicators for feature in kinds):
            return "the Gaussian kernel, for a period or a category of many levels"
        return super().refusal()

    @cached_property
    def _line(self) -> SortedIndex:
        return SortedIndex(self.keys.points, self.window.bandwidth, causal=False)

    def _run_within(self, queries: Queries, reach: Any) -> slice:
        """Return the keys that are within reach along the first feature.

        The keys are sorted by it. With gaps or categories, these are all the keys.
        """
        if self.window.metric.plain_power is None:
            return slice(0, len(self.keys))
        with np.errstate(over="ignore"):
            return next(self._line.within(queries.points, reach, [0]))

    def group(self, queries: Queries) -> list[Index]:
        size = min(
            self.group_size(queries), max(GROUP_ROWS, CACHE_CELLS // len(self.keys))
        )
        return self._line.group(queries.points, size)

    def block_sums(
        self, queries: Queries, weighted: WeightedColumns, _: Index
    ) -> EngineResult:
        origin, (left, norms) = weighted.origin(queries), self._query_rows(queries)
        score = self._scorer(queries, -2 * left)
        profile, size = self.window.kernel.profile, keys_per_piece(queries, weighted)

        def piece_sums(keys: Any) -> CompactSums:
            columns, squared = weighted.summands(origin, keys)
            sums = compact_sums(score(keys), profile, columns, squared)
            return sums.counted_from(keys.start)

        near = self._run_within(queries, 1.0)
        sums = merged(map(piece_sums, cut(near, size)))
        # An empty window's nearest key may lie beyond that run of keys.
        rounding = self._rounding(norms, sums.nearest, left.shape[1])
        reach = np.sqrt(np.maximum(sums.nearest + rounding, 1))
        far = self._run_within(queries, reach)
        for keys in (slice(far.start, near.start), slice(near.stop, far.stop)):
            sums = merged([sums, *map(piece_sums, cut(keys, size))])

        rounding = self._rounding(norms, sums.nearest, left.shape[1])
        accurate = self._error(queries, sums, rounding) <= self.tolerance
        # Beyond 1e6, the product's coordinates may have been capped.
        unique = (sums.second > sums.nearest + 2 * rounding) & (rounding < 1e6)
        error = np.where(accurate, EXACT, np.inf)
        return EngineResult(sums.sums, origin, error, np.where(unique, sums.key, -1))

    def _rounding(self, norms: Array, nearest: Array, n_factors: int) -> Array:
        """Bound the error in u², for the keys in the window and for the nearest one.

        It grows as (|q| + |x|)², and a key's norm is at most |q| + u.
        """
        size = 2 * norms + np.sqrt(nearest.clip(1, LARGEST)) + self._expansion.diameter
        return (2 + np.sqrt(n_factors)) * EPSILON * size**2

    def _error(self, queries: Queries, sums: CompactSums, rounding: Array) -> Array:
        """Bound the error in each query's weights, relative to their sum."""
        power, exponent = self.window.kernel.polynomial or (2, 1)
        # One over the mean kernel weight of the keys that are, or may be, inside.
        dilution = sums.reached / np.maximum(sums.sums.totals[:, 0], SMALLEST)
        # By Hölder's inequality, Σ w tᵐ⁻¹ / Σ w tᵐ ≤ dilution^(1/m), and the kernels'
        # slopes by u² are below 5 tᵐ⁻¹. The boxcar has left its borderline keys out.
        error = 5 * rounding * dilution ** (1 / exponent) if exponent else dilution - 1
        if power == 1:
            # The triangle's slope is 1 / 2u. A key that equals the query got u = 0.
            same = self.keys.points[sums.key.astype(np.intp)] == queries.points
            least = np.where(same.all(axis=1), sums.second, sums.nearest) - MARGIN
            error /= 10 * np.sqrt(least.clip(SMALLEST, 1))
        inside = sums.nearest < 1 + rounding
        return np.where(inside & (rounding > MARGIN), np.inf, error)
