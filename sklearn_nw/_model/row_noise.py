"""How a row's noise depends on its weight.

A row of weight w gets the variance w^-γ. Then γ is 0 for a survey's weights and 1 for
inverse variances. ``sample_weight`` does not say which it holds, so the residuals do.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from .._smoothers.mean import Attention, Smoother
from .._smoothers.robust import reweighted
from .._utils.arrays import Array, ratio
from .._utils.threads import Workers, serial_blas
from .._weights.exclusion import LeaveGroupOut
from .noise import Noise

if TYPE_CHECKING:
    from .window_model import WindowModel


class RowNoise:
    """Arrays follow the validation keys, each of which belongs to one subject."""

    def __init__(self, model: WindowModel, workers: Workers) -> None:
        training = model.training
        keys, self.source, exclusion = training.validation_keys
        self.part = keys.weights / training.keys.weights[self.source]
        """Each one's part of the model's key, which subjects may share."""
        self.kept = model.smoother.keys.weights[self.source] > 0
        """Which ones the robustness steps did not reject."""
        if isinstance(exclusion, LeaveGroupOut):
            n_rows, uneven = keys.counts, np.ones(len(keys))
        else:
            n_rows, uneven = exclusion.draws, training.squared_shares * keys.counts
        self.averaging = uneven / n_rows
        """The variance of a key's value, over that of one of its rows."""
        self.variances = np.ones(len(keys))
        """The variance of one of its rows, at a level of 1."""
        self.noise: Noise | None = None
        """That level, unless it is the one that prediction intervals have."""
        logs = np.log(keys.weights / n_rows)
        if not training.settings.classes and np.ptp(logs) > 0.1:
            self._learn_power(model, (logs - logs.mean()).clip(-80, 80), workers)

    def on_model_keys(self, variances: Array) -> Array:
        """Return the variances of the model's keys, if their rows are independent."""
        return np.bincount(self.source, variances * self.averaging * self.part**2)

    def _learn_power(self, model: WindowModel, logs: Array, workers: Workers) -> None:
        powers, chosen = np.arange(-4, 9) / 4, model.calibration_keys
        variances = np.exp(-np.outer(logs, powers))
        on_keys = np.column_stack([self.on_model_keys(v) for v in variances.T])

        def of_fit(source: Smoother, attention: Attention) -> Array:
            return source.key_weights(attention) ** 2 @ on_keys[attention.keys]

        # If a few heavy rows ruled the fit, their luck would count once for each
        # neighbour. So none weighs more than the fifth heaviest.
        smoother = model.with_empty_window_fallback().smoother
        weights = model.training.keys.weights
        limit = np.sort(weights)[-5:][0]
        smoother = reweighted(smoother, np.minimum(limit / weights, 1.0))
        # A left-out residual holds the row's noise, and also the fit's.
        queries = model.training.left_out(chosen)
        expected = variances[chosen] + smoother.per_query(
            queries, of_fit, powers.shape, workers
        )
        residuals = model.residuals(chosen, smoother.predict(queries, workers))
        misses = residuals.keys.values * self.kept[chosen, None]
        squares = ratio(misses, np.abs(misses).max(axis=0))[:, misses.any(axis=0)] ** 2
        if not squares.size:
            return
        # This is -2 log likelihood. A power other than 0 must win by more than luck.
        levels = np.log((1 / expected).T @ squares).mean(axis=1)
        deviance = np.log(expected).sum(axis=0) + len(squares) * levels
        best = (deviance + 6 * (powers != 0)).argmin()
        if powers[best]:
            scores, even = misses / np.sqrt(expected[:, [best]]), np.ones(len(misses))
            keys = replace(residuals.keys, values=scores, weights=even)
            with serial_blas():
                calibration = model.calibrate_on(residuals._replace(keys=keys), workers)
            self.variances, self.noise = variances[:, best], model.noise(calibration)
