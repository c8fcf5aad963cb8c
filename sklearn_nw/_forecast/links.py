"""How a season or a feature acts on a level: as a term, or as a factor."""

from __future__ import annotations

from typing import NamedTuple

from .._utils.arrays import Array, ratio


class Link(NamedTuple):
    multiplies: bool

    @property
    def neutral(self) -> float:
        """The effect that changes nothing."""
        return float(self.multiplies)

    def apply(self, values: Array, effects: Array, share: Array | float = 1) -> Array:
        """Return the values with the effects, as a ``share`` of a weighted mean.

        The values have been multiplied by that share already.
        """
        if self.multiplies:  # a value below 0 would reverse the effects
            return values.clip(0) * effects.clip(0)
        return values + share * effects

    def remove(self, y: Array, weights: Array, effects: Array) -> tuple[Array, Array]:
        """Return y without the effects, and its weights.

        A factor is an exposure, so that a mean is Σ w y / Σ w factor. A day on which
        the factor is 0 then says nothing about the level.
        """
        if self.multiplies:
            return ratio(y, effects.clip(0)), weights * effects.clip(0)
        return y - effects, weights
