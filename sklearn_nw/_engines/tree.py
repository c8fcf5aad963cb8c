"""``cdist`` on nearby keys only.

Queries go in groups that are close in space, and each group weighs the keys that
can matter to any of it. The weights are the brute engine's, edges and ties included.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from .._softmax.tiled import GROUP_ROWS
from .._utils.arrays import CACHE_CELLS, EPSILON, Index, evenly_spaced, size_of
from .._weights.keys import Queries
from .brute import Brute
from .neighbours import BoxIndex, SortedIndex

_DROPPED = EPSILON / 2
"""The most weight, relative to what is kept, that an unbounded kernel may lose."""


class Tree(Brute):
    """``Brute`` on the keys that a spatial index finds near each group of queries."""

    name = "tree"

    def refusal(self) -> str | None:
        window = self.window
        if (window.metric.tree_power or 0) < 1:
            return "the haversine metric, or a Minkowski with p >= 1 on plain numbers"
        if not (window.kernel.compact or window.kernel.decay or window.n_neighbors):
            return "a compact, Gaussian or exponential kernel, or n_neighbors"
        return None

    @cached_property
    def _index(self) -> SortedIndex | BoxIndex:
        window, points = self.window, self.window.metric.tree_points(self.keys.points)
        if points.shape[1] == 1:
            return SortedIndex(points, window.bandwidth, window.causal)
        return BoxIndex(points, window.bandwidth, window.metric.tree_power or 2)

    @cached_property
    def _depth(self) -> float:
        """The fall in log weight beyond which all keys together are negligible."""
        weights = self.keys.weights
        lightest = weights[weights > 0].min()
        return float(np.log(weights.sum()) - np.log(lightest) - np.log(_DROPPED))

    @cached_property
    def _rank(self) -> int:
        """The rank of the key whose distance sets the reach, or 0 if none does."""
        window = self.window
        unbounded = 0 if window.kernel.compact else 1
        return max(
            window.n_neighbors or 0, window.span_count(self.keys.n_rows), unbounded
        )

    def _reach(self, ranked: Any) -> Any:
        """Turn the distance r to the key of that rank into the window's reach.

        Under exp(-uᵖ / p) that is the u at which uᵖ / p = rᵖ / p + depth.
        """
        window, p = self.window, self.window.kernel.decay
        if not self._rank:
            return 1.0
        if window.n_neighbors or not p:
            return ranked
        if window.span:
            return ranked * (1 + p * self._depth) ** (1 / p)
        if p == 2:
            return np.hypot(ranked, np.sqrt(2 * self._depth))
        return ranked + self._depth

    def group_size(self, queries: Queries) -> int:
        """Balance the cost of a lookup against the needless keys of a large group."""
        # A kernel without an edge has many keys to weigh, however small the group.
        cells = CACHE_CELLS / (6 if self.window.kernel.decay else 1)
        return int(
            np.clip(
                np.sqrt(cells * len(queries) / self.keys.points.size), 1, GROUP_ROWS
            )
        )

    def group(self, queries: Queries) -> list[Index]:
        points = self.window.metric.tree_points(queries.points)
        return self._index.group(points, self.group_size(queries))

    def candidates(self, queries: Queries, groups: list[Index]) -> Iterable[Index]:
        points = queries.points[np.r_[tuple(groups)]]
        points, rank = self.window.metric.tree_points(points), self._rank
        starts = np.cumsum([0, *map(size_of, groups[:-1])])
        with np.errstate(over="ignore"):
            ranked = rank and self._index.reach_of(points, rank + queries.most_hidden)
            return self._index.within(points, self._reach(ranked), starts)

    def count_candidates(self, queries: Queries) -> float:
        """Estimate from a sample of pairs how many keys a query's group weighs."""
        n_keys = len(self.keys)
        points = queries.points[evenly_spaced(len(queries), 24)]
        keys = self.keys.points[evenly_spaced(n_keys, 509)]
        u = self.window.metric.distances(points, keys, self.window.bandwidth)
        # The distances within which a query has its ranked key, and its own group.
        shares = np.array(
            [self._rank / n_keys, self.group_size(queries) / len(queries)]
        )
        ranked, spread = np.sort(u, None).take(np.intp(shares * u.size), mode="clip")
        with np.errstate(over="ignore"):
            spread *= keys.shape[1] ** 0.25  # a box reaches further than a ball
            return n_keys * float(np.mean(u <= self._reach(ranked) + spread))
