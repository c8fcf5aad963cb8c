"""What changes in the heads' estimate as a query leaves the training rows.

estimate = (1 - lean) × the heads' + lean × the trend for strangers
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from .._selection.losses import LOSSES
from .._training.rows import Training
from .._utils.arrays import Array, ratio, sample
from .._utils.threads import Workers
from .basis import Basis
from .fit import HeadsFit
from .stand_ins import StandIns


class Remote:
    def __init__(
        self, training: Training, fit: HeadsFit, basis: Basis, stand_ins: StandIns
    ) -> None:
        self._training, self._fit = training, fit
        self._basis, self._stand_ins = basis, stand_ins

    @cached_property
    def _extents(self) -> Array:
        """The distance that the heads put between the ends of each feature's range."""
        low, high = self._training.ranges
        extents, sources = np.zeros(len(low)), self._basis.sources
        ends = self._basis(np.nan_to_num([low, high]))
        for j in np.flatnonzero(high > low):
            own = slice(*sources.searchsorted([j, j + 1]))
            step = ends[1, own] - ends[0, own]
            lengths = [np.linalg.norm(step @ h.matrix[own]) for h in self._fit.heads]
            extents[j] = np.mean(lengths)
        return extents

    @cached_property
    def _to_a_level(self) -> Array:
        """The heads' distance from a new level of each category to its usual one."""
        distances = np.zeros(self._training.n_features)
        for j, levels in self._training.levels.items():
            columns = self._basis.along(j, np.r_[levels[sample(len(levels), 200)], -1])
            steps = [(columns[:-1] - columns[-1]) @ h.matrix for h in self._fit.heads]
            distances[j] = np.linalg.norm(steps, axis=2).mean()
        return distances

    def _beyond(self, points: Array) -> Array:
        """Return the distance beyond the data, which a flat embedding does not show."""
        return np.linalg.norm(self._training.overshoot(points) * self._extents, axis=1)

    def remoteness(self, points: Array, nearest: Array) -> Array:
        """Take the distances to the nearest key in the embeddings.

        A new level is far from every row, which does not put the query in a hole
        among the other features.
        """
        squares = nearest**2 + self._beyond(points) ** 2
        if (unseen := self._training.unseen(points)).any():
            squares -= unseen @ self._to_a_level**2
        return np.sqrt(squares.clip(0))

    def lean(self, remoteness: Array) -> Array:
        """Return it as a column."""
        if not (strangers := self._fit.strangers):
            return np.zeros((len(remoteness), 1))
        return strangers.most_share * strangers.ramp.share(remoteness)

    def leaning(
        self, own: Array, points: Array, lean: Array, workers: Workers, less: Any = 0.0
    ) -> Array:
        """Move estimates towards the trend for strangers, ``less`` a constant."""
        remote, result = np.flatnonzero(lean), own.copy()
        for some in self._basis.blocks(len(remote)):
            assert self._fit.strangers
            rows = remote[some]
            columns = self._stand_ins.columns(points[rows])
            scores = self._fit.strangers.trend.scores(columns, points[rows], workers)
            trend = LOSSES[self._fit.loss].mean(scores[:, 0])
            result[rows] += lean[rows] * (trend - less - own[rows])
        return result

    def towards_base_rates(self, shares: Array, points: Array, rates: Array) -> Array:
        """Let class shares give way beyond the data, since no interval shows doubt."""
        extent = np.linalg.norm(self._extents) * self._fit.reach
        kept = 1 / (1 + ratio(self._beyond(points), extent)[:, None] ** 2)
        return (kept * shares + (1 - kept) * rates) * (rates > 0)
