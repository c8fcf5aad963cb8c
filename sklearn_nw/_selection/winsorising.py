"""Winsorising isolated outliers in y, so that they do not mislead the learning.

One mistyped target can outweigh all the others in a squared error. The search then
narrows the window so that no other row sees it, or widens it until the row is diluted.

Mistakes occur at any x. So extreme targets that cluster in x are signal, and stay.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.stats import rankdata
from sklearn.tree import DecisionTreeClassifier

from .._metrics.base import Metric
from .._smoothers.mean import Smoother
from .._utils.arrays import SUBSET, Array, sample, weighted_quantiles
from .._weights.exclusion import Exclusion
from .._weights.kernel_records import CONSTANT
from .._weights.keys import Keys, Queries
from .._weights.window import Window

_TAIL = 0.05
"""The share of the draws on each side that is not the bulk."""

_MOST_OUTLIERS = 500
"""Only this many of the most extreme values are clipped. Any more are a tail."""


def winsorised(
    keys: Keys, exclusion: Exclusion, metric: Metric, spread: Array
) -> Array:
    """Return the values, clipped at one width of the bulk beyond the bulk.

    A row keeps its value if two of its three nearest rows lie out there too, as on a
    narrow peak, or if a few features set it apart with others, as in a rare level.
    """
    draws = exclusion.draws
    tail = min(max(_TAIL, 2.5 / draws.sum()), 0.25)  # at least two rows
    low, high = weighted_quantiles(keys.values, draws, np.array([tail, 1 - tail]))
    reach = np.where(high > low, high - low, np.inf)
    clipped = keys.values.clip(low - reach, high + reach)
    excess = (keys.values - clipped) / reach
    extreme = excess.any(axis=1)
    if not extreme.any():
        return keys.values
    by_size = np.argsort(-np.abs(excess[extreme]).max(axis=1), kind="stable")
    candidates = np.sort(np.flatnonzero(extreme)[by_size[:_MOST_OUTLIERS]])
    sides = replace(
        keys,
        values=np.sign(excess),
        weights=draws,
        counts=draws.round().astype(np.intp),
    )
    units = np.where(spread > 0, spread, np.inf) if metric.per_feature else 1.0
    nearest = Smoother(sides, Window(metric, CONSTANT, units, n_neighbors=3), "mean")
    queries = Queries(
        metric.as_queries(keys.points[candidates]), exclusion.take(candidates)
    )
    isolated = nearest.predict(queries) * sides.values[candidates] < 0.5
    if metric.has_slopes:
        bulk = np.flatnonzero(~extreme)
        ordinary = keys.points[bulk[sample(len(bulk), SUBSET)]]
        subjects = exclusion.units[candidates]
        isolated[_in_extreme_region(keys.points[candidates], subjects, ordinary)] = (
            False
        )
    values = keys.values.copy()
    values[candidates] = np.where(isolated, clipped[candidates], values[candidates])
    return values


def _in_extreme_region(extreme: Array, subjects: Array, ordinary: Array) -> Array:
    """Find the extreme rows in a box that holds more of them than chance would.

    Useless features hide such a box from the nearest neighbours, but a pruned tree
    finds it. Of m possible splits, the best gains about log m in likelihood by chance,
    so each split is charged that.
    """
    one_per_subject = np.unique(subjects, return_index=True)[1]  # a subject counts once
    if len(one_per_subject) < 2 or not len(ordinary):
        return np.zeros(len(extreme), dtype=bool)
    points = np.nan_to_num(np.vstack([extreme, ordinary]), nan=np.inf)
    first, last = (rankdata(points, tie, axis=0) for tie in ("min", "max"))
    # One split by the number of ties finds a rare level, whatever its code.
    ranks = np.hstack([first, last - first])
    rows = np.r_[one_per_subject, len(extreme) : len(ranks)]
    is_extreme = rows < len(extreme)
    bits = (np.log2(points.size) + 1.5) / len(rows)
    tree = DecisionTreeClassifier(
        criterion="entropy", max_leaf_nodes=16, ccp_alpha=bits, random_state=0
    ).fit(ranks[rows], is_extreme)
    return tree.predict_proba(ranks[: len(extreme)])[:, 1] > 2 * is_extreme.mean()
