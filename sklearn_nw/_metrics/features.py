"""How two cells of one feature differ: as numbers, on a cycle, or as categories.

A gap in a key contributes the expected squared difference under the training column. A
gap in a query contributes 0. A new kind of feature is one more subclass of
``NonEuclidean``.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np

from .._utils.arrays import EPSILON, Array

_MOST_INDICATORS = 16
"""Up to this many levels, a product of indicators is faster than comparing codes."""


def varies(cells: Array) -> bool:
    """Whether cells are more than a constant and its rounding errors."""
    return len(cells) > 1 and np.ptp(cells) > 8 * EPSILON * np.abs(cells).max()


def wrapped(difference: Array, period: float) -> Array:
    """Bring differences into half a period either way."""
    turns = np.rint(difference / period)
    turns *= period
    return difference - turns


class Number:
    """A feature on a line, with its distribution in the training rows."""

    period = 0.0
    on_line = has_slope = True

    def __init__(self, column: Array, weights: Array) -> None:
        seen = ~np.isnan(column) & (weights > 0)
        self.has_gaps = bool(np.isnan(column[weights > 0]).any())
        self.known = bool(seen.any())
        """Whether the column has any training value."""
        self.cells = column[seen] if self.known else np.zeros(1)
        self.total = float(weights[seen].sum())
        self.shares = weights[seen] / self.total if self.known else np.ones(1)

    @cached_property
    def centre(self) -> float:
        return float(self.cells[0] + self.shares @ (self.cells - self.cells[0]))

    @cached_property
    def variance(self) -> float:
        return float(self.shares @ (self.cells - self.centre) ** 2)

    def offsets(self, queries: Array, keys: Array) -> Array:
        """Return the signed differences of all pairs, NaN at gaps."""
        return queries[:, None] - keys

    def differences(self, queries: Array, keys: Array) -> Array:
        return np.abs(self.offsets(queries, keys))

    def spread(self, measure: Callable[[Array], float]) -> float:
        """Return the column's scale under ``measure``, or 0 if it is constant."""
        return measure(self.cells) if varies(self.cells) else 0.0

    def n_coordinates(self, most_levels: int) -> int:
        """Return how many slopes a local polynomial has along this feature."""
        return 1

    def coordinates(self, cells: Array) -> Array:
        """Map a column of cells to the (cells, n_coordinates) that take the slopes."""
        return np.where(np.isnan(cells), self.centre, cells)


class NonEuclidean(Number, ABC):
    """A feature whose differences no Euclidean coordinate gives."""

    on_line = False
    largest = 1.0
    """The largest difference."""

    @abstractmethod
    def expected(self, cells: Array) -> Array:
        """Return each cell's mean squared difference from the training column."""

    def is_new(self, cells: Array) -> Array:
        """Return which cells are levels that no training row has."""
        return np.zeros(len(cells), dtype=bool)

    def squares(self, queries: Array, keys: Array) -> Array:
        """Return the (queries, keys) squared differences, without regard to gaps."""
        return np.square(self.differences(queries, keys))

    @property
    def n_indicators(self) -> int:
        """The number of columns in ``indicators``, or 0 if it has none."""
        return 0

    def indicators(self, cells: Array, as_keys: bool) -> Array:
        """Return columns with ``squared difference = 1 - query · key``.

        For a query with a gap the squared difference is 0, and so are its columns.
        """
        raise NotImplementedError

    def squared_differences(self, queries: Array, keys: Array) -> Array:
        """Return the (queries, keys) squared differences, with the rule for gaps."""
        squares, gaps = self.squares(queries, keys), np.flatnonzero(np.isnan(keys))
        if len(gaps):
            squares[:, gaps] = self.expected(np.nan_to_num(queries))[:, None]
        squares[np.isnan(queries)] = 0.0
        return squares


