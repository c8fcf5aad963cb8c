"""Coordinates in which a local polynomial has slopes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._utils.arrays import Array
from .features import Number, wrapped


class LocalCoordinates:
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


class TableCoordinates(LocalCoordinates):
    """Gaps sit at their column's centre, and cycles wrap.

    A category has no slope, unless ``indicators`` gives one to each of a few levels.
    """

    def __init__(
        self, features: Sequence[Number], bandwidth: Array, indicators: bool
    ) -> None:
        self._parts: list[tuple[int, Number]] = []
        sources = []
        for j, feature in enumerate(features):
            size = feature.n_coordinates(indicators)
            if size and feature.known and bandwidth[j] < np.inf:
                self._parts.append((j, feature))
                sources += [j] * size
        self.features = np.array(sources, dtype=np.intp)
        self.widths = bandwidth[self.features]
        self._periods = np.array([features[j].period for j in sources])
        self.wraps = bool(self._periods.any())

    def coordinates(self, points: Array) -> Array:
        columns = [f.coordinates(points[:, j, None]) for j, f in self._parts]
        return np.hstack([np.empty((len(points), 0)), *columns])

    def differences(self, coordinates: Array, origin: Array) -> Array:
        plain = coordinates - origin
        return wrapped(plain, self._periods) if self.wraps else plain
