"""Which rows are held out together, where no ``groups`` are given.

A row must not be predicted from its own duplicate. But identical rows, which merge into
one key, are of two kinds. Copied rows add no information, and are held out together.
Rows that coincide by nature, as in a price list, are each a draw of the noise, and are
held out singly. Many rows at each of a few points are taken as draws, and a few rows at
each of many points as copies.

A row's weight makes no draws of it, or a rate with its exposure would predict itself.
The exception is a frequency table, whose weights count the outcomes.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._selection.spread import robust_spread
from .._utils.arrays import FEW_VALUES, LARGE_SAMPLE, SUBSET, Array, ratio, sample
from .._weights.exclusion import Exclusion, LeaveGroupOut, LeaveSelfOut
from .._weights.keys import Keys, differs_from_previous, merge_rows
from .settings import Settings

_MANY_ON_A_GRID, _MANY_ELSEWHERE = 3, 6
"""The identical rows from which copying is the less likely cause."""

_NEAR = 3e-3
"""Rows are near-copies within this share of the usual distance between neighbours. By
chance about as small a share of rows come that close, even on a noiseless curve."""

_ENOUGH = 0.05
"""The share of rows that must have a near-copy. Fewer do not mislead the search."""

_LOOK_AHEAD = 3
"""Each row is compared with this many that follow it along a random projection."""


@dataclass(frozen=True)
class Duplicates:
    """Tells copied rows from independent draws."""

    keys: Keys
    settings: Settings
    unit_weight: float = 1.0
    """The keys' weight that corresponds to a given weight of 1."""

    @cached_property
    def _same_point(self) -> Array:
        """Whether each key after the first differs from the one before only in y."""
        return ~differs_from_previous(self.keys.points)

    @property
    def _n_points(self) -> int:
        return len(self.keys) - int(self._same_point.sum())

    @cached_property
    def _n_values(self) -> Array:
        return _count_values(self.keys.points)

    @property
    def _finest(self) -> int:
        """The most values in any column that is not a category."""
        return np.delete(self._n_values, self.settings.categorical).max(initial=1)

    @property
    def _is_grid(self) -> bool:
        """Whether half of all combinations occur, so rows are bound to coincide."""
        return np.log(self._n_values).sum() <= np.log(2 * self._n_points)

    @property
    def _is_coarse_grid(self) -> bool:
        return self._is_grid and self._finest <= FEW_VALUES

    @property
    def _shares_its_point(self) -> Array:
        return np.append(self._same_point, False) | np.append(False, self._same_point)

    @cached_property
    def _few_outcomes(self) -> bool:
        return (
            self.settings.classes or _count_values(self.keys.values).max() <= FEW_VALUES
        )

    @property
    def _is_frequency_table(self) -> bool:
        """Whether each row is one of a few outcomes at a point, with its count."""
        keys = self.keys
        if keys.counts.max() > 1 or not np.ptp(keys.weights):
            return False
        if (keys.values % 1).any() or not self._few_outcomes:
            return False
        point = np.cumsum(np.append(0, ~self._same_point))
        others = np.bincount(point)[point] - 1
        shares = keys.weights / keys.weights.sum()
        n_outcomes = len(np.unique(keys.values, axis=0))
        # Single answers share points too. But they fill few of a point's outcomes, and
        # one pair in n_outcomes would be identical.
        filled = shares @ others > (n_outcomes - 1) / 2
        expected_ties = others.sum() / 2 / n_outcomes
        return filled or (expected_ties >= 6 and shares @ (others > 0) >= 0.25)

    @cached_property
    def draws(self) -> Array:
        """The number of independent rows that each key stands for."""
        keys, counts = self.keys, self.keys.counts
        if (
            self._is_frequency_table
        ):  # if it was rescaled, the least weight is a count of 1
            given = keys.weights / self.unit_weight
            answers = given / given.min() if (given % 1).any() else given
            return answers.round().clip(max=1e12)
        if (counts == 1).all():
            return np.ones(len(keys))
        on_a_grid = min(_MANY_ON_A_GRID, np.sqrt(self._n_points))
        least = on_a_grid if self._is_grid else _MANY_ELSEWHERE
        many = max(np.sqrt(self._finest), least)
        # Oversampling a rare class to balance makes half of the rows copies, so ask for
        # more than half.
        if counts[counts >= many].sum() >= 0.75 * counts.sum():
            return counts.astype(float)

        # Rows of discrete data coincide by chance. Copying multiplies all the counts.
        few_outcomes = self._few_outcomes
        listed = self._is_coarse_grid and (
            few_outcomes or len(keys) <= 2 * self._n_points
        )
        recurring = self._n_values.max() <= min(FEW_VALUES, self._n_points - 1)
        discrete = self._shares_its_point | recurring
        by_chance = listed | (few_outcomes & discrete)
        return np.where(by_chance, counts / np.gcd.reduce(counts), 1.0)

    @property
    def independent_rows(self) -> Array:
        """Each key's draws in a standard error, where a common value counts in full.

        Very many identical rows among distinct ones, such as the zeros of a balance,
        are not copies. They are still held out together, which can only widen a window.
        """
        counts = self.keys.counts
        common = counts >= max(np.sqrt(len(counts)), _MANY_ELSEWHERE)
        return np.maximum(self.draws, common * counts)

    @property
    def is_lookup_table(self) -> bool:
        """Whether the draws repeat a few cells, each with a value to learn."""
        cells = self._n_points if self._is_coarse_grid else len(self.keys)
        return bool(self.draws.sum() >= 2 * cells)

    def exclusion(self, spread: Array) -> Exclusion:
        """Return what each key leaves out: one draw, or all its near-copies."""
        groups = self._near_copies(spread)
        if groups is not None:
            return LeaveGroupOut.of_keys(groups)
        return LeaveSelfOut.of_keys(1 - 1 / self.draws)

    def _near_copies(self, spread: Array) -> Array | None:
        """Label the keys that differ only by rounding or an identifier, if many do."""
        # Whole numbers that never repeat may be identifiers, so look without them too.
        keys, used = self.keys, spread > 0
        subset = keys.points[sample(len(keys), LARGE_SAMPLE)]
        counters = np.array(
            [(x % 1 == 0).all() and len(np.unique(x)) == len(x) for x in subset.T]
        )
        y = keys.values @ _directions(keys.values.shape[1])[:, None]
        y = ratio(y, robust_spread(y, {}))
        for columns in [used, used & ~counters][: 1 + (used & counters).any()]:
            if not columns.any():
                continue
            x = np.nan_to_num(keys.points[:, columns] / spread[columns], nan=np.pi)
            # The keys are sorted, so a run of them holds its own copies.
            run = slice(0, SUBSET if columns[0] else None)
            if _are_copied(x[run], y[run]):
                first, second = _close_pairs(np.hstack([x, y]))
                links = sparse.coo_matrix(
                    (np.ones(len(first)), (first, second)), (len(x), len(x))
                )
                groups = connected_components(links, directed=False)[1].astype(np.intp)
                _, first = np.unique(groups, return_index=True)
                alike = first[groups]
                merged, _ = merge_rows(
                    np.where(columns, keys.points[alike], 0.0),
                    keys.values[alike],
                    keys.weights,
                )
                # Beside an identifier, rows of discrete data still coincide by nature.
                draws = replace(self, keys=merged).draws
                natural = (draws - 1).sum() > (merged.counts - 1).sum() / 2
                return None if natural else groups
        return None


