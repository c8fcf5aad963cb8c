"""Prediction intervals and quantiles: the estimate, plus the noise about it.

What a missing feature would have explained is noise to a query with gaps. So where its
gaps matter, it gets the residuals of training rows that were given the same gaps.
A level that ``fit`` never saw tells as little, and is treated alike.

Results have shape (queries, targets, ends or levels).
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._utils.arrays import Array, ratio, weighted_quantiles
from .._utils.threads import Workers
from .._weights.keys import Queries
from .gaps import GapResiduals, patterns_of
from .noise import Noise

if TYPE_CHECKING:
    from .rows_model import RowsModel

_MATTERS = 1.1
"""Gaps that raise the error by less than this factor keep the local noise model."""


class CostlyGap(NamedTuple):
    """Some queries with one pattern, and what it does to left-out rows."""

    rows: Array
    residuals: Array
    growth: Array
    """The factor on each target's error."""
    unseen: bool


class Intervals:
    def __init__(self, model: RowsModel, noise: Noise) -> None:
        self.model, self.noise = model, noise
        self._reference: GapResiduals | None = None

    def prediction_interval(self, X: Any, coverage: float, workers: Workers) -> Array:
        queries = self.model.queries(X)
        centre, leverage, place = self.model.place_in_noise(queries, workers)
        ends = self.noise.skewed_ends if self.model.skewed else self.noise.ends
        offsets = leverage[:, :, None] * ends(place, coverage, workers)
        levels = np.array([1 - coverage, 1 + coverage]) / 2
        self._allow_for_gaps(offsets, queries, levels, workers)
        # An estimate below the floor must not leave the interval without width.
        least = self.model.least
        return (centre[:, :, None].clip(least) + offsets).clip(least)

    def quantiles(self, X: Any, levels: Array, workers: Workers) -> Array:
        queries = self.model.queries(X)
        centre, leverage, place = self.model.place_in_noise(queries, workers)
        offsets = leverage[:, :, None] * self.noise.quantiles(place, levels, workers)
        self._allow_for_gaps(offsets, queries, levels, workers)
        return (centre[:, :, None] + offsets).clip(*self.model.quantile_bounds)

    def _allow_for_gaps(
        self, offsets: Array, queries: Queries, levels: Array, workers: Workers
    ) -> None:
        for rows, residuals, *_ in self.costly_gaps(queries, workers):
            shares = self._residuals(workers).shares
            offsets[rows] = [weighted_quantiles(r, shares, levels) for r in residuals.T]

    def costly_gaps(self, queries: Queries, workers: Workers) -> Iterator[CostlyGap]:
        """Yield each pattern that matters."""
        levels = self.model.training.levels
        if not (found := dict(patterns_of(queries, levels))):
            return
        reference = self._residuals(workers)
        whole, weights = reference.whole, reference.shares
        each = reference.under(list(found), workers.quiet())
        for (pattern, rows), residuals in zip(found.items(), each):
            if pattern.unseen:
                # Each of k known levels is part of their mean, and a new one is not. So
                # it lies further off, by the root of (k + 1) / (k - 1).
                k = max(min(len(levels[j]) for j in pattern.unseen), 2)
                residuals = whole + (residuals - whole) * np.sqrt((k + 1) / (k - 1))
            growth = ratio(weights @ np.abs(residuals), weights @ np.abs(whole))
            if growth.max() > _MATTERS:
                yield CostlyGap(rows, residuals, growth.clip(1.0), bool(pattern.unseen))

    def _residuals(self, workers: Workers) -> GapResiduals:
        if self._reference is None:
            training, few = self.model.training, self.model.training.validation.rough
            self._reference = GapResiduals(
                training.left_out(few.held_out),
                training.validation_keys[0].values[few.held_out],
                few.shares,
                self.model.with_empty_window_fallback().estimate,
                workers.quiet(),
            )
        return self._reference
