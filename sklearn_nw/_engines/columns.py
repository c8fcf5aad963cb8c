"""What an engine is asked to sum."""

from __future__ import annotations

import numpy as np

from .._utils.arrays import Array, Index
from .._weights.keys import Queries


class WeightedColumns:
    """The columns ``weight * (1, values)``, one row per key."""

    def __init__(
        self,
        weights: Array,
        values: Array | None = None,
        squared: WeightedColumns | None = None,
    ) -> None:
        values = np.empty((len(weights), 0)) if values is None else values
        self.columns = np.empty((len(weights), 1 + values.shape[1]), order="F")
        """The sums of these columns are the formula's denominator and numerators."""
        self.columns[:, 0] = weights
        np.multiply(values, weights[:, None], out=self.columns[:, 1:])
        self.squared = squared
        """More columns, which are summed under the squared kernel."""
        self.n_columns = self.columns.shape[1]
        """The number of totals for each query."""
        self.n_coordinates = 0
        """The length of an origin."""

    def origin(self, queries: Queries) -> Array:
        """Choose the point about which a block of queries takes its columns."""
        return np.empty(0)

    def columns_about(self, origin: Array, chosen: Index) -> Array:
        """Return the chosen keys' columns, which the next call may overwrite."""
        return self.columns[chosen]

    def summands(self, origin: Array, chosen: Index) -> tuple[Array, Array | None]:
        """Return the chosen keys' columns for the kernel, and for its square."""
        squared = self.squared.columns_about(origin, chosen) if self.squared else None
        return self.columns_about(origin, chosen), squared

    def layout(self) -> tuple[Array, Array]:
        """With one feature, return the power of z and the column behind each total."""
        return np.zeros(self.n_columns, dtype=int), np.arange(self.n_columns)
