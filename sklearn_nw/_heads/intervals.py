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
from .._model.noise import Noise, calibrate_sizes, weighted_quantiles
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

_FINEST = 0.25
"""No window or band is narrower than this share of the noise's size. A mean that leaves
a row out falls as that row rises, and a narrower one would read the residual off it."""

_BAND_ROWS, _MOST_BANDS = 80, 5
"""Each band of predictions has its own tails, and needs a few rows in each."""

_WINDOW = Window(Minkowski(), GAUSSIAN, 1.0)


def calibrate_heads(
    keys: Keys,
    exclusion: Exclusion,
    estimates_and_sizes: Array,
    basis: Basis,
    n_tuned: int,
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
    finest = _FINEST * np.array([np.abs(residuals).mean()] * 2 + [1.0])
    spread = robust_spread(features, {})
    spread[1:] *= spread[1:] > finest[1:] / 2
    keys = replace(keys, points=features, values=np.abs(residuals))
    noise = calibrate_sizes(
        keys,
        residuals,
        exclusion,
        _WINDOW,
        spread,
        n_tuned,
        n_subjects,
        workers,
        finest,
    )
    n = np.clip(noise["n_scores"] // _BAND_ROWS, 1, _MOST_BANDS)
    middles = weighted_quantiles(
        features[:, 0], weights[None], (np.arange(n) + 0.5) / n
    )
    steps = np.unique(ratio(middles - middles.min(), finest[0]).round())
    noise["bands"] = middles.min() + steps * finest[0]
    return {"size_trend": trend.coefficients, "noise": noise}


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
