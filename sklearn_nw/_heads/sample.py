"""The rows that the heads learn from, dealt into folds. All rows are keys."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._training.draws import Draws, design_effects
from .._training.rows import Training
from .._utils.arrays import Array, sample
from .._weights.exclusion import Exclusion, LeaveGroupOut, LeaveSelfOut

MOST_ROWS = 20_000
"""The most draws in the sample."""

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
    most_alike: float = np.inf
    """The most rows of a unit that count as repeating each other."""
    with_y: Array | float = 0.0
    """Whether each value column rises (1) or falls (-1) as the outcome rises. At 0, the
    features' directions do not apply."""

    @cached_property
    def exclusion(self) -> Exclusion:
        if len(np.unique(self.units)) < len(self.units):
            return LeaveGroupOut.of_keys(self.units)
        return LeaveSelfOut.of_keys(np.zeros(len(self.units)))

    @cached_property
    def evidence(self) -> Array:
        """The weights, less what the rows of a subject repeat of each other."""
        y = self.values - np.average(self.values, axis=0, weights=self.weights)
        return self.weights / design_effects(y, self.units, self.most_alike)

    @property
    def kept_by_folds(self) -> Array:
        """The rows outside each fold, and last all the rows, as (rows, refits)."""
        return self.folds[:, None] != np.arange(self.folds.max() + 2)

    def held_by(self, head: int) -> Array:
        return self.folds // REFITS == head

    def kept_by_refits(self, head: int) -> Array:
        """Return which rows each of a head's refits sees, as (rows, refits)."""
        return self.folds[:, None] != head * REFITS + np.arange(REFITS)


def draw_sample(
    training: Training, values: Array, n_heads: int, seed: int
) -> tuple[Sample, Array]:
    """Return the sample, and the fold of each key. ``values`` go by validation key."""
    draws = Draws.of(training, MOST_ROWS)
    source = training.validation_keys.source[draws.keys]
    place = draws.dealt(np.random.default_rng(seed))
    refit, head = np.divmod(place, n_heads if n_heads > 1 else 5)
    # A single unit cannot be left out.
    folds = np.where((head < n_heads) & place.any(), head * REFITS + refit % REFITS, -1)
    key_folds = np.empty(len(training.keys), dtype=np.intp)
    key_folds[source] = folds
    few = sample(len(source), MOST_ROWS)
    points, weights = training.keys.points[source[few]], draws.weights[few]
    rows = points, values[draws.keys[few]], weights / weights.mean()
    dealt = draws.units[few], folds[few], draws.keys[few]
    return Sample(*rows, *dealt, with_y=with_outcome(values)), key_folds


def with_outcome(values: Array) -> Array | float:
    """Return ``Sample.with_y``. Of two classes, the second is the outcome."""
    return np.array([-1.0, 1.0]) if values.shape[1] == 2 else 1.0
