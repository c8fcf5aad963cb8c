"""``cdist`` on nearby keys only.

Queries go in groups that are close in space, and each group weighs the keys that
can matter to any of it. The weights are the brute engine's, edges and ties included.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from .._utils.arrays import Array, Index, even_slices, evenly_spaced, rows_of
from .._weights.keys import Queries
from .brute import Brute, size_of
from .neighbours import Cloud, Line

_DROPPED = 1e-16
"""The most weight, relative to what is kept, that an unbounded kernel may lose."""

_GROUP_SIZES = np.array([4, 8, 16, 32, 64, 128, 256])
"""Large groups share the cost of a lookup, and small ones weigh fewer needless keys."""

_TASK_COST = 3e7
"""The nanoseconds of work that are worth handing to a thread."""


class Tree(Brute):
    name = "tree"
    _last_profile: Any = (lambda: None, None)

    def refusal(self) -> str | None:
        window = self.window
        if (window.metric.tree_power or 0) < 1:
            return "the haversine metric, or a Minkowski with p >= 1 on plain numbers"
        if not (window.kernel.compact or window.kernel.decay or window.n_neighbors):
            return "a compact, Gaussian or exponential kernel, or n_neighbors"
        return None

    @property
    def _on_line(self) -> bool:
        return self.keys.points.shape[1] == 1

    @cached_property
    def _index(self) -> Line | Cloud:
        window, points = self.window, self.window.metric.tree_points(self.keys.points)
        if self._on_line:
            return Line(points, window.bandwidth, window.causal)
        return Cloud(points, window.bandwidth, window.metric.tree_power or 2)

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

    def _reach(self, ranked: Array) -> Array:
        """Turn the distance r to the key of that rank into the window's reach.

        Under exp(-uᵖ / p) that is the u at which uᵖ / p = rᵖ / p + depth.
        """
        window, p = self.window, self.window.kernel.decay
        if window.n_neighbors or not p:
            return ranked
        if window.span:
            return ranked * (1 + p * self._depth) ** (1 / p)
        if p == 2:
            return np.hypot(ranked, np.sqrt(2 * self._depth))
        return ranked + self._depth

    def tasks(self, queries: Queries) -> list[list[Index]]:
        cost, size = self._plan(queries, 2)
        groups = self._index.group(self.window.metric.tree_points(queries.points), size)
        # Threads that make many small calls mostly wait for the interpreter's lock, so
        # a task finds the candidates of many groups at once.
        count = int(min(len(groups) * _TASK_COST / cost, 64))
        return [groups[few] for few in even_slices(len(groups), count)]

    def candidates(self, queries: Queries, groups: list[Index]) -> Iterable[Index]:
        points = rows_of(queries.points, np.r_[tuple(groups)])
        points = self.window.metric.tree_points(points)
        starts = np.cumsum([0, *map(size_of, groups[:-1])])
        reach = np.ones(len(points))
        with np.errstate(over="ignore"):
            if self._rank:
                rank = self._rank + queries.most_hidden
                reach = self._reach(self._index.reach_of(points, rank))
            return self._index.within(points, reach, starts)

    def cost(self, queries: Queries, n_columns: int) -> float:
        if len(queries) * len(self.keys) < 2e5:  # planning alone would cost more
            return np.inf
        built = self._on_line or "_index" in vars(self)
        set_up = 6e5 + (0 if built else 250 * len(self.keys))
        return set_up + self._plan(queries, n_columns)[0]

    def _plan(self, queries: Queries, n_columns: int) -> tuple[float, int]:
        """Return the least estimated cost, and the group size that gives it."""
        n_queries, n_keys = len(queries), len(self.keys)
        # The cost and then the tasks ask about the same queries.
        profiled, profile = self._last_profile
        if profiled() is not queries:
            profile = self._profile(queries)
            self._last_profile = weakref.ref(queries), profile
        ranks, radii = profile

        def radius_of(count: Array) -> Array:
            return np.exp(np.interp(np.log(count), ranks, radii))

        reach = self._reach(radius_of(np.array(self._rank))) if self._rank else 1.0
        between = _GROUP_SIZES * n_keys / n_queries
        radius = radius_of(between) * (1.0 if self._on_line else 1.25) + reach
        candidates = np.exp(np.interp(np.log(radius), radii, ranks))
        n_features = self.keys.points.shape[1]
        if self._on_line:
            per_group, per_query = 1e5, 150.0
        else:
            listed = np.minimum(candidates, n_keys / 2)
            per_group = 3e5 + (60 + 10 * n_features) * listed
            ranking = 60 * self._rank + 250 * 1.6 ** min(n_features, 30)
            per_query = 300 + bool(self._rank) * ranking
        weighing = candidates * self.pair_cost(n_columns)
        costs = per_group / _GROUP_SIZES + per_query + weighing
        return n_queries * float(costs.min()), int(_GROUP_SIZES[costs.argmin()])

    def _profile(self, queries: Queries) -> tuple[Array, Array]:
        """Sample the log count of keys within each log distance of a query."""
        n_keys = len(self.keys)
        held_out = queries.points[evenly_spaced(len(queries), 24)]
        keys = self.keys.points[evenly_spaced(n_keys, 509)]
        u = self.window.metric.distances(held_out, keys, self.window.bandwidth)
        u = np.sort(u.ravel())
        places = np.unique(np.geomspace(min(32, len(u)), len(u), 24).astype(int))
        ranks = np.log(places * n_keys / len(u))
        radii = np.log(u[places - 1].clip(1e-100, 1e100))
        radii += 1e-9 * np.arange(len(places))  # interpolation needs them to rise
        # Closer in than the sample sees, the count is a power of the distance.
        k = min(8, len(places) - 1)
        slope = (radii[k] - radii[0]) / (ranks[k] - ranks[0]) if k else 1.0
        return np.append(ranks[0] - 20, ranks), np.append(radii[0] - 20 * slope, radii)
