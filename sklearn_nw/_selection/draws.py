"""How many independent rows, or draws, each key stands for.

Identical rows merge into one key to save time. They may be a paste, which adds nothing
to what one of them says. Or they coincide by nature, as in a price list, and then each
is evidence. Whatever weighs evidence counts these draws, and never keys.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from .._utils.arrays import Array
from .._weights.keys import Keys, differs_from_previous

_FEW_VALUES = 20
"""A column with at most this many values is discrete, like a rating or a count."""

_MANY_ON_A_GRID, _MANY_ELSEWHERE = 3, 6
"""The copies from which a paste is the less likely cause, if the columns are coarse."""


class Layout(NamedTuple):
    """How the keys' points are arranged."""

    n_points: int
    """How many are distinct."""
    most_levels: int
    finest: int
    """The most values in any column, and in any that is not a category."""
    is_grid: bool
    """Whether half of all combinations occur, so that rows are bound to coincide."""

    @classmethod
    def of(cls, keys: Keys, categorical: Collection[int]) -> Layout:
        n_points = 1 + np.count_nonzero(differs_from_previous(keys.points))
        levels = _count_values(keys.points)
        return cls(
            int(n_points),
            levels.max(),
            np.delete(levels, list(categorical)).max(initial=1),
            np.log(levels).sum() <= np.log(2 * n_points),
        )

    @property
    def is_coarse_grid(self) -> bool:
        return self.is_grid and self.finest <= _FEW_VALUES


def count_draws(
    keys: Keys, copies: Array, categorical: Collection[int], classes: bool
) -> Array:
    """Return each key's draws. ``copies`` are its rows, or its weight if that is whole.

    Many copies of each of a few points are evidence, and a few copies of each of many
    points are a paste.
    """
    if (copies == 1).all():
        return np.ones(len(keys))
    layout = Layout.of(keys, categorical)
    few_outcomes = classes or _count_values(keys.values).max() <= _FEW_VALUES
    tally = layout.is_coarse_grid and (few_outcomes or len(keys) <= 2 * layout.n_points)

    # Outside a tally, a large whole weight is more likely a survey's than a count.
    repeats = copies if tally else keys.counts
    least = _MANY_ON_A_GRID if layout.is_grid else _MANY_ELSEWHERE
    many = min(np.sqrt(layout.n_points), max(np.sqrt(layout.finest), least))
    # Half of the rows would not do: a class that was oversampled to balance has that.
    if repeats[repeats >= many].sum() >= 0.75 * repeats.sum():
        return repeats.astype(float)

    # Some rows of discrete data coincide by chance. A paste multiplies all the counts.
    same_point = ~differs_from_previous(keys.points)
    several_outcomes = np.append(same_point, False) | np.append(False, same_point)
    discrete = several_outcomes | (layout.most_levels <= _FEW_VALUES)
    by_chance = tally | (few_outcomes & discrete)
    return np.where(by_chance, copies / np.gcd.reduce(copies), 1.0)


def _count_values(columns: Array) -> Array:
    return np.array([len(np.unique(column)) for column in columns.T])
