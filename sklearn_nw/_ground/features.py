"""How two cells of one feature differ: as numbers, on a cycle, or as categories.

A gap differs from a cell by what the training column would, on average.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from .arrays import Array, ratio
from .keys import differs_from_previous


def wrapped(difference: Array, period: Array | float) -> Array:
    """Bring differences into half a period either way; a period of 0 is none."""
    return difference - period * np.round(ratio(difference, np.asarray(period)))


class Number:
    """A feature on a line, with its distribution in the training rows."""

    period = 0.0

    def __init__(self, column: Array, weights: Array) -> None:
        seen = ~np.isnan(column) & (weights > 0)
        self.has_gaps = bool(np.isnan(column[weights > 0]).any())
        self.known = bool(seen.any())
        """A column with no training value tells no rows apart."""
        self.cells = column[seen] if self.known else np.zeros(1)
        self.shares = weights[seen] / weights[seen].sum() if self.known else np.ones(1)

    @cached_property
    def centre(self) -> float:
        return float(self.cells[0] + self.shares @ (self.cells - self.cells[0]))

    @cached_property
    def variance(self) -> float:
        return float(self.shares @ (self.cells - self.centre) ** 2)

    def differences(self, queries: Array, keys: Array) -> Array:
        """Return the absolute differences of all pairs, NaN at gaps."""
        return np.abs(queries[:, None] - keys)


class Special(Number, ABC):
    """A feature whose differences no Euclidean coordinate gives."""

    largest = 1.0
    """The largest difference."""

    @abstractmethod
    def expected(self, cells: Array) -> Array:
        """Return each cell's mean squared difference from the training column."""

    @cached_property
    def between_gaps(self) -> float:
        return float(self.shares @ self.expected(self.cells))

    def squares(self, queries: Array, keys: Array) -> Array:
        return np.square(self.differences(queries, keys))

    def squared_differences(self, queries: Array, keys: Array) -> Array:
        squares = self.squares(queries, keys)
        rows, columns = (
            np.flatnonzero(np.isnan(queries)),
            np.flatnonzero(np.isnan(keys)),
        )
        if len(rows):
            squares[rows] = self.expected(np.nan_to_num(keys))
        if len(columns):
            from_gap = self.expected(np.nan_to_num(queries))
            from_gap[rows] = self.between_gaps
            squares[:, columns] = from_gap[:, None]
        return squares


class Category(Special):
    """Codes that differ by 0 or 1."""

    @cached_property
    def levels(self) -> tuple[Array, Array]:
        """The codes in use, and each one's share."""
        codes, inverse = np.unique(self.cells, return_inverse=True)
        return codes, np.bincount(inverse, self.shares)

    def squares(self, queries: Array, keys: Array) -> Array:
        return (queries[:, None] != keys).astype(float)

    def differences(self, queries: Array, keys: Array) -> Array:
        return np.minimum(super().differences(queries, keys), 1.0)

    def expected(self, cells: Array) -> Array:
        codes, shares = self.levels
        place = np.searchsorted(codes, cells).clip(max=len(codes) - 1)
        return np.maximum(1 - shares[place] * (codes[place] == cells), 0.0)


class Cycle(Special):
    """Numbers whose differences wrap around."""

    def __init__(self, column: Array, weights: Array, period: float) -> None:
        super().__init__(column, weights)
        self.period, self.largest = period, period / 2

    @cached_property
    def centre(self) -> float:
        turn = 2 * np.pi / self.period
        return float(np.angle(self.shares @ np.exp(1j * turn * self.cells)) / turn)

    def differences(self, queries: Array, keys: Array) -> Array:
        return np.abs(wrapped(queries[:, None] - keys, self.period))

    @cached_property
    def _running_sums(self) -> tuple[Array, Array]:
        """Three turns of the sorted cells, and the running sums of their powers."""
        phases = wrapped(self.cells - self.centre, self.period)
        order = np.argsort(phases)
        x = np.add.outer(self.period * np.arange(-1, 2), phases[order]).ravel()
        powers = np.tile(self.shares[order], 3) * x ** np.arange(3)[:, None]
        return x, np.pad(powers.cumsum(axis=1), ((0, 0), (1, 0)))

    def expected(self, cells: Array) -> Array:
        x, sums = self._running_sums
        q = wrapped(cells - self.centre, self.period)
        start = np.searchsorted(x, q - self.largest).clip(max=2 * len(self.cells))
        mass, first, second = sums[:, start + len(self.cells)] - sums[:, start]
        return np.maximum(second - 2 * q * first + q**2 * mass, 0.0)


def describe(
    points: Array, weights: Array, categorical: list[int], periods: dict[int, float]
) -> list[Number]:
    """Return one feature for each column."""

    def feature(j: int) -> Number:
        if j in periods:
            return Cycle(points[:, j], weights, periods[j])
        return (Category if j in categorical else Number)(points[:, j], weights)

    return [feature(j) for j in range(points.shape[1])]


def with_canonical_codes(
    points: Array, values: Array, weights: Array, categorical: list[int]
) -> Array:
    """Recode categories by what their rows hold, so that no order depends on labels."""
    rest = np.hstack([np.delete(points, categorical, axis=1), values])
    order = np.lexsort(rest.T[::-1])
    order = order[weights[order] > 0]
    ranks = np.append(0, differs_from_previous(rest[order]).cumsum())
    recoded = points.copy()
    for j in categorical:
        _, first, level = np.unique(
            points[order, j], return_index=True, return_inverse=True
        )
        mass = np.bincount(level, weights[order])
        middle = np.bincount(level, weights[order] * ranks) / mass
        recoded[order, j] = np.argsort(np.lexsort([mass, middle, ranks[first]]))[level]
    return recoded
