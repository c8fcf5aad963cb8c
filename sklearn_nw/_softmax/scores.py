"""What is summed: for each query q, over the keys i,

    totals_q = Σ_i exp(score_qi - log_scale_q) × fraction_qi × columns_i

The score comes of a product p_qi = left_q · right_i, into which the callers fold their
norms. It is p itself for the Gaussian and for dot-product attention, and -√p for the
heads and their trends.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from .._utils.arrays import Array


@dataclass(frozen=True)
class Hidden:
    """Pairs of a query and a key that keep only a fraction of their weight."""

    rows: Array
    columns: Array
    fraction: Array
    """The share of the key's weight that stays."""

    def hide(self, tile: Array, fill: float) -> None:
        """Overwrite the cells of which nothing stays.

        This comes before weighing: a weight taken off afterwards would cancel.
        """
        gone = self.fraction == 0
        tile[self.rows[gone], self.columns[gone]] = fill

    def thin(self, weights: Array) -> None:
        """Scale the kernel weights to what stays, in place."""
        weights[self.rows, self.columns] *= self.fraction


class Scores(NamedTuple):
    left: Array
    right: Array
    """(queries, factors) and (keys, factors), of one float type."""
    hidden: Hidden | None = None
    least_root: float = 0.0
    """If it is positive, the score is -√p, with the root no less than this."""
    adjust: Callable[[Array, slice, slice], Any] | None = None
    """It adds what no product gives to the scores of some queries and keys, in place.
    It returns the constant that each query's then still lack."""
    shallow: bool = False
    """A promise that no weight can underflow. Only then may ``log_scale`` be other than
    the query's highest score."""

    def hidden_in(self, rows: slice, keys: slice) -> Hidden | None:
        hidden, shape = self.hidden, (rows.stop - rows.start, keys.stop - keys.start)
        if hidden is None or shape == (len(self.left), len(self.right)):
            return hidden
        inside = (hidden.rows >= rows.start) & (hidden.rows < rows.stop)
        inside &= (hidden.columns >= keys.start) & (hidden.columns < keys.stop)
        at = hidden.rows[inside] - rows.start, hidden.columns[inside] - keys.start
        return Hidden(*at, hidden.fraction[inside])

    def of_queries(self, rows: slice) -> Scores:
        def moved(logits: Array, some: slice, keys: slice) -> Any:
            assert self.adjust
            some = slice(rows.start + some.start, rows.start + some.stop)
            return self.adjust(logits, some, keys)

        hidden = self.hidden_in(rows, slice(0, len(self.right)))
        adjust = self.adjust and moved
        return self._replace(left=self.left[rows], hidden=hidden, adjust=adjust)


class Slopes(Protocol):
    """The (queries, keys) derivatives by the products. They may never be stored.

    They are an array if the scores have an ``adjust``.
    """

    @property
    def dtype(self) -> Any: ...

    @property
    def T(self) -> Slopes: ...

    def __matmul__(self, columns: Array, /) -> Array: ...


Backward = Callable[[Array], Slopes]
"""It takes the derivatives by the totals."""
