"""Spatial indexes: which keys lie near a group of queries."""

from __future__ import annotations

import numpy as np
from scipy.spatial import cKDTree

from .._ground.arrays import EPSILON, Array, Bandwidth, Index, thinned
from .brute import cut

# Reaches are padded by this share, so that rounding never drops a key.
_PAD = 1 + 1e-9
_FARTHEST = 1e140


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

    def within(self, points: Array, reach: Array | float) -> Index:
        q = points[:, 0]
        margin = reach * self.width * _PAD
        start = int(np.searchsorted(self.x, (q - margin).min()))
        stop = int(
            np.searchsorted(self.x, (q if self.causal else q + margin).max(), "right")
        )
        start = min(start, len(self.x) - 1)
        return slice(start, max(stop, start + 1))


class Cloud:
    """Several features: a k-d tree of the keys, in bandwidth units."""

    def __init__(self, points: Array, bandwidth: Bandwidth, p: float) -> None:
        self.centre = np.median(points[thinned(len(points), 101)], axis=0)
        self.bandwidth, self.p = bandwidth, p
        self.limit = _FARTHEST ** (2 / p if 2 < p < np.inf else 1)
        self.tree = _tree(self._scaled(points), 32)
        self.sample = np.asfortranarray(self.tree.data[thinned(len(points), 64)])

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
        return self.tree.query(self._scaled(points), [min(k, self.tree.n)], p=self.p)[
            0
        ][:, 0]

    def within(self, points: Array, reach: Array | float) -> Index:
        scaled = np.ascontiguousarray(self._scaled(points).T)
        reach = reach * _PAD + 64 * len(scaled) * EPSILON * np.abs(scaled).max()
        low, high = (scaled - reach).min(axis=1), (scaled + reach).max(axis=1)
        everything = slice(0, self.tree.n)
        if not max(high.max(), -low.min()) < self.limit / 1000:
            return everything
        middle = (low + high) / 2
        radius = (
            np.linalg.norm(scaled - middle[:, None], self.p, axis=0) + reach
        ).max()
        ball = {"x": middle, "r": radius, "p": self.p, "return_sorted": False}
        # A wide window must not build a huge list, and a sample shows whether it would.
        if ((self.sample >= low) & (self.sample <= high)).mean(axis=0).min() > 0.1:
            count = self.tree.query_ball_point(**ball, return_length=True)
            if count > self.tree.n // 2:
                return everything
        listed = self.tree.query_ball_point(**ball)
        found = np.fromiter(listed, np.intp, len(listed))
        near = self.tree.data.take(found, axis=0).T.copy()
        found = found[((near >= low[:, None]) & (near <= high[:, None])).all(axis=0)]
        found.sort()
        return found if len(found) else slice(0, 1)


def _tree(points: Array, leaf_size: int) -> cKDTree:
    # Midpoint splits build faster than medians, and give an outlier its own leaf.
    return cKDTree(points, leaf_size, balanced_tree=False, compact_nodes=False)
