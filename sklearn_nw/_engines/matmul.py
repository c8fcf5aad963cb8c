"""Distances and Gaussian weights from a product of a query's row and a key's.

``-|q - x|² / 2 = q·x - |q|² / 2 - |x|² / 2``, with the two norms folded in as extra
columns. The expansion cancels far from the centre, so such queries use ``cdist``.
Categories join the product as indicators.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._metrics.expansion import Expansion
from .._softmax.contract import weighted_sums
from .._softmax.scores import Scores
from .._softmax.tiled import GROUP_ROWS, products, tile_of
from .._utils.arrays import (
    CACHE_CELLS,
    EPSILON,
    MEMORY_CELLS,
    NEGLIGIBLE,
    Array,
    Index,
    block_size,
    cut,
    size_of,
)
from .._utils.sums import Sums, Tile, lowest_logit, merged
from .._weights.kernel_records import GAUSSIAN
from .._weights.keys import Queries
from .brute import Brute
from .columns import WeightedColumns
from .contract import SEARCH_TOLERANCE, EngineResult

_SINGLE, _DOUBLE, _CDIST = range(3)
"""How a query's distances are computed: by a product in float32 or float64, or not."""


def keys_per_piece(queries: Queries, weighted: WeightedColumns) -> int:
    """Return the number of keys whose columns and masked pairs are held at once."""
    across = max(weighted.n_columns, len(queries) * (queries.most_hidden > 1000))
    return block_size(across, 2 * CACHE_CELLS)


def _is_shallow(distance: float, dtype: np.dtype) -> bool:
    """Whether neither a weight nor its square can underflow within this distance."""
    return distance < np.sqrt(-1.2 * lowest_logit(dtype))


