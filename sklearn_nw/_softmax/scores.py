"""What is summed: for each query q, over the keys i,

    totals_q = Σ_i exp(score_qi - log_scale_q) × fraction_qi × columns_i

The score is computed from a product p_qi = left_q · right_i, into which the callers
fold their norms. It is p itself for the Gaussian and for dot-product attention, and -√p
for the heads and their trends. Under a compact kernel p is the squared distance u², and
K(u) takes the place of the exponential.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from .._utils.arrays import Array
from .._utils.sums import Sums

MARGIN = 2.0**-36
"""A product this close to u² = 0 or 1 may lie on the wrong side, by rounding."""


@dataclass(frozen=True)
class Mask:
    """Pairs of a query and a key that keep only a fraction of their weight."""

    rows: Array
    columns: Array
    fraction: Array
    """The share of the key's weight that stays."""

    def hide(self, tile: Array, fill: float) -> None:
        """Overwrite the cells whose fraction is 0.

        This comes before the weights are summed, since subtracting one would cancel.
        """
        gone = self.fraction == 0
        tile[self.rows[gone], self.columns[gone]] = fill

    def thin(self, weights: Array) -> None:
        """Multiply the masked kernel weights by their fractions, in place."""
        weights[self.rows, self.columns] *= self.fraction


class Scores(NamedTuple):
    """The log weights of all pairs of a query and a key, as a matrix product."""

    left: Array
    right: Array
    """(queries, factors) and (keys, factors), of one float type."""
    hidden: Mask | None = None
    least_root: float = 0.0
    """If it is positive, the score is -√p, with the root no less than this."""
    adjust: Callable[[Array, slice, slice], None] | None = None
    """Adds the terms that no product gives to a tile of scores, in place. It takes the
    tile, and its slices of the queries and the keys."""
    shallow: bool = False
    """True if no weight can underflow, so that no score need be shifted."""

    def hidden_in(self, rows: slice, keys: slice) -> Mask | None:
        """Return the mask within one tile, by positions in that tile."""
        hidden, shape = self.hidden, (rows.stop - rows.start, keys.stop - keys.start)
        if hidden is None or shape == (len(self.left), len(self.right)):
            return hidden
        inside = (hidden.rows >= rows.start) & (hidden.rows < rows.stop)
        inside &= (hidden.columns >= keys.start) & (hidden.columns < keys.stop)
        at = hidden.rows[inside] - rows.start, hidden.columns[inside] - keys.start
        return Mask(*at, hidden.fraction[inside])

    def of_queries(self, rows: slice) -> Scores:
        """Return the scores of a slice of the queries."""

        def shifted(logits: Array, block: slice, keys: slice) -> None:
            assert self.adjust
            block = slice(rows.start + block.start, rows.start + block.stop)
            self.adjust(logits, block, keys)

        hidden = self.hidden_in(rows, slice(0, len(self.right)))
        adjust = self.adjust and shifted
        return self._replace(left=self.left[rows], hidden=hidden, adjust=adjust)


class Profile(NamedTuple):
    """A compact kernel, as a polynomial in ``t = 1 - u**power`` for t > 0."""

    power: int
    coefficients: Array
    """In rising order. Only the boxcar's first is not 0."""
    weigh: Any = None
    """The kernel as a function of u, for NumPy. It returns a ``Tile``."""

    @property
    def edge(self) -> float:
        """The u² at which weights end. The boxcar's omits keys within rounding of 1."""
        return 1 - MARGIN * self.coefficients[0]


class CompactSums(NamedTuple):
    """Sums under a compact kernel, with what bounds each query's rounding error."""

    sums: Sums
    nearest: Array
    second: Array
    """The two least squared distances."""
    key: Array
    """The position of the nearest key."""
    reached: Array
    """The first column's plain sum over the keys with u² < 1 + ``MARGIN``."""

    def counted_from(self, first_key: int) -> CompactSums:
        return self._replace(key=self.key + first_key)

    def merge(self, other: CompactSums) -> CompactSums:
        """Combine sums over two disjoint sets of keys."""
        runner_up = np.maximum(self.nearest, other.nearest)
        return CompactSums(
            self.sums.merge(other.sums),
            np.minimum(self.nearest, other.nearest),
            np.minimum(runner_up, np.minimum(self.second, other.second)),
            np.where(other.nearest < self.nearest, other.key, self.key),
            self.reached + other.reached,
        )


class ScoreGradient(Protocol):
    """The derivatives by the products p, as a (queries, keys) linear operator.

    It is an array if the scores have an ``adjust``.
    """

    @property
    def dtype(self) -> Any: ...

    @property
    def T(self) -> ScoreGradient: ...

    def __matmul__(self, columns: Array, /) -> Array: ...


Backward = Callable[[Array], ScoreGradient]
"""Maps the derivatives by the totals to those by the products."""
