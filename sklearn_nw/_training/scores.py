"""Scores on rows that nothing was learned from.

Leaving a row out of the sum is not enough once widths were tuned on it. So the whole
fit is repeated without each fold, and judged by that fold.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.metrics import r2_score

from .._selection.losses import log_loss
from .._utils.arrays import Array, ratio, sample
from .draws import Draws
from .rows import Training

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
        shares = estimates[np.arange(len(targets)), targets].clip(max=1.0)
        return Scores(
            float(np.average(estimates.argmax(axis=1) == targets, weights=weights)),
            float(np.average(log_loss(shares), weights=weights)),
        )
    # In units of the targets' size, so that no square overflows or vanishes.
    size = np.abs(targets).max(axis=0)
    targets, estimates = ratio(targets, size), ratio(estimates, size)
    return Scores(float(r2_score(targets, estimates, sample_weight=weights)), None)


def cross_validate(
    training: Training, refit_and_predict: Callable[[Training, Array], Array]
) -> Scores | None:
    """Pool the estimates that refits give for the rows that they did not see.

    It is None if there is only one draw.
    """
    draws, weights = Draws.of(training, 10**6), training.given_weights
    if not draws.units.any():
        return None
    folds = draws.dealt(np.random.default_rng(0)) % _FOLDS
    counts = np.bincount(draws.keys)
    keys, _, _, key_of_row = training.validation_keys
    rows, shares, estimates = [], [], []
    for fold in np.unique(folds):
        held = np.bincount(draws.keys, folds == fold)
        scored = np.flatnonzero(held)
        scored = scored[sample(len(scored), _SCORED)]
        kept = weights * (counts - held)[key_of_row] / counts[key_of_row]
        others = replace(
            training, given_weights=np.where(held[key_of_row], kept, weights)
        )
        rows.append(training.row_of_validation_key[scored])
        shares.append((keys.weights * held / counts)[scored])
        estimates.append(refit_and_predict(others, rows[-1]))
        if sum(map(len, rows)) >= _SCORED:
            break
    pooled = np.concatenate(estimates), training.targets[np.concatenate(rows)]
    return score_estimates(*pooled, np.concatenate(shares), training.settings.classes)