class Category(NonEuclidean):
    """Codes that differ by 0 or 1.

    Under the Gaussian this is the kernel of Li and Racine, with λ = exp(-1 / 2h²).
    """

    has_slope = False

    @cached_property
    def levels(self) -> tuple[Array, Array]:
        """The codes in use, and each one's share."""
        codes, inverse = np.unique(self.cells, return_inverse=True)
        return codes, np.bincount(inverse, self.shares)

    def is_new(self, cells: Array) -> Array:
        return ~(np.isin(cells, self.levels[0]) | np.isnan(cells))

    def squares(self, queries: Array, keys: Array) -> Array:
        return (queries[:, None] != keys).astype(float)

    def differences(self, queries: Array, keys: Array) -> Array:
        return np.minimum(super().differences(queries, keys), 1.0)

    def expected(self, cells: Array) -> Array:
        codes, shares = self.levels
        place = np.searchsorted(codes, cells).clip(max=len(codes) - 1)
        return np.maximum(1 - shares[place] * (codes[place] == cells), 0.0)

    @property
    def n_indicators(self) -> int:
        n_levels = len(self.levels[0])
        return n_levels if n_levels <= _MOST_INDICATORS else 0

    def indicators(self, cells: Array, as_keys: bool) -> Array:
        codes, shares = self.levels
        return np.where(
            np.isnan(cells)[:, None], shares * as_keys, cells[:, None] == codes
        )

    def spread(self, measure: Callable[[Array], float]) -> float:
        # Half the mean squared difference, as a number's variance is.
        codes, shares = self.levels
        if len(codes) in (1, self.total):  # constant, or a label for each row
            return 0.0
        return float(np.sqrt((1 - shares @ shares) / 2))

    def n_coordinates(self, most_levels: int) -> int:
        n_levels = len(self.levels[0])
        return n_levels if n_levels <= most_levels else 0

    def coordinates(self, cells: Array) -> Array:
        # One indicator a level, scaled so that two levels are 1 apart here too.
        codes, shares = self.levels
        return np.where(np.isin(cells, codes), cells == codes, shares) / np.sqrt(2)


class Cycle(NonEuclidean):
    """Numbers whose differences wrap around."""

    def __init__(self, column: Array, weights: Array, period: float) -> None:
        super().__init__(column, weights)
        self.period, self.largest = period, period / 2

    @cached_property
    def centre(self) -> float:
        turn = 2 * np.pi / self.period
        return float(np.angle(self.shares @ np.exp(1j * turn * self.cells)) / turn)

    def offsets(self, queries: Array, keys: Array) -> Array:
        return wrapped(queries[:, None] - keys, self.period)

    def spread(self, measure: Callable[[Array], float]) -> float:
        # The added period lets ``varies`` judge rounding on the scale of a turn.
        phases = wrapped(self.cells - self.centre, self.period) + self.period
        return measure(phases) if varies(phases) else 0.0

    @cached_property
    def _running_sums(self) -> tuple[Array, Array]:
        """Three turns of the sorted cells, and the running sums of their powers."""
        phases = wrapped(self.cells - self.centre, self.period)
        order = np.argsort(phases)
        x = np.add.outer(self.period * np.arange(-1, 2), phases[order]).ravel()
        powers = np.tile(self.shares[order], 3) * x ** np.arange(3)[:, None]
        return x, np.pad(powers.cumsum(axis=1), ((0, 0), (1, 0)))

    def expected(self, cells: Array) -> Array:
        # Σ p (x - q)² over the one turn of cells that is centred on q.
        x, sums = self._running_sums
        q = wrapped(cells - self.centre, self.period)
        start = np.searchsorted(x, q - self.largest).clip(max=2 * len(self.cells))
        mass, first, second = sums[:, start + len(self.cells)] - sums[:, start]
        return np.maximum(second - 2 * q * first + q**2 * mass, 0.0)


Kinds = Mapping[int, Callable[[Array, Array], Number]]
"""The class of each feature that is not a plain number, by position."""


def describe_features(
    points: Array, weights: Array, kinds: Kinds
) -> tuple[Number, ...]:
    """Return one feature for each column."""
    return tuple(kinds.get(j, Number)(x, weights) for j, x in enumerate(points.T))
