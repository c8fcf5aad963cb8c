"""Gaussian weights from one matrix product per tile.

``-|q - x|² / 2 = q·x - |q|² / 2 - |x|² / 2``, with the two norms folded in as extra
columns. The expansion cancels far from the centre, so such queries use ``cdist``.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from .._ground.arrays import EPSILON, Array, Index, thinned
from .._ground.geometry import Minkowski
from .._ground.keys import Queries
from .._ground.profiles import GAUSSIAN
from .._ground.sums import Tile, exponentiate, lowest_logit
from .brute import COLUMN_COST, TILE_CELLS, TILE_ROWS, Brute, cut
from .contract import TOLERANCE

# Norms are capped here so that products stay finite. Such a key has no weight.
_FARTHEST = 1e100


class Matmul(Brute):
    name = "matmul"

    def refusal(self) -> str | None:
        geometry = self.window.geometry
        if not (isinstance(geometry, Minkowski) and geometry.p == 2):
            return "the Euclidean metric"
        if self.window.kernel is not GAUSSIAN:
            return "the Gaussian kernel"
        if self.window.ranked or self.window.causal:
            return "a window without n_neighbors, span or causal"
        return None

    def cost(self, queries: Queries, width: int) -> float:
        n_keys, n_features = self.keys.points.shape
        pairs = len(queries) * n_keys
        probe = queries.points[thinned(len(queries), 64)]
        share = float(
            np.mean(self._norms(self._scaled(probe)) <= self._trusted_norm(0))
        )
        fast = 2.0 + 0.04 * n_features + COLUMN_COST * width
        set_up = 1e5 + 10.0 * n_features * (len(queries) + n_keys)
        return set_up + pairs * (share * fast + (1 - share) * self.pair_cost(width))

    @cached_property
    def _centre(self) -> Array:
        return np.median(self.keys.points[thinned(len(self.keys), 101)], axis=0)

    def _scaled(self, points: Array) -> Array:
        with np.errstate(over="ignore"):
            scaled = (points - self._centre) / self.window.bandwidth
        return scaled.clip(-_FARTHEST, _FARTHEST, out=scaled)

    @staticmethod
    def _norms(scaled: Array) -> Array:
        return np.sqrt(np.einsum("ij,ij->i", scaled, scaled))

    @cached_property
    def _table(self) -> tuple[Array, float, float]:
        """The keys as columns; the norm of the second nearest and of the farthest."""
        scaled = self._scaled(self.keys.points)
        norms = self._norms(scaled)
        table = np.column_stack([scaled, -0.5 * norms**2, np.ones(len(norms))])
        second = min(1, len(norms) - 1)
        return table, np.partition(norms, second)[second], norms.max()

    def _trusted_norm(self, inner: float) -> float:
        """Return the largest query norm for which the product is accurate.

        A key that matters is within 10 of the query's nearest, so its norm is below
        ``2 |q| + inner + 10``, where ``inner`` is a norm that two keys are within.
        """
        rounding = (self.keys.points.shape[1] + 4) * EPSILON / 4
        return (np.sqrt(TOLERANCE / rounding) - inner - 10) / 3

    def group(self, queries: Queries) -> list[Index]:
        norms = self._norms(self._scaled(queries.points))
        trusted = norms <= self._trusted_norm(self._table[1])
        if trusted.all():
            return super().group(queries)
        size = max(TILE_ROWS, TILE_CELLS // len(self.keys))
        return cut(np.flatnonzero(trusted), size) + cut(np.flatnonzero(~trusted), size)

    def weigher(self, queries: Queries) -> Callable[[Index], Tile]:
        table, inner, outer = self._table
        scaled = self._scaled(queries.points)
        norms = self._norms(scaled)
        if norms.max() > self._trusted_norm(inner):
            return super().weigher(queries)
        left = np.column_stack([scaled, np.ones(len(norms)), -0.5 * norms**2])
        # A margin above the floor keeps squared weights from underflowing too.
        shallow = -0.5 * (norms.max() + outer) ** 2 > 0.6 * lowest_logit(float)

        def weigh(chosen: Index) -> Tile:
            logits = left @ table[chosen].T
            rows, columns, kept = queries.own_cells(chosen)
            if shallow:  # nothing can underflow, so no row needs rescaling
                tile = Tile(0.0, np.exp(logits, out=logits))
            else:
                logits[rows[kept == 0], columns[kept == 0]] = -np.inf
                tile = exponentiate(logits)
            if len(rows):
                tile.weights[rows, columns] *= kept
            return tile

        return weigh
