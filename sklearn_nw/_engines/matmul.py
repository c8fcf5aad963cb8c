"""Gaussian weights from one matrix product per tile.

``-|q - x|² / 2 = q·x - |q|² / 2 - |x|² / 2``, with the two norms folded in as extra
columns. The expansion cancels far from the centre, so such queries use ``cdist``.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from .._metrics.features import NonEuclidean
from .._utils.arrays import EPSILON, Array, Index, Scratch, evenly_spaced
from .._utils.sums import Tile, exponentiate, lowest_logit
from .._weights.kernel_records import GAUSSIAN
from .._weights.keys import Queries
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
        if self.window.metric != self.window.metric.euclidean():
            return "the Euclidean metric"
        if self.window.kernel is not GAUSSIAN:
            return "the Gaussian kernel"
        if self.window.ranked or self.window.causal:
            return "a window without n_neighbors, span or causal"
        return None

    def cost(self, queries: Queries, n_columns: int) -> float:
        n_keys, n_features = self.keys.points.shape
        pairs = len(queries) * n_keys
        probe = queries.points[evenly_spaced(len(queries), 64)]
        norms = self._embed(probe)[1]
        share = float(np.mean(norms <= self._trusted_norm(0)))
        rescale = 0.0 if _is_shallow(2 * norms.max()) else 1.5
        fast = 2.0 + rescale + 0.04 * n_features + COLUMN_COST * n_columns
        set_up = 1e5 + 10.0 * n_features * (len(queries) + n_keys)
        return set_up + pairs * (share * fast + (1 - share) * self.pair_cost(n_columns))

    @cached_property
    def _centre(self) -> Array:
        few = self.keys.points[evenly_spaced(len(self.keys), 101)]
        return np.median(self.window.metric.filled(few), axis=0)

    def _scaled(self, points: Array) -> Array:
        """Return points in bandwidths from the centre."""
        with np.errstate(over="ignore"):
            scaled = (
                self.window.metric.filled(points) - self._centre
            ) / self.window.bandwidth
        return scaled.clip(-_FARTHEST, _FARTHEST, out=scaled)

    def _embed(self, points: Array) -> tuple[Array, Array]:
        """Return scaled queries, with 0 in their gaps, and their norms."""
        scaled = self._scaled(points)
        scaled[np.isnan(points)] = 0.0
        return scaled, np.sqrt(np.einsum("ij,ij->i", scaled, scaled))

    def _key_squares(self, scaled: Array) -> Array:
        """Return each feature's part of the keys' squared norms, gaps included."""
        with np.errstate(over="ignore"):
            gaps = self.window.metric.gap_variances(
                self.keys.points, self.window.bandwidth
            )
        return scaled**2 + np.minimum(gaps, _FARTHEST**2)

    @cached_property
    def _table_for_gaps(self) -> Array:
        """The keys with their norms in parts, of which a query takes those it has."""
        scaled = self._table[0][:, :-2]
        return np.column_stack(
            [scaled, -0.5 * self._key_squares(scaled), np.ones(len(scaled))]
        )

    @cached_property
    def _non_euclidean(self) -> list[tuple[int, NonEuclidean, float]]:
        """The features that the product leaves out, each with its bandwidth."""
        widths = np.broadcast_to(self.window.bandwidth, self.keys.points.shape[1])
        non_euclidean = self.window.metric.non_euclidean.items()
        return [
            (j, f, max(widths[j], 1e-100))
            for j, f in non_euclidean
            if widths[j] < np.inf
        ]

    @cached_property
    def _table(self) -> tuple[Array, float, float]:
        """The keys as rows, a norm that two are within, and one that all are within."""
        scaled = self._scaled(self.keys.points)
        norms = np.sqrt(self._key_squares(scaled).sum(axis=1))
        table = np.column_stack([scaled, -0.5 * norms**2, np.ones(len(norms))])
        norms += np.linalg.norm(
            [f.largest / width for _, f, width in self._non_euclidean]
        )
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
        observed = ~np.isnan(queries.points)
        if observed.all():
            observed = observed[:, :1]
        else:
            table = self._table_for_gaps
        left = np.column_stack([scaled, observed, -0.5 * norms**2])
        shallow = _is_shallow(norms.max() + outer)
        scratch = Scratch()

        def weigh(chosen: Index) -> Tile:
            right = table[chosen].T
            logits = np.matmul(
                left, right, out=scratch.matrix(len(left), right.shape[1])
            )
            for j, feature, width in self._non_euclidean:
                squares = feature.squared_differences(
                    queries.points[:, j], self.keys.points[chosen, j]
                )
                squares *= 0.5 / width**2
                logits -= squares
            left_out = queries.left_out(chosen)
            if shallow:  # nothing can underflow, so no row needs rescaling
                tile = Tile(0.0, np.exp(logits, out=logits))
            else:
                if left_out:
                    left_out.hide(logits, -np.inf)
                tile = exponentiate(logits)
            if left_out:
                left_out.thin(tile.weights)
            return tile

        return weigh
