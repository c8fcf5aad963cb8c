"""Targets without their wild values, for a search to learn from.

One mistyped target can outweigh all the others in a squared error. The search then
narrows the window so that no other row sees it, or widens it until the row is diluted.

A mistake strikes anywhere. Extreme targets that keep company are signal, and stay.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.stats import rankdata
from sklearn.tree import DecisionTreeClassifier

from .._metrics.base import Metric
from .._smoothers.mean import Smoother
from .._utils.arrays import Array, sample, weighted_quantiles
from .._utils.threads import Workers
from .._weights.exclusion import Exclusion
from .._weights.kernel_records import CONSTANT
from .._weights.keys import Keys, Queries
from .._weights.window import Window

_TAIL = 0.05
"""The share of the draws on each side that is not the bulk."""

_MOST_WILD = 500
"""Values beyond the bulk that are milder than this many others are a tail, and stay."""

_ORDINARY = 4000
"""The rows of the bulk that the extreme ones are compared with."""


def tamed(keys: Keys, exclusion: Exclusion, metric: Metric, spread: Array) -> Array:
    """Return the values, clipped at the bulk's range beyond it.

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
    wildest = np.argsort(-np.abs(excess[extreme]).max(axis=1), kind="stable")
    suspects = np.sort(np.flatnonzero(extreme)[wildest[:_MOST_WILD]])
    sides = replace(
        keys,
        values=np.sign(excess),
        weights=draws,
        counts=draws.round().astype(np.intp),
    )
    units = np.where(spread > 0, spread, np.inf) if metric.per_feature else 1.0
    nearest = Smoother(sides, Window(metric, CONSTANT, units, n_neighbors=3), "mean")
    queries = Queries(
        metric.as_queries(keys.points[suspects]), exclusion.take(suspects)
    )
    alone = nearest.predict(queries, Workers()) * sides.values[suspects] < 0.5
    if metric.has_slopes:
        bulk = np.flatnonzero(~extreme)
        ordinary = keys.points[bulk[sample(len(bulk), _ORDINARY)]]
        subjects = exclusion.units[suspects]
        alone[_set_apart(keys.points[suspects], subjects, ordinary)] = False
    values = keys.values.copy()
    values[suspects] = np.where(alone, clipped[suspects], values[suspects])
    return values


def _set_apart(extreme: Array, subjects: Array, ordinary: Array) -> Array:
    """Tell which extreme rows lie in a box that holds more of them than chance would.

    Useless features hide such a box from the nearest rows. A pruned tree finds it: of
    m possible splits, the luckiest gains about log m in likelihood, so each costs that.
    """
    witnesses = np.unique(subjects, return_index=True)[1]  # a subject counts once
    if len(witnesses) < 2 or not len(ordinary):
        return np.zeros(len(extreme), dtype=bool)
    points = np.nan_to_num(np.vstack([extreme, ordinary]), nan=np.inf)
    first, last = (rankdata(points, tie, axis=0) for tie in ("min", "max"))
    # One split by the number of ties finds a rare level, whatever its code.
    ranks = np.hstack([first, last - first])
    rows = np.r_[witnesses, len(extreme) : len(ranks)]
    is_extreme = rows < len(extreme)
    bits = (np.log2(points.size) + 1.5) / len(rows)
    tree = DecisionTreeClassifier(
        criterion="entropy", max_leaf_nodes=16, ccp_alpha=bits, random_state=0
    ).fit(ranks[rows], is_extreme)
    return tree.predict_proba(ranks[: len(extreme)])[:, 1] > 2 * is_extreme.mean()
