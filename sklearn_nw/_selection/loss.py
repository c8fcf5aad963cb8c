"""Losses: what a search counts as the cost of a miss."""

from __future__ import annotations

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
