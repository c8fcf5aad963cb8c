"""Each class's share of the attention, shrunk to the base rates by a sink."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from .._utils.arrays import Array
from .._utils.sums import Sums
from .._weights.keys import Queries
from .mean import AttentionBlock, Smoother

Statistic = Callable[[Smoother, AttentionBlock], Array]
"""Maps a block of attention weights to a row of numbers for each query."""


class Sink(NamedTuple):
    """Attention that goes to all the rows, wherever the query is.

    The sink is one more key, which holds the base rates. Where the window's weight is
    far below the sink's, as beyond the data, the base rates are the answer. Then half a
    row of each class is added, since n rows cannot show a probability far below 1 / n
    (Laplace's rule).
    """

    log_weight: Any
    """The logarithm of the sink's weight, as a share of all the keys' weight."""
    least_share: Any
    """The share of the attention that the sink takes from even a full window."""
    even_share: float
    """The share that Laplace's rule spreads evenly over the classes."""

    def mix(self, local: Array, log_mass: Array, overall: Array, even: Any) -> Array:
        """Mix the means under the window, over all the rows, and over the classes."""
        share = self.least_share + (1 - self.least_share) * expit(
            self.log_weight - log_mass
        )
        mixed = (1 - share) * local + share * overall
        return (1 - self.even_share) * mixed + self.even_share * even


def with_log_mass(
    smoother: Smoother, queries: Queries, statistic: tuple[Statistic, int] | None = None
) -> tuple[Array, Array]:
    """Return the window's means, and the logarithm of its share of all the weight.

    ``statistic``, with its number of columns, replaces the means. The log share is a
    column, which is -inf for an empty window.
    """

    def compute(source: Smoother, part: Queries) -> tuple[Array, Array]:
        if statistic is None:
            sums = source.sums(part, source.columns).sums
            result = np.column_stack([sums.means() + source.y_offset, sums.log_mass])
        else:
            result = np.empty((len(part), statistic[1] + 1))

            def store(attention: AttentionBlock) -> None:
                mass = Sums(attention.log_scale, attention.mass[:, None])
                result[attention.rows, :-1] = statistic[0](source, attention)
                result[attention.rows, -1] = mass.log_mass

            source.attend(part, store)
        return result, np.isneginf(result[:, -1]) & (source.on_empty == "raise")

    result = smoother.with_fallback(new_levels_as_gaps(smoother, queries), compute)
    return result[:, :-1], result[:, -1:] - np.log(smoother.keys.weights.sum())


def new_levels_as_gaps(smoother: Smoother, queries: Queries) -> Queries:
    """Replace unseen levels by gaps, since they are equally far from every key."""
    for j, feature in smoother.window.metric.non_euclidean.items():
        if (new := feature.is_new(queries.points[:, j])).any():
            queries = Queries(queries.points.copy(), queries.exclusion)
            queries.points[new, j] = np.nan
    return queries


def class_shares(labels: Array, n_classes: int) -> tuple[Statistic, int]:
    """Return the statistic of class shares and its width, without dense indicators."""

    def shares(_: Smoother, attention: AttentionBlock) -> Array:
        codes = labels[attention.keys]
        rows = np.ones(len(codes)), codes, np.arange(len(codes) + 1)
        return attention.weights @ sparse.csr_matrix(rows, (len(codes), n_classes))

    return shares, n_classes
