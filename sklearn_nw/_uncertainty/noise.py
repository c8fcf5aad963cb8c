"""The noise of a new row: its scale local(x) √(w^-γ + floor), and the held-out scores.

A score is a held-out residual, over the scale that the other rows give it.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from .._training.draws import effective_draws
from .._training.model import Model, cached
from .._training.rows import Training
from .._utils.arrays import LARGE_SAMPLE, Array, ratio, sample
from .._weights.keys import Queries
from .exposure import Exposure, log_weights
from .local import Local, LocalMeans, held_out_residuals, learn_noise_widths
from .scores import ScoreQuantiles


class Noise:
    """A model's local scale, the effect of a row's weight on it, and the scores."""

    def __init__(self, model: Model) -> None:
        training, window = model.training, learn_noise_widths(model)
        self._model, self._trend = model, window.trend
        self.residuals = held_out_residuals(model)
        positions, sizes, exclusion, estimates, targets = self.residuals
        row_logs, self.key_logs = log_weights(training)
        self._means = LocalMeans(model, window, sizes, self.key_logs[positions])

        points = model.noise_window.metric.as_queries(window.points)
        local = self._means.at(Queries(points, exclusion))
        scores = ratio(targets - estimates, local.size)
        self.learned_gaps = _learned_gaps(np.isnan(sizes.points), scores)
        n_units = self.n_scores = float(sizes.n_rows)
        if training.groups is not None:  # a subject's scores repeat each other
            n_units = len(np.unique(exclusion.units))
            self.n_scores = effective_draws(scores, exclusion.units)
        # The scale's own widths were tuned on these residuals, so new scores are
        # larger: by the root of Akaike's final prediction error, (n + p) / (n - p).
        tuned = min(np.isfinite(window.bandwidth).sum() / n_units, 0.5)
        optimism = np.sqrt((1 + tuned) / (1 - tuned))

        # Identical rows are one key, but each has its own weight. So go on by row.
        rows, self._keys, weights = _rows_of(training, positions, row_logs)
        self.n_scores *= min(
            len(rows) / training.validation_keys.keys.counts[positions].sum(), 1
        )
        keys = self._keys
        logs = row_logs[rows] - local.log_weight[keys]
        self.exposure = Exposure.of(logs, scores[keys], self.n_scores)
        factors = self.exposure.factors(logs)
        self._scales = local.size[keys] * factors
        self._scores = optimism * scores[keys] / factors
        # Where the weights set the noise, they do not also say how common a row is.
        self._weights = np.where(self.exposure.power, 1, np.c_[weights])
        roots = np.sqrt(self._weights)
        self.deviation = optimism * ratio(
            np.hypot.reduce(roots * sizes.values[keys] / factors),
            np.hypot.reduce(roots * local.size[keys]),
        )
        """Each target's root mean square residual, in units of the scale."""

    def local(self, queries: Queries, estimates: Any = None) -> Local:
        """Return local(x). The heads' depends on their ``estimates``."""
        points = self._model.noise_points(queries, estimates, self._trend)
        return self._means.at(Queries(points))

    @cached_property
    def quantiles(self) -> list[ScoreQuantiles]:
        """The quantiles of the scores, for each target."""
        rows, bounds = self.residuals, self._model.training.bounds
        return [
            ScoreQuantiles(
                rows.targets[self._keys, j],
                rows.estimates[self._keys, j],
                self._scales[:, j],
                self._scores[:, j],
                self._weights[:, j],
                bounds[:, j],
                self.n_scores,
            )
            for j in range(bounds.shape[1])
        ]


def _learned_gaps(gaps: Array, scores: Array) -> Array:
    """Return the mask of the features whose frequent gaps local(x) allows for."""
    sizes, counts = np.abs(scores).mean(axis=1), gaps.sum(axis=0)
    return (counts >= 50) & (sizes @ gaps <= 1.1 * sizes.mean() * counts)


def _rows_of(
    training: Training, keys: Array, logs: Array
) -> tuple[Array, Array, Array]:
    """Return the rows of validation keys, each row's key, and its capped weight."""
    every, _, _, of_row = training.validation_keys
    rows = np.flatnonzero(np.isin(of_row, keys))
    # Sort them first, so that the sample does not depend on their order.
    rows = rows[np.lexsort([logs[rows], of_row[rows]])[sample(len(rows), LARGE_SAMPLE)]]
    shares = training.weights[rows] / every.weights[of_row[rows]]
    weights = shares * training.capped_weights[of_row[rows]]
    return rows, keys.searchsorted(of_row[rows]), weights


noise = cached(Noise)
