"""Scores of estimates for rows that were held out."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from sklearn.metrics import r2_score

from .._selection.losses import log_loss
from .._utils.arrays import Array, ratio


class Scores(NamedTuple):
    score: float
    """R², or accuracy."""
    log_loss: float | None
    baseline_score: float | None = None
    baseline_log_loss: float | None = None
    """The same for the rows' mean, or their classes' base rates."""


def score_estimates(
    estimates: Array, targets: Array, weights: Array, classes: bool
) -> Scores:
    """Score estimates of the value columns. For classes, the targets number them."""
    weights = weights / weights.max()
    if classes:
        shares = estimates[np.arange(len(targets)), targets].clip(max=1.0)
        rates = np.bincount(targets, weights) / weights.sum()
        return Scores(
            float(np.average(estimates.argmax(axis=1) == targets, weights=weights)),
            float(np.average(log_loss(shares), weights=weights)),
            float(rates.max()),
            float(rates @ log_loss(rates)),
        )
    # In units of the targets' size, so that no square overflows or vanishes.
    size = np.abs(targets).max(axis=0)
    targets, estimates = ratio(targets, size), ratio(estimates, size)
    # R² is measured from the mean, which scores 0 unless the target is constant.
    baseline = float(np.mean(np.ptp(targets, axis=0) == 0))
    return Scores(
        float(r2_score(targets, estimates, sample_weight=weights)), None, baseline
    )
