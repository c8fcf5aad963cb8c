"""The interface of an engine, and the accuracy that it must reach."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from .._utils.arrays import EPSILON
from .._utils.sums import Sums
from .._weights.keys import Keys, Queries
from .._weights.window import Window
from .columns import WeightedColumns

TOLERANCE = 2e-10
"""The largest error allowed in a total, relative to the sum of weights. A mean is the
ratio of two totals, so this keeps it within the promised 1e-9 of the range of y."""

SEARCH_TOLERANCE = 1e-3
"""The tolerance of a bandwidth search, which needs three digits of a weight."""


EXACT = 4 * EPSILON
"""The relative error of sums that are computed pair by pair."""


class EngineResult(NamedTuple):
    """An engine's sums. Each other field has a row per query, or one value for all."""

    sums: Sums
    origins: Any
    """The point about which the polynomial terms were taken."""
    error: Any = EXACT
    """The error relative to the sum of weights. Above the tolerance, the caller must
    compute the sums again pair by pair."""
    nearest: Any = -1
    """The nearest key, where the engine found it to be the only one; else -1."""
    radii: Any = 1.0
    """The unit of the polynomial terms, in bandwidths."""
    scale: Any = 0.0
    """The error of a sum of zᵐ is relative to that sum, or to this number's power m."""


class Engine(ABC):
    """One way to compute kernel-weighted sums over fixed keys.

    Making an engine is free: it builds its tables when first asked to sum.
    """

    name: str

    def __init__(
        self, keys: Keys, window: Window, tolerance: float = TOLERANCE
    ) -> None:
        self.keys, self.window, self.tolerance = keys, window, tolerance

    @abstractmethod
    def refusal(self) -> str | None:
        """Return what this engine needs and the window lacks, or None if it applies."""

    @abstractmethod
    def sums(self, queries: Queries, weighted: WeightedColumns) -> EngineResult:
        """Sum the columns under each query's kernel weights."""
