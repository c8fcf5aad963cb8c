"""What a metric is, and what the rest of the package may ask of one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from .._utils.arrays import ROUNDING, Array, Bandwidth
from .coordinates import LocalCoordinates
from .features import NonEuclidean


class Metric(ABC):
    """A way to measure ``u = distance(query, key) / bandwidth``.

    Engines and searches read the abilities below, and never test a metric's type.
    """

    per_feature = False
    """Whether each feature can have its own bandwidth."""
    is_distance = True
    """False for a similarity, whose ``u`` has no zero and goes as 1 / width²."""
    has_slopes = True
    """Whether keys have coordinates in which to fit a polynomial."""
    always_finite = True
    """Whether every query has a distance to every key."""
    is_flat = False
    """Whether every key is equally far from every query."""

    @abstractmethod
    def distances(self, queries: Any, keys: Array, bandwidth: Bandwidth) -> Array:
        """Return a new (queries, keys) array; infinity means "no weight"."""

    @property
    def plain_power(self) -> float | None:
        """The p of a p-norm on plain numbers."""
        return None

    @property
    def tree_power(self) -> float | None:
        """The p under which a k-d tree of ``tree_points`` finds the near keys."""
        return self.plain_power

    def tree_points(self, points: Array) -> Array:
        """Return coordinates that rank keys as the distance does, and never further."""
        return points

    def key_points(self, X: Any, usable: Array) -> Array:
        """Return the training rows in the form that keys take."""
        return X

    def described_by(self, points: Array, weights: Array) -> Metric:
        """Return this metric, with the numeric features' moments from these points."""
        return self

    def as_queries(self, keys: Array) -> Any:
        """Return keys in the form that queries take."""
        return keys

    def local_coordinates(self, bandwidth: Array, most_levels: int) -> LocalCoordinates:
        """Return the coordinates for local polynomials."""
        return LocalCoordinates(bandwidth)

    def gradient_obstacle(self) -> str | None:
        """Return the reason why ``distance_slopes`` is unavailable, or None."""
        return (
            "under this metric or for wide sparse X. Use metric='euclidean' on dense X."
        )

    def distance_slopes(
        self, queries: Array, keys: Array, u: Array, bandwidth: Bandwidth
    ) -> Iterator[Array | None]:
        """Yield each feature's (queries, keys) ``du / dq_j``; None if it is unseen."""
        raise NotImplementedError

    # The matmul engine and the gradient of the search need u² in three parts:
    #     |filled(q) - filled(x)|² / h²  +  the key's gap variances
    #     + the squared differences of the non-Euclidean features, over h².
    # Each part runs over the features that the query has.

    def euclidean(self) -> Metric | None:
        """Return the Euclidean metric on the same features, if there is one."""
        return None

    def filled(self, points: Array) -> Array:
        """Return the Euclidean features, with gaps at their column's mean."""
        return points

    def gap_variances(self, points: Array, bandwidth: Bandwidth) -> Array:
        """Return what each gap adds to u², of shape (points or 1, features)."""
        return np.zeros((1, points.shape[1]))

    @cached_property
    def non_euclidean(self) -> dict[int, NonEuclidean]:
        """The categories and cycles, by position."""
        return {}


class Coincident(Metric):
    """Every key is at the query, so a weighted sum gives the global mean."""

    is_flat = True

    def distances(self, queries: Any, keys: Array, bandwidth: Bandwidth) -> Array:
        return np.zeros((queries.shape[0], len(keys)))


@dataclass(frozen=True)
class NamedMetric(Metric):
    """Any other metric of ``cdist``, with one bandwidth."""

    metric: Any
    params: dict[str, Any]

    def distances(self, queries: Array, keys: Array, bandwidth: Bandwidth) -> Array:
        with np.errstate(all="ignore"):
            u = cdist(queries, keys, self.metric, **self.params)
            if self.metric == "jensenshannon":
                # Proportional rows can round to the root of a tiny negative number.
                left, right = (
                    (x >= 0).all(axis=1) & x.any(axis=1) for x in (queries, keys)
                )
                u[np.isnan(u) & np.outer(left, right)] = 0.0
            if not u.min(initial=0.0) > -ROUNDING:
                raise ValueError(
                    f"metric={self.metric!r} gave a NaN or negative distance, as some "
                    "metrics do for a row that is all zero or constant. Drop such "
                    "rows or choose another metric."
                )
            return np.abs(u, out=u) / bandwidth


@dataclass(frozen=True, eq=False)
class OnFeatureSubset(Metric):
    """A metric with one bandwidth, on the features at the positions ``seen``."""

    metric: Metric
    seen: Array

    def distances(self, queries: Array, keys: Array, bandwidth: Bandwidth) -> Array:
        seen = self.seen
        return self.metric.distances(queries[:, seen], keys[:, seen], bandwidth)

    @property
    def tree_power(self) -> float | None:
        return self.metric.tree_power

    def tree_points(self, points: Array) -> Array:
        return self.metric.tree_points(points[:, self.seen])

    def local_coordinates(self, bandwidth: Array, most_levels: int) -> LocalCoordinates:
        inner = self.metric.local_coordinates(bandwidth[self.seen], most_levels)
        periods = np.zeros(len(bandwidth))
        if inner.wraps:
            periods[self.seen[inner.features]] = inner.periods
        return LocalCoordinates(bandwidth, periods)

    def gradient_obstacle(self) -> str | None:
        return self.metric.gradient_obstacle()

    def distance_slopes(
        self, queries: Array, keys: Array, u: Array, bandwidth: Bandwidth
    ) -> Iterator[Array | None]:
        points = queries[:, self.seen], keys[:, self.seen]
        slopes = self.metric.distance_slopes(*points, u, bandwidth)
        for j in range(keys.shape[1]):
            yield next(slopes) if j in self.seen else None
