"""Shapley values from some of the orders in which a row can turn into the query.

An order and its reverse split the additive part, and every interaction of two features,
exactly. So only the rest is sampled. The steps along any order add up to the whole.

Class shares are far from additive, but their logarithms nearly are. So the same orders
also give each feature's effect a_j on those, and with it a cheap approximation:

    g(S) = softmax(log f(row) + Σ_{j ∈ S} a_j)

This g is a control variate. Many orders give its Shapley values, and the few on which f
is evaluated correct them by f - g.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from .._utils.arrays import MEMORY_CELLS, Array, blocks, ratio

_PAIRS, _REPLICATES = 64, 8
"""The pairs of an order and its reverse in a round, and how many rows get a second
pair, from which the first rounds' error is estimated."""

_ERROR = 0.02
"""Sampling stops once the values' standard error is this share of their size."""

_WORK = 10_000
"""It also stops after this many rounds over the squared number of features. A round's
cost grows as that square, and one round is always made."""

_CONTROL_PAIRS, _MOST_CONTROLLED = 12, 64
"""The control variate's pairs for each of the model's, and the most classes for it."""

_LEAST_SHARE = 1e-3
"""Added before the logarithm, so that noise in tiny shares does not dominate."""


@dataclass(frozen=True)
class Hybrids:
    """The hybrids of background rows and a query. Estimates are (values, points)."""

    estimate: Callable[[Array], Array]
    rows: Array
    shares: Array
    starts: Array
    """The estimates of the background rows."""
    query: Array
    end: Array
    """The estimate of the query."""

    @property
    def differs(self) -> Array:
        """The (rows, features) mask of the cells that differ from the query's."""
        rows, query = self.rows, self.query
        return (rows != query) & ~(np.isnan(rows) & np.isnan(query))

    def along(self, orders: Array, owners: Array) -> Array:
        """Return the estimates before and after each step of (2, pairs, m) orders."""
        turns, n_starts = orders.argsort(axis=-1), self.starts.shape[1]
        changes = np.take_along_axis(self.differs[owners][None], orders, -1)
        arrived = changes.cumsum(axis=-1) == changes.sum(axis=-1, keepdims=True)
        way, pair, step = np.nonzero(changes & ~arrived)
        parts = [self.starts]
        for block in blocks(
            len(step), 2 * (len(self.end) + len(self.query)), MEMORY_CELLS
        ):
            taken = turns[way[block], pair[block]] <= step[block, None]
            points = np.where(taken, self.query, self.rows[owners[pair[block]]])
            parts.append(self.estimate(points))
        # A step that changes nothing repeats the estimate before it.
        places = np.zeros((*orders.shape[:2], orders.shape[2] + 1), np.intp)
        places[..., 0] = owners
        places[way, pair, step + 1] = n_starts + np.arange(len(step))
        places[..., 1:][arrived] = n_starts + len(step)
        estimates = np.column_stack([*parts, self.end])
        return estimates.take(np.maximum.accumulate(places, axis=-1), axis=1)


def _with_reverses(rng: np.random.Generator, *shape: int) -> Array:
    """Draw random orders along the last axis, and append their reverses."""
    orders = rng.random(shape).argsort(axis=-1)
    return np.concatenate([orders, orders[..., ::-1]])


def _flat(orders: Array) -> Array:
    """Return each step's feature as a position among the (pairs × features)."""
    return orders + orders.shape[2] * np.arange(orders.shape[1])[:, None]


def _by_feature(path: Array, orders: Array) -> Array:
    """Turn estimates along orders into each feature's step."""
    steps = np.empty((len(path), len(orders), orders[0].size))
    ways = np.arange(len(orders))[:, None, None]
    steps[:, ways, _flat(orders)] = np.diff(path, axis=-1)
    return steps.reshape(-1, *orders.shape)


def _control_steps(starts: Array, effects: Array, orders: Array) -> Array:
    """Return the steps of g, from (classes, pairs) logs and their effects."""
    moves = effects.reshape(len(effects), -1).take(_flat(orders), axis=1)
    logs = np.zeros((*moves.shape[:-1], moves.shape[-1] + 1))
    np.cumsum(moves, axis=-1, out=logs[..., 1:])
    logs += starts[:, None, :, None]
    return _by_feature(softmax(logs, axis=0), orders)


def sampled_values(hybrids: Hybrids, unit: Array, classes: bool) -> Array:
    """Return (value columns, features), from as few rounds as give a small error."""
    (n_rows, m), n_values = hybrids.rows.shape, len(hybrids.end)
    repeats = max(_PAIRS // n_rows, 1)
    owners, rng = np.arange(n_rows * repeats) % n_rows, np.random.default_rng(0)
    replicates = np.linspace(0, len(owners) - 1, _REPLICATES).astype(int)
    # Against the pairs, this gives each replicate's difference from its first draw.
    contrasts = np.vstack([-np.eye(len(owners))[:, replicates], np.eye(_REPLICATES)])
    contrasts *= hybrids.shares[owners[replicates]] / repeats
    owners = np.append(owners, owners[replicates])
    shares = hybrids.shares[owners] / np.bincount(owners)[owners]
    controlled = classes and n_values <= _MOST_CONTROLLED
    effects = np.zeros((n_values * controlled, len(owners), m))
    total, (squares, between_ways, between_replicates) = (
        np.zeros((n_values, m)),
        np.zeros(3),
    )

    def size(values: Array) -> float:
        return float(np.sum(ratio(values.T, unit) ** 2))

    for n in range(1, max(_WORK // m**2, 1) + 1):
        values, every = np.zeros_like(total), _with_reverses(rng, 1, len(owners), m)
        differences = np.zeros((n_values, m, _REPLICATES))
        for block in blocks(len(owners), m * n_values):
            orders = every[:, block]
            path = hybrids.along(orders, owners[block])
            steps = _by_feature(path, orders)
            if controlled:
                logs = np.log(path.clip(0) + _LEAST_SHARE)
                effects[:, block] += _by_feature(logs, orders).mean(axis=1)
                control = logs[:, 0, :, 0], effects[:, block] / n
                many = _with_reverses(rng, _CONTROL_PAIRS, *orders.shape[1:])
                steps -= _control_steps(*control, orders)
                steps += _control_steps(*control, many).mean(axis=1, keepdims=True)
            differences += steps.mean(axis=1).swapaxes(1, 2) @ contrasts[block]
            steps *= shares[block, None]
            values += steps.mean(axis=1).sum(axis=1)
            between_ways += size((steps[:, 0] - steps[:, 1]) / 4)
        total += values
        squares += size(values)
        between_replicates += size(differences) / 2 * n_rows * repeats / _REPLICATES
        # From three rounds on, the error shows directly. Before, the replicates show it
        # roughly, and so does a quarter of the difference between the two ways.
        variance = (
            max(between_ways, between_replicates) / n
            if n < 3
            else (squares - size(total) / n) / (n - 1)
        )
        if variance / n <= _ERROR**2 * size(total / n):
            break
    return total / n
