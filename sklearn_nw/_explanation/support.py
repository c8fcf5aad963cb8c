"""How far inside the data a query lies, by the distance to its nearest rows.

A kernel density would do in a few dimensions. In many, a row's weight on itself dwarfs
all the others, whereas it shifts the ranks of the distances by only one.
"""

from __future__ import annotations

from functools import cached_property, lru_cache

import numpy as np

from .._engines.matmul import Matmul
from .._training.distances import neighbours, radii
from .._training.model import Model, cached
from .._utils.arrays import (
    ROUNDING,
    SMALL_SAMPLE,
    TINY,
    Array,
    blocks,
    gap_patterns,
    sample,
)
from .._weights.keys import Queries
from .._weights.window import kth_smallest

_RANK = 5
"""The neighbour whose distance counts. Nearer is noisy, and farther blurs holes."""

_MOST_ROWS, _LEAST_ROWS = SMALL_SAMPLE, 75
"""The rows that a query is ranked among. Patterns of several gaps get fewer."""


def support(model: Model, X: Array) -> Array:
    """Return the share of the rows that lie further from their neighbours than X."""
    return _reference(model).ranks(model.queries(X))


class Reference:
    """A sample of training rows, among whose distances a query's is ranked."""

    def __init__(self, model: Model) -> None:
        training, scales = model.training, model.distance_scales
        self._neighbours = neighbours(
            training, scales if np.size(scales) > 1 else 1.0, _RANK
        )
        rows = training.some_rows(_MOST_ROWS)
        self._weights, self._rows = training.weights[rows], training.row_queries(rows)
        self._distances = lru_cache(self._with_gaps)

    def _with_gaps(self, gaps: tuple[int, ...], size: int) -> Array:
        """Return the distances of ``size`` rows without the features ``gaps``."""
        rows = self._rows.take(sample(len(self._rows), size))
        if not gaps:
            return radii(self._neighbours, rows)
        rows.points[:, gaps] = np.nan
        return self._gapped_distances(rows)

    def _gapped_distances(self, rows: Queries) -> Array:
        """Return the distances of rows with gaps, by matrix products if possible."""
        keys, engine = self._neighbours.keys, self._for_gaps
        distances, every = np.empty(len(rows)), slice(0, len(keys))
        for block in blocks(len(rows), len(keys)):
            part = rows.take(block)
            counts = np.broadcast_to(keys.counts, (len(part), len(keys)))
            if left_out := part.left_out(every):
                counts = left_out.remaining(counts)
            if engine.refusal():
                distances[block] = kth_smallest(
                    engine.window.distances(part, keys, every), counts, _RANK
                )
            else:  # rounding must not separate a row from its copies
                squares = kth_smallest(engine.squares(part), counts, _RANK)
                distances[block] = np.sqrt(squares * (squares > 1e-11))
        return distances

    @cached_property
    def _for_gaps(self) -> Matmul:
        smoother = self._neighbours
        window = (smoother if smoother.masks_gaps else smoother.for_gaps).window
        return Matmul(smoother.keys, window.gaussian())

    def ranks(self, queries: Queries) -> Array:
        distances = radii(self._neighbours, queries)
        result = np.empty(len(queries))
        # Rows that tie with the query, as on a grid, count half.
        about = np.array(
            [distances * (1 - ROUNDING), distances * (1 + ROUNDING) + TINY]
        )
        dense = isinstance(queries.points, np.ndarray)
        flags = np.isnan(queries.points) if dense else np.zeros((len(queries), 1), bool)
        # Gaps shorten a query's distances, so the rows get them too.
        for mask, rows in gap_patterns(flags):
            gaps = tuple(np.flatnonzero(mask).tolist())
            first_size = max(_MOST_ROWS // max(len(gaps), 1) ** 2, _LEAST_ROWS)
            for size in sorted({first_size, _MOST_ROWS}):
                reference = self._distances(gaps, size)
                order = np.argsort(reference)
                weights = self._weights[sample(len(self._weights), size)][order]
                reached = np.append(0, weights.cumsum())
                ends = reference[order].searchsorted(about[:, rows])
                result[rows] = 1 - reached[ends].mean(axis=0) / reached[-1]
                # A query beyond all of a few rows is ranked again among the full
                # sample.
                if not len(rows := rows[result[rows] == 0]):
                    break
        return result


_reference = cached(Reference)
