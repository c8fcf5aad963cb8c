"""Spatial indexes: which keys lie near a group of queries.

``within`` takes the queries group by group, where ``starts`` says where each group
begins. It gives each group at least one key, and all in the box around its reach.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial import cKDTree

from .._utils.arrays import (
    EPSILON,
    LARGEST,
    ROUNDING,
    SMALLEST,
    Array,
    Bandwidth,
    Index,
    cut,
    evenly_spaced,
)


class SortedIndex:
    """An index on the first feature, by which the keys are sorted already."""

    def __init__(self, points: Array, bandwidth: Bandwidth, causal: bool) -> None:
        self.x, self.causal = np.ascontiguousarray(points[:, 0]), causal
        self.width = float(np.ravel(bandwidth)[0])

    def group(self, points: Array, size: int) -> list[Index]:
        return cut(np.argsort(points[:, 0]), size)

    def reach_of(self, points: Array, k: int) -> Array:
        """Return a scaled distance within which each query has k keys, if any does."""
        q = points[:, 0]
        # Any k keys in a row give a bound: take those before or around the query.
        first = self.x.searchsorted(q, "right") - (k if self.causal else (k + 1) // 2)
        first = first.clip(0, max(len(self.x) - k, 0))
        ends = self.x.take([first, first + k - 1], mode="clip")
        return np.abs(ends - q).max(axis=0) / self.width

    def within(self, points: Array, reach: Any, starts: Any) -> Iterator[slice]:
        q, margin = points[:, 0], _padded(reach) * self.width
        low = np.minimum.reduceat(q - margin, starts)
        high = np.maximum.reduceat(q if self.causal else q + margin, starts)
        first = self.x.searchsorted(low).clip(max=len(self.x) - 1)
        stop = np.maximum(self.x.searchsorted(high, "right"), first + 1)
        return map(slice, first.tolist(), stop.tolist())


class BoxIndex:
    """An index on several features, in units of the bandwidth."""

    def __init__(self, points: Array, bandwidth: Bandwidth, p: float) -> None:
        subset = points[evenly_spaced(len(points))]
        self.centre = np.median(subset, axis=0)
        self.bandwidth, self.p = bandwidth, p
        self.limit = LARGEST ** (2 / p if 2 < p < np.inf else 1)
        # The keys are sorted along the feature that is most bandwidths long.
        self.axis = np.argmax(np.median(np.abs(self._scaled(subset)), axis=0))
        self.order = np.argsort(points[:, self.axis])
        self.columns = self._scaled(points).T.take(self.order, axis=1)

    def _scaled(self, points: Array) -> Array:
        with np.errstate(over="ignore"):
            scaled = (points - self.centre) / self.bandwidth
        return scaled.clip(-self.limit, self.limit, out=scaled)

    def group(self, points: Array, size: int) -> list[Index]:
        """Return the leaves of a k-d tree of the queries."""
        tree = _tree(self._scaled(points), size)
        groups, nodes = [], [tree.tree]
        while nodes:
            node = nodes.pop()
            if node.split_dim < 0:
                groups += cut(tree.indices[node.start_idx : node.end_idx], size)
            else:
                nodes += [node.lesser, node.greater]
        return groups

    @cached_property
    def _key_tree(self) -> cKDTree:
        return _tree(self.columns.T, 32)

    def reach_of(self, points: Array, k: int) -> Array:
        """Return a scaled distance within which each query has k keys, if any does."""
        rank = [min(k, len(self.order))]
        return self._key_tree.query(self._scaled(points), rank, p=self.p)[0][:, 0]

    def within(self, points: Array, reach: Any, starts: Array) -> Iterator[Index]:
        scaled = self._scaled(points).T
        margin = _padded(reach) + 64 * len(scaled) * EPSILON * np.abs(scaled).max(
            axis=0
        )
        # Beyond the cap, the scaled distances fall short of the true ones.
        margin[margin > self.limit / 1e20] = np.inf
        low = np.minimum.reduceat(scaled - margin, starts, axis=1)
        high = np.maximum.reduceat(scaled + margin, starts, axis=1)
        return map(self._in_box, low.T[:, :, None], high.T[:, :, None])

    def _in_box(self, low: Array, high: Array) -> Index:
        ends = low[self.axis, 0], high[self.axis, 0]
        strip = slice(*self.columns[self.axis].searchsorted(ends))
        near = self.columns[:, strip]
        inside = self.order[strip][((near >= low) & (near <= high)).all(axis=0)]
        return np.sort(inside) if len(inside) else slice(0, 1)


def _padded(reach: Any) -> Any:
    """Extend a scaled distance, so that no rounding or underflow drops a key."""
    return reach * (1 + ROUNDING) + SMALLEST


def _tree(points: Array, leaf_size: int) -> cKDTree:
    # Midpoint splits build faster than medians, and give an outlier its own leaf.
    return cKDTree(points, leaf_size, balanced_tree=False, compact_nodes=False)