def _count_values(columns: Array) -> Array:
    return np.array([len(np.unique(column)) for column in columns.T])


def _are_copied(x: Array, y: Array) -> bool:
    """Whether more rows are close in both x and y than chance would make them."""

    def count(*columns: Array) -> int:
        return len(np.unique(_close_pairs(np.hstack(columns))[1]))

    both = count(x, y)
    if both < max(_ENOUGH * len(x), 4):
        return False
    shuffled = np.random.default_rng(0).permutation(y)
    return both > 5 * count(x, shuffled) or 0.9 * count(x) <= both <= count(x)


def _directions(size: int) -> Array:
    """Return fixed factors with no simple ratio between them."""
    return np.random.default_rng(0).uniform(1, 2, size)


def _close_pairs(rows: Array) -> tuple[Array, Array]:
    """Return the two positions of each pair of rows that nearly coincide."""
    if len(rows) <= 2 * _LOOK_AHEAD:
        return np.empty(0, np.intp), np.empty(0, np.intp)
    order = np.argsort(rows @ _directions(rows.shape[1]), kind="stable")
    rows, lags = rows[order], range(1, _LOOK_AHEAD + 1)
    lagged = [np.abs(rows[lag:] - rows[:-lag]).max(axis=1) for lag in lags]
    limit = _NEAR * min(np.quantile(lagged[-1], 0.75), 1.0)
    close = [np.flatnonzero(distances < limit) for distances in lagged]
    later = [first + lag for first, lag in zip(close, lags)]
    return order[np.concatenate(close)], order[np.concatenate(later)]
