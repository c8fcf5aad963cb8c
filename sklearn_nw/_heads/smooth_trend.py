"""The trend with interactions and a likelihood.

    link(g(q)) = offset + basis(q) · β + Σ_c α_c k(q, c) + the effects of rare levels

The centres c are some of the rows (Nyström's method). In attention's terms, they are
keys whose values are learned.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._utils.arrays import Array
from .kernel import kernel_sums, with_norms
from .regression import on_columns


@dataclass(frozen=True)
class SmoothTrend:
    """A fitted trend. Its coefficients end in the axes (refits, value columns)."""

    matrix: Array
    smoothing: float
    """The kernel's δ."""
    centres: Array
    """The centres, in the embedding ``matrix``."""
    by_centre: Array
    by_column: Array
    offset: Array
    by_level: dict[int, Array]
    """For some categories, by position: each code's effect, then 0 for any other."""

    @cached_property
    def _table(self) -> Array:
        return with_norms(self.centres)

    def scores(self, columns: Array, points: Array) -> Array:
        """Return the trend on the link's scale, as (rows, refits, value columns)."""
        scores = on_columns(columns, self.by_column) + self.offset
        values = self.by_centre.reshape(len(self.centres), -1)
        centres = self._table, self.smoothing, values
        sums = kernel_sums(columns @ self.matrix, *centres)[0]
        scores += sums.reshape(scores.shape)
        for j, effects in self.by_level.items():
            codes = np.nan_to_num(points[:, j], nan=-1).astype(np.intp)
            scores += effects[np.minimum(codes, len(effects) - 1)]
        return scores

    def approximate(self) -> SmoothTrend:
        """Return the trend in float32, unless its large coefficients would cancel."""
        cancels = np.abs(self.by_centre).max() > 100
        return (
            self if cancels else replace(self, centres=self.centres.astype(np.float32))
        )

    def mixed(self, shares: Array) -> SmoothTrend:
        """Return the trend with one refit: the mean of its refits under ``shares``."""
        row = shares[None]
        return replace(
            self,
            by_centre=row @ self.by_centre,
            by_column=row @ self.by_column,
            offset=row @ self.offset,
            by_level={j: row @ effects for j, effects in self.by_level.items()},
        )

    def last_refit(self) -> SmoothTrend:
        return self.mixed(np.eye(len(self.offset))[-1])
