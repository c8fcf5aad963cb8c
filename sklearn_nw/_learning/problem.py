"""The leave-one-out problem that every search minimises."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._ground.arrays import Array, ratio, sample
from .._ground.geometry import Geometry
from .._ground.keys import Keys, Queries, differs_from_previous

_FEW_VALUES = 20


@dataclass(frozen=True)
class Problem:
    """Keys with standardised values, and the probes: those that are predicted."""

    keys: Keys
    geometry: Geometry
    kept: Array
    """The share of each key's weight that stays when one of its rows is left out."""
    probes: Array | slice
    classes: bool

    @classmethod
    def of(
        cls, keys: Keys, geometry: Geometry, kept: Array, classes: bool = False
    ) -> Problem:
        """Pose the problem, with every key as a probe."""
        weights = keys.weights / keys.weights.mean()
        values = _standardised(keys.values, weights, together=classes)
        posed = Keys(keys.points, values, weights, np.ones_like(keys.counts))
        return cls(posed, geometry, kept, slice(None), classes)

    def subset(self, size: int) -> Problem:
        """Keep at most ``size`` keys, and probe them all."""
        if len(self.keys) <= size:
            return self
        chosen = sample(len(self.keys), size)
        keys, kept = self.keys.take(chosen), self.kept[chosen]
        return replace(self, keys=keys, kept=kept, probes=slice(None))

    def probed(self, size: int) -> Problem:
        """Keep every key, and probe at most ``size`` of them."""
        if len(self.keys) <= size:
            return replace(self, probes=slice(None))
        return replace(self, probes=sample(len(self.keys), size))

    @cached_property
    def queries(self) -> Queries:
        points = self.geometry.as_queries(self.keys.points[self.probes])
        own = np.arange(len(self.keys))[self.probes]
        return Queries(points, own, self.kept[self.probes])

    @cached_property
    def targets(self) -> Array:
        return self.keys.values[self.probes]

    @cached_property
    def shares(self) -> Array:
        """Each probe's share of the error."""
        weights = self.keys.weights[self.probes]
        return weights / weights.sum()

    @property
    def floor(self) -> float:
        """What descent adds to the error before its logarithm.

        Otherwise a perfect fit is a bottomless pit. Classes often separate by luck,
        so for them it is the error of a few wrong rows.
        """
        return 5 / len(self.targets) if self.classes else 1e-6

    def error(self, predictions: Array) -> float:
        """Return the mean squared error, as a share of the targets' variance."""
        return float((self.shares @ (predictions - self.targets) ** 2).sum())


def _standardised(values: Array, weights: Array, together: bool) -> Array:
    """Centre the columns and scale them, together or each, to a total variance of 1."""
    values = ratio(values - values[0], np.ptp(values, axis=0))
    values -= weights @ values / len(weights)
    variance = weights @ values**2 / len(weights)
    share = variance.sum() if together else variance * np.count_nonzero(variance)
    return ratio(values, np.sqrt(share))


def kept_shares(keys: Keys, unit: float, classes: bool) -> Array:
    """Decide whether the copies of a row are left out with it.

    Copied rows would predict each other and collapse the bandwidth, so they leave
    together. In discrete data rows coincide by nature, and that would flatten the
    fit. So they leave singly if the target takes few values, and either the point
    has several outcomes or every feature takes few values.

    ``unit`` is the weight of one copy, or 0 if the weights are not whole numbers.
    """
    singly = 1.0 - (unit / keys.weights if unit else 1.0 / keys.counts)
    if not singly.any() or not (classes or _few_values(keys.values)):
        return np.zeros(len(keys))
    if _few_values(keys.points):
        return singly
    same_point = ~differs_from_previous(keys.points)
    return singly * (np.append(same_point, False) | np.append(False, same_point))


def _few_values(columns: Array) -> bool:
    return all(len(np.unique(column)) <= _FEW_VALUES for column in columns.T)
