"""Attention over many keys, routed through their k-means clusters.

A query opens its nearest clusters, and weighs their keys exactly. Every key of a closed
cluster counts as if it lay at the mean squared distance of them all:

    mean |q - x_i|² = |q - centre|² + mean |x_i - centre|²
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from .._softmax.contract import weighted_sums
from .._softmax.scores import Hidden, Scores
from .._utils.arrays import Array, sample
from .._utils.threads import Workers
from .._weights.exclusion import Exclusion
from .attention import Attention, decay, for_products, unscaled

_LEAST_SIZE, _MOST_CLUSTERS = 400, 500
"""Each cluster is one product, and a smaller one would not repay Python's overhead."""


def k_means_labels(table: Array) -> Array:
    """Return the cluster of each key in a table ``with_norms``, numbered from 0."""
    keys = table[:, :-2]
    n_clusters = int(np.clip(len(keys) // _LEAST_SIZE, 1, _MOST_CLUSTERS))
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


class Route(NamedTuple):
    labels: Array
    """Each key's cluster."""
    n_open: int
    """How many clusters a query opens."""
    centres: Array | None = None
    """Each cluster's mean row of the table, so that a closed one needs no key."""


class Clusters:
    """One head's keys. A cluster is embedded when a query first opens it."""

    def __init__(self, labels: Array, embed: Callable[[Array], Array]) -> None:
        """``embed`` gives some keys' table ``with_norms``."""
        order = np.argsort(labels, kind="stable")
        self.members = np.split(order, np.bincount(labels).cumsum()[:-1])
        self._embed, self._tables = embed, dict[int, Array]()

    def table(self, cluster: int) -> Array:
        if cluster not in self._tables:
            self._tables[cluster] = self._embed(self.members[cluster])
        return self._tables[cluster]

    def fill(self, table: Array) -> None:
        """Take them all from the table of every key."""
        self._tables = {i: table[keys] for i, keys in enumerate(self.members)}

    def centres(self, weights: Array) -> Array:
        """A squared distance is linear in the table, so the mean row gives the mean."""
        return np.array(
            [
                weights[keys] @ self.table(i) / weights[keys].sum()
                for i, keys in enumerate(self.members)
            ]
        )


class RoutedAttention(Attention):
    def __init__(
        self, clusters: Clusters, columns: Array, *sink: float, route: Route
    ) -> None:
        self._labels, self._n_open, centres = route
        self._centres = clusters.centres(columns[:, 0]) if centres is None else centres
        super().__init__(self._centres, columns, *sink)
        self._clusters, n_keys = clusters, len(columns)
        owners = np.ones(n_keys), self._labels.astype(np.int32), np.arange(n_keys + 1)
        self._sums = sparse.csc_array(owners) @ columns
        self._radii = self._centres[:, -1] - (self._centres[:, :-2] ** 2).sum(axis=1)

    def block_size(self, left_out: Exclusion | None) -> int:
        """Let about a hundred queries open each cluster, if memory allows."""
        n_clusters = len(self._sums)
        width = max(n_clusters, left_out.most_keys if left_out else 0)
        return min(128 * n_clusters // self._n_open, 2**21 // width)

    def _route(self, queries: Array, emptied: Any = False) -> tuple[Array, Array]:
        """Return the kernel on the closed clusters, and the numbers of those opened."""
        left = for_products(queries, self._smoothing**2)
        to_centres = left @ self._centres.T - self._radii
        kernel = decay(Scores(left, self._centres, None, self._smoothing))
        to_centres[emptied], kernel[emptied] = np.inf, 0.0
        opened = np.argpartition(to_centres, self._n_open - 1)[:, : self._n_open]
        np.put_along_axis(kernel, opened, 0.0, axis=1)
        return kernel, opened

    def _open(
        self, queries: Array, opened: Array
    ) -> Iterator[tuple[int, Array, Array, Scores]]:
        """Yield each open cluster, the queries that opened it, its keys and scores."""
        left = for_products(queries, self._smoothing**2)
        for cluster, places in _by_number(opened.ravel()).items():
            rows = places // self._n_open
            table = self._clusters.table(cluster).astype(float)
            scores = Scores(left[rows], table, None, self._smoothing)
            yield cluster, rows, self._clusters.members[cluster], scores

    def _totals(
        self,
        queries: Array,
        left_out: Exclusion | None,
        summed: slice,
        workers: Workers,
    ) -> tuple[Array, Array]:
        top = np.full(len(queries), -np.inf)
        if left_out:
            totals, opened, hidden = self._closed_totals_without(queries, left_out)
        else:
            closed, opened = self._route(queries)
            totals, hidden = closed @ self._sums, {}
        totals = totals[:, summed]
        for cluster, rows, keys, scores in self._open(queries, opened):
            if cells := hidden.get(cluster):
                at = rows.searchsorted(cells.rows), keys.searchsorted(cells.columns)
                scores = scores._replace(hidden=Hidden(*at, cells.fraction))
            columns = self._columns.take(keys, axis=0)[:, summed]
            sums = weighted_sums(scores, columns, workers)
            totals[rows] += unscaled(sums)
            top[rows] = np.maximum(top[rows], sums.log_scale)
        return totals, top

    def _closed_totals_without(
        self, queries: Array, left_out: Exclusion
    ) -> tuple[Array, Array, dict[int, Hidden]]:
        """Also return the open clusters, and the cells to leave out in each of them."""
        cells = left_out.cells(slice(0, len(self._labels)))
        rows, keys, fraction = cells.rows, cells.columns, cells.fraction
        at, shape = (rows, self._labels[keys]), (len(queries), len(self._sums))
        gone = (1 - fraction)[:, None] * self._columns[keys]
        # A cluster with nothing left must give 0, and not a difference of two sums.
        lost = sparse.coo_array((gone[:, 0], at), shape).toarray()
        closed, opened = self._route(queries, lost > (1 - 1e-9) * self._sums[:, 0])
        taken_back = sparse.coo_array(
            (closed[at], (rows, np.arange(len(rows)))), (len(queries), len(rows))
        )
        is_open = np.zeros(shape, dtype=bool)
        np.put_along_axis(is_open, opened, True, axis=1)
        rows, keys, fraction = (each[is_open[at]] for each in (rows, keys, fraction))
        hidden = {
            cluster: Hidden(rows[some], keys[some], fraction[some])
            for cluster, some in _by_number(self._labels[keys]).items()
        }
        return closed @ self._sums - taken_back @ gone, opened, hidden

    def _kernel(self, queries: Array) -> Array:
        closed, opened = self._route(queries)
        whole = closed[:, self._labels]
        for _, rows, members, scores in self._open(queries, opened):
            whole[np.ix_(rows, members)] = decay(scores)
        return whole


def _by_number(numbers: Array) -> dict[int, Array]:
    """Return the positions of each number, in rising order."""
    order = np.argsort(numbers, kind="stable")
    found, first = np.unique(numbers[order], return_index=True)
    return dict(zip(found.tolist(), np.split(order, first[1:])))
