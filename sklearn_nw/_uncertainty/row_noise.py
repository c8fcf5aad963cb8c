"""How a row's noise depends on its place and on its weight.

A row of weight w at x gets the variance s(x)² w^-γ, where s² is the local mean of the
squared residuals. γ is 0 for a survey's weights and 1 for inverse variances.
``sample_weight`` does not say which it holds, so the residuals do.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._local.model import WindowModel
from .._smoothers.mean import Attention, Smoother
from .._smoothers.robust import reweighted
from .._utils.arrays import Array, ratio, sample
from .._utils.threads import Workers
from .._weights.exclusion import LeaveGroupOut
from .._weights.keys import Queries
from .exposure import LUCK, POWERS
from .held_out import hold_out
from .noise import learn_noise, noise


class Level(NamedTuple):
    """What turns relative variances into each target's, at each query."""

    value: Array
    """The standard deviation that a relative variance of 1 stands for."""
    freedom: Array
    """The degrees of freedom with which it is known, for Student's t."""
    one_row: Array
    """The relative variance of a row at the query."""


class RowNoise:
    """Arrays follow the validation keys, each of which belongs to one subject."""

    def __init__(self, model: WindowModel, workers: Workers) -> None:
        training = model.training
        keys, self.source, exclusion, _ = training.validation_keys
        self.part = keys.weights / training.keys.weights[self.source]
        """Each one's part of the model's key, which subjects may share."""
        self.kept = model.smoother.keys.weights[self.source] > 0
        """Which ones the robustness steps did not reject."""
        if isinstance(exclusion, LeaveGroupOut):
            n_rows, uneven = keys.counts, np.ones(len(keys))
        else:
            n_rows = training.copies.evidence
            uneven = training.squared_shares * keys.counts
        self.averaging = uneven / n_rows
        """The variance of a key's value, over that of one of its rows."""
        self.variances = np.ones(len(keys))
        """The variance of one of its rows, relative to the usual one."""
        if training.settings.classes:  # their variance follows from their shares
            return
        self._noise, logs = noise(model, workers), np.log(keys.weights / n_rows)
        if np.ptp(logs) > 0.1:
            self._learn_power(model, (logs - logs.mean()).clip(-80, 80), workers)
        places = Queries(training.metric.as_queries(training.keys.points))
        deviations, _ = self._noise.deviation(places, workers.quiet())
        self._usual = deviations.mean(axis=0)
        self.variances = self.variances * self._relative(deviations)[self.source, 0]

    def _relative(self, deviations: Array) -> Array:
        """Return the variance at some places over the usual one, for all targets."""
        squares = ratio(deviations, self._usual) ** 2
        return squares.mean(axis=1, keepdims=True).clip(1e-100)

    def level(self, queries: Queries, workers: Workers) -> Level:
        deviations, freedom = self._noise.deviation(queries, workers)
        one_row = self._relative(deviations)
        return Level(deviations / np.sqrt(one_row), freedom, one_row)

    def on_model_keys(self, variances: Array) -> Array:
        """Return the variances of the model's keys, if their rows are independent."""
        return np.bincount(self.source, variances * self.averaging * self.part**2)

    def _learn_power(self, model: WindowModel, logs: Array, workers: Workers) -> None:
        """Set the variances to w^-γ. Unless γ is 0, learn the noise that is left."""
        powers, chosen = POWERS, sample(len(logs), 2000)
        variances = np.exp(-np.outer(logs, powers))
        on_keys = np.column_stack([self.on_model_keys(v) for v in variances.T])

        def of_fit(source: Smoother, attention: Attention) -> Array:
            return source.key_weights(attention) ** 2 @ on_keys[attention.keys]

        # If a few heavy rows ruled the fit, their luck would count once for each
        # neighbour. So none weighs more than the fifth heaviest.
        smoother = model.answering_all.smoother
        weights = model.training.keys.weights
        limit = np.sort(weights)[-5:][0]
        smoother = reweighted(smoother, np.minimum(limit / weights, 1.0))
        # A left-out residual holds the row's noise, and also the fit's.
        rows = hold_out(model, chosen, workers)
        of_fits = smoother.per_query(rows.queries, of_fit, powers.shape, workers)
        expected = variances[chosen] + of_fits
        misses = rows.keys.values - smoother.predict(rows.queries, workers)
        misses *= self.kept[chosen, None]
        squares = ratio(misses, np.abs(misses).max(axis=0))[:, misses.any(axis=0)] ** 2
        if not squares.size:
            return
        # This is -2 log likelihood. A power other than 0 must win by more than luck.
        levels = np.log((1 / expected).T @ squares).mean(axis=1)
        deviance = np.log(expected).sum(axis=0) + len(squares) * levels
        best = (deviance + LUCK * (powers != 0)).argmin()
        if not powers[best]:
            return
        self.variances = variances[:, best]
        scores, even = misses / np.sqrt(expected[:, [best]]), np.ones(len(misses))
        keys = replace(rows.keys, values=scores, weights=even)
        rows = rows._replace(keys=keys, estimates=np.zeros_like(scores))
        self._noise = learn_noise(model, rows, workers)
