"""What each feature adds to an estimate: its Shapley (1953) value.

A hybrid of a query q and a background row b takes the features in S from q, and the
rest from b. Of the m features in which the two differ, j gets

    φ_j = Σ_{S ∌ j}  |S|! (m - 1 - |S|)! / m!  ·  (f(S ∪ {j}) - f(S))

averaged over the background. That is the mean step that f takes at j, over all the
orders in which b can turn into q. With many features, some orders stand for all.
"""

from __future__ import annotations

import numpy as np
from scipy.special import comb

from .._training.model import Model, cached
from .._utils.arrays import Array, even_slices
from .._utils.threads import Workers
from .._weights.keys import Queries
from .background import background
from .orders import Journey, sampled_values

_BACKGROUND = 64
"""Rows. A query's cost grows with them."""

_MOST_EXACT = 8
"""Features. Each doubles the hybrids."""


def contributions(model: Model, X: Array, workers: Workers) -> Array:
    """Return (queries, value columns, features + 1), with the base value last."""
    queries = model.queries(X)
    # Subsets double with each feature, until orders are sampled in their place.
    n_hybrids = len(X) * _BACKGROUND * 2 ** min(len(model.used), 6)
    quiet = workers.quiet().for_pairs(n_hybrids * len(model.training.keys))
    estimates = model.estimate(queries, quiet)
    # A hybrid is no row of the caller's, so its window may be empty without an error.
    model = model.answering_all
    keys, classes = model.training.keys, model.training.settings.classes
    rows, shares, starts = _background(model, Workers())
    unit = np.ones(1) if classes else np.ptp(keys.values, axis=0)

    exact = rows.shape[1] <= _MOST_EXACT
    # A sampled path keeps its exact ends, so rounding only moves a little along it.
    between = model if exact else model.rough
    # Threads take whole queries, unless there is only one.
    own = quiet.single() if len(queries) > 1 else quiet

    result = np.zeros((*estimates.shape, model.given.n_features + 1))

    def estimate(points: Array) -> Array:
        return between.estimate(Queries(points), own).T

    def explain(i: int) -> None:
        ends = starts.T, queries.points[i], estimates[i]
        journey = Journey(estimate, rows, shares, *ends)
        result[i][:, model.used] = (
            _exact(journey) if exact else sampled_values(journey, unit, classes)
        )

    result[:, :, -1] = shares @ starts
    workers.map(explain, range(len(queries)))
    result[np.isnan(estimates)] = np.nan  # as on_empty="nan" asks
    return result


@cached
def _background(model: Model, workers: Workers) -> tuple[Array, Array, Array]:
    """Return its rows, their shares and their estimates."""
    rows, shares = background(model.training, _BACKGROUND)
    return rows, shares, model.estimate(Queries(rows), workers)


def _exact(journey: Journey) -> Array:
    """Give each row every subset of the query's features, short of them all."""
    differs, m = journey.differs, len(journey.query)
    subsets = np.arange(2**m)[:, None] >> np.arange(m) & 1 == 1
    within = (subsets <= differs[:, None]).all(axis=2)
    pairs = np.argwhere(within & (subsets.sum(axis=1) < differs.sum(axis=1)[:, None]))
    values = np.zeros((len(journey.end), m))
    for some in even_slices(len(pairs), 2**20 // (len(values) + m)):
        row, taken = pairs[some, 0], subsets[pairs[some, 1]]
        n = differs[row].sum(axis=1, keepdims=True)
        # The size of S, which is the subset without the feature in question.
        size = taken.sum(axis=1, keepdims=True) - taken
        factors = (2 * taken - 1) * differs[row] / (n * comb(n - 1, size))
        # Steps are the same from any origin. From the query's estimate, the hybrid that
        # equals the query adds 0, and need not be predicted.
        hybrids = journey.estimate(np.where(taken, journey.query, journey.rows[row]))
        values += (hybrids - journey.end[:, None]) * journey.shares[row] @ factors
    return values
