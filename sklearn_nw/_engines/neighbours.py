"""Spatial indexes: which keys lie near a group of queries."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain

import numpy as np
from scipy.spatial import cKDTree

from .._utils.arrays import EPSILON, Array, Bandwidth, Index, evenly_spaced
from .brute import cut

# Reaches are padded by this share, so that rounding never drops a key.
_PAD = 1 + 1e-9
# Coordinates are capped so that their squares stay finite.
_FARTHEST = 1e140
# The tree returns lists of Python integers, so it is asked for this many at a time.
_MOST_LISTED = 2**15


class Line:
    """One feature: the keys are sorted already, so there is nothing to build."""

    def __init__(self, points: Array, bandwidth: Bandwidth, causal: bool) -> None:
        self.x, self.causal = points[:, 0], causal
        self.width = min(float(np.max(bandwidth)), _FARTHEST)

    def group(self, points: Array, size: int) -> list[Index]:
        order = np.argsort(points[:, 0])
        # A group also ends where its queries have many keys between them.
        stretch = np.searchsorted(self.x, points[order, 0]) // 16384
        runs = np.split(order, np.flatnonzero(np.diff(stretch)) + 1)
        return [piece for run in runs for piece in cut(run, size)]

    def reach_of(self, points: Array, k: int) -> Array:
        """Return a scaled distance within which each query has k keys, if any does."""
        q, last = points[:, 0], len(self.x) - 1
        after = np.searchsorted(self.x, q, side="right")
        if self.causal:
            return np.abs(q - self.x[np.maximum(after - k, 0)]) / self.width
        # Any k keys in a row give a bound: try those before, around and after.
        first = np.clip(after - np.array([[k], [k // 2], [0]]), 0, max(last + 1 - k, 0))
        ends = np.maximum(
            q - self.x[first], self.x[np.minimum(first + k - 1, last)] - q
        )
        return ends.min(axis=0) / self.width

    def within(self, points: Array, reach: Array, starts: Array) -> Iterable[Index]:
        """Give at least one key, and all in reach, for each run of queries."""
        q, margin = points[:, 0], reach * self.width * _PAD
        low = np.minimum.reduceat(q - margin, starts)
        high = np.maximum.reduceat(q if self.causal else q + margin, starts)
        first = np.searchsorted(self.x, low).clip(max=len(self.x) - 1)
        stop = np.maximum(np.searchsorted(self.x, high, "right"), first + 1)
        return map(slice, first.tolist(), stop.tolist())


class Cloud:
    """Several features: a k-d tree of the keys, in bandwidth units."""

    def __init__(self, points: Array, bandwidth: Bandwidth, p: float) -> None:
        self.centre = np.median(points[evenly_spaced(len(points), 101)], axis=0)
        self.bandwidth, self.p = bandwidth, p
        self.limit = _FARTHEST ** (2 / p if 2 < p < np.inf else 1)
        self.tree = _tree(self._scaled(points), 32)

    def _scaled(self, points: Array) -> Array:
        with np.errstate(over="ignore"):
            scaled = (points - self.centre) / self.bandwidth
        return scaled.clip(-self.limit, self.limit, out=scaled)

    def group(self, points: Array, size: int) -> list[Index]:
        tree = _tree(self._scaled(points), size)
        groups, nodes = [], [tree.tree]
        while nodes:
            node = nodes.pop()
            if node.split_dim < 0:
                groups += cut(tree.indices[node.start_idx : node.end_idx], size)
            else:
                nodes += [node.lesser, node.greater]
        return groups

    def reach_of(self, points: Array, k: int) -> Array:
        """Return a scaled distance within which each query has k keys, if any does."""
        rank = [min(k, self.tree.n)]
        return self.tree.query(self._scaled(points), rank, p=self.p)[0][:, 0]

    def within(self, points: Array, reach: Array, starts: Array) -> Iterable[Index]:
        """Give at least one key, and all in reach, for each run of queries."""
        scaled = np.ascontiguousarray(self._scaled(points).T)
        sizes = np.diff(starts, append=len(points))
        largest = np.maximum.reduceat(np.abs(scaled).max(axis=0), starts)
        reach = reach * _PAD + 64 * len(scaled) * EPSILON * largest.repeat(sizes)
        reach = reach.clip(max=self.limit)
        low = np.minimum.reduceat(scaled - reach, starts, axis=1)
        high = np.maximum.reduceat(scaled + reach, starts, axis=1)
        middle = (low + high) / 2
        offsets = np.linalg.norm(scaled - middle.repeat(sizes, axis=1), self.p, axis=0)
        radius = np.maximum.reduceat(offsets + reach, starts)
        # Count first: a wide window must not build a huge list.
        counts = np.full(len(starts), self.tree.n)
        bounded = np.maximum(high, -low).max(axis=0) < self.limit / 1000
        counts[bounded] = self.tree.query_ball_point(
            middle.T[bounded], radius[bounded], self.p, return_length=True
        )
        listed = counts <= self.tree.n // 2
        size = _MOST_LISTED // counts.max(where=listed, initial=1)
        found = chain.from_iterable(
            self._in_ball_and_box(
                middle[:, few], radius[few], low[:, few], high[:, few]
            )
            for few in cut(np.flatnonzero(listed), size)
        )
        return (next(found) if short else slice(0, self.tree.n) for short in listed)

    def _in_ball_and_box(
        self, middle: Array, radius: Array, low: Array, high: Array
    ) -> list[Index]:
        lists = self.tree.query_ball_point(
            middle.T, radius, self.p, return_sorted=False
        )
        counts = list(map(len, lists))
        found = np.fromiter(chain.from_iterable(lists), np.intp, sum(counts))
        near = self.tree.data.take(found, axis=0).T.copy()
        inside = (near >= low.repeat(counts, axis=1)) & (
            near <= high.repeat(counts, axis=1)
        )
        # One sort orders every list, once each has its own range of numbers.
        bases = np.arange(len(lists)) * self.tree.n
        found = np.sort((found + bases.repeat(counts))[inside.all(axis=0)])
        parts = np.split(found % self.tree.n, np.searchsorted(found, bases[1:]))
        return [part if len(part) else slice(0, 1) for part in parts]


def _tree(points: Array, leaf_size: int) -> cKDTree:
    # Midpoint splits build faster than medians, and give an outlier its own leaf.
    return cKDTree(points, leaf_size, balanced_tree=False, compact_nodes=False)
