"""How far queries lie from the rows under a window, and the rows' clusters there."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from .._metrics.minkowski import Minkowski
from .._selection.validation_set import capped
from .._smoothers.classes import new_levels_as_gaps
from .._smoothers.mean import Attention, Smoother
from .._utils.arrays import FARTHEST, Array, Bandwidth, sample
from .._utils.threads import Workers
from .._weights.kernel_records import CONSTANT
from .._weights.keys import Queries
from .._weights.window import Window
from .clusters import find_clusters
from .rows import Training
from .strangers import MOST_JUDGES, MOST_ROWS


def neighbours(training: Training, units: Bandwidth, rank: int) -> Smoother:
    """Return a smoother whose window ends at the row of this rank in distance."""
    metric = training.metric if training.metric.is_distance else Minkowski()
    window = Window(metric, CONSTANT, units, n_neighbors=rank, span=rank)
    return Smoother(training.keys, window, "nan")


def radii(neighbours: Smoother, queries: Queries, workers: Workers) -> Array:
    """Return the distance to that row."""

    def radius(_: Smoother, attention: Attention) -> Array:
        return np.asarray(attention.radius)

    return np.nan_to_num(neighbours.per_query(queries, radius, (), workers), nan=np.inf)


class Remoteness:
    """The distance to the nearest row, in bandwidths."""

    def __init__(self, training: Training, bandwidth: Bandwidth) -> None:
        self._training, self._bandwidth = training, bandwidth
        self._nearest = neighbours(training, bandwidth, 1)

    def of(self, queries: Queries, workers: Workers) -> Array:
        queries = replace(queries, points=self._training.held_back(queries.points))
        queries = new_levels_as_gaps(self._nearest, queries)
        return radii(self._nearest, queries, workers.quiet()).clip(max=FARTHEST)

    @cached_property
    def clusters(self) -> Array:
        """Each row's. Of many rows only some get one, and the others -1."""
        keys, metric = self._training.keys, self._nearest.window.metric
        chosen = sample(len(keys), MOST_ROWS)
        points = keys.points[chosen]

        def distances(some: Array, others: Array) -> Array:
            queries = metric.as_queries(points[some])
            return metric.distances(queries, points[others], self._bandwidth)

        of_key = np.full(len(keys) + 1, -1)
        of_key[chosen] = find_clusters(points, distances)
        return of_key[self._training.key_of_row]

    def clustered(self) -> Training:
        """Return the rows that have a cluster, with it as their group."""
        weights = self._training.given_weights * (self.clusters >= 0)
        groups = self.clusters.clip(0)
        return replace(self._training, given_weights=weights, groups=groups)

    def judges(self) -> tuple[Array, Array]:
        """Return some validation keys that have a cluster, and their weights."""
        keys, _, exclusion, _ = self._training.validation_keys
        rows = self._training.row_of_validation_key
        chosen = np.flatnonzero(self.clusters[rows] >= 0)
        n_values = self._training.values_of(rows[:1]).size
        chosen = chosen[sample(len(chosen), min(MOST_JUDGES, 2**21 // n_values))]
        return chosen, capped(keys.weights[chosen], exclusion.take(chosen))
