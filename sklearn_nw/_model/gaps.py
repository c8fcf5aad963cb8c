"""Judging a query with gaps by training rows that were given the same gaps."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._utils.arrays import Array, gap_patterns
from .._utils.threads import Workers
from .._weights.keys import Queries


class Pattern(NamedTuple):
    """The features that a query lacks, and those in which it has a new level."""

    gaps: tuple[int, ...] = ()
    unseen: tuple[int, ...] = ()


class GapReference:
    """Measures some left-out rows once for each pattern of gaps that is asked for."""

    def __init__(
        self, rows: Queries, measure: Callable[[Queries, Workers], Array]
    ) -> None:
        self._rows, self._measure = rows, measure
        self._known: dict[Pattern, Array] = {}

    def without(self, pattern: Pattern, workers: Workers) -> Array:
        """Return the measure of the rows when they have this pattern."""
        if pattern not in self._known:
            rows = self._rows
            if any(pattern):
                rows = replace(rows, points=rows.points.copy())
                rows.points[:, pattern.gaps] = np.nan
                rows.points[:, pattern.unseen] = -1  # the code of no level
            self._known[pattern] = self._measure(rows, workers.quiet())
        return self._known[pattern]

    def like(
        self, queries: Queries, workers: Workers, levels: dict[int, Array] | None = None
    ) -> Iterator[tuple[Pattern, Array, Array]]:
        """Yield each pattern, the positions of the queries with it, and its measure.

        A category's cell is unseen if it is none of its ``levels``. Whole queries are
        skipped.
        """
        if not isinstance(queries.points, np.ndarray):  # sparse X has no gaps
            return
        flags = np.zeros((len(queries), 2, queries.points.shape[1]), dtype=bool)
        flags[:, 0] = np.isnan(queries.points)
        for j, seen in (levels or {}).items():
            flags[:, 1, j] = ~(np.isin(queries.points[:, j], seen) | flags[:, 0, j])
        flagged = np.flatnonzero(flags.any(axis=(1, 2)))
        for masks, rows in gap_patterns(flags[flagged]):
            pattern = Pattern(*(tuple(np.flatnonzero(mask).tolist()) for mask in masks))
            yield pattern, flagged[rows], self.without(pattern, workers)
