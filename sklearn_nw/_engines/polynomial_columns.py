"""The terms of a local polynomial, and their products as columns to sum."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from .._metrics.base import Metric
from .._utils.arrays import FARTHEST, Array, Bandwidth, Index, Scratch, sample
from .._weights.keys import Queries
from .columns import WeightedColumns

QUADRATIC_LIMIT = 12
"""The most features for degree 2, whose cost grows as their fourth power."""

_MANY_AXES = 64
"""Up to this many axes, a full covariance for each query is cheap."""


class Terms:
    """``z = (key - origin) / bandwidth`` and, at degree 2, its products."""

    def __init__(
        self,
        points: Array,
        metric: Metric,
        bandwidth: Bandwidth,
        degree: int,
        most_levels: int,
        whole: bool = True,
    ) -> None:
        self.degree = degree
        widths = np.broadcast_to(bandwidth, points.shape[1])
        self.local_coordinates = metric.local_coordinates(
            widths, most_levels * (degree == 1)
        )
        self.keys = self.local_coordinates.coordinates(points)
        self.basis: Array | None = None
        n_keys, self.n_axes = self.keys.shape
        wide = self.n_axes > max(n_keys, _MANY_AXES)
        if wide and whole and degree == 1 and not self.local_coordinates.wraps:
            # No slope is determined outside the span of the keys, so work inside it.
            _, _, axes = np.linalg.svd(self.offsets(self.keys, self.keys[0]), False)
            self.basis, self.n_axes = axes.T, n_keys
        self._pairs = np.triu_indices(self.n_axes if degree == 2 else 0)
        self.size = self.n_axes + len(self._pairs[0])

    def offsets(self, coordinates: Array, origin: Array) -> Array:
        """Return z for these coordinates, on the axes of ``basis`` if there is one."""
        with np.errstate(over="ignore"):
            z = self.local_coordinates.differences(coordinates, origin)
            z /= self.local_coordinates.widths
        z.clip(-FARTHEST, FARTHEST, out=z)
        return z if self.basis is None else z @ self.basis

    def expand(self, z: Array) -> Array:
        """Append the quadratic terms along the last axis."""
        if self.degree == 1:
            return z
        first, second = self._pairs
        return np.concatenate([z, z[..., first] * z[..., second]], axis=-1)

    @cached_property
    def extent(self) -> Array:
        """The range of each axis over the keys, without the outer tenth of them."""
        subset = self.keys[sample(len(self.keys), 256)]
        centre = np.partition(subset, len(subset) // 2, axis=0)[len(subset) // 2]
        sizes = np.sort(np.abs(self.offsets(subset, centre)), axis=0)
        outer = np.count_nonzero(sizes, axis=0) // 10
        extent = 2 * sizes[-1 - outer, np.arange(self.n_axes)]
        if extent.all():
            return extent
        # A rare value escapes the sample.
        return np.where(
            extent > 0, extent, np.ptp(self.offsets(self.keys, centre), axis=0)
        )

    def observed(self, points: Array) -> Array | None:
        """Return which terms each query has values for; None if it has them all."""
        axes = ~np.isnan(points[:, self.local_coordinates.features])
        return None if axes.all() else self.expand(axes)

    @cached_property
    def derivatives(self) -> Array:
        """A table whose entry [k, i, j] is the factor of z_j in ∂ term_i / ∂ z_k."""
        table = np.zeros((self.n_axes, self.size, self.size))
        for term, (first, second) in enumerate(zip(*self._pairs), self.n_axes):
            table[first, term, second] += 1
            table[second, term, first] += 1
        return table


class PolynomialColumns(WeightedColumns):
    """The columns of a local least-squares fit.

    With ``t = (1, terms)``, they are the upper triangle of ``t tᵀ``, then ``t`` times
    each value, all times the key's weight.
    """

    def __init__(
        self,
        terms: Terms,
        weights: Array,
        values: Array | None = None,
        squared: WeightedColumns | None = None,
    ) -> None:
        super().__init__(weights, values, squared)
        self.terms, self.n_values = terms, self.n_columns - 1
        self.triangle = np.triu_indices(terms.size + 1)
        self.n_columns = len(self.triangle[0]) + (terms.size + 1) * self.n_values
        self.n_coordinates = terms.keys.shape[1]
        self._scratch = Scratch()

    def origin(self, queries: Queries) -> Array:
        coordinates = self.terms.local_coordinates.coordinates(queries.points)
        middle = len(coordinates) // 2
        return np.partition(coordinates, middle, axis=0)[middle]

    def columns_about(self, origin: Array, chosen: Index) -> Array:
        terms, base = self.terms, self.columns[chosen].T
        t = np.ones((terms.size + 1, base.shape[1]))
        t[1:] = terms.expand(terms.offsets(terms.keys[chosen], origin)).T
        columns, start = self._scratch.matrix(self.n_columns, base.shape[1]), 0
        for row, weighted in enumerate(t * base[0]):
            np.multiply(weighted, t[row:], out=columns[start : start + len(t) - row])
            start += len(t) - row
        by_value = columns[start:].reshape(len(t), *base[1:].shape)
        np.multiply(t[:, None], base[1:], out=by_value)
        return columns.T

    def layout(self) -> tuple[Array, Array]:
        # In one dimension the product of terms i and j is the power i + j.
        pairs = np.add(*self.triangle)
        powers, values = np.indices((self.terms.size + 1, self.n_values))
        return np.append(pairs, powers), np.append(0 * pairs, 1 + values)

    def unpack(self, totals: Array) -> Array:
        """Arrange each query's totals as the matrix ``t (t, values)ᵀ``."""
        rows, columns = self.triangle
        size = self.terms.size + 1
        place = np.empty((size, size + self.n_values), dtype=np.intp)
        place[rows, columns] = place[columns, rows] = np.arange(len(rows))
        place[:, size:] = np.arange(len(rows), self.n_columns).reshape(
            size, self.n_values
        )
        return totals[:, place]