class Matmul(Brute):
    """The Gaussian kernel, with scores from one matrix product."""

    name = "matmul"

    def refusal(self) -> str | None:
        if self.window.metric != self.window.metric.euclidean():
            return "the Euclidean metric"
        if not (self.window.kernel is GAUSSIAN or self.window.kernel.compact):
            return "the Gaussian kernel or a compact one"
        if self.window.ranked or self.window.causal:
            return "a window without n_neighbors, span or causal"
        return None

    @cached_property
    def _expansion(self) -> Expansion:
        return Expansion(self.window.metric, self.keys.points, self.window.bandwidth)

    @cached_property
    def _table(self) -> Array:
        """The keys as rows (-|x|² / 2, x, indicators, 1)."""
        z, squares = self._expansion.key_coordinates(self.keys.points)
        squares = -0.5 * squares.sum(axis=1)
        levels = self._expansion.indicators(self.keys.points, as_keys=True)
        return np.column_stack([squares, z, levels, np.ones(len(z))])

    @cached_property
    def _single_table(self) -> Array:
        return self._table.astype(np.float32)

    @cached_property
    def _table_for_gaps(self) -> Array:
        """The table with one column of -x² / 2 for each feature, for gapped queries."""
        _, squares = self._expansion.key_coordinates(self.keys.points)
        return np.column_stack([-0.5 * squares, self._table[:, 1:]])

    @cached_property
    def _key_norms(self) -> Array:
        """The second smallest of the keys' norms, and the largest."""
        norms = np.sqrt(-2 * self._table[:, 0]) + self._expansion.diameter
        second = min(1, len(norms) - 1)
        return np.array([np.partition(norms, second)[second], norms.max()])

    @cached_property
    def _largest_norms(self) -> list[float]:
        """The query norms up to which float32, and float64, meet the tolerance.

        A key that matters is within 10 of the query's nearest, so its norm is below ``2
        |q| + inner + 10``, where ``inner`` is the second smallest norm of a key. In
        float32, a log weight is off by about 1e-3 at a norm of 100.
        """
        inner, weights = self._key_norms[0], self.keys.weights
        rounding = (self.keys.points.shape[1] + 4) * EPSILON / 4
        approximate = self.tolerance >= SEARCH_TOLERANCE
        single = (
            100 * (approximate and weights.min() > NEGLIGIBLE * weights.mean()) - inner
        )
        double = (np.sqrt(self.tolerance / rounding) - inner - 10) / 3
        return [min(single, double), double]

    def group_size(self, queries: Queries) -> int:
        """Return a large size, since preparing a group costs more than its pairs."""
        n_keys, n_features = self.keys.points.shape
        size = max(MEMORY_CELLS // n_keys // (1 + n_features // 12), GROUP_ROWS)
        return min(size, block_size(queries.most_hidden))

    def group(self, queries: Queries) -> list[Index]:
        """Keep queries that need more precision out of the others' tiles."""
        limits = self._largest_norms
        z, observed = self._expansion.query_coordinates(queries.points)
        precision = np.digitize(np.sqrt(np.einsum("ij,ij->i", z, z)), limits)
        precision = np.maximum(precision, _DOUBLE * ~observed.all(axis=1))
        alike = (np.flatnonzero(precision == p) for p in (_SINGLE, _DOUBLE, _CDIST))
        return [part for rows in alike for part in cut(rows, self.group_size(queries))]

    def block_sums(
        self, queries: Queries, weighted: WeightedColumns, keys: Index
    ) -> EngineResult:
        score, origin = self.scorer(queries), weighted.origin(queries)

        def piece_sums(piece: Index) -> Sums:
            columns, squared = weighted.summands(origin, piece)
            return weighted_sums(score(piece), columns, squared)

        parts = map(piece_sums, cut(keys, keys_per_piece(queries, weighted)))
        return EngineResult(merged(parts), origin)

    def weigher(self, queries: Queries) -> Callable[[Index], Tile]:
        score, rows = self.scorer(queries), slice(0, len(queries))
        return lambda keys: tile_of(score(keys), rows, slice(0, size_of(keys)))

    def squares(self, queries: Queries) -> Array:
        """Return u² to all the keys."""
        rows, keys = slice(0, len(queries)), slice(0, len(self.keys))
        scores = self.scorer(queries)(keys)
        squares = products(scores, rows, keys)
        squares *= -2
        if scores.hidden:
            scores.hidden.hide(squares, np.inf)
        return squares

    def _from_distances(self, queries: Queries, chosen: Any) -> Scores:
        """Return scores from ``cdist``, for queries too far out for the product."""

        def adjust(logits: Array, rows: slice, keys: slice) -> None:
            tile_keys = slice(chosen.start + keys.start, chosen.start + keys.stop)
            u = self.window.distances(queries.take(rows), self.keys, tile_keys)
            with np.errstate(over="ignore"):
                np.multiply(np.square(u, out=u), -0.5, out=logits)

        left, right = np.empty((len(queries), 0)), np.empty((size_of(chosen), 0))
        return Scores(left, right, queries.left_out(chosen), adjust=adjust)

    def _query_rows(self, queries: Queries) -> tuple[Array, Array]:
        """Return rows whose products with the keys' are -u² / 2, and their norms."""
        expansion, points = self._expansion, queries.points
        z, observed = expansion.query_coordinates(points)
        squares, coded = np.einsum("ij,ij->i", z, z), list(expansion.coded)
        levels = expansion.indicators(points, as_keys=False)
        levels *= 0.5 * expansion.precisions[expansion.sources]
        constant = squares + ~np.isnan(points[:, coded]) @ expansion.precisions[coded]
        present = np.ones(len(z)) if observed.all() else observed
        return np.column_stack([present, z, levels, -0.5 * constant]), np.sqrt(squares)

    def scorer(self, queries: Queries) -> Callable[[Index], Scores]:
        """Prepare a function that gives these queries' scores on a slice of keys."""
        left, norms = self._query_rows(queries)
        precision = np.digitize(norms.max(), self._largest_norms)
        if precision == _CDIST:
            return partial(self._from_distances, queries)
        if precision == _SINGLE and left.shape[1] == self._table.shape[1]:
            left = left.astype(np.float32)
        shallow = _is_shallow(norms.max() + self._key_norms[1], left.dtype)
        return self._scorer(queries, left, shallow)

    def _scorer(
        self, queries: Queries, left: Array, shallow: bool = False
    ) -> Callable[[Index], Scores]:
        """Return a function from chosen keys to their scores for the rows ``left``."""
        expansion = self._expansion
        table = self._single_table if left.dtype == np.float32 else self._table
        if left.shape[1] > table.shape[1]:
            table = self._table_for_gaps

        def score(chosen: Index) -> Scores:
            def add_pairwise(logits: Array, rows: slice, keys: slice) -> None:
                points, key_points = (
                    queries.points[rows],
                    self.keys.points[chosen][keys],
                )
                for j, feature in expansion.pairwise.items():
                    squares = feature.squared_differences(
                        points[:, j], key_points[:, j]
                    )
                    squares *= -0.5 * expansion.precisions[j]
                    logits += squares

            adjust = add_pairwise if expansion.pairwise else None
            return Scores(
                left, table[chosen], queries.left_out(chosen), 0, adjust, shallow
            )

        return score
