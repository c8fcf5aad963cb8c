"""Gaussian weights from one matrix product per tile.

``-|q - x|² / 2 = q·x - |q|² / 2 - |x|² / 2``, with the two norms folded in as extra
columns. The expansion cancels far from the centre, so such queries use ``cdist``.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from .._ground.arrays import EPSILON, Array, Index, Scratch, thinned
from .._ground.features import Special
from .._ground.geometry import Minkowski
from .._ground.keys import Queries
from .._ground.profiles import GAUSSIAN
from .._ground.sums import Tile, exponentiate, lowest_logit
from .brute import COLUMN_COST, TILE_CELLS, TILE_ROWS, Brute, cut
from .contract import TOLERANCE

# Norms are capped here so that products stay finite. Such a key has no weight.
_FARTHEST = 1e100


def _is_shallow(distance: float) -> bool:
    """Whether neither a weight nor its square can underflow within this distance."""
    return distance < np.sqrt(-1.2 * lowest_logit(float))


class Matmul(Brute):
    name = "matmul"

    def refusal(self) -> str | None:
        geometry = self.window.geometry
        if not (isinstance(geometry, Minkowski) and geometry == geometry.euclidean()):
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
        norms = self._embed(probe)[1]
        share = float(np.mean(norms <= self._trusted_norm(0)))
        rescale = 0.0 if _is_shallow(2 * norms.max()) else 1.5
        fast = 2.0 + rescale + 0.04 * n_features + COLUMN_COST * width
        set_up = 1e5 + 10.0 * n_features * (len(queries) + n_keys)
        return set_up + pairs * (share * fast + (1 - share) * self.pair_cost(width))

    @property
    def _geometry(self) -> Minkowski:
        assert isinstance(self.window.geometry, Minkowski)
        return self.window.geometry

    @cached_property
    def _centre(self) -> Array:
        few = self.keys.points[thinned(len(self.keys), 101)]
        return np.median(self._geometry.filled(few), axis=0)

    def _embed(self, points: Array) -> tuple[Array, Array]:
        """Return points in bandwidths from the centre, and norms that include gaps."""
        geometry, bandwidth = self._geometry, self.window.bandwidth
        with np.errstate(over="ignore"):
            scaled = (geometry.filled(points) - self._centre) / bandwidth
            gaps = geometry.gap_variances(points, bandwidth).sum(axis=1)
        scaled.clip(-_FARTHEST, _FARTHEST, out=scaled)
        squares = np.einsum("ij,ij->i", scaled, scaled) + np.minimum(gaps, _FARTHEST**2)
        return scaled, np.sqrt(squares)

    @cached_property
    def _special(self) -> list[tuple[int, Special, float]]:
        """The features that the product leaves out, each with its bandwidth."""
        widths = np.broadcast_to(self.window.bandwidth, self.keys.points.shape[1])
        special = self._geometry.special.items()
        return [
            (j, f, max(widths[j], 1e-100)) for j, f in special if widths[j] < np.inf
        ]

    @cached_property
    def _table(self) -> tuple[Array, float, float]:
        """The keys as rows, a norm that two are within, and one that all are within."""
        scaled, norms = self._embed(self.keys.points)
        table = np.column_stack([scaled, -0.5 * norms**2, np.ones(len(norms))])
        norms += np.linalg.norm([f.largest / width for _, f, width in self._special])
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
        norms = self._embed(queries.points)[1]
        trusted = norms <= self._trusted_norm(self._table[1])
        if trusted.all():
            return super().group(queries)
        size = max(TILE_ROWS, TILE_CELLS // len(self.keys))
        return cut(np.flatnonzero(trusted), size) + cut(np.flatnonzero(~trusted), size)

    def weigher(self, queries: Queries) -> Callable[[Index], Tile]:
        table, inner, outer = self._table
        scaled, norms = self._embed(queries.points)
        if norms.max() > self._trusted_norm(inner):
            return super().weigher(queries)
        left = np.column_stack([scaled, np.ones(len(norms)), -0.5 * norms**2])
        shallow = _is_shallow(norms.max() + outer)
        scratch = Scratch()

        def weigh(chosen: Index) -> Tile:
            right = table[chosen].T
            logits = np.matmul(
                left, right, out=scratch.matrix(len(left), right.shape[1])
            )
            for j, feature, width in self._special:
                squares = feature.squared_differences(
                    queries.points[:, j], self.keys.points[chosen, j]
                )
                squares *= 0.5 / width**2
                logits -= squares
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
