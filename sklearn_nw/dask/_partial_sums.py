"""Sums over one shard of the keys, in a form that merges with any other shard's."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._engines.columns import WeightedColumns
from .._smoothers.mean import AttentionBlock, Smoother
from .._smoothers.moments import Moments, Safeguards
from .._smoothers.polynomial import LocalPolynomial
from .._utils.arrays import Array
from .._utils.sums import Sums
from .._weights.keys import Queries


class PartialSums(NamedTuple):
    """Each query's sums over some shards, about a common offset of the values."""

    window: Sums | Moments
    distance: Array
    """The distance of the keys that answer for an empty window. The nearest win."""
    fallback: Array
    """The totals of those keys."""

    def merge(self, other: PartialSums) -> PartialSums:
        distance = np.minimum(self.distance, other.distance)
        left, right = (
            p.fallback * (p.distance == distance)[:, None] for p in (self, other)
        )
        window = self.window.merge(other.window)  # type: ignore[arg-type]
        return PartialSums(window, distance, left + right)

    def estimate(self, alpha: float, safeguards: Safeguards) -> tuple[Array, Array]:
        """Return the estimates, and which queries have none."""
        window, fallback = self.window, Sums(0.0, self.fallback)
        result = (
            window.means()
            if isinstance(window, Sums)
            else window.estimate(window.inverse(alpha, safeguards)[0])
        )
        result[window.empty] = fallback.means()[window.empty]
        return result, window.empty & fallback.empty


def shard_sums(smoother: Smoother, queries: Queries, y_offset: Array) -> PartialSums:
    """Return one shard's sums, and its nearest keys where a window is empty."""
    keys = smoother.keys
    weighted = WeightedColumns(keys.weights, keys.values - y_offset)
    window: Sums | Moments
    if isinstance(smoother, LocalPolynomial):
        moments, _ = replace(smoother, whole=False).solve(queries)
        window = moments._replace(y=moments.y + (smoother.y_offset - y_offset))
    else:
        window = smoother.sums(queries, weighted).sums

    def nearest_keys(fallback: Smoother, part: Queries) -> tuple[Array, Array]:
        # The global mean is infinitely far, so any shard's nearest keys beat it.
        nearest = np.tile([np.inf, *weighted.columns.sum(axis=0)], (len(part), 1))

        def store(attention: AttentionBlock) -> None:
            u = fallback.window.distances(attention.queries, keys, attention.keys)
            totals = (attention.weights > 0) @ weighted.columns[attention.keys]
            nearest[attention.rows] = np.column_stack([u.min(axis=1), totals])

        if fallback.window.ranked:
            return nearest, fallback.attend(part, store)
        return nearest, np.zeros(len(part), dtype=bool)

    nearest, empty = np.zeros((len(queries), 1 + weighted.n_columns)), window.empty
    if empty.any() and smoother.fallback is not None:
        nearest[empty] = smoother.fallback.with_fallback(
            queries.take(empty), nearest_keys
        )
    return PartialSums(window, nearest[:, 0], nearest[:, 1:])
