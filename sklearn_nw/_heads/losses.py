"""Likelihoods. Each has a link from a mean to a score, and a value and slope by it.

Arrays end in an axis of value columns, which ``value`` sums over.
"""

from __future__ import annotations

import numpy as np
from scipy.special import log_softmax, softmax, xlogy

from .._utils.arrays import Array


class SquaredError:
    """Normal noise about the score. The other losses override what differs."""

    stopping = (100, 1e-6)
    """The most steps of a descent, and the relative gain at which it ends."""

    def link(self, means: Array) -> Array:
        return means

    def mean(self, scores: Array) -> Array:
        return scores

    def variance(self, means: Array) -> Array:
        """Return the second derivative of ``value``, class by class."""
        return np.ones_like(means)

    def value(self, scores: Array, y: Array) -> Array:
        return ((scores - y) ** 2).sum(axis=-1) / 2

    def slope(self, scores: Array, y: Array) -> Array:
        """Return the derivative of ``value``. Under each natural link it is this."""
        return self.mean(scores) - y


class Poisson(SquaredError):
    """Half the deviance ``y log(y / μ) - y + μ``, with μ = exp(score)."""

    def link(self, means: Array) -> Array:
        return np.log(np.maximum(means, 1e-12))

    def mean(self, scores: Array) -> Array:
        return np.exp(np.minimum(scores, 30.0))

    def variance(self, means: Array) -> Array:
        return means

    def value(self, scores: Array, y: Array) -> Array:
        return (xlogy(y, y) - y * scores - y + self.mean(scores)).sum(axis=-1)


class Multinomial(Poisson):
    """The log loss of ``softmax(scores)``."""

    stopping = (20, 3e-4)
    """Its curvature is bounded, so a descent gets close in few steps."""

    def mean(self, scores: Array) -> Array:
        return softmax(scores, axis=-1)

    def variance(self, means: Array) -> Array:
        return means * (1 - means)

    def value(self, scores: Array, y: Array) -> Array:
        return -(y * log_softmax(scores, axis=-1)).sum(axis=-1)


Loss = SquaredError
LOSSES = {"squared_error": SquaredError(), "poisson": Poisson(), "log": Multinomial()}
"""These names are part of the pickle format."""
