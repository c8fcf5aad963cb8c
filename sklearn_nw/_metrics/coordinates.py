"""Coordinates in which a local polynomial has slopes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._utils.arrays import Array
from .features import Number, wrapped


class LocalCoordinates:
    """The features that have a finite bandwidth, as they are."""

    def __init__(self, bandwidth: Array, periods: Array | None = None) -> None:
        self.features = np.flatnonzero(np.isfinite(bandwidth))
        """The feature that each coordinate comes from."""
        self.widths = bandwidth[self.features]
        self.periods = np.zeros(0) if periods is None else periods[self.features]

    @property
    def wraps(self) -> bool:
        """Whether differences can wrap around."""
        return bool(self.periods.any())

    def wraps_between(self, keys: Array, queries: Array) -> bool:
        """Whether the points span half a period, so that they share no origin."""
        return any(
            np.ptp(np.append(keys[:, j], queries[:, j])) >= self.periods[j] / 2
            for j in np.flatnonzero(self.periods)
        )

    def coordinates(self, points: Array) -> Array:
        """Return the points as (points, coordinates)."""
        return points.take(self.features, axis=1)

    def differences(self, coordinates: Array, origin: Array) -> Array:
        """Return ``coordinates - origin``, wrapped into half a period either way."""
        result = coordinates - origin
        for j in np.flatnonzero(self.periods):
            if not np.abs(result[..., j]).max(initial=0.0) < self.periods[j] / 2:
                result[..., j] = wrapped(result[..., j], self.periods[j])
        return result


class TableCoordinates(LocalCoordinates):
    """Gaps sit at their column's centre, and cycles wrap.

    A category has no slope, unless it has ``most_levels`` at most: then each has one.
    """

    def __init__(
        self, features: Sequence[Number], bandwidth: Array, most_levels: int
    ) -> None:
        self._parts: list[tuple[int, Number]] = []
        sources = []
        for j, feature in enumerate(features):
            size = feature.n_coordinates(most_levels)
            if size and feature.known and bandwidth[j] < np.inf:
                self._parts.append((j, feature))
                sources += [j] * size
        self.features = np.array(sources, dtype=np.intp)
        self.widths = bandwidth[self.features]
        self.periods = np.array([features[j].period for j in sources])

    def coordinates(self, points: Array) -> Array:
        columns = [f.coordinates(points[:, j, None]) for j, f in self._parts]
        return np.hstack([np.empty((len(points), 0)), *columns])
