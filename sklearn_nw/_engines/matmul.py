"""Gaussian weights from a product of a query's row and a key's.

``-|q - x|² / 2 = q·x - |q|² / 2 - |x|² / 2``, with the two norms folded in as extra
columns. The expansion cancels far from the centre, so such queries use ``cdist``.
Categories join the product as indicators.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._metrics.expansion import Expansion
from .._softmax.contract import speed_up, weighted_sums
from .._softmax.scores import Scores
from .._softmax.tiled import products, tile_of
from .._utils.arrays import EPSILON, Array, Index, evenly_spaced
from .._utils.sums import Sums, Tile, lowest_logit
from .._utils.threads import Workers
from .._weights.kernel_records import GAUSSIAN
from .._weights.keys import Queries
from .brute import COLUMN_COST, Brute, cut, size_of
from .columns import WeightedColumns
from .contract import ROUGH_TOLERANCE


def _is_shallow(distance: float, dtype: np.dtype | type = float) -> bool:
    """Whether neither a weight nor its square can underflow within this distance."""
    return distance < np.sqrt(-1.2 * lowest_logit(dtype))


class Matmul(Brute):
    name = "matmul"

    def refusal(self) -> str | None:
        if self.window.metric != self.window.metric.euclidean():
            return "the Euclidean metric"
        if self.window.kernel is not GAUSSIAN:
            return "the Gaussian kernel"
        if self.window.ranked or self.window.causal:
            return "a window without n_neighbors, span or causal"
        return None

    def cost(self, queries: Queries, n_columns: int) -> float:
        n_keys, expansion = len(self.keys), self._expansion
        n_factors = expansion.on_line.sum() + len(expansion.sources)
        norms = self._norms(queries.points[evenly_spaced(len(queries), 64)])
        share = float(np.mean(norms <= self._trusted_norm(0)))
        rescale = 0.0 if _is_shallow(2 * norms.max() + expansion.diameter) else 1.5
        product = 0.04 * n_factors + len(expansion.pairwise)
        fast = 2.0 + rescale + product + COLUMN_COST * n_columns
        fast /= 1.0 if expansion.pairwise else speed_up(len(queries) * n_keys)
        per_pair = share * fast + (1 - share) * self.pair_cost(n_columns)
        set_up = 1e5 + 10.0 * n_factors * (len(queries) + n_keys)
        return set_up + len(queries) * n_keys * per_pair

    @cached_property
    def _expansion(self) -> Expansion:
        return Expansion(self.window.metric, self.keys.points, self.window.bandwidth)

    def _norms(self, queries: Array) -> Array:
        z, _ = self._expansion.query_lines(queries)
        return np.sqrt(np.einsum("ij,ij->i", z, z))

    @cached_property
    def _table(self) -> tuple[Array, float, float]:
        """The keys as rows, a norm that two are within, and one that all are within."""
        expansion, points = self._expansion, self.keys.points
        z, squares = expansion.key_lines(points)
        squares = squares.sum(axis=1)
        levels = expansion.indicators(points, as_keys=True)
        table = np.column_stack([-0.5 * squares, z, levels, np.ones(len(z))])
        norms, second = np.sqrt(squares) + expansion.diameter, min(1, len(z) - 1)
        return table, np.partition(norms, second)[second], norms.max()

    @cached_property
    def _table_for_gaps(self) -> Array:
        """The keys with their norms in parts, of which a query takes those it has."""
        _, squares = self._expansion.key_lines(self.keys.points)
        return np.column_stack([-0.5 * squares, self._table[0][:, 1:]])

    def _table_within(self, norm: float) -> Array:
        """Return the table for queries that are within this norm."""
        return self._table[0]

    def _trusted_norm(self, inner: float) -> float:
        """Return the largest query norm for which the product is accurate.

        A key that matters is within 10 of the query's nearest, so its norm is below
        ``2 |q| + inner + 10``, where ``inner`` is a norm that two keys are within.
        """
        rounding = (self.keys.points.shape[1] + 4) * EPSILON / 4
        return (np.sqrt(self.tolerance / rounding) - inner - 10) / 3

    def group_size(self, queries: Queries) -> int:
        """Pairs take so little time that preparing few queries would be most of it."""
        hidden = max(queries.most_hidden, 1)
        return min(max(256, 2**21 // len(self.keys)), max(2**17 // hidden, 64))

    def group(self, queries: Queries) -> list[Index]:
        norms = self._norms(queries.points)
        trusted = norms <= self._trusted_norm(self._table[1])
        if trusted.all():
            return super().group(queries)
        size = self.group_size(queries)
        return cut(np.flatnonzero(trusted), size) + cut(np.flatnonzero(~trusted), size)

    def partial_sums(
        self,
        queries: Queries,
        weighted: WeightedColumns,
        origin: Array | None,
        keys: Index,
        workers: Workers,
    ) -> Iterator[Sums]:
        score = self.scorer(queries)
        across = max(weighted.n_columns, len(queries) * (queries.most_hidden > 1000))
        for some in cut(keys, max(2**18 // across, 64)):
            columns, squared = weighted.summands(origin, some)
            yield weighted_sums(score(some), columns, workers, squared)

    def weigher(self, queries: Queries) -> Callable[[Index], Tile]:
        score, rows = self.scorer(queries), slice(0, len(queries))
        return lambda keys: tile_of(score(keys), rows, slice(0, size_of(keys)))

    def squares(self, queries: Queries) -> Array:
        """Return u² to all the keys. The queries must have no level that those lack."""
        rows, keys = slice(0, len(queries)), slice(0, len(self.keys))
        scores = self.scorer(queries)(keys)
        squares, lacking = products(scores, rows, keys)
        if np.ndim(lacking):
            squares += lacking[:, None]
        squares *= -2
        if scores.hidden:
            scores.hidden.hide(squares, np.inf)
        return squares

    def _from_distances(self, queries: Queries, chosen: Any) -> Scores:
        def adjust(logits: Array, rows: slice, keys: slice) -> float:
            some = slice(chosen.start + keys.start, chosen.start + keys.stop)
            u = self.window.distances(queries.take(rows), self.keys, some)
            with np.errstate(over="ignore"):
                np.multiply(np.square(u, out=u), -0.5, out=logits)
            return 0.0

        left, right = np.empty((len(queries), 0)), np.empty((size_of(chosen), 0))
        return Scores(left, right, queries.left_out(chosen), adjust=adjust)

    def scorer(self, queries: Queries) -> Callable[[Index], Scores]:
        """Prepare a function that gives these queries' scores on a slice of keys."""
        (_, inner, outer), expansion = self._table, self._expansion
        z, observed = expansion.query_lines(queries.points)
        squares = np.einsum("ij,ij->i", z, z)
        largest = np.sqrt(squares.max())
        if largest > self._trusted_norm(inner):
            return partial(self._from_distances, queries)
        if observed.all():
            observed, table = np.ones(len(z)), self._table_within(largest)
        else:
            table = self._table_for_gaps
        levels = expansion.indicators(queries.points, as_keys=False)
        levels *= 0.5 * expansion.precisions[expansion.sources]
        left = np.column_stack(
            [observed, z, levels, -0.5 * squares - levels.sum(axis=1)]
        )
        left = left.astype(table.dtype, copy=False)
        shallow = _is_shallow(largest + outer, table.dtype)
        factors = -0.5 * expansion.precisions

        def score(chosen: Index) -> Scores:
            def add_pairwise(logits: Array, rows: slice, keys: slice) -> Any:
                down, across = queries.points[rows].T, self.keys.points[chosen][keys].T
                return sum(
                    feature.add_squares(logits, down[j], across[j], factors[j])
                    for j, feature in expansion.pairwise.items()
                )

            adjust = add_pairwise if expansion.pairwise else None
            return Scores(
                left, table[chosen], queries.left_out(chosen), 0, adjust, shallow
            )

        return score


