"""Losses: what a search counts as the cost of a miss."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._utils.arrays import Array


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
