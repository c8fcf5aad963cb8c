"""The figures of a summary, from a model's estimates and weights on its own rows."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import stdtrit

from .._utils.arrays import Array, even_slices
from .._utils.threads import Workers
from .._weights.keys import Queries
from .rows_model import RowsModel
from .scoring import Scores, independent_units, score_estimates

_PAIRS = 4e7
"""The pairs that a summary may weigh. It covers every row of a table up to 6,000."""

_SHUFFLED = 30_000
"""The estimates that all the features' importances may take together."""


def diagnose(model: RowsModel, workers: Workers) -> tuple[Scores, dict[str, Any]]:
    """Return the leave-one-out scores, and the other figures by their names."""
    model = model.with_empty_window_fallback()
    training, n_rows = model.training, model.training.keys.n_rows
    if n_rows < 2:
        raise ValueError("summary needs at least two training rows with weight.")
    rows = training.some_rows(max(int(_PAIRS // n_rows), 1000))
    queries, classes = training.row_queries(rows), training.settings.classes
    estimates, weights = model.estimate(queries, workers), training.weights[rows]
    own, squares = np.empty((2, len(rows)))
    for some, a in model.key_weight_blocks(Queries(queries.points), workers):
        own[some] = a[np.arange(len(a)), training.key_of_row[rows[some]]]
        squares[some] = a**2 @ training.squared_shares
    trace = float(n_rows * np.mean(own * training.share_of_key[rows]))
    has_features = training.metric.has_slopes or not training.metric.is_distance
    shares, errors = importances(model, workers) if has_features else (None, None)
    return score_estimates(estimates, model.targets[rows], weights, classes), {
        "degrees_of_freedom": None if model.bandwidth is None else trace,
        "effective_rows": float(np.median(1 / squares)),
        "importances": shares,
        "importance_errors": errors,
        "n_rows": n_rows,
        "n_rows_used": len(rows),
    }


def importances(model: RowsModel, workers: Workers) -> tuple[Array, Array]:
    """Return each feature's share of the rise in leave-one-out error on shuffling it.

    This is Breiman's (2001) permutation importance. Its standard errors come second.
    """
    if model.importances is None:
        rises, errors = _rises(model, workers.quiet())
        if total := rises.clip(0).sum():
            model.importances = rises.clip(0) / total, np.minimum(errors / total, 1.0)
        else:  # nothing matters, so the shares could be anything
            model.importances = np.full(len(rises), 1 / len(rises)), np.ones(len(rises))
    return model.importances[0].copy(), model.importances[1].copy()


def _rises(model: RowsModel, workers: Workers) -> tuple[Array, Array]:
    training = model.training
    # A small table is shuffled several times over, unless its features are many.
    affordable = min(_PAIRS / 2 // len(training.keys), _SHUFFLED // len(model.used))
    n_rows = int(np.clip(affordable, min(training.keys.n_rows, 200), 1000))
    rows = np.resize(training.some_rows(n_rows), n_rows)
    queries = training.row_queries(rows)
    order = np.random.default_rng(0).permutation(n_rows)
    shares = training.weights[rows] / training.weights[rows].sum()
    in_order, units, _ = independent_units(training)
    unit_of_row = np.empty(len(training.weights), dtype=np.intp)
    unit_of_row[in_order] = units
    units = np.unique(unit_of_row[rows], return_inverse=True)[1]

    def losses(features: range) -> Array:
        """Return a line of losses for each feature that is shuffled; -1 is none."""
        copies = queries.take(np.tile(np.arange(n_rows), len(features)))
        for k, i in enumerate(features):
            if i >= 0:
                copies.points[k * n_rows : (k + 1) * n_rows, i] = queries.points[
                    order, i
                ]
        misses = model.estimate(copies, workers).reshape(len(features), n_rows, -1)
        if training.settings.classes:
            misses[:, np.arange(n_rows), model.targets[rows]] -= 1
        else:  # each target counts in units of its variance
            misses = (misses - model.targets[rows]) * training.validation.y_scale
        return (misses**2).sum(axis=2)

    features, (rises, errors) = (
        range(-1, len(model.used)),
        np.zeros((2, model.n_features)),
    )
    blocks = even_slices(
        len(features), min(2**20 // queries.points.size, 4000 // n_rows)
    )
    before, *after = np.vstack([losses(features[some]) for some in blocks])
    for j, change in zip(model.used, after - before):
        rises[j] = shares @ change
        # A row's noise counts twice: in its own loss, and in those that it predicts.
        by_unit = np.bincount(units, shares * (change - rises[j]))
        errors[j] = np.sqrt(2 * by_unit @ by_unit)
    # Few subjects tell their own scatter poorly, so widen as Student's t would.
    freedom = max(units.max(), 1)
    return rises, errors * np.sqrt(1 + 1 / freedom) * stdtrit(freedom, 0.975) / 1.96
