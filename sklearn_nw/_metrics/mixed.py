"""Metrics for tables: categories, cycles, gaps and places."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from .._utils.arrays import TINY, Array, Bandwidth, gap_patterns, ratio
from .base import Metric
from .coordinates import LocalCoordinates, TableCoordinates
from .features import NonEuclidean, Number
from .minkowski import Minkowski


@dataclass(frozen=True)
class Mixed(Minkowski):
    """A Minkowski norm over numbers with gaps, categories and cycles."""

    features: tuple[Number, ...] = ()

    @property
    def plain_power(self) -> None:
        return None

    def euclidean(self) -> Metric:
        same = self.always_finite and self.p == 2
        return self if same else Mixed(2.0, self.features)

    def described_by(self, points: Array, weights: Array) -> Metric:
        pairs = zip(self.features, points.T)
        return replace(
            self,
            features=tuple(Number(x, weights) if f.on_line else f for f, x in pairs),
        )

    def gradient_obstacle(self) -> str | None:
        for feature in self.non_euclidean.values():
            if feature.has_slope and feature.has_gaps:
                return "along a cycle with gaps in the training rows. Fill them."
        return super().gradient_obstacle()

    def local_coordinates(self, bandwidth: Array, most_levels: int) -> LocalCoordinates:
        return TableCoordinates(self.features, bandwidth, most_levels)

    @cached_property
    def non_euclidean(self) -> dict[int, NonEuclidean]:
        numbered = enumerate(self.features)
        return {j: f for j, f in numbered if isinstance(f, NonEuclidean) and f.known}

    @cached_property
    def _numeric(self) -> tuple[Array, Array, Array]:
        """The mask of the plain numbers, and their means and variances, else 0."""
        on_line = np.array([f.on_line and f.known for f in self.features])
        moments = [
            (f.centre, f.variance) if on else (0, 0)
            for f, on in zip(self.features, on_line)
        ]
        means, variances = np.array(moments, dtype=float).T
        return on_line, means, variances

    def filled(self, points: Array) -> Array:
        on_line, means, _ = self._numeric
        return np.where(on_line & ~np.isnan(points), points, means)

    def gap_variances(self, points: Array, bandwidth: Bandwidth) -> Array:
        return np.isnan(points) * self._numeric[2] / bandwidth / bandwidth

    def distances(self, queries: Array, keys: Array, bandwidth: Bandwidth) -> Array:
        with np.errstate(over="ignore"):
            if isinstance(bandwidth, np.ndarray):
                return self._norm(queries, keys, bandwidth)
            return self._norm(queries, keys, np.ones(len(self.features))) / bandwidth

    def _norm(self, queries: Array, keys: Array, widths: Array) -> Array:
        if self.p != 2:
            return self._feature_by_feature(queries, keys, widths)
        # Powers of two scale exactly, and keep the squared bandwidths in range.
        fraction, exponent = np.frexp(widths)
        scale = np.ldexp(1.0, 1 - exponent) * (self._numeric[0] & (widths < np.inf))
        left, right = self.filled(queries) * scale, self.filled(keys) * scale
        with_gaps = np.flatnonzero(np.isnan(keys).any(axis=1))
        variances = self.gap_variances(keys[with_gaps], widths)
        total = np.empty((len(queries), len(keys)))
        # Each pattern of gaps goes alone, so that a query's rounding, which decides its
        # ties and edges, does not depend on the other queries.
        for gaps, rows in gap_patterns(np.isnan(queries) & self._numeric[0]):
            pair = (
                left[rows][:, ~gaps],
                right.compress(~gaps, 1) if gaps.any() else right,
            )
            if (widths == 1).all():
                squares = cdist(*pair, "sqeuclidean")
            else:
                squares = cdist(*pair, "seuclidean", V=4 * fraction[~gaps] ** 2) ** 2
            squares[:, with_gaps] += variances.sum(axis=1, where=~gaps)
            total[rows] = squares
        for j, feature in self.non_euclidean.items():
            if widths[j] < np.inf:
                squares = feature.squared_differences(queries[:, j], keys[:, j])
                total += squares / max(widths[j] ** 2, TINY)
        return np.sqrt(total, out=total)

    def _differences(self, queries: Array, keys: Array, j: int) -> Array:
        return self.features[j].differences(queries[:, j], keys[:, j])


class NanEuclidean(Mixed):
    """scikit-learn's distance: over the shared features, scaled up to all of them."""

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


class Haversine(Metric):
    """The angle between places given as (latitude, longitude) in radians."""

    tree_power = 2.0

    def tree_points(self, points: Array) -> Array:
        return _on_sphere(points)  # a chord is never longer than its arc

    def distances(self, queries: Array, keys: Array, bandwidth: Bandwidth) -> Array:
        u = cdist(_on_sphere(queries) / 2, _on_sphere(keys) / 2)  # sin(θ / 2)
        if u.max(initial=0.0) > 1:  # by rounding, at the far side of the globe
            u.clip(max=1.0, out=u)
        with np.errstate(over="ignore"):
            return np.divide(np.arcsin(u, out=u), bandwidth / 2, out=u)

    def local_coordinates(self, bandwidth: Array, most_levels: int) -> LocalCoordinates:
        return LocalCoordinates(bandwidth, np.array([0, 2 * np.pi]))

    def gradient_obstacle(self) -> None:
        return None

    def distance_slopes(
        self, queries: Array, keys: Array, u: Array, bandwidth: Bandwidth
    ) -> Iterator[Array]:
        # With points p and k on the sphere, cos θ = p·k, so dθ = -(k·dp) / sin θ.
        (latitude, longitude), there = queries.T, _on_sphere(keys).T
        north = _on_sphere(np.column_stack([latitude + np.pi / 2, longitude]))
        east = _on_sphere(np.column_stack([0 * latitude, longitude + np.pi / 2]))
        slopes = np.stack([north, east]) @ there
        scale = np.sqrt(np.einsum("sqk,sqk->qk", slopes, slopes))  # sin θ
        scale *= -bandwidth
        np.divide(slopes, scale, out=slopes, where=scale != 0)
        slopes[1] *= np.cos(latitude)[:, None]
        return iter(slopes)


def _on_sphere(places: Array) -> Array:
    """Return the unit vectors of (latitude, longitude) pairs."""
    latitude, longitude = places.T
    across = np.cos(latitude) * [np.cos(longitude), np.sin(longitude)]
    return np.column_stack([*across, np.sin(latitude)])
