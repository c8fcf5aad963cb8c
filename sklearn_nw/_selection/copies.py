"""Finding near-copies, which would predict each other and collapse the bandwidth."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._utils.arrays import Array, ratio, sample
from .._weights.keys import Keys, merge_rows
from .draws import count_draws
from .spread import robust_spread

_NEAR = 3e-3
"""Rows are near-copies within this share of the usual distance between neighbours. By
chance about as small a share of rows come that close, even on a noiseless curve."""

_ENOUGH = 0.05
"""The share of rows that must have a near-copy. Fewer cannot mislead the search."""

_LOOK_AHEAD = 3
"""How many rows further on, along a line through the data, a copy is looked for."""


def near_copies(
    keys: Keys, spread: Array, categorical: Collection[int], classes: bool
) -> Array | None:
    """Label the keys that differ only by rounding or in an identifier, if many do."""
    # Whole numbers that never repeat may be identifiers, so look without them too.
    used = spread > 0
    few = keys.points[sample(len(keys), 20_000)]
    counters = np.array(
        [(x % 1 == 0).all() and len(np.unique(x)) == len(x) for x in few.T]
    )
    y = keys.values @ _directions(keys.values.shape[1])[:, None]
    y = ratio(y, robust_spread(y, {}))
    for columns in [used, used & ~counters][: 1 + (used & counters).any()]:
        if not columns.any():
            continue
        x = np.nan_to_num(keys.points[:, columns] / spread[columns], nan=np.pi)
        # The keys are sorted, so a run of them holds its own copies.
        run = slice(0, 4000 if columns[0] else None)
        if _are_copied(x[run], y[run]):
            first, second = _close_pairs(np.hstack([x, y]))
            links = sparse.coo_matrix(
                (np.ones(len(first)), (first, second)), (len(x), len(x))
            )
            groups = connected_components(links, directed=False)[1].astype(np.intp)
            _, first = np.unique(groups, return_index=True)
            alike = first[groups]
            merged, _ = merge_rows(
                np.where(columns, keys.points[alike], 0.0),
                keys.values[alike],
                keys.weights,
            )
            # Beside an identifier, the rows of discrete data still coincide by nature.
            draws = count_draws(merged, merged.counts, categorical, classes)
            natural = (draws - 1).sum() > (merged.counts - 1).sum() / 2
            return None if natural else groups
    return None


def _are_copied(x: Array, y: Array) -> bool:
    """Whether many rows come close in x and y both, and more of them than by chance."""

    def count(*columns: Array) -> int:
        return len(np.unique(_close_pairs(np.hstack(columns))[1]))

    both = count(x, y)
    if both < max(_ENOUGH * len(x), 4):
        return False
    shuffled = np.random.default_rng(0).permutation(y)
    return both > 5 * count(x, shuffled) or 0.9 * count(x) <= both <= count(x)


def _directions(size: int) -> Array:
    """Return fixed factors with no simple ratio between them."""
    return np.random.default_rng(0).uniform(1, 2, size)


def _close_pairs(rows: Array) -> tuple[Array, Array]:
    if len(rows) <= 2 * _LOOK_AHEAD:
        return np.empty(0, np.intp), np.empty(0, np.intp)
    order = np.argsort(rows @ _directions(rows.shape[1]), kind="stable")
    rows, lags = rows[order], range(1, _LOOK_AHEAD + 1)
    apart = [np.abs(rows[lag:] - rows[:-lag]).max(axis=1) for lag in lags]
    limit = _NEAR * min(np.quantile(apart[-1], 0.75), 1.0)
    close = [np.flatnonzero(distances < limit) for distances in apart]
    later = [first + lag for first, lag in zip(close, lags)]
    return order[np.concatenate(close)], order[np.concatenate(later)]
