"""Geometries for tables: categories, cycles, gaps and places."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from .arrays import Array, Bandwidth, ratio
from .chart import Chart, TableChart
from .features import Cycle, Number, Special
from .geometry import Geometry, Minkowski


@dataclass(frozen=True)
class Mixed(Minkowski):
    """A Minkowski norm of differences that each feature measures its own way."""

    features: tuple[Number, ...] = ()

    def euclidean(self) -> Minkowski:
        return (
            self if type(self) is Mixed and self.p == 2 else Mixed(2.0, self.features)
        )

    def chart(self, bandwidth: Array, indicators: bool) -> Chart:
        return TableChart(self.features, bandwidth, indicators)

    @cached_property
    def special(self) -> dict[int, Special]:
        numbered = enumerate(self.features)
        return {j: f for j, f in numbered if isinstance(f, Special) and f.known}

    @cached_property
    def _lines(self) -> tuple[Array, Array, Array]:
        """Which features lie on a line; their means and variances, else 0."""
        on_line = np.array([type(f) is Number and f.known for f in self.features])
        moments = [
            (f.centre, f.variance) if on else (0, 0)
            for f, on in zip(self.features, on_line)
        ]
        means, variances = np.array(moments, dtype=float).T
        return on_line, means, variances

    def filled(self, points: Array) -> Array:
        on_line, means, _ = self._lines
        return np.where(on_line & ~np.isnan(points), points, means)

    def gap_variances(self, points: Array, bandwidth: Bandwidth) -> Array:
        return np.isnan(points) * self._lines[2] / bandwidth / bandwidth

    def distances(self, queries: Array, keys: Array, bandwidth: Bandwidth) -> Array:
        with np.errstate(over="ignore"):
            if isinstance(bandwidth, np.ndarray):
                return self._norm(queries, keys, bandwidth)
            return self._norm(queries, keys, np.ones(len(self.features))) / bandwidth

    def _norm(self, queries: Array, keys: Array, widths: Array) -> Array:
        if self.p != 2:
            return self._feature_by_feature(queries, keys, widths)
        left, right = self.filled(queries), self.filled(keys)
        if (widths == 1).all():
            total = cdist(left, right, "sqeuclidean")
        else:
            total = self._per_feature(left, right, widths) ** 2
        total += self.gap_variances(queries, widths).sum(axis=1)[:, None]
        total += self.gap_variances(keys, widths).sum(axis=1)
        for j, feature in self.special.items():
            if widths[j] < np.inf:
                squares = feature.squared_differences(queries[:, j], keys[:, j])
                total += squares / max(widths[j] ** 2, 1e-300)
        return np.sqrt(total, out=total)

    def _differences(self, queries: Array, keys: Array, j: int) -> Array:
        return self.features[j].differences(queries[:, j], keys[:, j])


class NanEuclidean(Mixed):
    """scikit-learn's: the shared features' squares, scaled up to all the features."""

    always_finite = False

    def _norm(self, queries: Array, keys: Array, widths: Array) -> Array:
        used = np.flatnonzero(np.isfinite(widths))
        total = np.zeros((len(queries), len(keys)))
        if not len(used):
            return total
        for j in used.tolist():
            total += np.fmax(
                (self._differences(queries, keys, j) / widths[j]) ** 2, 0.0
            )
        shared = np.isfinite(queries[:, used]) @ np.isfinite(keys[:, used]).T.astype(
            float
        )
        return np.where(shared > 0, np.sqrt(ratio(total * len(used), shared)), np.inf)


class Haversine(Geometry):
    """The angle between places given as (latitude, longitude) in radians."""

    def distances(self, queries: Array, keys: Array, bandwidth: Bandwidth) -> Array:
        chords = cdist(_on_sphere(queries), _on_sphere(keys))
        with np.errstate(over="ignore"):
            return 2 * np.arcsin((chords / 2).clip(0.0, 1.0)) / bandwidth

    def chart(self, bandwidth: Array, indicators: bool) -> Chart:
        zero, one = np.zeros(1), np.ones(1)
        return TableChart(
            (Number(zero, one), Cycle(zero, one, 2 * np.pi)), bandwidth, False
        )


def _on_sphere(places: Array) -> Array:
    latitude, longitude = places.T
    across = np.cos(latitude) * [np.cos(longitude), np.sin(longitude)]
    return np.column_stack([*across, np.sin(latitude)])
