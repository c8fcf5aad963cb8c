"""Cross-fitting: predicting each fold of the rows by a fit that did not see it.

A splitter yields the folds: at random (``draws.py``), by cluster (``distances.py``) or
forward in time (``origins.py``). Every interval and every score comes from the result.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import r2_score

from .._selection.losses import log_loss
from .._utils.arrays import Array, ratio
from .rows import Training


class Performance(NamedTuple):
    """The scores of held-out estimates."""

    score: float
    """R², or accuracy."""
    log_loss: float | None
    baseline_score: float | None = None
    baseline_log_loss: float | None = None
    """The same scores for the rows' mean, or their classes' base rates."""


@dataclass(frozen=True)
class HeldOut:
    """Some rows, and their estimates by fits that did not see them.

    Each array has an entry for each row. One that does not apply to the split is None.
    """

    targets: Array
    """Of shape (rows, targets), or the number of each row's class."""
    estimates: Array
    """Of shape (rows, targets) or (rows, classes)."""
    weights: Array
    rows: Any = None
    """The rows' positions among those that were given to ``fit``."""
    units: Any = None
    """Rows with the same number were held out together, as a subject or a cluster."""
    distances: Any = None
    """From each row to the nearest one that its fit saw."""
    horizons: Any = None
    """The time from the last row that its fit saw."""
    series: Any = None
    """The number of each row's time series."""
    optimism: float = 1.0
    """The factor by which new residuals are larger, if these were used for tuning."""

    @property
    def residuals(self) -> Array:
        """Targets less estimates. For classes, 1 less the true class's probability."""
        if self.targets.ndim == 1:
            return 1 - np.take_along_axis(self.estimates, self.targets[:, None], 1)
        return self.targets - self.estimates

    def mean(self, values: Array) -> Any:
        """Return the weighted mean of an array with an entry for each row."""
        return np.average(values, axis=0, weights=self.weights)

    def standard_error(self, values: Array) -> float:
        """Return the standard error of ``mean(values)``, clustered by unit."""
        terms = self.weights * (values - self.mean(values)) / self.weights.sum()
        return float(np.linalg.norm(np.bincount(self.units, terms)))

    def performance(self) -> Performance:
        """Return R², or accuracy and log loss, beside those of a constant."""
        targets, estimates = self.targets, self.estimates
        weights = self.weights / self.weights.max()
        if targets.ndim == 1:
            shares = estimates[np.arange(len(targets)), targets].clip(max=1.0)
            rates = np.bincount(targets, weights) / weights.sum()
            return Performance(
                float(self.mean(estimates.argmax(axis=1) == targets)),
                float(self.mean(log_loss(shares))),
                float(rates.max()),
                float(rates @ log_loss(rates)),
            )
        # In units of the targets' size, so that no square overflows or vanishes.
        size = np.abs(targets).max(axis=0)
        targets, estimates = ratio(targets, size), ratio(estimates, size)
        # R² is measured from the mean, which scores 0 unless the target is constant.
        baseline = float(np.mean(np.ptp(targets, axis=0) == 0))
        score = float(r2_score(targets, estimates, sample_weight=weights))
        return Performance(score, None, baseline)


@dataclass(frozen=True, eq=False)
class Fold:
    """One split of the rows."""

    seen: Training
    """The rows to fit on. Held-out rows have no weight, or each query excludes them."""
    rows: Array
    """The rows that are held out. Each stands for its validation key."""
    weights: Array


def cross_fit(
    training: Training, folds: Iterable[Fold], predict: Callable[[Fold], Array]
) -> HeldOut:
    """Pool the estimates that ``predict`` gives for each fold's rows."""
    parts = [(fold.rows, fold.weights, predict(fold)) for fold in folds]
    rows, weights, estimates = map(np.concatenate, zip(*parts))
    _, _, exclusion, of_row = training.validation_keys
    units = exclusion.units[of_row[rows]]
    return HeldOut(training.targets[rows], estimates, weights, rows, units)


def record_left_out(training: Training, keys: Array, estimates: Array) -> HeldOut:
    """Record the estimates of validation keys, each made without the key's unit."""
    rows, units = (
        training.row_of_validation_key,
        training.validation_keys.exclusion.units,
    )
    rows, weights = rows[keys], training.capped_weights[keys]
    return HeldOut(training.targets[rows], estimates, weights, rows, units[keys])