class RoughMatmul(Matmul):
    """For a search: float32, wherever that is accurate enough."""

    tolerance = ROUGH_TOLERANCE
    _NEAR = 100.0
    """In bandwidths from the centre. There a log weight is off by about 1e-3."""

    @cached_property
    def _rounded(self) -> Array:
        # A far key's squared norm, which comes first, must outweigh its products.
        table = self._table[0]
        limits = np.where(np.arange(table.shape[1]), 1e12, 1e30)
        return table.clip(-limits, limits).astype(np.float32)

    def _table_within(self, norm: float) -> Array:
        inner, weights = self._table[1], self.keys.weights
        rough = norm + inner < self._NEAR and weights.min() > 1e-6 * weights.mean()
        return self._rounded if rough else self._table[0]

    def group(self, queries: Queries) -> list[Index]:
        """Keep the far queries, and those with gaps, out of the others' tiles."""
        far = self._norms(queries.points) + self._table[1] >= self._NEAR
        far |= np.isnan(queries.points[:, self._expansion.on_line]).any(axis=1)
        rest = np.flatnonzero(far)
        exact = super().group(queries.take(rest)) if len(rest) else []
        size = self.group_size(queries)
        return cut(np.flatnonzero(~far), size) + [rest[rows] for rows in exact]
