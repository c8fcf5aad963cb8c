"""What changes in the heads' estimate as a query leaves the training rows.

estimate = (1 - lean) × the heads' + lean × the fallback trend
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from .._utils.arrays import Array, ratio, sample
from .._utils.threads import Workers
from .._weights.keys import Queries
from .ensemble import Ensemble


class Remote:
    def __init__(self, ensemble: Ensemble) -> None:
        self._ensemble, self._training = ensemble, ensemble.training

    def _lengths(self, steps: Array, columns: slice = slice(None)) -> Array:
        """Return the heads' mean length of some steps along columns of the basis."""
        embedded = [steps @ head.matrix[columns] for head in self._ensemble.fit.heads]
        return np.linalg.norm(embedded, axis=-1).mean(axis=0)

    @cached_property
    def _extents(self) -> Array:
        """The distance that the heads put between the ends of each feature's range."""
        (low, high), basis = self._training.ranges, self._ensemble.basis
        start, end = basis(np.nan_to_num([low, high]))
        step, extents = end - start, np.zeros(len(low))
        for j in np.flatnonzero(high > low):
            own = slice(*basis.sources.searchsorted([j, j + 1]))
            extents[j] = self._lengths(step[own], own)
        return extents

    @cached_property
    def _to_a_level(self) -> Array:
        """The heads' distance from a new level of each category to its usual one."""
        distances, basis = np.zeros(self._training.n_features), self._ensemble.basis
        for j, levels in self._training.levels.items():
            columns = basis.along(j, np.r_[levels[sample(len(levels), 200)], -1])
            distances[j] = self._lengths(columns[:-1] - columns[-1]).mean()
        return distances

    def _beyond(self, points: Array) -> Array:
        """Return the distance beyond the data, which a flat embedding does not show."""
        return np.linalg.norm(self._training.overshoot(points) * self._extents, axis=1)

    def distances(self, points: Array, nearest: Array, workers: Workers) -> Array:
        """Take the distances to the nearest key in the embeddings.

        No row has a later query's season in its year, and none is near a new level.
        Neither puts the query in a hole among the other features.
        """
        clock, nearest = self._training.clock, nearest.copy()
        if clock and len(later := np.flatnonzero(clock.ahead(points))):
            held_back = Queries(self._training.held_back(points[later]))
            nearest[later] = self._ensemble.parts(held_back, workers.quiet())[1]
        squares = nearest**2 + self._beyond(points) ** 2
        if (unseen := self._training.unseen(points)).any():
            squares -= unseen @ self._to_a_level**2
        return np.sqrt(squares.clip(0))

    def lean(self, points: Array, nearest: Array, workers: Workers) -> Array:
        """Return it as a column."""
        if not (fallback := self._ensemble.fit.fallback):
            return np.zeros((len(points), 1))
        share = fallback.ramp.share(self.distances(points, nearest, workers))
        return fallback.most_share * share

    def leaning(
        self, own: Array, points: Array, lean: Array, workers: Workers, less: Any = 0.0
    ) -> Array:
        """Move estimates towards the fallback trend, ``less`` a constant."""
        ensemble = self._ensemble
        if not (fallback := ensemble.fit.fallback):
            return own
        remote, result = np.flatnonzero(lean), own.copy()
        for some in ensemble.basis.blocks(len(remote)):
            rows, trend = remote[some], fallback.trend
            scores = trend.scores(ensemble.columns(points[rows]), points[rows], workers)
            means = ensemble.loss.mean(scores[:, 0])
            result[rows] += lean[rows] * (means - less - own[rows])
        return result

    def towards_base_rates(self, shares: Array, points: Array, rates: Array) -> Array:
        """Let class shares give way beyond the data, since no interval shows doubt."""
        extent = np.linalg.norm(self._extents) * self._ensemble.fit.reach
        kept = 1 / (1 + ratio(self._beyond(points), extent)[:, None] ** 2)
        return (kept * shares + (1 - kept) * rates) * (rates > 0)
