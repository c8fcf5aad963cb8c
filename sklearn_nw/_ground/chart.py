"""Coordinates in which a local polynomial has slopes."""

from __future__ import annotations

import numpy as np

from .arrays import Array


class Chart:
    """The features that have a finite bandwidth, as they are."""

    wraps = False
    """Whether differences wrap around, so that no one origin serves many queries."""

    def __init__(self, bandwidth: Array) -> None:
        self.features = np.flatnonzero(np.isfinite(bandwidth))
        """The feature that each coordinate comes from."""
        self.widths = bandwidth[self.features]

    def coordinates(self, points: Array) -> Array:
        return points.take(self.features, axis=1)

    def differences(self, coordinates: Array, origin: Array) -> Array:
        return coordinates - origin
