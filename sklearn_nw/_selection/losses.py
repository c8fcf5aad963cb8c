"""Loss functions, for the bandwidth search, the heads and the scores.

Arrays end in an axis of value columns, and a loss has a term for each. A likelihood's
loss is its deviance: minus twice its logarithm, from the best that it could be.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import entr, kl_div, softmax

from .._utils.arrays import EPSILON, NEGLIGIBLE, TIE, TINY, Array, ratio


def log_loss(shares: Array) -> Array:
    """Return minus the logarithm of the probabilities given to what happened."""
    return -np.log(np.maximum(shares, EPSILON))


class SquaredError:
    """``(f - y)²``, for a score that is the mean f. Others override what differs."""

    stopping = (100, NEGLIGIBLE)
    """The most steps of a descent, and the relative gain at which it ends."""

    def link(self, means: Array) -> Array:
        """Map means to scores."""
        return means

    def mean(self, scores: Array) -> Array:
        """Map scores to means."""
        return scores

    def variance(self, means: Array) -> Array:
        """Return the variance function, which is half the curvature of ``value``."""
        return np.ones_like(means)

    def deviance(self, means: Array, y: Array) -> Array:
        return (means - y) ** 2

    def value(self, scores: Array, y: Array) -> Array:
        """Return the loss of each score."""
        return self.deviance(self.mean(scores), y)

    def slope(self, scores: Array, y: Array) -> Array:
        """Return the derivative of ``value``, which holds for any canonical link."""
        return 2 * (self.mean(scores) - y)

    def effect(self, steps: Array) -> Array:
        """Correct Newton's steps on the scores for the curvature of the link."""
        return steps


class Poisson(SquaredError):
    """``2 (y log(y / μ) - y + μ)``, with μ = exp(score)."""

    def link(self, means: Array) -> Array:
        return np.log(np.maximum(means, TIE))

    def mean(self, scores: Array) -> Array:
        return np.exp(np.minimum(scores, 30.0))

    def variance(self, means: Array) -> Array:
        return means

    def deviance(self, means: Array, y: Array) -> Array:
        return 2 * kl_div(y, np.maximum(means, TINY))

    def effect(self, steps: Array) -> Array:
        """Return log k for Newton's step k - 1, where a rate is k times too low."""
        return np.log1p(steps.clip(-0.99))


class Multinomial(Poisson):
    """Twice the log loss of ``softmax(scores)``."""

    stopping = (20, 3e-4)
    """Its curvature is bounded, so a descent gets close in few steps."""

    def mean(self, scores: Array) -> Array:
        # NumPy reduces along a short last axis several times more slowly.
        by_class = np.moveaxis(scores, -1, 0).copy()
        return np.moveaxis(softmax(by_class, axis=0), 0, -1)

    def variance(self, means: Array) -> Array:
        return means * (1 - means)

    def deviance(self, means: Array, y: Array) -> Array:
        return 2 * y * log_loss(means)

    def effect(self, steps: Array) -> Array:
        """Shorten large steps, which overshoot in both directions."""
        return np.arcsinh(steps)


@dataclass(frozen=True)
class OneAgainstRest(SquaredError):
    """The log loss of each class against the rest, over that of the base rates.

    A share near 0 for the true class costs far more than under the Brier score. The
    indicators arrive standardised, as ``(y - rates) * scale``.
    """

    rates: Array
    scale: Array
    least: float
    """The base rate's share of each probability, which caps the loss of a row."""

    def _shares(self, scores: Array, y: Array) -> tuple[Array, Array]:
        """Return the probability of what happened, and its slope by the scores."""
        per_unit = ratio(np.array(1 - self.least), self.scale)
        signs = np.where(y > 0, 1.0, -1.0) * (self.scale > 0)
        shares = (y <= 0) + signs * (self.rates + per_unit * scores)
        return np.maximum(shares, EPSILON), signs * per_unit

    @cached_property
    def _entropy(self) -> float:
        return float((entr(self.rates) + entr(1 - self.rates)).sum()) or 1.0

    def value(self, scores: Array, y: Array) -> Array:
        return log_loss(self._shares(scores, y)[0]) / self._entropy

    def slope(self, scores: Array, y: Array) -> Array:
        shares, slopes = self._shares(scores, y)
        return -slopes / shares / self._entropy


@dataclass(frozen=True)
class PseudoHuber(SquaredError):
    """Squared below ``scale`` and linear above, which limits outliers' influence."""

    scale: float

    def _stretch(self, scores: Array, y: Array) -> Array:
        return np.hypot(1.0, (scores - y) / self.scale)

    def value(self, scores: Array, y: Array) -> Array:
        return 2 * self.scale**2 * (self._stretch(scores, y) - 1)

    def slope(self, scores: Array, y: Array) -> Array:
        return 2 * (scores - y) / self._stretch(scores, y)


Loss = SquaredError
LOSSES = {"squared_error": SquaredError(), "poisson": Poisson(), "log": Multinomial()}
