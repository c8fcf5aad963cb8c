"""Each class's share of the attention, and a sink that keeps it from being too sure."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from .._utils.arrays import Array
from .._utils.sums import Sums
from .._utils.threads import Workers
from .._weights.keys import Queries
from .mean import Attention, Smoother

Statistic = Callable[[Smoother, Attention], Array]


class Sink(NamedTuple):
    """Attention that goes to all the rows, wherever the query is.

    The sink is one more key, which holds the base rates. Where the window's own weight
    is far below the sink's, as beyond the data, they are the answer. Then half a row of
    each class is added, since n rows cannot show a chance far below 1 / n (Laplace).
    """

    log_weight: Any
    """As a share of all the keys' weight."""
    least_share: Any
    """What it takes even from a full window."""
    even_share: float
    """That of the added rows."""

    def mix(self, local: Array, log_mass: Array, overall: Array, even: Any) -> Array:
        """Take means under the window, over all the rows, and over the classes."""
        share = self.least_share + (1 - self.least_share) * expit(
            self.log_weight - log_mass
        )
        mixed = (1 - share) * local + share * overall
        return (1 - self.even_share) * mixed + self.even_share * even


def with_log_mass(
    smoother: Smoother,
    queries: Queries,
    workers: Workers,
    statistic: tuple[Statistic, int] | None = None,
) -> tuple[Array, Array]:
    """Return the means, or a statistic of some width, and each window's log share.

    That is its share of all the keys' weight, as a column. An empty one has -inf.
    """

    def compute(source: Smoother, part: Queries) -> tuple[Array, Array]:
        if statistic is None:
            sums = source.sums(part, source.columns, workers).sums
            result = np.column_stack([sums.means() + source.y_offset, sums.log_mass])
        else:
            result = np.empty((len(part), statistic[1] + 1))

            def store(attention: Attention) -> None:
                mass = Sums(attention.log_scale, attention.mass[:, None])
                result[attention.rows, :-1] = statistic[0](source, attention)
                result[attention.rows, -1] = mass.log_mass

            source.attend(part, store, workers)
        return result, np.isneginf(result[:, -1]) & (source.on_empty == "raise")

    result = smoother.with_fallback(new_levels_as_gaps(smoother, queries), compute)
    return result[:, :-1], result[:, -1:] - np.log(smoother.keys.weights.sum())


def new_levels_as_gaps(smoother: Smoother, queries: Queries) -> Queries:
    """A new level is equally far from every key, which does not empty a window."""
    for j, feature in smoother.window.metric.non_euclidean.items():
        if (new := feature.is_new(queries.points[:, j])).any():
            queries = Queries(queries.points.copy(), queries.exclusion)
            queries.points[new, j] = np.nan
    return queries


def class_shares(labels: Array, n_classes: int) -> tuple[Statistic, int]:
    """Return the statistic for keys of these classes. It needs no dense indicators."""

    def shares(_: Smoother, attention: Attention) -> Array:
        codes = labels[attention.keys]
        rows = np.ones(len(codes)), codes, np.arange(len(codes) + 1)
        return attention.weights @ sparse.csr_matrix(rows, (len(codes), n_classes))

    return shares, n_classes
