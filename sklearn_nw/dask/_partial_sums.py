"""Sums over one shard of the keys, in a form that merges with any other shard's."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._engines.columns import WeightedColumns
from .._smoothers.mean import Attention, Smoother
from .._smoothers.moments import Limits, Moments
from .._smoothers.polynomial import LocalPolynomial
from .._utils.arrays import Array
from .._utils.sums import Sums
from .._utils.threads import Workers
from .._weights.keys import Queries


class PartialSums(NamedTuple):
    """What some shards know about each query. Values are taken from a common offset."""

    window: Sums | Moments
    distance: Array
    """How far the keys that stand in for an empty window are. The nearer ones win."""
    fallback: Array
    """The totals of those keys."""

    def merge(self, other: PartialSums) -> PartialSums:
        distance = np.minimum(self.distance, other.distance)
        mine, theirs = (
            p.fallback * (p.distance == distance)[:, None] for p in (self, other)
        )
        window = self.window.merge(other.window)  # type: ignore[arg-type]
        return PartialSums(window, distance, mine + theirs)

    def estimate(self, alpha: float, limits: Limits) -> tuple[Array, Array]:
        """Return the estimates, and which queries have none."""
        window, fallback = self.window, Sums(0.0, self.fallback)
        result = (
            window.means()
            if isinstance(window, Sums)
            else window.estimate(window.inverse(alpha, limits)[0])
        )
        result[window.empty] = fallback.means()[window.empty]
        return result, window.empty & fallback.empty


def shard_sums(
    smoother: Smoother, queries: Queries, y_offset: Array, workers: Workers
) -> PartialSums:
    keys = smoother.keys
    weighted = WeightedColumns(keys.weights, keys.values - y_offset)
    window: Sums | Moments
    if isinstance(smoother, LocalPolynomial):
        moments, _ = replace(smoother, whole=False).solve(queries, workers)
        window = moments._replace(y=moments.y + (smoother.y_offset - y_offset))
    else:
        window = smoother.sums(queries, weighted, workers).sums

    def stand_ins(fallback: Smoother, part: Queries) -> tuple[Array, Array]:
        # The global mean is infinitely far, so any shard's nearest keys beat it.
        found = np.tile([np.inf, *weighted.columns.sum(axis=0)], (len(part), 1))

        def store(attention: Attention) -> None:
            u = fallback.window.distances(attention.queries, keys, attention.keys)
            totals = (attention.weights > 0) @ weighted.columns[attention.keys]
            found[attention.rows] = np.column_stack([u.min(axis=1), totals])

        if fallback.window.ranked:
            return found, fallback.attend(part, store, workers)
        return found, np.zeros(len(part), dtype=bool)

    found, empty = np.zeros((len(queries), 1 + weighted.n_columns)), window.empty
    if empty.any() and smoother.fallback is not None:
        found[empty] = smoother.fallback.with_fallback(queries.take(empty), stand_ins)
    return PartialSums(window, found[:, 0], found[:, 1:])
