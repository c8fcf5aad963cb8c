"""The held-out rows, whose error every search minimises."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from .._metrics.base import Metric
from .._utils.arrays import Array, Index, ratio, sample
from .._weights.exclusion import Exclusion
from .._weights.keys import Keys, Queries, differs_from_previous
from .loss import SquaredError

_FEW_VALUES = 20
"""A column with at most this many values is discrete, like a rating or a count."""


@dataclass(frozen=True)
class ValidationSet:
    """Keys with standardised values, some of which are predicted from the others."""

    keys: Keys
    metric: Metric
    exclusion: Exclusion
    """What each key leaves out when it is the query."""
    y_scale: Array
    """The factor that standardised each value column."""
    classes: bool
    loss: SquaredError = field(default_factory=SquaredError)
    held_out: Index = field(default_factory=lambda: slice(None))
    """The keys that are predicted."""

    @classmethod
    def of(
        cls, keys: Keys, metric: Metric, exclusion: Exclusion, classes: bool = False
    ) -> ValidationSet:
        """Standardise the keys, and hold out each in turn."""
        weights = keys.weights / keys.weights.mean()
        values = _standardised(keys.values, weights, together=classes)
        y_scale = ratio(np.ptp(values, axis=0), np.ptp(keys.values, axis=0))
        posed = Keys(keys.points, values, weights, np.ones_like(keys.counts))
        return cls(posed, metric, exclusion, y_scale, classes)

    def subset(self, size: int) -> ValidationSet:
        """Keep at most ``size`` keys, and hold out each."""
        if len(self.keys) <= size:
            return self
        chosen = sample(len(self.keys), size)
        keys, exclusion = self.keys.take(chosen), self.exclusion.among(chosen)
        return replace(self, keys=keys, exclusion=exclusion, held_out=slice(None))

    def holding_out(self, size: int) -> ValidationSet:
        """Keep every key, and hold out at most ``size`` of them."""
        if len(self.keys) <= size:
            return replace(self, held_out=slice(None))
        return replace(self, held_out=sample(len(self.keys), size))

    @cached_property
    def queries(self) -> Queries:
        points = self.metric.as_queries(self.keys.points[self.held_out])
        return Queries(points, self.exclusion.take(self.held_out))

    @cached_property
    def targets(self) -> Array:
        return self.keys.values[self.held_out]

    @cached_property
    def shares(self) -> Array:
        """Each held-out key's share of the error."""
        weights = self.keys.weights[self.held_out]
        return weights / weights.sum()

    @property
    def floor(self) -> float:
        """What descent adds to the error before its logarithm.

        Otherwise a perfect fit is a bottomless pit. Classes often separate by luck,
        so for them it is the error of a few wrong rows.
        """
        return 5 / len(self.targets) if self.classes else 1e-6

    def error(self, predictions: Array, rows: Index = slice(None)) -> float:
        """Return these rows' part of the mean loss; the targets have variance 1."""
        losses = self.loss.value(predictions, self.targets[rows])
        return float((self.shares[rows] @ losses).sum())

    def residual_gradient(self, predictions: Array, rows: Index) -> Array:
        """Return the derivative of ``error`` by the predictions."""
        slopes = self.loss.slope(predictions, self.targets[rows])
        return self.shares[rows, None] * slopes


def _standardised(values: Array, weights: Array, together: bool) -> Array:
    """Centre the columns and scale them, together or each, to a total variance of 1."""
    values = ratio(values - values[0], np.ptp(values, axis=0))
    values -= weights @ values / len(weights)
    variance = weights @ values**2 / len(weights)
    share = variance.sum() if together else variance * np.count_nonzero(variance)
    return ratio(values, np.sqrt(share))


def self_weight_fractions(keys: Keys, unit: float, classes: bool) -> Array:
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
