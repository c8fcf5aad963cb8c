"""Gaussian weights from one matrix product per tile.

``-|q - x|² / 2 = q·x - |q|² / 2 - |x|² / 2``, with the two norms folded in as extra
columns. The expansion cancels far from the centre, so such queries use ``cdist``.
Categories join the product as indicators.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from .._metrics.expansion import Expansion
from .._utils.arrays import EPSILON, Array, Index, Scratch, evenly_spaced
from .._utils.sums import Tile, exponentiate, lowest_logit
from .._weights.kernel_records import GAUSSIAN
from .._weights.keys import Queries
from .brute import COLUMN_COST, Brute, cut
from .contract import ROUGH_TOLERANCE

# A fresh tile for each block would be mapped and zeroed by the system each time.
_SCRATCH = Scratch()


def _is_shallow(distance: float, dtype: np.dtype | type = float) -> bool:
    """Whether neither a weight nor its square can underflow within this distance."""
    return distance < np.sqrt(-1.2 * lowest_logit(dtype))


class Matmul(Brute):
    name = "matmul"
    # Its tiles take so little time that threads would mostly wait for Python's lock.
    tile_scale = 2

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

    def group(self, queries: Queries) -> list[Index]:
        norms = self._norms(queries.points)
        trusted = norms <= self._trusted_norm(self._table[1])
        if trusted.all():
            return super().group(queries)
        size = self.group_size
        return cut(np.flatnonzero(trusted), size) + cut(np.flatnonzero(~trusted), size)

    def weigher(self, queries: Queries) -> Callable[[Index], Tile]:
        (_, inner, outer), expansion = self._table, self._expansion
        z, observed = expansion.query_lines(queries.points)
        squares = np.einsum("ij,ij->i", z, z)
        largest = np.sqrt(squares.max())
        if largest > self._trusted_norm(inner):
            return super().weigher(queries)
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

        def weigh(chosen: Index) -> Tile:
            right = table[chosen].T
            logits = np.matmul(
                left, right, out=_SCRATCH.matrix(len(left), right.shape[1], left.dtype)
            )
            lacking: Array | float = 0.0
            for j, feature in expansion.pairwise.items():
                cells = queries.points[:, j], self.keys.points[chosen, j]
                factor = -0.5 * expansion.precisions[j]
                lacking = lacking + feature.add_squares(logits, *cells, factor)
            left_out = queries.left_out(chosen)
            if shallow:  # nothing can underflow, so no row needs rescaling
                tile = Tile(0.0, np.exp(logits, out=logits))
            else:
                if left_out:
                    left_out.hide(logits, -np.inf)
                tile = exponentiate(logits)
            if left_out:
                left_out.thin(tile.weights)
            return tile._replace(log_scale=tile.log_scale + lacking)

        return weigh


class RoughMatmul(Matmul):
    """For a search: float32, wherever that is accurate enough."""

    tolerance, weight_bytes = ROUGH_TOLERANCE, 4
    _NEAR = 100.0
    """In bandwidths from the centre. There a log weight is off by about 1e-3."""

    @cached_property
    def _rounded(self) -> Array:
        # A far key's squared norm, which comes first, must outweigh its products.
        table = self._table[0]
        limits = np.where(np.arange(table.shape[1]), 1e12, 1e30)
        return table.clip(-limits, limits).astype(np.float32, order="F")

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
        size = self.group_size
        return cut(np.flatnonzero(~far), size) + [rest[rows] for rows in exact]
