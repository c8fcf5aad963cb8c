"""Geometries: how far each query is from each key, in bandwidths."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from .arrays import Array, Bandwidth
from .chart import Chart
from .features import Special


class Geometry(ABC):
    """A way to measure ``u = distance(query, key) / bandwidth``."""

    per_feature = False
    """Whether each feature can have its own bandwidth."""
    is_distance = True
    """False for a similarity, whose ``u`` has no zero and goes as 1 / width²."""
    has_slopes = True
    """Whether keys have coordinates in which to fit a polynomial."""
    always_finite = True
    """Whether every query has a distance to every key."""

    @abstractmethod
    def distances(self, queries: Any, keys: Array, bandwidth: Bandwidth) -> Array:
        """Return a new (queries, keys) array; infinity means "no weight"."""

    def as_queries(self, keys: Array) -> Any:
        """Return keys in the form that queries take."""
        return keys

    def chart(self, bandwidth: Array, indicators: bool) -> Chart:
        """Return the coordinates for local polynomials."""
        return Chart(bandwidth)


class Coincident(Geometry):
    """Every key is at the query, so a weighted sum gives the global mean."""

    def distances(self, queries: Any, keys: Array, bandwidth: Bandwidth) -> Array:
        return np.zeros((queries.shape[0], len(keys)))


@dataclass(frozen=True)
class Minkowski(Geometry):
    """``u = norm((query - key) / bandwidth, p)``.

    It subtracts and then divides: the other order loses large offsets, and moves
    keys across a window's edge.
    """

    p: float = 2.0
    per_feature = True

    def euclidean(self) -> Minkowski:
        """Return the same features under the Euclidean norm."""
        return Minkowski()

    # A squared Euclidean distance is that between the filled points, plus both
    # points' gap variances, plus the squared differences of the special features.

    def filled(self, points: Array) -> Array:
        return points

    def gap_variances(self, points: Array, bandwidth: Bandwidth) -> Array:
        return np.zeros((1, points.shape[1]))

    @cached_property
    def special(self) -> dict[int, Special]:
        return {}

    def distances(self, queries: Array, keys: Array, bandwidth: Bandwidth) -> Array:
        with np.errstate(over="ignore"):
            if isinstance(bandwidth, np.ndarray):
                return self._per_feature(queries, keys, bandwidth)
            if self.p == 2 and bandwidth < 1e-100:  # the squares would underflow
                return self._per_feature(
                    queries, keys, np.full(keys.shape[1], bandwidth)
                )
            if self.p == 2:
                u = cdist(queries, keys)
            else:
                u = cdist(queries, keys, "minkowski", p=self.p)
            u /= bandwidth
            return u

    def _per_feature(self, queries: Array, keys: Array, bandwidth: Array) -> Array:
        used = np.flatnonzero(np.isfinite(bandwidth))
        if self.p == 2 and len(used):
            # Powers of two scale exactly, and keep the squared bandwidths in range.
            fraction, exponent = np.frexp(bandwidth[used])
            scale = np.ldexp(1.0, -exponent)
            queries, keys = queries[:, used] * scale, keys[:, used] * scale
            return cdist(queries, keys, "seuclidean", V=fraction**2)
        return self._feature_by_feature(queries, keys, bandwidth)

    def _differences(self, queries: Array, keys: Array, j: int) -> Array:
        return np.abs(queries[:, j, None] - keys[:, j])

    def _feature_by_feature(
        self, queries: Array, keys: Array, bandwidth: Array
    ) -> Array:
        total = np.zeros((len(queries), len(keys)))
        for j in np.flatnonzero(np.isfinite(bandwidth)).tolist():
            step = self._differences(queries, keys, j)
            step /= bandwidth[j]
            if self.p == np.inf:
                np.maximum(total, step, out=total)
            else:
                total += step**self.p
        return total if self.p == np.inf else total ** (1 / self.p)


@dataclass(frozen=True)
class NamedMetric(Geometry):
    """Any other metric of ``cdist``, with one bandwidth."""

    metric: Any
    params: dict[str, Any]

    def distances(self, queries: Array, keys: Array, bandwidth: Bandwidth) -> Array:
        with np.errstate(all="ignore"):
            u = cdist(queries, keys, self.metric, **self.params)
            if not u.min(initial=0.0) > -1e-12:
                raise ValueError(
                    f"metric={self.metric!r} gave a NaN or negative distance, as some "
                    "metrics do for a row that is all zero or constant. Drop such "
                    "rows or choose another metric."
                )
            return np.abs(u, out=u) / bandwidth
