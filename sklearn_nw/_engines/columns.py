"""What an engine is asked to sum."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from .._utils.arrays import Array, Index, evenly_spaced, rows_of
from .._weights.keys import Queries


class WeightedColumns:
    """The columns ``weight * (1, values)``, one row per key."""

    def __init__(self, weights: Array, values: Array, squares: bool = False) -> None:
        self.weights = weights
        # Shape (keys, 1 + values). Its sums are the formula's denominator and
        # numerators.
        self.columns = np.empty((len(weights), 1 + values.shape[1]), order="F")
        self.columns[:, 0] = weights
        np.multiply(values, weights[:, None], out=self.columns[:, 1:])
        self.squares = squares
        """Whether the sum of squared weights is wanted too."""
        self.n_columns = self.columns.shape[1]
        """The number of totals for each query."""
        self.n_coordinates = 0
        """The length of an origin."""

    @cached_property
    def squared_weights(self) -> Array:
        return self.weights**2

    @cached_property
    def has_wild_values(self) -> bool:
        """Whether a value, such as a fill of 1e20, dwarfs the rest of its column.

        An error that is small beside it would still swamp the windows that lack it.
        """
        values = self.columns[:, 1:]
        few = np.sort(np.abs(values[evenly_spaced(len(values), 64)]), axis=0)
        usual = few[-1 - np.count_nonzero(few, axis=0) // 2, np.arange(few.shape[1])]
        largest = np.maximum(values.max(axis=0), -values.min(axis=0))
        return bool(((1e-6 * largest > usual) & (usual > 0)).any())

    def origin(self, queries: Queries) -> Array | None:
        """Choose the point about which a block of queries takes its columns."""
        return None

    def columns_about(self, origin: Array | None, chosen: Index) -> Array:
        """Return the chosen keys' columns, which the next call may overwrite."""
        return rows_of(self.columns, chosen)

    def summands(
        self, origin: Array | None, chosen: Index
    ) -> tuple[Array, Array | None]:
        """Return those columns, and what is summed under the squared weights."""
        squared = self.squared_weights[chosen] if self.squares else None
        return self.columns_about(origin, chosen), squared
