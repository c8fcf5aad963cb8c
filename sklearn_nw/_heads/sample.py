"""The rows that the heads learn from, dealt into folds."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._model.scoring import dealing_order
from .._model.training import Training
from .._selection.validation_set import capped
from .._utils.arrays import Array, sample
from .._weights.exclusion import Exclusion, LeaveGroupOut, LeaveSelfOut

_MOST_ROWS = 20_000
"""The most that the trend and the embeddings learn from. All rows are keys."""

REFITS = 4
"""A head's fold is cut into this many parts, and its trend fitted without each. So the
trend that judges a row lacks few others, and the mean of the refits uses them all."""


@dataclass(frozen=True)
class Sample:
    """One row for each draw, so that a price list counts as its rows."""

    points: Array
    values: Array
    weights: Array
    """They average 1."""
    units: Array
    """Rows with the same number are left out together: a subject, or near-copies."""
    folds: Array
    """``head * REFITS + refit``, or -1 for a row that every head learns from."""
    keys: Array
    """Which of the training's validation keys each row is a draw of."""

    @cached_property
    def exclusion(self) -> Exclusion:
        if len(np.unique(self.units)) < len(self.units):
            return LeaveGroupOut.of_keys(self.units)
        return LeaveSelfOut.of_keys(np.zeros(len(self.units)))

    @cached_property
    def evidence(self) -> Array:
        """The weights over Kish's design effect: m rows of a subject say less than m.

        With ρ the correlation of y within a subject, they count as m / (1 + (m - 1) ρ).
        """
        sizes = np.bincount(self.units)
        y = self.values - np.average(self.values, axis=0, weights=self.weights)
        totals = np.array([np.bincount(self.units, column) for column in y.T])
        variance, n_pairs = np.sum(y**2) / len(y), sizes @ (sizes - 1)
        if not n_pairs or not variance:
            return self.weights
        rho = np.clip((np.sum(totals**2) / variance - len(y)) / n_pairs, 0, 1)
        return self.weights / (1 + (sizes[self.units] - 1) * rho)

    def held_by(self, head: int) -> Array:
        return self.folds // REFITS == head

    def kept_by_refits(self, head: int) -> Array:
        """Return which rows each of a head's refits sees, as (rows, refits)."""
        return self.folds[:, None] != head * REFITS + np.arange(REFITS)


def draw_sample(
    training: Training, values: Array, n_heads: int, seed: int
) -> tuple[Sample, Array]:
    """Return the sample, and the fold of each key. ``values`` are those of the keys."""
    keys, source, exclusion = training.validation_keys
    rng = np.random.default_rng(seed)
    weights, draws = capped(keys.weights, exclusion), exclusion.draws.round()
    # A tally of millions is thinned before it is written out, and keeps every cell.
    draws = np.ceil(draws * min(_MOST_ROWS / draws.sum(), 1)).astype(np.intp)
    rows = np.repeat(np.arange(len(keys)), draws)
    units = np.arange(len(rows))
    if not exclusion.is_local:
        units = _numbered_by_content(exclusion.units, source, weights)
        rows = np.lexsort([units, source])
        units = units[rows]
    strata = values[source[rows]].argmax(axis=1)  # the class, or else 0
    folds = _deal(units, strata, n_heads, rng)
    key_folds = np.empty(len(training.keys), dtype=np.intp)
    key_folds[source[rows]] = folds
    few = sample(len(rows), _MOST_ROWS)
    rows, weights = rows[few], (weights / draws)[rows[few]]
    points, values = keys.points[rows], values[source[rows]]
    weights = weights / weights.mean()
    return Sample(points, values, weights, units[few], folds[few], rows), key_folds


def _numbered_by_content(units: Array, source: Array, weights: Array) -> Array:
    """Number the units by the keys that they hold, so that no row order matters."""
    _, units = np.unique(units, return_inverse=True)
    marks = [np.bincount(units, mark) for mark in (weights, source**2.0, source)]
    return np.argsort(np.lexsort(marks))[units]


def _deal(units: Array, strata: Array, n_heads: int, rng: np.random.Generator) -> Array:
    """Return each row's fold."""
    first = np.unique(units, return_index=True)[1]
    if len(first) == 1:
        return np.full(len(units), -1)
    place = dealing_order(strata[first], rng)[units]
    refit, head = np.divmod(place, n_heads if n_heads > 1 else 5)
    return np.where(head < n_heads, head * REFITS + refit % REFITS, -1)
