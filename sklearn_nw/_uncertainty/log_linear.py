"""A parametric scale, for residuals that are too few for a local mean."""

from __future__ import annotations

import numpy as np
from scipy.optimize import minimize

from .._utils.arrays import Array, ratio


class LogLinearScale:
    """The mean absolute residual, by a penalised log-linear regression.

    The predictors are a parabola in the estimate's rank, and ``rising`` columns whose
    slopes lie between 0 and 1. ``penalty`` is the ridge on all the slopes.
    """

    def __init__(
        self,
        residuals: Array,
        weights: Array,
        estimates: Array,
        rising: Array,
        penalty: float,
    ) -> None:
        levels = np.linspace(0, 1, 21)
        marks, first = np.unique(np.quantile(estimates, levels), return_index=True)
        self._ranks = marks, levels[first] - 0.5
        self._unit = np.average(np.abs(residuals), weights=weights)
        columns, n = self._columns(estimates, rising), rising.shape[1]
        sizes, shares = ratio(np.abs(residuals), self._unit), weights / weights.sum()
        penalties = np.r_[1e-3, np.full(2 + n, penalty)]

        def objective(factors: Array) -> tuple[float, Array]:
            """Return minus the log likelihood of exponential sizes, and its slopes."""
            logs = columns @ factors
            relative = sizes * np.exp(-logs)
            slopes = shares * (1 - relative) @ columns + 2 * penalties * factors
            return shares @ (relative + logs) + penalties @ factors**2, slopes

        start = np.zeros(columns.shape[1])
        bounds = [(-9, 9)] * (len(start) - n) + [(0, 1)] * n
        self._factors = minimize(objective, start, jac=True, bounds=bounds).x
        self.slopes = self._factors[-n:]

    def _columns(self, estimates: Array, rising: Array) -> Array:
        ranks = np.interp(estimates, *self._ranks)
        return np.c_[np.ones(len(ranks)), ranks, 2 * (ranks**2 - 1 / 12), rising]

    def __call__(self, estimates: Array, rising: Array) -> Array:
        return self._unit * np.exp(self._columns(estimates, rising) @ self._factors)
