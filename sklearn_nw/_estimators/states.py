"""What each kind of estimator keeps of a fit, in its attribute ``_state``."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from .._local.imputation import ColumnImputer
from .._tables.schema import Schema
from .._training.settings import Settings
from .._utils.arrays import Array, Bandwidth


class ModelState(NamedTuple):
    """The fit of a regressor or a classifier."""

    model: Any
    """A ``WindowModel`` or a ``HeadsModel``."""
    schema: Schema | None
    """How X was coded; None for plain numbers."""
    flat: bool
    """Whether results have no axis of targets or classes."""


@dataclass(frozen=True)
class ImputerState:
    """The fit of the imputer."""

    X: Array
    schema: Schema | None
    settings: Settings
    bandwidths: dict[int, Bandwidth]
    """The widths with which each column that has values is predicted."""
    learned: bool
    """Whether those widths were learned."""
    kept: Array
    flagged: Array
    """The columns that are returned, and those that get an indicator."""

    @cached_property
    def imputers(self) -> dict[int, ColumnImputer]:
        return {j: ColumnImputer(self.X, j, self.settings) for j in self.bandwidths}


class ShardedState(NamedTuple):
    """The fit of the Dask regressor."""

    settings: Settings
    bandwidth: Bandwidth
    alpha: float
    max_weight: float
    y_offset: Array
    """The constant that all the shards subtract from their values."""
    flat: bool
    shards: list[Any]
    """Each shard's rows: delayed after ``fit``, and a tuple of arrays in a pickle."""
