"""The heads' noise, from their out-of-fold residuals.

The noise's size is smoothed over three features of it: the prediction, the size of the
residuals that the query attends to, and an additive trend in that size. Its shape
changes with the prediction too: a low expected count can hardly be missed from below.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from .._metrics.minkowski import Minkowski
from .._model.noise import Residuals, calibrate
from .._selection.spread import robust_spread
from .._selection.validation_set import capped
from .._utils.arrays import Array, ratio, weighted_quantiles
from .._utils.threads import Workers
from .._weights.kernel_records import GAUSSIAN
from .._weights.window import Window
from .additive import Design, fit_additive
from .basis import Basis

_FINEST = 0.25
"""No window or band is narrower than this share of the noise's size. A mean that leaves
a row out falls as that row rises, and a narrower one would read the residual off it."""

_BAND_ROWS, _MOST_BANDS = 80, 5
"""Each band of predictions has its own tails, and needs a few rows in each."""

NOISE_WINDOW = Window(Minkowski(), GAUSSIAN, 1.0)


def calibrate_heads(
    residuals: Residuals,
    estimates_and_sizes: Array,
    basis: Basis,
    n_tuned: int,
    workers: Workers,
) -> dict[str, Any]:
    """Return the calibration as plain data, given the keys' first two features."""
    keys, usual = residuals.keys, np.abs(residuals.keys.values).mean()
    weights = capped(keys.weights / keys.weights.mean(), residuals.exclusion)
    sizes = ratio(np.abs(keys.values), usual)
    sizes -= np.average(sizes, axis=0, weights=weights)
    trend = fit_additive(basis(keys.points), Design.of(basis), sizes, weights)
    features = np.hstack([estimates_and_sizes, sizes - trend.left_out_residuals])
    finest, spread = _FINEST * np.array([usual, usual, 1]), robust_spread(features, {})
    spread[1:] *= spread[1:] > finest[1:] / 2
    placed = residuals._replace(keys=replace(keys, points=features))
    noise = calibrate(placed, NOISE_WINDOW, spread, n_tuned, workers, np.inf, finest)
    n = np.clip(noise["n_scores"] // _BAND_ROWS, 1, _MOST_BANDS)
    middles = weighted_quantiles(features[:, 0], weights, (np.arange(n) + 0.5) / n)
    steps = np.unique(ratio(middles - middles.min(), finest[0]).round())
    noise["bands"] = middles.min() + steps * finest[0]
    return {"size_trend": trend.coefficients, "noise": noise}
