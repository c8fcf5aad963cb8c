"""Judging a query with gaps by training rows that are given the same gaps.

A level that ``fit`` never saw tells as little as a gap, and is treated alike.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .._training.model import Model, cached
from .._training.rows import Training
from .._utils.arrays import Array, even_slices, gap_patterns, ratio, sample
from .._utils.threads import Workers
from .._weights.keys import Queries
from .held_out import hold_out

_ROWS = 500
"""The held-out rows that are given a query's gaps."""

_PROBES, _PRECISION = (12, 60), 0.15
"""The rows that check a guess at some misses, and how far its size may be off."""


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
    queries: Queries, training: Training | None = None
) -> Iterator[tuple[Pattern, Array]]:
    """Yield each pattern, and the positions of its queries. Whole ones are skipped.

    Without the ``training`` rows, no level counts as unseen.
    """
    if not isinstance(queries.points, np.ndarray):  # sparse X has no gaps
        return
    flags = np.zeros((len(queries), 2, queries.points.shape[1]), dtype=bool)
    flags[:, 0] = np.isnan(queries.points)
    if training:
        flags[:, 1] = training.unseen(queries.points)
    flagged = np.flatnonzero(flags.any(axis=(1, 2)))
    for masks, rows in gap_patterns(flags[flagged]):
        features = (tuple(np.flatnonzero(mask).tolist()) for mask in masks)
        yield Pattern(*features), flagged[rows]


Trial = Callable[[Pattern, int, Workers], Array]


def trial_of(measure: Callable[[Queries, Workers], Array], rows: Queries) -> Trial:
    """Return a function that gives some number of these rows a pattern, and measures.

    It remembers the latest patterns, of which there can be any number.
    """

    @lru_cache(maxsize=256)
    def trial(pattern: Pattern, size: int, workers: Workers) -> Array:
        some = rows.take(sample(len(rows), size))
        return measure(pattern.given_to(some) if any(pattern) else some, workers)

    return trial


class GapEffect(NamedTuple):
    """Some queries with one pattern, and what it does to held-out rows."""

    rows: Array
    misses: Array
    shares: Array
    growth: Array
    """The factor on each target's mean absolute miss."""
    new_level: Array
    """The root mean square of a new level's own effect on each target."""


def gap_effects(
    model: Model, queries: Queries, workers: Workers
) -> Iterator[GapEffect]:
    levels, quiet = model.training.levels, workers.quiet()
    found = dict(patterns_of(queries, model.training))
    if not found or model.training.validation.n_draws < 2:
        return
    tried = _gapped_rows(model, quiet)
    known_level = [Pattern(pattern.gaps) for pattern in found]
    under, shares = tried.misses_under([*found, *known_level], quiet), tried.shares
    for pattern, rows in found.items():
        misses = under[Pattern(pattern.gaps)]
        # Each of k known levels is part of their mean, and a new one is not. So it lies
        # further off, by the root of (k + 1) / (k - 1).
        k = max(min((len(levels[j]) for j in pattern.unseen), default=0), 2)
        effects = (under[pattern] - misses) * np.sqrt((k + 1) / (k - 1))
        misses = misses + effects
        growth = ratio(shares @ np.abs(misses), shares @ np.abs(tried.whole))
        size = np.hypot.reduce(np.sqrt(shares)[:, None] * effects)
        yield GapEffect(rows, misses, shares, growth.clip(1.0), size)


class GappedRows:
    """Some held-out rows' misses, under any pattern.

    Scattered gaps give nearly every query a pattern of its own, too many to try on all
    the rows. So add up what each gap does alone, and check that guess on a few rows
    under the whole pattern. If they do not confirm it, as where two missing features
    could have stood in for each other, all the rows are tried.
    """

    def __init__(self, model: Model, workers: Workers) -> None:
        judges = model.judges(workers)
        self._rows = rows = hold_out(model, judges[sample(len(judges), _ROWS)], workers)
        self.whole = rows.misses
        self.shares = rows.keys.weights / rows.keys.weights.sum()
        self._model, self._trial = model, trial_of(self._estimate, rows.queries)

    def _estimate(self, rows: Queries, workers: Workers) -> Array:
        return self._model.answering_all.outlook(rows, None, workers).estimates

    def _on_all(self, pattern: Pattern, workers: Workers) -> Array:
        return self._rows.keys.values - self._trial(pattern, _ROWS, workers)

    def misses_under(
        self, patterns: Sequence[Pattern], workers: Workers
    ) -> dict[Pattern, Array]:
        singles = {one for pattern in patterns for one in pattern.singles}
        known = {one: self._on_all(one, workers) for one in singles}
        known[Pattern()] = self.whole
        for size in _PROBES:
            unknown = sorted(set(patterns) - known.keys())
            if unknown and 2 * size < len(self.whole):
                for some in even_slices(len(unknown), 2**13 // size):
                    self._probe(unknown[some], size, known, workers)
        rest = set(patterns) - known.keys()
        return known | {pattern: self._on_all(pattern, workers) for pattern in rest}

    def _probe(
        self,
        patterns: list[Pattern],
        size: int,
        known: dict[Pattern, Array],
        workers: Workers,
    ) -> None:
        """Add to ``known`` the guesses that ``size`` rows confirm."""
        # Each pattern has its own rows, or one unlucky draw would pass them all.
        seeds = ([*pattern.gaps, *pattern.unseen] for pattern in patterns)
        starts = [np.random.default_rng(seed).random() for seed in seeds]
        steps = (np.c_[starts] + np.arange(size)) / size
        chosen = self.shares.cumsum()[:-1].searchsorted(steps)
        queries, targets = self._rows.queries, self._rows.keys.values[chosen]
        gapped = [p.given_to(queries.take(rows)) for p, rows in zip(patterns, chosen)]
        points = np.vstack([some.points for some in gapped])
        together = replace(queries.take(chosen.ravel()), points=points)
        tried = targets - self._estimate(together, workers).reshape(targets.shape)
        for pattern, rows, found in zip(patterns, chosen, tried):
            guess = self.whole + sum(known[one] - self.whole for one in pattern.singles)
            sizes = np.abs([guess[rows], found])
            errors = ratio(sizes[0] - sizes[1], sizes.sum(axis=1).max(axis=0))
            # The error in the guess's size on these rows, plus its standard error.
            doubt = np.abs(errors.sum(axis=0)) + errors.std(axis=0) * size**0.5
            if doubt.max() <= _PRECISION:
                known[pattern] = guess


_gapped_rows = cached(GappedRows)
