"""The two sides of a weighted sum: keys with their values, and queries."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .arrays import Array, Index, rows_of


@dataclass(frozen=True)
class Keys:
    """The distinct training rows, sorted, so that their input order never matters."""

    points: Array
    values: Array
    weights: Array
    counts: Array
    """How many input rows each key stands for."""

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, chosen: Index) -> Keys:
        return Keys(
            self.points[chosen],
            self.values[chosen],
            self.weights[chosen],
            self.counts[chosen],
        )

    @cached_property
    def n_rows(self) -> int:
        return int(self.counts.sum())


@dataclass(frozen=True)
class Queries:
    """Points to predict at, which may be training rows that leave themselves out."""

    points: Any
    own: Array | None = None
    """The key that each query came from, or -1."""
    kept: Array | None = None
    """The share of that key's weight that stays, because the row has copies."""

    def __len__(self) -> int:
        return self.points.shape[0]

    def take(self, chosen: Index) -> Queries:
        points = rows_of(self.points, chosen)
        if self.own is None or self.kept is None:
            return Queries(points)
        return Queries(points, self.own[chosen], self.kept[chosen])

    def own_cells(self, chosen: Index) -> tuple[Array, Array, Array]:
        """Locate the queries' own keys among some keys, which are in rising order.

        Returns the row, the column and the kept share of each.
        """
        if self.own is None or self.kept is None:
            return _NO_CELLS
        if isinstance(chosen, slice):
            columns = self.own - chosen.start
            found = (columns >= 0) & (self.own < chosen.stop)
        else:
            columns = np.searchsorted(chosen, self.own)
            found = np.append(chosen, -2)[columns] == self.own
        return np.flatnonzero(found), columns[found], self.kept[found]


_NO_CELLS = (np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0))


def merge_rows(points: Array, values: Array, weights: Array) -> tuple[Keys, Array]:
    """Sort rows, join identical ones, and drop those without weight.

    Returns the keys, and the key of each input row (-1 if it was dropped).
    """
    order = np.argsort(points[:, 0])
    if not weights.all():
        order = order[weights[order] > 0]
    ordered = points.take(order, axis=0)
    starts = np.ones(len(order), dtype=bool)
    tied = np.flatnonzero(~(ordered[1:, 0] > ordered[:-1, 0]))
    if len(tied):
        tied = np.union1d(tied, tied + 1)
        rows = np.hstack([ordered[tied], values[order[tied]]])
        within = np.lexsort(rows.T[::-1])
        order[tied], ordered[tied] = order[tied[within]], ordered[tied[within]]
        starts[tied[1:]] = differs_from_previous(rows[within])
    key_of_row = np.full(len(points), -1)
    if starts.all():
        key_of_row[order] = np.arange(len(order))
        ones = np.ones(len(order), dtype=np.intp)
        keys = Keys(ordered, values.take(order, axis=0), weights[order], ones)
        return keys, key_of_row
    key_of_row[order] = np.cumsum(starts) - 1
    first = np.flatnonzero(starts)
    totals = np.add.reduceat(weights[order], first)
    counts = np.diff(first, append=len(order))
    return Keys(ordered[first], values[order[first]], totals, counts), key_of_row


def differs_from_previous(rows: Array) -> Array:
    """Compare each row after the first with the one before; gaps equal each other."""
    later, earlier = rows[1:], rows[:-1]
    return ((later != earlier) & ~(np.isnan(later) & np.isnan(earlier))).any(axis=1)
