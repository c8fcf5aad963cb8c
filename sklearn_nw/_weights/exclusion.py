"""Which keys a query may not see, when it is a training row being validated.

A key can stand for several identical rows. Leaving out some of them leaves a fraction
of its weight; leaving out all of them hides it.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._utils.arrays import Array, Index


class Cells(NamedTuple):
    """The pairs of a query and a key from which rows are left out."""

    rows: Array
    columns: Array
    fraction: Array
    """The share of the key's weight that stays."""

    def hide(self, tile: Array, fill: float) -> None:
        """Overwrite the cells of which nothing stays.

        This comes before weighing: a weight taken off afterwards would cancel.
        """
        gone = self.fraction == 0
        tile[self.rows[gone], self.columns[gone]] = fill

    def thin(self, weights: Array) -> None:
        """Scale the kernel weights to what stays, in place."""
        weights[self.rows, self.columns] *= self.fraction

    def remaining(self, counts: Array) -> Array:
        """Return the rows that each cell of a (queries, keys) tile still counts for."""
        if self.fraction.any():
            counts, at = counts.copy(), (self.rows, self.columns)
            counts[at] = np.maximum(counts[at] - 1, 1)
        return counts


@dataclass(frozen=True)
class Exclusion:
    """Each query leaves out its own row, alone or with its copies."""

    self_index: Array
    """The key that each query came from, or -1."""
    self_weight_fraction: Array
    """The share of that key's weight that stays, because the row has copies."""

    n_rows = most_keys = 1
    """The rows that each query leaves out, and the most keys that any hides."""

    @classmethod
    def of_keys(cls, self_weight_fraction: Array) -> Exclusion:
        """Return the exclusion for queries that are the keys themselves, in order."""
        return cls(np.arange(len(self_weight_fraction)), self_weight_fraction)

    def take(self, rows: Index) -> Exclusion:
        """Keep some of the queries."""
        return Exclusion(self.self_index[rows], self.self_weight_fraction[rows])

    def among(self, chosen: Index) -> Exclusion:
        """Keep some of the keys, where the queries are the keys themselves."""
        return Exclusion.of_keys(self.self_weight_fraction[chosen])

    def cells(self, chosen: Index) -> Cells:
        """Find what is left out among some keys, which are in rising order."""
        own = self.self_index
        if isinstance(chosen, slice):
            columns = own - chosen.start
            found = (columns >= 0) & (own < chosen.stop)
        else:
            columns = np.searchsorted(chosen, own)
            found = np.append(chosen, -2)[columns] == own
        return Cells(
            np.flatnonzero(found), columns[found], self.self_weight_fraction[found]
        )
