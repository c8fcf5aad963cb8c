"""What every engine promises."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from .._utils.arrays import EPSILON, Array, Index
from .._utils.sums import Sums
from .._utils.threads import Workers
from .._weights.keys import Keys, Queries
from .._weights.window import Window
from .columns import WeightedColumns

TOLERANCE = 2e-10
"""The largest error allowed in a total, relative to the sum of weights. A mean is the
ratio of two totals, so this keeps it within the promised 1e-9 of the range of y."""

ROUGH_TOLERANCE = 1e-3
"""That of the engines for a search, which needs only three digits of each weight."""


class EngineResult(NamedTuple):
    """An engine's sums, with what it knows of their accuracy."""

    sums: Sums
    error: Array
    """Each query's error relative to its sum of weights. Above the engine's
    tolerance, and without ``radii``, the query is handed to another engine."""
    origins: Array
    """The point about which each query's polynomial terms were taken."""
    radii: Array | None = None
    """The unit of those terms, in bandwidths, if it is each window's own radius."""

    @classmethod
    def blank(cls, n_queries: int, weighted: WeightedColumns) -> EngineResult:
        totals = np.zeros((n_queries, weighted.n_columns))
        squares = np.zeros(n_queries) if weighted.squares else None
        origins = np.zeros((n_queries, weighted.n_coordinates))
        return cls(
            Sums(np.zeros(n_queries), totals, squares),
            np.full(n_queries, 4 * EPSILON),
            origins,
        )

    def put(
        self, rows: Index, sums: Sums, error: Array | None, origins: Array | None
    ) -> None:
        """Write the part for some queries."""
        for whole, part in zip(
            (*self.sums, self.error, self.origins), (*sums, error, origins)
        ):
            # A log scale of plain 0 is what a blank answer holds already.
            if not (isinstance(whole, np.ndarray) and isinstance(part, np.ndarray)):
                continue
            if part.ndim == 2 and part.shape[1] <= 4:  # short rows scatter slowly
                for column in range(whole.shape[1]):
                    whole[:, column][rows] = part[:, column]
            else:
                whole[rows] = part


class Engine(ABC):
    """One way to compute kernel-weighted sums over fixed keys.

    Making an engine is free: it builds its tables when first asked to sum.
    """

    name: str
    tolerance = TOLERANCE

    def __init__(self, keys: Keys, window: Window) -> None:
        self.keys, self.window = keys, window

    @abstractmethod
    def refusal(self) -> str | None:
        """Say what this engine needs that the window lacks, or None if it serves."""

    @abstractmethod
    def cost(self, queries: Queries, n_columns: int) -> float:
        """Estimate the nanoseconds to sum ``n_columns`` columns for these queries."""

    @abstractmethod
    def sums(
        self, queries: Queries, weighted: WeightedColumns, workers: Workers
    ) -> EngineResult:
        """Sum the columns under each query's kernel weights."""
