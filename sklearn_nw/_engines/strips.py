"""Small compact windows in a plane, where a tile would hold mostly zeros.

The keys are sorted into strips one bandwidth high, and along each strip. The keys near
a query are then three runs, and only those pairs are weighed.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from .._utils.arrays import EPSILON, Array, even_slices, evenly_spaced
from .._utils.threads import Workers
from .._weights.keys import Queries
from .columns import WeightedColumns
from .contract import Engine, EngineResult
from .series import checked_sums, rough_order

_PAIRS = 2**16
"""Pairs weighed at once, so that their few arrays stay in the cache."""

_MOST_CELLS = 1e4
"""The most bandwidths along a side. The sort key then resolves 1e-8 of one."""


class Strips(Engine):
    name = "tree"

    def refusal(self) -> str | None:
        window = self.window
        plane = window.metric.plain_power == 2 and self.keys.points.shape[1] == 2
        shape = window.kernel.polynomial
        if not plane or window.ranked or not (shape and shape[1]):
            return "two Euclidean features under a tapering polynomial kernel"
        return None

    def cost(self, queries: Queries, n_columns: int) -> float:
        if (
            len(queries) * len(self.keys) < 1e7
            or queries.exclusion
            or not self._is_bounded
        ):
            return np.inf
        few = [
            p[evenly_spaced(len(p), size)]
            for p, size in ((queries.points, 64), (self.keys.points, 2000))
        ]
        inside = np.mean(
            self.window.metric.distances(few[0], few[1], self.window.bandwidth) < 1.25
        )
        per_query = 400 + inside * len(self.keys) * (8 + 2 * n_columns)
        # Polynomials take their columns about an origin, which needs tiles.
        return (
            np.inf
            if n_columns > 3
            else 1e6 + 150 * len(self.keys) + len(queries) * per_query
        )

    @cached_property
    def _box(self) -> tuple[Array, Array]:
        """The lowest corner of the keys, and their extent in bandwidths."""
        columns = self.keys.points.T
        low, high = np.array([[x.min(), x.max()] for x in columns]).T
        with np.errstate(over="ignore"):
            return low, (high - low) / self.window.bandwidth

    @property
    def _is_bounded(self) -> bool:
        return bool((self._box[1] < _MOST_CELLS).all())

    def _placed(self, points: Array) -> tuple[Array, Array, Array]:
        """Return points in bandwidths, and their place on the strips end to end."""
        (low, extent), widths = self._box, np.broadcast_to(self.window.bandwidth, 2)
        with np.errstate(over="ignore"):
            x, y = (
                ((points[:, j] - low[j]) / widths[j]).clip(-1.5, extent[j] + 1.5)
                for j in (0, 1)
            )
        return x, y, np.floor(x) * (extent[1] + 6) + y

    @cached_property
    def _sorted(self) -> tuple[Array, ...]:
        x, y, places = self._placed(self.keys.points)
        order = np.argsort(places)
        return order, x[order], y[order], places[order]

    def sums(
        self, queries: Queries, weighted: WeightedColumns, workers: Workers
    ) -> EngineResult:
        answer = EngineResult.blank(len(queries), weighted)
        if weighted.squares or weighted.n_coordinates:
            answer.error.fill(np.inf)
            return answer
        order, key_x, key_y, key_places = self._sorted
        columns = weighted.columns.T.take(order, axis=1)
        x, y, places = self._placed(queries.points)
        by_place, steps = rough_order(places), np.array([[-1.0], [0.0], [1.0]])
        power, exponent = self.window.kernel.polynomial or (0, 0)

        def sum_chunk(chunk: slice) -> None:
            rows = by_place[chunk]
            qx, qy = x[rows], y[rows]
            # A strip that is some way off holds a shorter stretch of the window.
            off = np.array([qx % 1, 0 * qx, 1 - qx % 1])
            middle = places[rows] + steps * (self._box[1][1] + 6)
            half = np.sqrt(1 - off**2) + 1e-6
            first, stop = (
                key_places.searchsorted(middle + side * half).T for side in (-1, 1)
            )
            counts = (stop - first).sum(axis=1)
            totals = np.zeros((len(columns), len(rows)))
            for some in even_slices(
                len(rows), _PAIRS * len(rows) // (counts.sum() + 1)
            ):
                lengths, n = (stop[some] - first[some]).ravel(), counts[some]
                keys = (stop[some].ravel() - lengths.cumsum()).repeat(lengths)
                keys += np.arange(len(keys))
                u, v = key_x.take(keys, mode="clip"), key_y.take(keys, mode="clip")
                u -= qx[some].repeat(n)
                v -= qy[some].repeat(n)
                u *= u
                v *= v
                u += v
                if power != 2:
                    u **= power / 2
                weights = np.subtract(1.0, u.clip(0.0, 1.0, out=u), out=u) ** exponent
                starts = (n.cumsum() - n)[n > 0]
                for total, column in zip(totals[:, some], columns):
                    np.multiply(weights, column.take(keys, mode="clip", out=v), out=v)
                    total[n > 0] = np.add.reduceat(v, starts)
            # The coordinates were rounded, which matters if all the keys are at the
            # edge.
            bound = (
                4
                * EPSILON
                * (self._box[1].max() + 2)
                * np.sqrt(counts)
                * self._heaviest
            )
            answer.put(rows, *checked_sums(totals, bound, None, bound), None)

        workers.map(sum_chunk, even_slices(len(queries), 2**13))
        return answer

    @cached_property
    def _heaviest(self) -> float:
        return float(self.keys.weights.max())
