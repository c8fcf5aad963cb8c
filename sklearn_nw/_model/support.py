"""How far inside the data a query lies, by the distance to its nearest rows.

A kernel density would do in a few dimensions. In many, a row's own weight dwarfs all
the others', while it only shifts the ranks of the distances by one.
"""

from __future__ import annotations

import numpy as np

from .._metrics.minkowski import Minkowski
from .._smoothers.mean import Attention, Smoother
from .._utils.arrays import Array, Bandwidth, ratio
from .._utils.threads import Workers
from .._weights.kernel_records import CONSTANT
from .._weights.keys import Queries
from .._weights.window import Window
from .training import Training

_RANK = 5
"""The neighbour whose distance counts. Nearer is noisy, and farther blurs holes."""

_WIDEST = 3.0
"""The most that a feature is discounted beside the most relevant one. So a query that
is far out along a feature that hardly matters still shows."""

_REFERENCE_ROWS = 1000


class Support:
    def __init__(self, training: Training, bandwidth: Bandwidth | None) -> None:
        """Measure as the model's widths do; without any, by the features' spreads."""
        self.training, metric = training, training.metric
        widths = np.where(training.spread > 0, training.spread, np.inf)
        if not metric.is_distance:
            metric = Minkowski()
        elif not (bandwidth is None or np.ndim(bandwidth)):
            widths = np.ones(1)  # the features share a unit
        elif bandwidth is not None and np.isfinite(bandwidth).any():
            relevance = training.spread / bandwidth
            widths = widths / np.maximum(ratio(relevance, relevance.max()), 1 / _WIDEST)
        window = Window(
            metric,
            CONSTANT,
            widths if len(widths) > 1 else 1.0,
            n_neighbors=_RANK,
            span=_RANK,
        )
        self._neighbours = Smoother(training.keys, window, "nan")
        self._rows = training.some_rows(_REFERENCE_ROWS)
        self._references: dict[bytes, tuple[Array, Array]] = {}

    def _distances(self, queries: Queries, workers: Workers) -> Array:
        def radius(_: Smoother, attention: Attention) -> Array:
            return np.asarray(attention.radius)

        return np.nan_to_num(
            self._neighbours.per_query(queries, radius, (), workers), nan=np.inf
        )

    def _reference(self, gaps: Array, workers: Workers) -> tuple[Array, Array]:
        """Return the rows' sorted distances, and the share of them from each on.

        Gaps shorten a query's distances, so the rows get the same gaps.
        """
        if gaps.tobytes() not in self._references:
            training, points = self.training, self.training.points[self._rows]
            points = training.metric.as_queries(
                np.where(gaps, np.nan, points) if gaps.any() else points
            )
            distances = self._distances(
                Queries(points, training.row_exclusion().take(self._rows)), workers
            )
            order = np.argsort(distances)
            reached = np.append(0, training.weights[self._rows[order]].cumsum())
            self._references[gaps.tobytes()] = (
                distances[order],
                1 - reached / reached[-1],
            )
        return self._references[gaps.tobytes()]

    def __call__(self, queries: Queries, workers: Workers) -> Array:
        distances, result = self._distances(queries, workers), np.empty(len(queries))
        gaps = (
            np.isnan(queries.points)
            if self.training.metric.per_feature
            else np.zeros((len(queries), 1), dtype=bool)
        )
        patterns, pattern_of = np.unique(gaps, axis=0, return_inverse=True)
        for number, pattern in enumerate(patterns):
            rows = pattern_of.ravel() == number
            reference, thinner = self._reference(pattern, workers.quiet())
            # Rows that tie with the query, as on a grid, count half.
            ends = reference.searchsorted(
                np.outer([1 - 1e-9, 1 + 1e-9], distances[rows])
                + np.array([[0], [1e-300]])
            )
            result[rows] = thinner[ends].mean(axis=0)
        return result
