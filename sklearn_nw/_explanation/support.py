"""How far inside the data a query lies, by the distance to its nearest rows.

A kernel density would do in a few dimensions. In many, a row's own weight dwarfs all
the others', while it only shifts the ranks of the distances by one.
"""

from __future__ import annotations

from functools import cached_property, lru_cache

import numpy as np

from .._engines.matmul import Matmul
from .._training.distances import neighbours, radii
from .._training.model import Model, cached
from .._utils.arrays import Array, even_slices, gap_patterns, sample
from .._utils.threads import Workers
from .._weights.keys import Queries
from .._weights.window import kth_smallest

_RANK = 5
"""The neighbour whose distance counts. Nearer is noisy, and farther blurs holes."""

_MOST_ROWS, _LEAST_ROWS = 1000, 75
"""That a query is ranked among. Patterns of several gaps are many, and get fewer."""


def support(model: Model, X: Array, workers: Workers) -> Array:
    return _reference(model, workers).ranks(model.queries(X), workers)


class Reference:
    """Some training rows, among whose distances a query's is ranked."""

    def __init__(self, model: Model, workers: Workers) -> None:
        training, units = model.training, model.distance_units
        self._neighbours = neighbours(
            training, units if np.size(units) > 1 else 1.0, _RANK
        )
        rows = training.some_rows(_MOST_ROWS)
        self._weights, self._rows = training.weights[rows], training.row_queries(rows)
        self._trial = lru_cache(maxsize=256)(self._with_gaps)

    def _with_gaps(self, gaps: tuple[int, ...], size: int, workers: Workers) -> Array:
        """Return the distances of that many rows, which lack those features."""
        rows = self._rows.take(sample(len(self._rows), size))
        if not gaps:
            return radii(self._neighbours, rows, workers)
        rows.points[:, gaps] = np.nan
        return self._gapped_distances(rows)

    def _gapped_distances(self, rows: Queries) -> Array:
        """No tree serves gaps, so go through all the keys."""
        keys, engine = self._neighbours.keys, self._for_gaps
        found, every = np.empty(len(rows)), slice(0, len(keys))
        for some in even_slices(len(rows), 2**17 // len(keys)):
            part = rows.take(some)
            counts = np.broadcast_to(keys.counts, (len(part), len(keys)))
            if left_out := part.left_out(every):
                counts = left_out.remaining(counts)
            if engine.refusal():
                found[some] = kth_smallest(
                    engine.window.distances(part, keys, every), counts, _RANK
                )
            else:  # rounding must not part a row from its copies
                squares = kth_smallest(engine.squares(part), counts, _RANK)
                found[some] = np.sqrt(squares * (squares > 1e-11))
        return found

    @cached_property
    def _for_gaps(self) -> Matmul:
        smoother = self._neighbours
        window = (smoother if smoother.masks_gaps else smoother.for_gaps).window
        return Matmul(smoother.keys, window.gaussian())

    def ranks(self, queries: Queries, workers: Workers) -> Array:
        distances = radii(self._neighbours, queries, workers)
        result = np.empty(len(queries))
        # Rows that tie with the query, as on a grid, count half.
        about = np.array([distances * (1 - 1e-9), distances * (1 + 1e-9) + 1e-300])
        dense = isinstance(queries.points, np.ndarray)
        flags = np.isnan(queries.points) if dense else np.zeros((len(queries), 1), bool)
        # Gaps shorten a query's distances, so the rows get them too.
        for mask, rows in gap_patterns(flags):
            gaps = tuple(np.flatnonzero(mask).tolist())
            few = max(_MOST_ROWS // max(len(gaps), 1) ** 2, _LEAST_ROWS)
            for size in sorted({few, _MOST_ROWS}):
                reference = self._trial(gaps, size, workers.quiet())
                order = np.argsort(reference)
                weights = self._weights[sample(len(self._weights), size)][order]
                reached = np.append(0, weights.cumsum())
                ends = reference[order].searchsorted(about[:, rows])
                result[rows] = 1 - reached[ends].mean(axis=0) / reached[-1]
                # To be beyond a few rows says little, so ask them all.
                if not len(rows := rows[result[rows] == 0]):
                    break
        return result


_reference = cached(Reference)
