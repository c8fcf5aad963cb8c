"""The correction of the heads' estimate for a query far from the training rows.

estimate = (1 - share) × the heads' estimate + share × the remote trend
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from .._utils.arrays import Array, ratio, sample
from .._weights.keys import Queries
from .ensemble import Ensemble


class RemoteCorrection:
    def __init__(self, ensemble: Ensemble) -> None:
        self._ensemble, self._training = ensemble, ensemble.training

    def _lengths(self, steps: Array, columns: slice = slice(None)) -> Array:
        """Return the heads' mean embedded length of steps in the basis."""
        embedded = [steps @ head.matrix[columns] for head in self._ensemble.fit.heads]
        return np.linalg.norm(embedded, axis=-1).mean(axis=0)

    @cached_property
    def _extents(self) -> Array:
        """The embedded distance between the ends of each feature's range."""
        (low, high), basis = self._training.ranges, self._ensemble.basis
        start, end = basis(np.nan_to_num([low, high]))
        step, extents = end - start, np.zeros(len(low))
        for j in np.flatnonzero(high > low):
            columns = slice(*basis.sources.searchsorted([j, j + 1]))
            extents[j] = self._lengths(step[columns], columns)
        return extents

    @cached_property
    def _to_a_level(self) -> Array:
        """The mean embedded distance from a new level to each category's known ones."""
        distances, basis = np.zeros(self._training.n_features), self._ensemble.basis
        for j, levels in self._training.levels.items():
            columns = basis.along(j, np.r_[levels[sample(len(levels), 200)], -1])
            distances[j] = self._lengths(columns[:-1] - columns[-1]).mean()
        return distances

    def _beyond(self, points: Array) -> Array:
        """Return the distance beyond the features' ranges, where the basis is flat."""
        return np.linalg.norm(self._training.overshoot(points) * self._extents, axis=1)

    def distances(self, points: Array, nearest: Array) -> Array:
        """Return each query's distance to the rows, given that in the embeddings.

        The distance beyond the features' ranges is added. What comes of a later time or
        a new level is taken out, since the error model has other terms for those.
        """
        time, nearest = self._training.time, nearest.copy()
        if time and len(later := np.flatnonzero(time.horizons(points))):
            clipped = Queries(self._training.clipped_in_time(points[later]))
            nearest[later] = self._ensemble.parts(clipped)[1]
        squares = nearest**2 + self._beyond(points) ** 2
        if (unseen := self._training.unseen(points)).any():
            squares -= unseen @ self._to_a_level**2
        return np.sqrt(squares.clip(0))

    def share(self, points: Array, nearest: Array) -> Array:
        """Return the remote trend's share of each estimate, as a column."""
        if not (remote := self._ensemble.fit.remote):
            return np.zeros((len(points), 1))
        share = remote.transition.share(self.distances(points, nearest))
        return remote.most_share * share

    def mixed(
        self, estimates: Array, points: Array, shares: Array, less: Any = 0.0
    ) -> Array:
        """Move estimates by their ``shares`` toward the remote trend minus ``less``."""
        ensemble = self._ensemble
        if not (remote := ensemble.fit.remote):
            return estimates
        moved, result = np.flatnonzero(shares), estimates.copy()
        for block in ensemble.basis.blocks(len(moved)):
            rows, trend = moved[block], remote.trend
            scores = trend.scores(ensemble.columns(points[rows]), points[rows])
            means = ensemble.loss.mean(scores[:, 0])
            result[rows] += shares[rows] * (means - less - estimates[rows])
        return result

    def towards_base_rates(self, shares: Array, points: Array, rates: Array) -> Array:
        """Shrink class probabilities to the base rates, far beyond the ranges."""
        extent = np.linalg.norm(self._extents) * self._ensemble.fit.reach
        kept = 1 / (1 + ratio(self._beyond(points), extent)[:, None] ** 2)
        return (kept * shares + (1 - kept) * rates) * (rates > 0)
