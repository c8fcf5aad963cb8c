"""The two sides of a weighted sum: keys with their values, and queries."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._utils.arrays import Array, Index
from .exclusion import Exclusion, LeftOut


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
    exclusion: Exclusion | None = None

    def __len__(self) -> int:
        return self.points.shape[0]

    def take(self, chosen: Index) -> Queries:
        exclusion = self.exclusion and self.exclusion.take(chosen)
        return Queries(self.points[chosen], exclusion)

    @property
    def most_hidden(self) -> int:
        """The most keys that a query leaves out."""
        return self.exclusion.most_keys if self.exclusion else 0

    def left_out(self, chosen: Index) -> LeftOut | None:
        """Return the pairs that are left out among the chosen keys, if any."""
        return self.exclusion.cells(chosen) if self.exclusion else None


def merge_rows(points: Array, values: Array, weights: Array) -> tuple[Keys, Array]:
    """Sort rows, join identical ones, and drop those without weight.

    Returns the keys, and the key of each input row (-1 if it was dropped).
    """
    # Sorting by every column is slow, so only rows that tie on the first need it.
    order = np.argsort(points[:, 0])
    if not weights.all():
        order = order[weights[order] > 0]
    ordered = points.take(order, axis=0)
    starts = np.ones(len(order), dtype=bool)
    rises = ordered[1:, 0] > ordered[:-1, 0]
    if len(tied := np.flatnonzero(~(np.append(True, rises) & np.append(rises, True)))):
        rows = np.hstack([ordered[tied], values[order[tied]]])
        within = _row_order(rows)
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


def _row_order(rows: Array) -> Array:
    """Return the order of the rows by their first column, then the next; gaps last.

    They are sorted as strings of bytes, whose comparison stops at the first difference.
    ``lexsort`` would sort by every column.
    """
    bits = np.fmin(rows + 0.0, np.inf).view(np.int64)
    # Flipping the sign, and a negative number's other bits, orders floats as integers.
    bits ^= (bits >> 63) | np.iinfo(np.int64).min
    strings = bits.astype(">u8", order="C").view(f"V{8 * rows.shape[1]}")
    return np.argsort(strings[:, 0], kind="stable")


def differs_from_previous(rows: Array) -> Array:
    """Compare each row after the first with the one before; gaps equal each other."""
    later, earlier = rows[1:], rows[:-1]
    return ((later != earlier) & ~(np.isnan(later) & np.isnan(earlier))).any(axis=1)


def with_canonical_codes(
    points: Array, values: Array, weights: Array, categorical: list[int]
) -> Array:
    """Recode categories by their rows' contents, so that labels affect no order."""
    contents = np.hstack([np.delete(points, categorical, axis=1), values])
    order = _row_order(contents)
    order = order[weights[order] > 0]
    ranks = np.append(0, differs_from_previous(contents[order]).cumsum())
    recoded = points.copy()
    for j in categorical:
        _, first, level = np.unique(
            points[order, j], return_index=True, return_inverse=True
        )
        mass = np.bincount(level, weights[order])
        middle = np.bincount(level, weights[order] * ranks) / mass
        recoded[order, j] = np.argsort(np.lexsort([mass, middle, ranks[first]]))[level]
    return recoded
