"""Scores on rows that nothing was learned from.

Leaving a row out of the sum is not enough once widths were tuned on it. So the whole
fit is repeated without each fold, and judged by that fold.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.metrics import r2_score

from .._utils.arrays import EPSILON, Array, ratio, sample
from .training import Training

_FOLDS = 5

_SCORED = 5000
"""The rows that place a score to about 0.01. Further folds are not refitted."""


class Scores(NamedTuple):
    score: float
    """R², or accuracy."""
    log_loss: float | None


def score_estimates(
    estimates: Array, targets: Array, weights: Array, classes: bool
) -> Scores:
    """Score estimates of the value columns. For classes, the targets number them."""
    weights = weights / weights.max()
    if classes:
        shares = estimates[np.arange(len(targets)), targets].clip(EPSILON, 1.0)
        return Scores(
            float(np.average(estimates.argmax(axis=1) == targets, weights=weights)),
            float(np.average(-np.log(shares), weights=weights)),
        )
    # In units of the targets' size, so that no square overflows or vanishes.
    size = np.abs(targets).max(axis=0)
    targets, estimates = ratio(targets, size), ratio(estimates, size)
    return Scores(float(r2_score(targets, estimates, sample_weight=weights)), None)


def cross_validate(
    training: Training,
    targets: Array,
    refit_and_predict: Callable[[Training, Array], Array],
) -> Scores:
    """Pool the estimates that refits give for the rows that they did not see."""
    classes = training.settings.classes
    held_out = _fold_weights(training, targets if classes else np.zeros(len(targets)))
    in_order = training.some_rows(len(targets))
    rows, weights, estimates, n_scored = [], [], [], 0
    for fold in held_out.T:
        if not fold.any() or n_scored >= _SCORED:
            continue
        scored = in_order[fold[in_order] > 0]
        scored = scored[sample(len(scored), _SCORED)]
        others = training.changed(weights=training.given_weights - fold)
        estimates.append(refit_and_predict(others, scored))
        rows.append(scored)
        n_scored += len(scored)
        weights.append(fold[scored])
    pooled = np.concatenate(estimates), targets[np.concatenate(rows)]
    return score_estimates(*pooled, np.concatenate(weights), classes)


def dealing_order(strata: Array, rng: np.random.Generator) -> Array:
    """Number some units at random, class by class, to send them round the folds."""
    return np.argsort(np.lexsort([rng.random(len(strata)), strata]))


def independent_units(training: Training) -> tuple[Array, Array, Array]:
    """Return the rows with weight, their units, and the rows that tally several draws.

    What the search leaves out together is one unit: a subject, or a pasted row.
    """
    rows = training.some_rows(len(training.weights))
    if training.groups is not None:
        return rows, training.groups[rows], rows[:0]
    key, counts = training.key_of_row[rows], training.keys.counts
    exclusion = training.validation_keys[2]
    draws = exclusion.draws.round()[key]
    place = np.arange(len(rows)) - (counts.cumsum() - counts)[key]
    draw = place * np.minimum(draws, counts[key]) // counts[key]
    units = exclusion.units[key] * len(rows) + draw.astype(np.intp)
    return rows, units, rows[draws > counts[key]]


def _fold_weights(training: Training, strata: Array) -> Array:
    """Return the weight that each row has in each fold, whatever order they came in."""
    rng, weights = np.random.default_rng(0), training.given_weights
    rows, units, tallied = independent_units(training)
    _, first, units = np.unique(units, return_index=True, return_inverse=True)
    if len(first) == 1:  # nothing but copies of one row
        first = units = np.arange(len(rows))
    folds = dealing_order(strata[rows[first]], rng) % _FOLDS
    held_out = np.zeros((len(weights), _FOLDS))
    held_out[rows, folds[units]] = weights[rows]
    # A weight that counts draws is dealt as they would be.
    held_out[tallied] = rng.multinomial(
        weights[tallied].astype(np.int64), np.full(_FOLDS, 1 / _FOLDS)
    )
    return held_out
