"""Sums over one shard of the keys, in a form that merges with any other shard's."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._ground.arrays import Array
from .._ground.keys import Queries
from .._ground.summand import Summand
from .._ground.sums import Sums
from .._ground.threads import Workers
from .moments import Moments
from .polynomial import LocalPolynomial
from .smoother import Attention, Smoother


class Partial(NamedTuple):
    """What some shards know about each query. Values are taken from a common level."""

    window: Sums | Moments
    nearest: Array
    """The distance to the nearest key, where the window is empty."""
    tied: Array
    """The totals of the keys at that distance."""

    def merge(self, other: Partial) -> Partial:
        nearest = np.minimum(self.nearest, other.nearest)
        tied = sum(
            part.tied * (part.nearest == nearest)[:, None] for part in (self, other)
        )
        window = self.window.merge(other.window)  # type: ignore[arg-type]
        return Partial(window, nearest, np.asarray(tied))

    def estimate(
        self, alpha: float, fallback: Array, on_empty: str
    ) -> tuple[Array, Array]:
        """Return the estimates, and which queries ``on_empty`` leaves without one."""
        window = self.window
        result = (
            window.means()
            if isinstance(window, Sums)
            else window.estimate(window.inverse(alpha)[0])
        )
        nearest = Sums(0.0, self.tied)
        result[window.empty] = fallback
        result[window.empty & ~nearest.empty] = nearest.means()[
            window.empty & ~nearest.empty
        ]
        unanswered = window.empty & nearest.empty & (on_empty in ("nan", "raise"))
        return result, unanswered


def shard_sums(
    smoother: Smoother, queries: Queries, level: Array, workers: Workers
) -> Partial:
    keys = smoother.keys
    summand = Summand(keys.weights, keys.values - level)
    window: Sums | Moments
    if isinstance(smoother, LocalPolynomial):
        moments, _ = replace(smoother, whole=False).solve(queries, workers)
        window = moments._replace(y=moments.y + (smoother.level - level))
    else:
        window = smoother.engines.sums(queries, summand, workers).sums
    nearest, tied = (
        np.full(len(queries), np.inf),
        np.zeros((len(queries), summand.width)),
    )
    rows, fallback = np.flatnonzero(window.empty), smoother.fallback
    if len(rows) and fallback is not None and fallback.window.ranked:

        def store(attention: Attention) -> None:
            u = fallback.window.distances(attention.queries, keys, attention.keys)
            nearest[rows[attention.rows]] = u.min(axis=1)
            tied[rows[attention.rows]] = (attention.weights > 0) @ summand.columns[
                attention.keys
            ]

        fallback.attend(queries.take(rows), store, workers)
    return Partial(window, nearest, tied)
