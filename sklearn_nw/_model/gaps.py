"""Judging a query with gaps by training rows that were given the same gaps."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._utils.arrays import Array, even_slices, gap_patterns, ratio
from .._utils.threads import Workers
from .._weights.keys import Queries

_PROBES, _PRECISION = (12, 60), 0.15
"""The rows that check a guess at some residuals, and how far its size may be off."""


class Pattern(NamedTuple):
    """The features that a query lacks, and those in which it has a new level."""

    gaps: tuple[int, ...] = ()
    unseen: tuple[int, ...] = ()

    @property
    def singles(self) -> list[Pattern]:
        return [Pattern((j,)) for j in self.gaps] + [
            Pattern((), (j,)) for j in self.unseen
        ]

    def given_to(self, rows: Queries) -> Queries:
        points = rows.points.copy()
        points[:, self.gaps] = np.nan
        points[:, self.unseen] = -1  # the code of no level
        return Queries(points, rows.exclusion)


def patterns_of(
    queries: Queries, levels: dict[int, Array] | None = None
) -> Iterator[tuple[Pattern, Array]]:
    """Yield each pattern, and the positions of its queries. Whole ones are skipped.

    A category's cell is unseen if it is none of its ``levels``.
    """
    if not isinstance(queries.points, np.ndarray):  # sparse X has no gaps
        return
    flags = np.zeros((len(queries), 2, queries.points.shape[1]), dtype=bool)
    flags[:, 0] = np.isnan(queries.points)
    for j, seen in (levels or {}).items():
        flags[:, 1, j] = ~(np.isin(queries.points[:, j], seen) | flags[:, 0, j])
    flagged = np.flatnonzero(flags.any(axis=(1, 2)))
    for masks, rows in gap_patterns(flags[flagged]):
        features = (tuple(np.flatnonzero(mask).tolist()) for mask in masks)
        yield Pattern(*features), flagged[rows]


class GapResiduals:
    """Some left-out rows' residuals, under each pattern that is asked for.

    Scattered gaps give nearly every query a pattern of its own, too many to try on all
    the rows. So add up what each gap does alone, and check that guess on a few rows
    under the whole pattern. If they do not confirm it, as where two missing features
    could have stood in for each other, all the rows are tried.
    """

    def __init__(
        self,
        rows: Queries,
        values: Array,
        shares: Array,
        estimate: Callable[[Queries, Workers], Array],
        workers: Workers,
    ) -> None:
        self._rows, self._values, self._estimate = rows, values, estimate
        self.shares, self.whole = shares, values - estimate(rows, workers)
        self._known: dict[Pattern, Array] = {}

    def under(self, patterns: Sequence[Pattern], workers: Workers) -> list[Array]:
        """Return each pattern's (rows, targets) residuals."""
        self._try_on_all({one for p in patterns for one in p.singles}, workers)
        for size in _PROBES:
            unknown = [p for p in patterns if p not in self._known]
            if unknown and 2 * size < len(self._rows):
                self._probe(unknown, size, workers)
        self._try_on_all(set(patterns), workers)
        return [self._known[pattern] for pattern in patterns]

    def _tried(
        self, patterns: Sequence[Pattern], chosen: Array, workers: Workers
    ) -> Iterator[Array]:
        """Yield the residuals of each pattern on its own line of ``chosen`` rows."""
        for some in even_slices(len(patterns), 2**13 // chosen.shape[1]):
            pairs = zip(patterns[some], map(self._rows.take, chosen[some]))
            points = np.vstack(
                [pattern.given_to(rows).points for pattern, rows in pairs]
            )
            rows = replace(self._rows.take(chosen[some].ravel()), points=points)
            values = self._values[chosen[some]]
            yield from values - self._estimate(rows, workers).reshape(values.shape)

    def _try_on_all(self, patterns: set[Pattern], workers: Workers) -> None:
        new, n_rows = sorted(patterns - self._known.keys()), len(self._rows)
        every = np.broadcast_to(np.arange(n_rows), (len(new), n_rows))
        self._known.update(zip(new, self._tried(new, every, workers)))

    def _probe(self, patterns: list[Pattern], size: int, workers: Workers) -> None:
        # Each pattern has its own rows, or one unlucky draw would pass them all.
        seeds = ([*pattern.gaps, *pattern.unseen] for pattern in patterns)
        starts = [np.random.default_rng(seed).random() for seed in seeds]
        steps = (np.c_[starts] + np.arange(size)) / size
        chosen = self.shares.cumsum()[:-1].searchsorted(steps)
        tried = self._tried(patterns, chosen, workers)
        for pattern, rows, found in zip(patterns, chosen, tried):
            moves = sum(self._known[one] - self.whole for one in pattern.singles)
            guess = self.whole + moves
            sizes = np.abs([guess[rows], found])
            misses = ratio(sizes[0] - sizes[1], sizes.sum(axis=1).max(axis=0))
            # The error in the guess's size on these rows, plus its standard error.
            doubt = np.abs(misses.sum(axis=0)) + misses.std(axis=0) * size**0.5
            if doubt.max() <= _PRECISION:
                self._known[pattern] = guess
