"""The Minkowski norms on plain numbers, with a bandwidth for each feature."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from .._utils.arrays import Array, Bandwidth, ratio
from .base import Metric

_UNDERFLOWS = 1e-100
"""Below this bandwidth, squared differences within the window may underflow."""


@dataclass(frozen=True)
class Minkowski(Metric):
    """``u = norm((query - key) / bandwidth, p)``.

    It subtracts and then divides: the other order loses large offsets, and moves
    keys across a window's edge.
    """

    p: float = 2.0
    per_feature = True

    @property
    def plain_power(self) -> float | None:
        return self.p

    def euclidean(self) -> Metric:
        return Minkowski()

    def gradient_obstacle(self) -> str | None:
        smooth = 1 <= self.p < np.inf and self.always_finite
        return None if smooth else super().gradient_obstacle()

    def distance_slopes(
        self, queries: Array, keys: Array, u: Array, bandwidth: Bandwidth
    ) -> Iterator[Array | None]:
        # With z = (q - x) / h:  du/dq_j = sign(z_j) |z_j / u|^(p - 1) / h_j.
        left, right = self.filled(queries), self.filled(keys)
        for j, width in enumerate(np.broadcast_to(bandwidth, keys.shape[1])):
            if width == np.inf:
                yield None
                continue
            difference = left[:, j, None] - right[:, j]
            if j in self.non_euclidean:
                difference = self.non_euclidean[j].offsets(queries[:, j], keys[:, j])
            direction = ratio(difference / width, u)
            if self.p != 2:
                direction = np.sign(direction) * np.abs(direction) ** (self.p - 1)
            yield direction / width

    def distances(self, queries: Array, keys: Array, bandwidth: Bandwidth) -> Array:
        with np.errstate(over="ignore"):
            if np.ndim(bandwidth) or (self.p == 2 and bandwidth < _UNDERFLOWS):
                widths = np.broadcast_to(bandwidth, keys.shape[1])
                return self._per_feature(queries, keys, widths)
            if self.p == 2:
                u = cdist(queries, keys)
            else:
                u = cdist(queries, keys, "minkowski", p=self.p)
            u /= bandwidth
            return u

    def _per_feature(self, queries: Array, keys: Array, bandwidth: Array) -> Array:
        used = np.flatnonzero(np.isfinite(bandwidth))
        if len(used) == 1 and bandwidth[used] > _UNDERFLOWS:  # this is twice as fast
            (width,) = bandwidth[used].tolist()
            return Minkowski().distances(queries[:, used], keys[:, used], width)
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
