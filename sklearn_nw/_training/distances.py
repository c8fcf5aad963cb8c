"""The distance from a query to the nearest training rows, and the rows' clusters."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._metrics.minkowski import Minkowski
from .._smoothers.classes import new_levels_as_gaps
from .._smoothers.mean import AttentionBlock, Smoother
from .._utils.arrays import (
    FARTHEST,
    LARGE_SAMPLE,
    MEMORY_CELLS,
    Array,
    Bandwidth,
    sample,
)
from .._weights.kernel_records import CONSTANT
from .._weights.keys import Queries
from .._weights.window import Window
from .clusters import find_clusters
from .held_out import Fold
from .remote import MOST_HELD_OUT
from .rows import Training


def neighbours(training: Training, scales: Bandwidth, rank: int) -> Smoother:
    """Return a smoother whose window ends at the row of this rank in distance."""
    metric = training.metric if training.metric.is_distance else Minkowski()
    window = Window(metric, CONSTANT, scales, n_neighbors=rank, span=rank)
    return Smoother(training.keys, window, "nan")


def radii(neighbours: Smoother, queries: Queries) -> Array:
    """Return the radius of each query's window; infinite if that is empty."""

    def radius(_: Smoother, attention: AttentionBlock) -> Array:
        return np.asarray(attention.radius)

    return np.nan_to_num(neighbours.per_query(queries, radius, ()), nan=np.inf)


class Distances:
    """The distance to the nearest row, in bandwidths."""

    def __init__(self, training: Training, bandwidth: Bandwidth) -> None:
        self._training, self._bandwidth = training, bandwidth
        self._nearest = neighbours(training, bandwidth, 1)

    def of(self, queries: Queries) -> Array:
        """Return each query's distance, to which no new level or later time adds."""
        queries = replace(
            queries, points=self._training.clipped_in_time(queries.points)
        )
        queries = new_levels_as_gaps(self._nearest, queries)
        return radii(self._nearest, queries).clip(max=FARTHEST)

    def cluster_fold(self) -> Fold | None:
        """Return a fold whose ``groups`` are the clusters; None if there is only one.

        On a large table only a sample is clustered, and the other rows have no weight.
        """
        training, metric = self._training, self._nearest.window.metric
        chosen = sample(len(training.keys), LARGE_SAMPLE)
        points = training.keys.points[chosen]

        def distances(first: Array, second: Array) -> Array:
            queries = metric.as_queries(points[first])
            return metric.distances(queries, points[second], self._bandwidth)

        of_key = np.full(len(training.keys) + 1, -1)
        of_key[chosen] = find_clusters(points, distances)
        of_row, rows = of_key[training.key_of_row], training.row_of_validation_key
        keys = np.flatnonzero(of_row[rows] >= 0)
        most = min(MOST_HELD_OUT, MEMORY_CELLS // training.values_of(rows[:1]).size)
        keys = keys[sample(len(keys), most)]
        weights = training.given_weights * (of_row >= 0)
        seen = replace(training, given_weights=weights, groups=of_row.clip(0))
        fold = Fold(seen, rows[keys], training.capped_weights[keys])
        return fold if np.ptp(of_row[fold.rows]) else None
