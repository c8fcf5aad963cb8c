"""The permutation importance of each feature (Breiman, 2001)."""

from __future__ import annotations

import numpy as np
from scipy.stats import rankdata

from .._training.draws import Draws
from .._training.model import Model, cached
from .._utils.arrays import (
    MEMORY_CELLS,
    SMALL_SAMPLE,
    SUBSET,
    Array,
    even_slices,
    ratio,
    sample,
    student_factor,
)

_ESTIMATES = 200_000
"""The most predictions, for all the features together."""

_COPY = 0.95
"""The rank correlation from which a feature may be a rounded copy of another."""


@cached
def importances(model: Model) -> tuple[Array, Array]:
    """Return each feature's share of the rise in held-out error on shuffling it.

    The shares' standard errors come second.
    """
    rises, errors = _rises(model.never_empty)
    if total := rises.clip(0).sum():
        return rises.clip(0) / total, np.minimum(errors / total, 1.0)
    # Nothing matters, so the shares could be anything.
    return np.full(len(rises), 1 / len(rises)), np.ones(len(rises))


def _originals(points: Array, categorical: list[int]) -> Array:
    """Return for each feature the first one of which it is a copy, in any units.

    Copies substitute for each other, so each alone would seem of little use. They are
    shuffled together, and the first gets their importance.
    """
    points = np.nan_to_num(points[sample(len(points), SMALL_SAMPLE)], nan=np.inf)
    for j in categorical:  # number the levels by their first rows
        _, first, levels = np.unique(points[:, j], True, True)
        points[:, j] = first[levels]
    ranks = rankdata(points, "dense", axis=0)
    ranks = ranks - ranks.mean(axis=0)
    ranks = ratio(ranks, np.linalg.norm(ranks, axis=0)).T
    originals = np.arange(len(ranks))
    for j, column in enumerate(ranks):
        correlations = ranks[:j] @ column
        for i in np.flatnonzero(np.abs(correlations) > _COPY):
            # Two copies never put a pair of rows in opposite orders.
            signed = np.sign(correlations[i]) * column
            if (np.diff(signed[np.lexsort([signed, ranks[i]])]) >= 0).all():
                originals[j] = originals[i]
                break
    return originals


def _rises(model: Model) -> tuple[Array, Array]:
    """Return each feature's rise in squared error, and its standard error."""
    training, draws = model.training, Draws.of(model.training)
    # A small table is shuffled several times over, unless its features are many.
    least = min(30_000 // len(model.used), SMALL_SAMPLE)
    n_rows = max(min(len(draws.keys), model.n_scored), least)
    n_rows = min(n_rows, max(_ESTIMATES // len(model.used), 200))
    chosen = np.resize(sample(len(draws.keys), n_rows), n_rows)
    queries = training.left_out(draws.keys[chosen])
    targets = training.values_of(training.row_of_validation_key[draws.keys[chosen]])
    # Each target counts in units of its variance, and all classes alike.
    scale = 1.0 if training.settings.classes else training.validation.y_scale
    shuffled = queries.points[np.random.default_rng(0).permutation(n_rows)]
    shares = draws.weights[chosen] / draws.weights[chosen].sum()
    units = np.unique(draws.units[chosen], return_inverse=True)[1]

    originals = _originals(queries.points, training.settings.categorical)

    def losses(features: Array) -> Array:
        """Return a line of losses for each feature that is shuffled; -1 is none."""
        copies = queries.take(np.tile(np.arange(n_rows), len(features)))
        for points, j in zip(np.split(copies.points, len(features)), features):
            np.copyto(points, shuffled, where=originals == j)
        estimates = model.estimate(copies).reshape(len(features), n_rows, -1)
        return (((estimates - targets) * scale) ** 2).sum(axis=2)

    features = np.r_[-1, np.unique(originals)]
    rises, errors = np.zeros((2, model.given.n_features))
    size = min(MEMORY_CELLS // 2 // queries.points.size, SUBSET // n_rows)
    groups = even_slices(len(features), size)
    before, *after = np.vstack([losses(features[group]) for group in groups])
    for j, change in zip(model.used[features[1:]], after - before):
        rises[j] = shares @ change
        # A row's noise counts twice: in its own loss, and in those that it predicts.
        by_unit = np.bincount(units, shares * (change - rises[j]))
        errors[j] = np.sqrt(2 * by_unit @ by_unit)
    # With few subjects the error itself is uncertain, so widen by Student's t.
    freedom = max(units.max(), 1)
    return rises, errors * np.sqrt(1 + 1 / freedom) * student_factor(freedom)
