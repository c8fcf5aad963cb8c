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
from .._utils.arrays import MEMORY_CELLS, Array, blocks
from .._utils.progress import stage
from .._utils.threads import Workload, map_tasks
from .._weights.keys import Queries
from .background import background
from .orders import Hybrids, sampled_values

_BACKGROUND = 64
"""The rows of the background sample. A query's cost is linear in them."""

_MOST_EXACT = 8
"""The most features whose subsets are all evaluated."""


def contributions(model: Model, X: Array) -> Array:
    """Return (queries, value columns, features + 1), with the base value last."""
    queries, keys = model.queries(X), model.training.keys
    with stage(0):
        estimates = model.estimate(queries)
        # A hybrid is no row of the caller's, so an empty window there is no error.
        model = model.never_empty
        rows, shares, starts = _background(model)
    classes, exact = model.training.settings.classes, rows.shape[1] <= _MOST_EXACT
    unit = np.ones(1) if classes else np.ptp(keys.values, axis=0)
    # A sampled path has exact ends, so approximate sums along it keep its total.
    between = model if exact else model.approximate
    result = np.zeros((*estimates.shape, model.given.n_features + 1))

    def estimate(points: Array) -> Array:
        return between.estimate(Queries(points)).T

    def explain(i: int) -> None:
        query, end = queries.points[i], estimates[i]
        hybrids = Hybrids(estimate, rows, shares, starts.T, query, end)
        result[i][:, model.used] = (
            _exact(hybrids) if exact else sampled_values(hybrids, unit, classes)
        )

    # Subsets double with each feature, until orders are sampled in their place.
    n_hybrids = len(X) * _BACKGROUND * 2 ** min(len(model.used), 6)
    with Workload(n_hybrids, len(keys)).compiling():
        map_tasks(explain, range(len(queries)))
    result[:, :, -1] = shares @ starts
    result[np.isnan(estimates)] = np.nan  # as on_empty="nan" asks
    return result


@cached
def _background(model: Model) -> tuple[Array, Array, Array]:
    """Return the background rows, their shares and their estimates."""
    rows, shares = background(model.training, _BACKGROUND)
    return rows, shares, model.estimate(Queries(rows))


def _exact(hybrids: Hybrids) -> Array:
    """Return (value columns, features), from every subset for every row."""
    differs, m = hybrids.differs, len(hybrids.query)
    subsets = np.arange(2**m)[:, None] >> np.arange(m) & 1 == 1
    within = (subsets <= differs[:, None]).all(axis=2)
    pairs = np.argwhere(within & (subsets.sum(axis=1) < differs.sum(axis=1)[:, None]))
    values = np.zeros((len(hybrids.end), m))
    for block in blocks(len(pairs), 2 * (len(values) + m), MEMORY_CELLS):
        row, taken = pairs[block, 0], subsets[pairs[block, 1]]
        n = differs[row].sum(axis=1, keepdims=True)
        # The size of S, which is the subset without the feature in question.
        size = taken.sum(axis=1, keepdims=True) - taken
        factors = (2 * taken - 1) * differs[row] / (n * comb(n - 1, size))
        # Steps are the same from any origin. From the query's estimate, the hybrid that
        # equals the query adds 0, and need not be predicted.
        estimates = hybrids.estimate(np.where(taken, hybrids.query, hybrids.rows[row]))
        values += (estimates - hybrids.end[:, None]) * hybrids.shares[row] @ factors
    return values
