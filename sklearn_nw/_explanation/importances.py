"""What each feature is worth: Breiman's (2001) permutation importance."""

from __future__ import annotations

import numpy as np
from scipy.special import stdtrit

from .._training.draws import Draws
from .._training.model import Model, cached
from .._utils.arrays import Array, even_slices, sample
from .._utils.threads import Workers

_PAIRS, _SHUFFLED = 2e7, 30_000
"""The pairs that one feature may weigh, and the estimates that all may take."""


@cached
def importances(model: Model, workers: Workers) -> tuple[Array, Array]:
    """Return each feature's share of the rise in held-out error on shuffling it.

    The shares' standard errors come second.
    """
    rises, errors = _rises(model.answering_all, workers.quiet())
    if total := rises.clip(0).sum():
        return rises.clip(0) / total, np.minimum(errors / total, 1.0)
    # Nothing matters, so the shares could be anything.
    return np.full(len(rises), 1 / len(rises)), np.ones(len(rises))


def _rises(model: Model, workers: Workers) -> tuple[Array, Array]:
    training, draws = model.training, Draws.of(model.training, 10**6)
    # A small table is shuffled several times over, unless its features are many.
    affordable = min(_PAIRS // len(training.keys), _SHUFFLED // len(model.used))
    n_rows = int(np.clip(affordable, min(len(draws.keys), 200), 1000))
    chosen = np.resize(sample(len(draws.keys), n_rows), n_rows)
    queries = training.left_out(draws.keys[chosen])
    targets = training.values_of(training.row_of_validation_key[draws.keys[chosen]])
    # Each target counts in units of its variance, and all classes alike.
    scale = 1.0 if training.settings.classes else training.validation.y_scale
    shuffled = queries.points[np.random.default_rng(0).permutation(n_rows)]
    shares = draws.weights[chosen] / draws.weights[chosen].sum()
    units = np.unique(draws.units[chosen], return_inverse=True)[1]

    def losses(features: range) -> Array:
        """Return a line of losses for each feature that is shuffled; -1 is none."""
        copies = queries.take(np.tile(np.arange(n_rows), len(features)))
        for points, j in zip(np.split(copies.points, len(features)), features):
            if j >= 0:
                points[:, j] = shuffled[:, j]
        estimates = model.estimate(copies, workers).reshape(len(features), n_rows, -1)
        return (((estimates - targets) * scale) ** 2).sum(axis=2)

    features = range(-1, len(model.used))
    rises, errors = np.zeros((2, model.given.n_features))
    block = min(2**20 // queries.points.size, 4000 // n_rows)
    blocks = even_slices(len(features), block)
    before, *after = np.vstack([losses(features[some]) for some in blocks])
    for j, change in zip(model.used, after - before):
        rises[j] = shares @ change
        # A row's noise counts twice: in its own loss, and in those that it predicts.
        by_unit = np.bincount(units, shares * (change - rises[j]))
        errors[j] = np.sqrt(2 * by_unit @ by_unit)
    # Few subjects tell their own scatter poorly, so widen as Student's t would.
    freedom = max(units.max(), 1)
    return rises, errors * np.sqrt(1 + 1 / freedom) * stdtrit(freedom, 0.975) / 1.96
