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
from .gaps import GapReference, Pattern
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
        metric = training.metric
        widths = np.where(training.spread > 0, training.spread, np.inf)
        if not metric.is_distance:
            metric = Minkowski()
        elif not (bandwidth is None or np.ndim(bandwidth)):
            widths = np.ones(1)  # the features share a unit
        elif bandwidth is not None and np.isfinite(bandwidth).any():
            relevance = training.spread / bandwidth
            widths = widths / np.maximum(ratio(relevance, relevance.max()), 1 / _WIDEST)
        unit = widths if len(widths) > 1 else 1.0
        window = Window(metric, CONSTANT, unit, n_neighbors=_RANK, span=_RANK)
        self._neighbours = Smoother(training.keys, window, "nan")
        rows = training.some_rows(_REFERENCE_ROWS)
        self._weights = training.weights[rows]
        # Gaps shorten a query's distances, so the rows get the same gaps.
        self._reference = GapReference(training.row_queries(rows), self._distances)

    def _distances(self, queries: Queries, workers: Workers) -> Array:
        def radius(_: Smoother, attention: Attention) -> Array:
            return np.asarray(attention.radius)

        radii = self._neighbours.per_query(queries, radius, (), workers)
        return np.nan_to_num(radii, nan=np.inf)

    def _share_beyond(self, reference: Array, distances: Array) -> Array:
        """Return the share of the rows whose distances exceed each of these."""
        order = np.argsort(reference)
        reached = np.append(0, self._weights[order].cumsum())
        # Rows that tie with the query, as on a grid, count half.
        about = [distances * (1 - 1e-9), distances * (1 + 1e-9) + 1e-300]
        ends = reference[order].searchsorted(about)
        return 1 - reached[ends].mean(axis=0) / reached[-1]

    def __call__(self, queries: Queries, workers: Workers) -> Array:
        distances = self._distances(queries, workers)
        whole = self._reference.without(Pattern(), workers)
        result = self._share_beyond(whole, distances)
        for _, rows, reference in self._reference.like(queries, workers):
            result[rows] = self._share_beyond(reference, distances[rows])
        return result
