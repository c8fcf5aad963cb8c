"""The held-out rows, whose error every search minimises."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from .._engines.plan import Engines
from .._metrics.base import Metric
from .._utils.arrays import NEGLIGIBLE, SUBSET, Array, Index, ratio, sample
from .._weights.exclusion import Exclusion
from .._weights.keys import Keys, Queries
from .._weights.window import Window
from .losses import OneAgainstRest, SquaredError

_HELD_OUT = SUBSET // 2
"""The most rows that one pass predicts. An error's precision depends on their number,
and not on that of the keys."""


@dataclass(frozen=True)
class ValidationSet:
    """Keys with standardised values, some of which are predicted from the others."""

    keys: Keys
    metric: Metric
    exclusion: Exclusion
    """The rows that each key leaves out when it is the query."""
    y_scale: Array
    """The factor that standardised each value column."""
    classes: bool
    loss: SquaredError = field(default_factory=SquaredError)
    held_out: Index = field(default_factory=lambda: slice(None))
    """The keys that are predicted."""
    chances: Array | float = 1.0
    """Each held-out key's inclusion probability, up to a common factor."""

    @classmethod
    def of(
        cls, keys: Keys, metric: Metric, exclusion: Exclusion, classes: bool = False
    ) -> ValidationSet:
        """Standardise the keys, and hold out each in turn."""
        weights = keys.weights / keys.weights.mean()
        values = _standardised(
            keys.values, capped(weights, exclusion), together=classes
        )
        y_scale = ratio(np.ptp(values, axis=0), np.ptp(keys.values, axis=0))
        counts = np.minimum(exclusion.draws.round(), keys.counts).astype(np.intp)
        standardised = Keys(keys.points, values, weights, counts)
        return cls(standardised, metric, exclusion, y_scale, classes)

    def with_log_loss(self) -> ValidationSet:
        """Return this set under the log loss, if its values are class indicators."""
        if not self.classes:
            return self
        rates = ratio(-self.keys.values.min(axis=0), self.y_scale)
        laplace = 1 / (self.n_draws + 1)
        return replace(self, loss=OneAgainstRest(rates, self.y_scale, laplace))

    def uncapped(self) -> ValidationSet:
        """Let a log loss reach 23, so that it has a slope for rows far from right."""
        if not isinstance(self.loss, OneAgainstRest):
            return self
        return replace(self, loss=replace(self.loss, least=1e-10))

    def subset(self, size: int) -> ValidationSet:
        """Keep at most ``size`` keys, and hold out each."""
        if len(self.keys) <= size:
            return self
        chosen = sample(len(self.keys), size)
        keys, exclusion = self.keys.take(chosen), self.exclusion.among(chosen)
        return replace(self, keys=keys, exclusion=exclusion).holding_out(size)

    @cached_property
    def fine(self) -> ValidationSet:
        """This set with enough held-out keys to locate a minimum."""
        return self.holding_out(_HELD_OUT)

    @cached_property
    def coarse(self) -> ValidationSet:
        """This set with a quarter as many held-out keys, for the trials of a grid."""
        return self.holding_out(_HELD_OUT // 4)

    def is_cheap(self, window: Window) -> bool:
        """Whether a pass over all the rows takes time linear in them."""
        engines = Engines(self.keys, window)
        linear = engines.choose(self.queries).name == "series"
        return linear or engines.keys_in_reach(self.queries) <= SUBSET

    def holding_out(self, size: int) -> ValidationSet:
        """Keep every key, and hold out at most ``size`` of them."""
        n_keys = len(self.keys)
        if n_keys <= size:
            return replace(self, held_out=slice(None), chances=1.0)
        if not isinstance(self.loss, OneAgainstRest):
            return replace(self, held_out=sample(n_keys, size), chances=1.0)
        # A rare class has most of the log loss in few rows, so draw as many of each
        # class, and weigh them back (priority sampling, Duffield et al., 2007).
        values, rng = self.keys.values, np.random.default_rng(0)
        code = (values > 0) @ 2.0 ** -np.arange(values.shape[1])
        _, label, counts = np.unique(code, return_inverse=True, return_counts=True)
        priorities = rng.random(n_keys) * counts[label]
        limit = np.partition(priorities, size)[size]
        chosen = np.flatnonzero(priorities < limit)
        chances = np.minimum(limit / counts[label[chosen]], 1.0)
        return replace(self, held_out=chosen, chances=chances)

    def with_points(self, points: Array) -> ValidationSet:
        """Return this set with the keys at other coordinates."""
        keys = replace(self.keys, points=points)
        return replace(
            self, keys=keys, metric=self.metric.described_by(points, keys.weights)
        )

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
        weights = capped(
            self.keys.weights[self.held_out], self.exclusion.take(self.held_out)
        )
        weights = weights / self.chances
        return weights / weights.sum()

    @cached_property
    def n_draws(self) -> float:
        """The number of independent rows behind the error."""
        return float(self.exclusion.draws[self.held_out].sum())

    @property
    def floor(self) -> float:
        """The constant that a descent adds to the error before taking its logarithm.

        Without it, a perfect fit has an unbounded gain. Classes often separate by
        chance, so for them it is the error of a few wrong rows.
        """
        return 5 / self.n_draws if self.classes else NEGLIGIBLE

    def error(self, predictions: Array, rows: Index = slice(None)) -> float:
        """Return these rows' part of the mean loss; the targets have variance 1."""
        losses = self.loss.value(predictions, self.targets[rows])
        return float((self.shares[rows] @ losses).sum())

    def error_gradient(self, predictions: Array, rows: Index) -> Array:
        """Return the derivative of ``error`` by the predictions."""
        slopes = self.loss.slope(predictions, self.targets[rows])
        return self.shares[rows, None] * slopes


def capped(weights: Array, exclusion: Exclusion) -> Array:
    """Cap each key's weight at 1% of the total, or at five mean weights if more.

    However heavy a row is, its residual is one draw of the noise. A key whose rows are
    left out singly holds many draws, and is not capped.
    """
    share = max(0.01, 5 / len(weights))
    if weights.max() <= share * weights.sum():
        return weights
    single, result = exclusion.self_weight_fraction == 0, weights
    for _ in range(100):  # each cut lowers the total, and so the limit
        result = np.where(single, np.minimum(weights, share * result.sum()), weights)
    return result


def _standardised(values: Array, weights: Array, together: bool) -> Array:
    """Centre the columns and scale them, together or each, to a total variance of 1."""
    values = ratio(values - values[0], np.ptp(values, axis=0))
    values -= weights @ values / weights.sum()
    variance = weights @ values**2 / weights.sum()
    share = variance.sum() if together else variance * np.count_nonzero(variance)
    return ratio(values, np.sqrt(share))
