"""Finding copied rows, which would predict each other and collapse the bandwidth."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._utils.arrays import Array, ratio, sample
from .._weights.exclusion import Exclusion, LeaveGroupOut, LeaveSelfOut
from .._weights.keys import Keys, differs_from_previous
from .spread import robust_spread

_FEW_VALUES = 20
"""A column with at most this many values is discrete, like a rating or a count."""

_NEAR = 3e-3
"""Rows are near-copies within this share of the usual distance between neighbours. By
chance about as small a share of rows come that close, even on a noiseless curve."""

_ENOUGH = 0.05
"""The share of rows that must have a near-copy. Fewer cannot mislead the search."""

_LOOK_AHEAD = 3
"""How many rows further on, along a line through the data, a copy is looked for."""


def copies_exclusion(
    keys: Keys, spread: Array, unit: float, classes: bool
) -> Exclusion:
    """Return what each key leaves out, so that it is not predicted by its copies.

    ``unit`` is the weight of one copy, or 0 if the weights are not whole numbers.
    """
    groups = _near_copies(keys, spread)
    if groups is not None:
        return LeaveGroupOut.of_keys(groups)
    return LeaveSelfOut.of_keys(_self_weight_fractions(keys, unit, classes))


def _self_weight_fractions(keys: Keys, unit: float, classes: bool) -> Array:
    """Decide whether the exact copies of a row are left out with it.

    In discrete data rows coincide by nature, and leaving them out together would
    flatten the fit. So they leave singly if the target takes few values, and either
    the point has several outcomes or every feature takes few values.
    """
    singly = 1.0 - (unit / keys.weights if unit else 1.0 / keys.counts)
    if not singly.any() or not (classes or _few_values(keys.values)):
        return np.zeros(len(keys))
    if _few_values(keys.points):
        return singly
    same_point = ~differs_from_previous(keys.points)
    return singly * (np.append(same_point, False) | np.append(False, same_point))


def _few_values(columns: Array) -> bool:
    return all(len(np.unique(column)) <= _FEW_VALUES for column in columns.T)


def _near_copies(keys: Keys, spread: Array) -> Array | None:
    """Label the rows that differ only by rounding or in an identifier, if many do."""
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
            return connected_components(links, directed=False)[1].astype(np.intp)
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
