"""Intervals for the heads, from their out-of-fold residuals.

The noise's size is smoothed over three features of it: the prediction, the size of the
residuals that the query attends to, and an additive trend in that size. Its shape
changes with the prediction too: a low expected count can hardly be missed from below.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .._metrics.minkowski import Minkowski
from .._model.noise import Noise, calibrate_sizes
from .._selection.spread import robust_spread
from .._selection.validation_set import capped
from .._utils.arrays import Array, ratio
from .._utils.threads import Workers
from .._weights.exclusion import Exclusion
from .._weights.kernel_records import GAUSSIAN
from .._weights.keys import Keys, Queries
from .._weights.window import Window
from .additive import Design, fit_additive
from .basis import Basis

_FAINT = 0.12
"""A feature of the size that varies by less than this share of it is ignored."""

_BAND_ROWS, _MOST_BANDS = 80, 5
"""Each band of predictions has its own tails, and needs a few rows in each."""

_WINDOW = Window(Minkowski(), GAUSSIAN, 1.0)


def calibrate_heads(
    keys: Keys,
    exclusion: Exclusion,
    estimates_and_sizes: Array,
    basis: Basis,
    n_subjects: int | None,
    workers: Workers,
) -> dict[str, Any]:
    """Return the calibration as plain data, from keys and their first two features."""
    residuals = keys.values - estimates_and_sizes[:, :1]
    weights = capped(keys.weights / keys.weights.mean(), exclusion)
    sizes = ratio(np.abs(residuals), np.abs(residuals).mean())
    sizes -= np.average(sizes, axis=0, weights=weights)
    trend = fit_additive(basis(keys.points), Design.of(basis), sizes, weights)
    features = np.hstack([estimates_and_sizes, sizes - trend.left_out_residuals])
    # A mean that leaves a row out falls as that row rises. Where a feature hardly
    # varies, the search would find only that.
    spread = robust_spread(features, {})
    spread[1:] *= spread[1:] > _FAINT * np.array([np.abs(residuals).mean(), 1.0])
    keys = replace(keys, points=features, values=np.abs(residuals))
    noise = calibrate_sizes(
        keys, residuals, exclusion, _WINDOW, spread, 0, n_subjects, workers
    )
    n_bands = int(np.clip(noise["n_scores"] // _BAND_ROWS, 1, _MOST_BANDS))
    return {"size_trend": trend.coefficients, "noise": {**noise, "n_bands": n_bands}}


class HeadsIntervals:
    def __init__(
        self, noise_features: Callable[[Any, Workers], Array], noise: dict[str, Any]
    ) -> None:
        """``noise_features`` gives the three for some queries, the prediction first."""
        self._noise_features = noise_features
        self._noise = Noise(_WINDOW, "auto", **noise)

    def prediction_interval(self, X: Any, coverage: float, workers: Workers) -> Array:
        features = self._noise_features(X, workers)
        ends = self._noise.ends(Queries(features), coverage, workers)
        return features[:, :1, None] + ends

    def quantiles(self, X: Any, levels: Array, workers: Workers) -> Array:
        features = self._noise_features(X, workers)
        offsets = self._noise.quantiles(Queries(features), levels, workers)
        return features[:, :1, None] + offsets
