"""The variance of each training row, which a standard error sums over."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._local.model import WindowModel
from .._utils.arrays import SMALLEST, SUBSET, Array, ratio
from .._weights.exclusion import LeaveGroupOut
from .._weights.keys import Queries
from .noise import noise


class NoiseLevel(NamedTuple):
    """The factor s in the variance ``s² lᵀ C l``, at each query."""

    value: Array
    """The standard deviation that a relative variance of 1 stands for."""
    freedom: Array
    """The degrees of freedom with which it is known, for Student's t."""
    one_row: Array
    """The relative variance of a row at the query."""


class RowNoise:
    """The diagonal of C. Arrays have an entry for each validation key."""

    def __init__(self, model: WindowModel) -> None:
        training = model.training
        keys, self.source, exclusion, _ = training.validation_keys
        self.part = keys.weights / training.keys.weights[self.source]
        """Each one's share of the model's key, which several subjects may hold."""
        self.kept = model.smoother.keys.weights[self.source] > 0
        """The mask of those that the robustness steps did not reject."""
        if isinstance(exclusion, LeaveGroupOut):
            n_rows, uneven = keys.counts, np.ones(len(keys))
        else:
            n_rows = training.duplicates.independent_rows
            uneven = training.squared_shares * keys.counts
        self.averaging = uneven / n_rows
        """The variance of a key's value, over that of one of its rows."""
        self.variances = np.ones(len(keys))
        """The variance of one of a key's rows, relative to the mean variance."""
        if training.settings.classes:  # their variance follows from their shares
            return
        self._noise = fitted = noise(model)
        queries = Queries(training.metric.as_queries(training.keys.points))
        local = fitted.local(queries)
        factors = fitted.exposure.factors(
            fitted.key_logs - local.log_weight[self.source]
        )
        # The noise of the heavy rows matters most, and only they can estimate it. This
        # is Kish's share of effective rows.
        draws, weights = exclusion.draws, training.capped_weights
        self._efficiency = weights.sum() ** 2 / (weights**2 / draws).sum() / draws.sum()
        self._mean_size = local.size.mean(axis=0)
        self.variances = self._relative(local.size[self.source] * factors)[:, 0]
        if fitted.exposure.power.any() and len(keys) <= SUBSET:
            # Among few rows, much of a precise row's residual is the fit's own error.
            queries, fit = training.left_out(slice(None)), model.never_empty.smoother
            of_keys = self.on_model_keys(self.variances)
            errors = fit.predict_with_norms(queries, of_keys)[1][:, 0]
            self.variances -= np.minimum(errors**2, self.variances / 2)

    def _relative(self, scales: Array) -> Array:
        """Return the relative variance at each place, averaged over the targets."""
        squares = ratio(scales, self._mean_size) ** 2
        return squares.mean(axis=1, keepdims=True).clip(SMALLEST)

    def level(self, queries: Queries) -> NoiseLevel:
        size, _, n_rows = self._noise.local(queries)
        one_row = self._relative(size)
        freedom = (n_rows * self._efficiency).clip(3)
        return NoiseLevel(
            self._noise.deviation * size / np.sqrt(one_row), freedom, one_row
        )

    def on_model_keys(self, variances: Array) -> Array:
        """Return the variances of the model's keys, if their rows are independent."""
        return np.bincount(self.source, variances * self.averaging * self.part**2)
