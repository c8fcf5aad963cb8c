"""The sample that the heads learn from, and its folds. All rows remain keys."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._training.draws import Draws, design_effects
from .._training.rows import Training
from .._utils.arrays import LARGE_SAMPLE, Array, sample
from .._weights.exclusion import Exclusion, LeaveGroupOut, LeaveSelfOut

REFITS = 4
"""A head's fold is cut into this many parts, and its trends are fitted without each. So
a held-out row's trend lacks few other rows, and the mean of the refits uses all."""


@dataclass(frozen=True)
class Sample:
    """One row for each draw, so that a price list counts as its rows."""

    points: Array
    values: Array
    weights: Array
    """The rows' weights, which average 1."""
    units: Array
    """Rows with the same number are left out together: a subject, or near-copies."""
    folds: Array
    """``head * REFITS + refit``, or -1 for a row that every head learns from."""
    keys: Array
    """Which of the training's validation keys each row is a draw of."""
    most_correlated: float = np.inf
    """The cap on a unit's size in its design effect."""
    outcome_signs: Array | float = 0.0
    """Whether each value column rises (1) or falls (-1) with the outcome. With 0, no
    monotonic constraint applies."""

    @cached_property
    def exclusion(self) -> Exclusion:
        if len(np.unique(self.units)) < len(self.units):
            return LeaveGroupOut.of_keys(self.units)
        return LeaveSelfOut.of_keys(np.zeros(len(self.units)))

    @cached_property
    def effective_weights(self) -> Array:
        """The weights over the design effect of each row's subject."""
        y = self.values - np.average(self.values, axis=0, weights=self.weights)
        return self.weights / design_effects(y, self.units, self.most_correlated)

    @property
    def kept_by_folds(self) -> Array:
        """The (rows, folds + 1) mask of the rows outside each fold, and last of all."""
        return self.folds[:, None] != np.arange(self.folds.max() + 2)

    def held_by(self, head: int) -> Array:
        """Return the mask of the rows in a head's fold."""
        return self.folds // REFITS == head

    def kept_by_refits(self, head: int) -> Array:
        """Return the (rows, refits) mask of the rows that a head's refits see."""
        return self.folds[:, None] != head * REFITS + np.arange(REFITS)


def draw_sample(
    training: Training, values: Array, n_heads: int, seed: int
) -> tuple[Sample, Array]:
    """Return the sample, and the fold of each key. ``values`` go by validation key."""
    draws = Draws.of(training, LARGE_SAMPLE)
    source = training.validation_keys.source[draws.keys]
    place = draws.shuffled_units(np.random.default_rng(seed))
    refit, head = np.divmod(place, n_heads if n_heads > 1 else 5)
    # A single unit cannot be left out.
    folds = np.where((head < n_heads) & place.any(), head * REFITS + refit % REFITS, -1)
    key_folds = np.empty(len(training.keys), dtype=np.intp)
    key_folds[source] = folds
    chosen = sample(len(source), LARGE_SAMPLE)
    points, weights = training.keys.points[source[chosen]], draws.weights[chosen]
    rows = points, values[draws.keys[chosen]], weights / weights.mean()
    held_out = draws.units[chosen], folds[chosen], draws.keys[chosen]
    return Sample(*rows, *held_out, outcome_signs=signs_of_outcome(values)), key_folds


def signs_of_outcome(values: Array) -> Array | float:
    """Return ``Sample.outcome_signs``. Of two classes, the second is the outcome."""
    return np.array([-1.0, 1.0]) if values.shape[1] == 2 else 1.0
