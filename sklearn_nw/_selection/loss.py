"""Losses: what a search counts as the cost of a miss."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import entr

from .._utils.arrays import EPSILON, Array, ratio

_TOWARD_BASE_RATE = 1e-10
"""It caps a row's log loss near 23. A lower cap would hide the rows that cost most."""


class SquaredError:
    """``(f - y)²``, which for class indicators is the Brier score.

    Another loss overrides both methods. Arrays have shape (rows, value columns).
    """

    def value(self, predictions: Array, targets: Array) -> Array:
        return (predictions - targets) ** 2

    def slope(self, predictions: Array, targets: Array) -> Array:
        """Return the derivative of ``value`` by the predictions."""
        return 2 * (predictions - targets)


@dataclass(frozen=True)
class LogLoss(SquaredError):
    """``-y log p - (1 - y) log(1 - p)`` for each class, over that of the base rates.

    A share near 0 for the true class costs far more than under the Brier score. It is
    drawn slightly toward the base rate, so that an empty class costs a finite amount.
    The indicators arrive standardised, as ``(y - rates) * scale``.
    """

    rates: Array
    scale: Array

    def _shares(self, predictions: Array, targets: Array) -> tuple[Array, Array]:
        """Return the share given to what happened, and its slope by the predictions."""
        per_unit = ratio(np.array(1 - _TOWARD_BASE_RATE), self.scale)
        signs = np.where(targets > 0, 1.0, -1.0) * (self.scale > 0)
        shares = (targets <= 0) + signs * (self.rates + per_unit * predictions)
        return np.maximum(shares, EPSILON), signs * per_unit

    @cached_property
    def _entropy(self) -> float:
        return float((entr(self.rates) + entr(1 - self.rates)).sum()) or 1.0

    @property
    def nat(self) -> float:
        """The size of one nat. A miss counts twice: for its class and for another."""
        return 2 / self._entropy

    def value(self, predictions: Array, targets: Array) -> Array:
        return -np.log(self._shares(predictions, targets)[0]) / self._entropy

    def slope(self, predictions: Array, targets: Array) -> Array:
        shares, slopes = self._shares(predictions, targets)
        return -slopes / shares / self._entropy


@dataclass(frozen=True)
class PseudoHuber(SquaredError):
    """Squared below ``scale`` and linear above, so a few large misses cannot rule."""

    scale: float

    def _stretch(self, predictions: Array, targets: Array) -> Array:
        return np.hypot(1.0, (predictions - targets) / self.scale)

    def weights(self, residuals: Array) -> Array:
        """Return the weights under which least squares has this loss's slope."""
        return 1 / self._stretch(residuals, np.zeros(1))

    def value(self, predictions: Array, targets: Array) -> Array:
        return 2 * self.scale**2 * (self._stretch(predictions, targets) - 1)

    def slope(self, predictions: Array, targets: Array) -> Array:
        return 2 * (predictions - targets) / self._stretch(predictions, targets)
