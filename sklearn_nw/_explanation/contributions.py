"""What each feature adds to an estimate: its Shapley (1953) value.

A hybrid of a query q and a background row b takes the features in S from q, and the
rest from b. Of the m features in which the two differ, j gets

    φ_j = Σ_{S ∌ j}  |S|! (m - 1 - |S|)! / m!  ·  (f(S ∪ {j}) - f(S))

averaged over the background. That is the mean step that f takes at j, over all the
orders in which b can turn into q. With many features, some orders stand for all.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy.special import comb

from .._training.model import Model
from .._utils.arrays import Array, even_slices, ratio
from .._utils.threads import Workers
from .._weights.keys import Queries
from .background import background

_BACKGROUND = 64
"""Rows. A query's cost grows with them."""

_MOST_EXACT = 8
"""Features. Each doubles the hybrids."""

_ERROR = 0.02
"""Sampling stops once the values' standard error is this share of their size."""

_WORK = 10_000
"""It also stops after this many rounds over the squared number of features. A round's
cost grows as that square, and one round is always made."""

Hybrids = Iterator[tuple[Array, Array, Array]]
"""Blocks of hybrids: each one's background row, the features that it takes from the
query, and the factor on its estimate in each feature's value."""


def contributions(model: Model, X: Array, workers: Workers) -> Array:
    """Return (queries, value columns, features + 1), with the base value last."""
    queries, quiet = model.queries(X), workers.quiet()
    estimates = model.estimate(queries, quiet)
    # A hybrid is no row of the caller's, so its window may be empty without an error.
    model = model.answering_all
    keys, classes = model.training.keys, model.training.settings.classes
    rows, shares = background(model.training, _BACKGROUND)
    unit = np.ones(1) if classes else np.ptp(keys.values, axis=0)

    def values_of(query: Array, estimate: Array) -> Array:
        differs = (rows != query) & ~(np.isnan(rows) & np.isnan(query))
        block = 2**20 // (len(estimate) + len(query))

        def total(hybrids: Hybrids) -> Array:
            values = np.zeros((len(estimate), len(query)))
            for row, taken, factors in hybrids:
                points = Queries(np.where(taken, query, rows[row]))
                # Steps are the same from any origin. From the query's estimate, the
                # hybrid that equals the query adds 0, and need not be predicted.
                moves = model.estimate(points, quiet) - estimate
                values += (moves.T * shares[row]) @ factors
            return values

        if len(query) <= _MOST_EXACT:
            return total(_every_subset(differs, block))
        seeds = range(max(_WORK // len(query) ** 2, 1))
        return _settled((total(_along_orders(differs, block, s)) for s in seeds), unit)

    result = np.zeros((*estimates.shape, model.given.n_features + 1))
    result[:, :, -1] = shares @ model.estimate(Queries(rows), quiet)
    for i in workers.counting(range(len(queries)), len(queries), "explaining rows"):
        result[i][:, model.used] = values_of(queries.points[i], estimates[i])
    result[np.isnan(estimates)] = np.nan  # as on_empty="nan" asks
    return result


def _settled(rounds: Iterator[Array], unit: Array) -> Array:
    """Return the mean of as few rounds as give a small standard error."""
    total, squares = np.zeros(1), 0.0
    for n, values in enumerate(rounds, 1):
        total = total + values
        squares += np.sum(ratio(values.T, unit) ** 2)
        size = np.sum(ratio(total.T / n, unit) ** 2)
        if n >= 3 and (squares / n - size) / (n - 1) <= _ERROR**2 * size:
            break
    return total / n


def _every_subset(differs: Array, block: int) -> Hybrids:
    """Give each row every subset of the query's features, short of them all."""
    n_features = differs.shape[1]
    subsets = np.arange(2**n_features)[:, None] >> np.arange(n_features) & 1 == 1
    within = (subsets <= differs[:, None]).all(axis=2)
    pairs = np.argwhere(within & (subsets.sum(axis=1) < differs.sum(axis=1)[:, None]))
    for some in even_slices(len(pairs), block):
        row, taken = pairs[some, 0], subsets[pairs[some, 1]]
        m = differs[row].sum(axis=1, keepdims=True)
        # The size of S, which is the subset without the feature in question.
        size = taken.sum(axis=1, keepdims=True) - taken
        yield row, taken, (2 * taken - 1) * differs[row] / (m * comb(m - 1, size))


def _along_orders(differs: Array, block: int, seed: int) -> Hybrids:
    """Turn each row into the query in a random order, and in its reverse.

    An order and its reverse split every interaction of two features exactly. The
    steps along any order add up to the whole, so the sum is exact.
    """
    n_rows, n_features = differs.shape
    n_orders = 2 * (_BACKGROUND // n_rows)
    shape = n_rows * n_orders // 2, n_features
    orders = np.random.default_rng(seed).random(shape).argsort(axis=1)
    owner = np.arange(n_rows * n_orders) % n_rows
    orders = np.vstack([orders, orders[:, ::-1]])
    # The step at which each feature turns. One that is the same in both never does.
    steps = np.take_along_axis(differs[owner], orders, 1).cumsum(axis=1)
    steps = np.take_along_axis(steps, orders.argsort(axis=1), 1)
    steps = np.where(differs[owner], steps, -1).astype(np.int32)
    pairs = np.argwhere(np.arange(n_features) < steps.max(axis=1)[:, None])
    for some in even_slices(len(pairs), block):
        order, done = pairs[some, 0], pairs[some, 1:].astype(np.int32)
        ahead = steps[order] - done
        yield owner[order], ahead <= 0, ((ahead == 0) * 1.0 - (ahead == 1)) / n_orders
