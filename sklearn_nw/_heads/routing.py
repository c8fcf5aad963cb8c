"""Attention over many keys, routed through their k-means clusters.

A query opens its nearest clusters, and weighs their keys exactly. Every key of a closed
cluster counts as if it lay at the mean squared distance of them all:

    mean |q - x_i|² = |q - centre|² + mean |x_i - centre|²
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from math import ceil
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from .._utils.arrays import LARGE_SAMPLE, MEMORY_CELLS, ROUNDING, Array, sample
from .._weights.exclusion import Exclusion
from .attention import HeadAttention
from .kernel import distances, kernel_of, kernel_sums

OPEN_KEYS = 4000
"""The keys that a query weighs exactly, in clusters of the usual size."""

_LEAST_SIZE, _LEAST_OPEN = 400, 2
"""A smaller cluster would not repay Python's overhead for its product. With fewer open
clusters, a query near a border would lose its neighbours."""


def needs_routes(n_keys: int) -> bool:
    """Whether routing would at least halve the keys that a query weighs."""
    return n_keys > 2 * OPEN_KEYS


class Route(NamedTuple):
    """The clusters of one head's keys."""

    labels: Array
    """Each key's cluster."""
    n_open: int
    """How many clusters a query opens."""
    centres: Array
    """Each cluster's mean row of the keys' table. A squared distance is linear in that
    table, so this row gives the mean squared distance."""

    @classmethod
    def of(cls, table: Array, weights: Array) -> Route:
        """Cluster the keys of a table ``with_norms``."""
        labels = _k_means_labels(table[:, :-2])
        n_open = ceil(OPEN_KEYS * (int(labels.max()) + 1) / len(labels))
        return cls(
            labels, max(n_open, _LEAST_OPEN), cluster_means(labels, table, weights)
        )


def _k_means_labels(keys: Array) -> Array:
    """Return the cluster of each embedded key."""
    # A batch pays for each cluster that it opens, and a query for each key in its own.
    n_clusters = len(keys) // max(
        _LEAST_SIZE, int(_LEAST_SIZE * (len(keys) / LARGE_SAMPLE) ** 0.5)
    )
    means = KMeans(n_clusters, init="random", n_init=1, max_iter=10, random_state=0)
    # More threads would add in another order, so the clusters would follow n_jobs.
    with threadpool_limits(1, "openmp"), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # few distinct points
        labels = means.fit(keys[sample(len(keys), 30 * n_clusters)]).predict(keys)
    # Keys that coincide can crowd a cluster, so cut it into pieces of a bounded cost.
    order = np.argsort(labels, kind="stable")
    place = np.arange(len(keys)) - labels[order].searchsorted(labels[order])
    labels[order] = (place % (3 * len(keys) // n_clusters) == 0).cumsum() - 1
    return labels.astype(np.uint16)


def _members(labels: Array, weights: Array) -> sparse.csc_array:
    """Return a (clusters, keys) matrix with each key's weight in its cluster's row."""
    columns = np.arange(len(labels) + 1)
    return sparse.csc_array((weights, labels.astype(np.int32), columns))


def cluster_means(labels: Array, table: Array, weights: Array) -> Array:
    """Return the weighted mean of the table's rows in each cluster."""
    return _members(labels, weights / np.bincount(labels, weights)[labels]) @ table


class Clusters:
    """One head's keys. A cluster is embedded when a query first opens it."""

    def __init__(self, route: Route, embed: Callable[[Array], Array]) -> None:
        """``embed`` maps the positions of keys to their table ``with_norms``."""
        self.route, self.members = route, _by_number(route.labels)
        self._embed, self._tables = embed, dict[int, Array]()

    def table(self, cluster: int) -> Array:
        if cluster not in self._tables:
            self._tables[cluster] = self._embed(self.members[cluster])
        return self._tables[cluster].astype(float)


class RoutedAttention(HeadAttention):
    """A head's attention that is exact only in each query's open clusters."""

    def __init__(
        self, clusters: Clusters, columns: Array, log_sink: float, smoothing: float
    ) -> None:
        self._labels, self._n_open, centres = clusters.route
        super().__init__(centres, columns, log_sink, smoothing)
        self._clusters = clusters
        self._sums = _members(self._labels, np.ones(len(columns))) @ columns
        self._radii = centres[:, -1] - (centres[:, :-2] ** 2).sum(axis=1)

    @property
    def block_size(self) -> int:
        """The queries in a block: enough for a hundred to open each cluster."""
        return min(
            128 * len(self._sums) // self._n_open, MEMORY_CELLS // len(self._sums)
        )

    def _route(self, queries: Array, emptied: Array | bool) -> tuple[Array, Array]:
        """Return the kernel on the closed clusters, and the numbers of those opened."""
        d = distances(queries, self._table, self._smoothing)
        to_centres, kernel = d**2 - self._radii, kernel_of(d, self._smoothing)
        to_centres[emptied], kernel[emptied] = np.inf, 0.0
        opened = np.argpartition(to_centres, self._n_open - 1)[:, : self._n_open]
        np.put_along_axis(kernel, opened, 0.0, axis=1)
        return kernel, opened

    def _visits(self, opened: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Yield for each open cluster its queries, its keys and their table."""
        clusters = self._clusters
        for number, places in _by_number(opened.ravel()).items():
            rows = places // self._n_open
            yield rows, clusters.members[number], clusters.table(number)

    def totals(self, queries: Array, left_out: Exclusion | None) -> tuple[Array, Array]:
        if left_out:
            totals, opened = self._closed_totals_without(queries, left_out)
        else:
            closed, opened = self._route(queries, False)
            totals = closed @ self._sums
        highest = np.full(len(queries), -np.inf)
        for rows, keys, table in self._visits(opened):
            hidden = left_out.take(rows).cells(keys) if left_out else None
            columns = self._columns.take(keys, axis=0)
            sums, logs = kernel_sums(
                queries[rows], table, self._smoothing, columns, hidden
            )
            totals[rows] += sums
            highest[rows] = np.maximum(highest[rows], logs)
        return totals, highest

    def _closed_totals_without(
        self, queries: Array, left_out: Exclusion
    ) -> tuple[Array, Array]:
        """Return the closed clusters' sums without some keys, and the open clusters."""
        cells = left_out.cells(slice(0, len(self._labels)))
        at = cells.rows, self._labels[cells.columns]
        gone = (1 - cells.fraction)[:, None] * self._columns[cells.columns]
        # A cluster with nothing left must give 0, and not a difference of two sums.
        lost = np.zeros((len(queries), len(self._sums)))
        np.add.at(lost, at, gone[:, 0])
        closed, opened = self._route(queries, lost > (1 - ROUNDING) * self._sums[:, 0])
        totals = closed @ self._sums
        np.subtract.at(totals, cells.rows, closed[at][:, None] * gone)
        return totals, opened

    def _kernel(self, queries: Array) -> Array:
        closed, opened = self._route(queries, False)
        whole = closed[:, self._labels]
        for rows, keys, table in self._visits(opened):
            d = distances(queries[rows], table, self._smoothing)
            whole[np.ix_(rows, keys)] = kernel_of(d, self._smoothing)
        return whole


def _by_number(numbers: Array) -> dict[int, Array]:
    """Return the positions of each number, in rising order."""
    order = np.argsort(numbers, kind="stable")
    distinct, first = np.unique(numbers[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(order, first[1:])))
