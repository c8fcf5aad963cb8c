"""Rolling origins: rows that are predicted from earlier ones."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._utils.arrays import Array
from .rows import Training

BLOCKS = 8
"""The times are cut into this many blocks. The last gives the forward score."""

_FIRST_ORIGIN = 0.35
"""As a share of the times. Before it, there is too little past to forecast from."""


class Pairs(NamedTuple):
    """Rows, each with its origin: the last time that its forecast may see."""

    rows: Array
    origins: Array


class Timeline:
    """The order in time of some rows, all of which have a time."""

    def __init__(self, times: Array, duration: float) -> None:
        """``duration`` is the length of the training period."""
        self.times, self._duration = times, duration
        self._distinct, self._ranks = np.unique(times, return_inverse=True)
        n = len(self._distinct)
        self.ages = (n - 1 - self._ranks) / n
        """The share of the distinct times that are later than each row."""

    @property
    def blocks(self) -> Array:
        """Each row's block, counted back from the last. Each has two times or more."""
        return (self.ages * min(BLOCKS, len(self._distinct) // 2)).astype(int)

    @property
    def recency(self) -> Array:
        """Each row's weight in an error. The next dates are most like the last ones."""
        return np.exp(-3 * self.ages)

    def rolling(self, n_origins: int, n_pairs: int) -> Pairs:
        """Draw rows after each origin, as many in each doubling of the horizon."""
        times, rng = self._distinct, np.random.default_rng(0)
        places = np.linspace(
            _FIRST_ORIGIN * (len(times) - 1), len(times) - 2, n_origins
        )
        origins = np.resize(np.unique(places.round().astype(int)), n_pairs)
        within = times.searchsorted(times[origins] + self._duration / 4) - origins
        ranks = origins + (within.clip(2) ** rng.random(n_pairs)).astype(int)
        order, counts = np.argsort(self._ranks, kind="stable"), np.bincount(self._ranks)
        rows = order[counts.cumsum()[ranks] - 1 - rng.integers(counts[ranks])]
        rows, origins = np.unique([rows, origins], axis=1)
        return Pairs(rows, times[origins])


def up_to(training: Training, origin: float) -> Training:
    """Return the rows with no weight after the origin, and no time feature."""
    assert training.time
    seen = training.X[:, training.time.feature] <= origin
    return replace(training, given_weights=training.given_weights * seen, time=None)


class DatedKeys(NamedTuple):
    """The validation keys that have a time."""

    keys: Array
    weights: Array
    """The keys' weights, which sum to the number of draws."""
    timeline: Timeline

    @classmethod
    def of(cls, training: Training) -> DatedKeys:
        exclusion, time = training.validation_keys.exclusion, training.time
        assert time
        times = training.X[training.row_of_validation_key, time.feature]
        dated = np.flatnonzero(times <= time.last)
        weights = training.capped_weights[dated]
        weights *= exclusion.draws[dated].sum() / weights.sum()
        return cls(dated, weights, Timeline(times[dated], time.duration))
