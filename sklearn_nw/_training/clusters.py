"""Clusters of rows that predict each other, as a subject's rows do.

Each row is linked to its nearest rows. Starting from single rows, two clusters join if
they are each other's strongest link, and that link is stronger than chance would make
it. This is greedy modularity (Clauset, Newman and Moore, 2004), many pairs at a time.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._utils.arrays import TIE, Array, blocks, ratio, sample
from .._weights.keys import differs_from_previous

_NODES = 3000
"""The most points in the graph. Each other row joins the cluster of its nearest."""

_LINKS = 10
"""The nearest rows that each row is linked to."""

_FEWEST = 12
"""Joining stops at this many clusters, so that none holds most of the rows."""


def find_clusters(points: Array, distances: Callable[[Array, Array], Array]) -> Array:
    """Return each sorted point's cluster. ``distances`` takes points' positions."""
    distinct = np.flatnonzero(np.r_[True, differs_from_previous(points)])
    counts, chosen = (
        np.diff(distinct, append=len(points)),
        sample(len(distinct), _NODES),
    )
    nodes = distinct[chosen]
    n_links = min(_LINKS, len(nodes) - 1)
    lengths, ends = _nearest(nodes, nodes, n_links + 1, distances)
    # A link that is far longer than the usual way to a row's third neighbour would tie
    # a small subject to another one. Rows at the same point are neighbours too.
    third = lengths[np.arange(len(nodes)), (4 - counts[chosen]).clip(0, n_links)]
    labels = _communities(lengths[:, 1:], ends[:, 1:], 2.2 * np.median(third))
    by_point = np.empty(len(points), dtype=np.intp)
    by_point[nodes] = labels
    if len(rest := np.setdiff1d(distinct, nodes)):
        by_point[rest] = labels[_nearest(rest, nodes, 1, distances)[1][:, 0]]
    return np.repeat(by_point[distinct], counts)


def _nearest(
    rows: Array, nodes: Array, k: int, distances: Callable[[Array, Array], Array]
) -> tuple[Array, Array]:
    """Return the distances to each row's k nearest nodes, and those nodes."""
    lengths, ends = np.empty((len(rows), k)), np.empty((len(rows), k), dtype=np.intp)
    for block in blocks(len(rows), len(nodes)):
        u = np.nan_to_num(distances(rows[block], nodes), copy=False)
        for rank in range(k):  # a few passes are faster than a partition
            at = np.arange(len(u)), u.argmin(axis=1)
            lengths[block, rank], ends[block, rank] = u[at], at[1]
            u[at] = np.inf
    return lengths, ends


def _communities(lengths: Array, ends: Array, longest: float) -> Array:
    """Return each node's community, given its links' lengths and end nodes."""
    n, k = ends.shape
    labels = np.arange(n)
    if n <= _FEWEST:
        return labels
    # Strength falls steeply with length, so the links of a subject with few rows stay
    # among them. It is relative to the longest, so no unit of distance matters.
    strengths = (ratio(lengths, lengths[:, -1:]) + 0.1) ** -4
    strengths /= strengths.sum(axis=1, keepdims=True)
    strengths *= lengths <= longest
    links = sparse.csr_array(
        (strengths.ravel(), (labels.repeat(k), ends.ravel())), (n, n)
    )
    links, rng = links + links.T, np.random.default_rng(0)
    while (n := links.shape[0]) > _FEWEST:
        degrees, pairs = links.sum(axis=1), links.tocoo()
        i, j = pairs.row, pairs.col
        lift = pairs.data * degrees.sum() / (degrees[i] * degrees[j]) * (i != j)
        # On a grid all links tie. A little jitter lets each cluster prefer one.
        jitter: Any = rng.uniform(0.5, 0.501, n)
        preference, best = lift * (jitter[i] + jitter[j]), np.zeros(n)
        np.maximum.at(best, i, preference)
        joins = (lift > 1) & (preference >= np.maximum(best[i], best[j]) * (1 - TIE))
        if not joins.any():
            break
        joined = sparse.csr_array((lift[joins], (i[joins], j[joins])), (n, n))
        parents = connected_components(joined, directed=False)[1]
        members = sparse.csr_array((np.ones(n), (parents, np.arange(n))))
        links, labels = members @ links @ members.T, parents[labels]
    return labels
