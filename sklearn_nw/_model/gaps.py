"""Judging a query with gaps by training rows that were given the same gaps."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from .._utils.arrays import Array, gap_patterns
from .._utils.threads import Workers
from .._weights.keys import Queries


class GapReference:
    """Measures some left-out rows once for each pattern of gaps that is asked for."""

    def __init__(
        self, rows: Queries, measure: Callable[[Queries, Workers], Array]
    ) -> None:
        self._rows, self._measure = rows, measure
        self._known: dict[tuple[int, ...], Array] = {}

    def without(self, features: tuple[int, ...], workers: Workers) -> Array:
        """Return the measure of the rows when they lack these features."""
        if features not in self._known:
            rows = self._rows
            if features:
                rows = replace(rows, points=rows.points.copy())
                rows.points[:, features] = np.nan
            self._known[features] = self._measure(rows, workers.quiet())
        return self._known[features]

    def like(self, queries: Queries, workers: Workers) -> Iterator[tuple[Array, Array]]:
        """Yield the positions of the queries with each pattern, and its measure.

        Queries without gaps are skipped.
        """
        if isinstance(queries.points, np.ndarray):  # sparse X has no gaps
            gaps = np.isnan(queries.points)
            gapped = np.flatnonzero(gaps.any(axis=1))
            for pattern, rows in gap_patterns(gaps[gapped]):
                yield gapped[rows], self.without(tuple(*pattern.nonzero()), workers)
