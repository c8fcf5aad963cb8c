"""Targets without their wild values, for a search to learn from.

One mistyped target can outweigh all the others in a squared error. The search then
narrows the window so that no other row sees it, or widens it until the row is diluted.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._metrics.base import Metric
from .._smoothers.mean import Smoother
from .._utils.arrays import Array, weighted_quantiles
from .._utils.threads import Workers
from .._weights.exclusion import Exclusion
from .._weights.kernel_records import CONSTANT
from .._weights.keys import Keys, Queries
from .._weights.window import Window

_TAIL = 0.05
"""The share of the draws on each side that is not the bulk."""

_MOST_WILD = 500
"""Values beyond the bulk that are milder than this many others are a tail, and stay."""


def tamed(keys: Keys, exclusion: Exclusion, metric: Metric, spread: Array) -> Array:
    """Return the values, clipped at the bulk's range beyond it.

    A row keeps its value if two of its three nearest rows lie out there too, as on a
    narrow peak or in a rare level.
    """
    draws = exclusion.draws
    tail = min(max(_TAIL, 2.5 / draws.sum()), 0.25)  # at least two rows
    low, high = weighted_quantiles(keys.values, draws, np.array([tail, 1 - tail]))
    reach = np.where(high > low, high - low, np.inf)
    clipped = keys.values.clip(low - reach, high + reach)
    excess = (keys.values - clipped) / reach
    suspects = np.flatnonzero(excess.any(axis=1))
    if not len(suspects):
        return keys.values
    wildest = np.argsort(-np.abs(excess[suspects]).max(axis=1), kind="stable")
    suspects = np.sort(suspects[wildest[:_MOST_WILD]])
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
    values = keys.values.copy()
    values[suspects] = np.where(alone, clipped[suspects], values[suspects])
    return values
