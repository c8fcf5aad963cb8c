"""Squared distances in a form that matrix products can compute."""

from __future__ import annotations

import numpy as np

from .._utils.arrays import SMALLEST, Array, Bandwidth, evenly_spaced
from .base import Metric

_LIMIT = 1e12
"""A cap on coordinates, in bandwidths, under which their squares fit in float32."""


class Expansion:
    """Splits u², under given widths, into three kinds of features.

    Plain numbers become coordinates, in bandwidths from a centre. A category with few
    levels becomes indicators. The other features are compared pair by pair.
    """

    def __init__(self, metric: Metric, keys: Array, bandwidth: Bandwidth) -> None:
        self.metric, self.widths = metric, np.broadcast_to(bandwidth, keys.shape[1])
        kinds = metric.non_euclidean
        others = {j: f for j, f in kinds.items() if self.widths[j] < np.inf}
        self.on_line = np.array([j not in kinds for j in range(keys.shape[1])])
        self.coded = {j: f for j, f in others.items() if f.n_indicators}
        self.pairwise = {j: f for j, f in others.items() if not f.n_indicators}
        sizes = [f.n_indicators for f in self.coded.values()]
        self.sources = np.repeat(list(self.coded), sizes or 0).astype(np.intp)
        """The feature behind each indicator."""
        self.precisions = np.maximum(self.widths, SMALLEST) ** -2.0
        squares = [f.largest**2 * self.precisions[j] for j, f in others.items()]
        self.diameter = float(np.sqrt(sum(squares)))
        """The most that the categories and cycles add to u."""
        subset = keys[evenly_spaced(len(keys))]
        self._centre = np.sort(metric.filled(subset), axis=0)[len(subset) // 2]

    def _numeric(self, array: Array) -> Array:
        return array if self.on_line.all() else array[:, self.on_line]

    def _scaled(self, points: Array) -> Array:
        with np.errstate(over="ignore"):
            z = self._numeric((self.metric.filled(points) - self._centre) / self.widths)
        return z.clip(-_LIMIT, _LIMIT, out=z)

    def query_coordinates(self, points: Array) -> tuple[Array, Array]:
        """Return the coordinates, with 0 in gaps, and the mask of observed cells."""
        z, gaps = self._scaled(points), np.isnan(self._numeric(points))
        z[gaps] = 0.0
        return z, ~gaps

    def key_coordinates(self, points: Array) -> tuple[Array, Array]:
        """Return the coordinates, and their squares with the variance of a gap."""
        z = self._scaled(points)
        with np.errstate(over="ignore"):
            gaps = self._numeric(self.metric.gap_variances(points, self.widths))
        return z, z**2 + np.minimum(gaps, _LIMIT**2)

    def indicators(self, points: Array, as_keys: bool) -> Array:
        """Return the indicator columns of all the categories with few levels."""
        columns = [f.indicators(points[:, j], as_keys) for j, f in self.coded.items()]
        return np.hstack([np.empty((len(points), 0)), *columns])
