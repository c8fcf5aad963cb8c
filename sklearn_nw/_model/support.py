"""How far inside the data a query lies, by the distance to its nearest rows.

A kernel density would do in a few dimensions. In many, a row's own weight dwarfs all
the others', while it only shifts the ranks of the distances by one.
"""

from __future__ import annotations

import numpy as np

from .._metrics.minkowski import Minkowski
from .._smoothers.mean import Attention, Smoother
from .._utils.arrays import Array, Bandwidth, even_slices, ratio, sample
from .._utils.threads import Workers
from .._weights.kernel_records import CONSTANT
from .._weights.keys import Queries
from .._weights.window import Window, kth_smallest
from .gaps import Pattern, patterns_of
from .training import Training

_RANK = 5
"""The neighbour whose distance counts. Nearer is noisy, and farther blurs holes."""

_WIDEST = 3.0
"""The most that a feature is discounted beside the most relevant one. So a query that
is far out along a feature that hardly matters still shows."""

_MOST_ROWS, _LEAST_ROWS = 1000, 75
"""That a query is ranked among. Patterns of several gaps are many, and get fewer."""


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
        rows = training.some_rows(_MOST_ROWS)
        self._rows, self._weights = training.row_queries(rows), training.weights[rows]
        self._known: dict[tuple[Pattern, int], tuple[Array, Array]] = {}

    def _distances(self, queries: Queries, workers: Workers) -> Array:
        def radius(_: Smoother, attention: Attention) -> Array:
            return np.asarray(attention.radius)

        radii = self._neighbours.per_query(queries, radius, (), workers)
        return np.nan_to_num(radii, nan=np.inf)

    def _gapped_distances(self, rows: Queries) -> Array:
        """No tree serves gaps, so skip the engines and their weights."""
        smoother, keys = self._neighbours, self._neighbours.keys
        window = (smoother if smoother.masks_gaps else smoother.for_gaps).window
        radii, every = np.empty(len(rows)), slice(0, len(keys))
        for some in even_slices(len(rows), 2**18 // len(keys)):
            part = rows.take(some)
            u, left_out = window.distances(part, keys, every), part.left_out(every)
            counts = np.broadcast_to(keys.counts, u.shape)
            radii[some] = kth_smallest(
                u, left_out.remaining(counts) if left_out else counts, _RANK
            )
        return radii

    def _reference(
        self, pattern: Pattern, size: int, workers: Workers
    ) -> tuple[Array, Array]:
        """Return some rows' sorted distances, and the share of weight below each."""
        if (pattern, size) not in self._known:
            chosen = sample(len(self._rows), size)
            rows = self._rows.take(chosen)
            if pattern.gaps:  # they shorten a query's distances, so the rows get them
                distances = self._gapped_distances(pattern.given_to(rows))
            else:
                distances = self._distances(rows, workers.quiet())
            order = np.argsort(distances)
            reached = np.append(0, self._weights[chosen[order]].cumsum())
            self._known[pattern, size] = distances[order], reached / reached[-1]
        return self._known[pattern, size]

    def __call__(self, queries: Queries, workers: Workers) -> Array:
        distances, result = self._distances(queries, workers), np.empty(len(queries))
        # Rows that tie with the query, as on a grid, count half.
        about = np.array([distances * (1 - 1e-9), distances * (1 + 1e-9) + 1e-300])
        whole = Pattern(), np.arange(len(queries))
        for pattern, rows in [whole, *patterns_of(queries)]:
            few = max(_MOST_ROWS // max(len(pattern.gaps), 1) ** 2, _LEAST_ROWS)
            for size in few, _MOST_ROWS:
                reference, reached = self._reference(pattern, size, workers)
                ends = reference.searchsorted(about[:, rows])
                result[rows] = 1 - reached[ends].mean(axis=0)
                # To be beyond a few rows says little, so ask them all.
                if not len(rows := rows[result[rows] == 0]):
                    break
        return result
