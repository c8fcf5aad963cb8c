"""Fits with less bias than the model's own, on which confidence bands are centred."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._local.model import WindowModel
from .._smoothers.mean import Smoother
from .._smoothers.polynomial import LocalPolynomial
from .._training.model import cached
from .._utils.arrays import Array
from .._weights.window import Window

_MOST_QUADRATIC = 3
"""Up to this many features, a local parabola is stable enough to show the bias."""
_UNDERSMOOTHING = 0.6
"""Bias goes as h², so this factor on the width leaves about a third of it."""


@cached
def less_biased_fits(model: WindowModel) -> list[Smoother]:
    """Return polynomials of higher degree, the highest first, then a narrower fit."""
    training, smoother = model.training, replace(model.smoother, on_empty="nearest")
    units = np.broadcast_to(smoother.window.term_scales, training.n_features)
    fits: list[Smoother] = []
    low_dimensional = (
        training.metric.has_slopes and np.isfinite(units).sum() <= _MOST_QUADRATIC
    )
    if low_dimensional and not training.settings.classes:
        for degree in range(2, training.settings.degree, -1):
            parts = smoother.keys, smoother.window, "nearest", smoother.algorithm
            fits.append(LocalPolynomial(*parts, degree))
    window = _supported_window([*fits, smoother][0], model)
    factor = _UNDERSMOOTHING
    if window.metric.per_feature and not window.ranked:
        # A window over all the rows would hide any trend that the search missed. So
        # their spread must be two widths at least.
        widths = np.linalg.norm(training.spread / window.bandwidth)
        factor = min(factor, float(widths) / 2 or 1.0)
    fits = [replace(fit, window=window) for fit in fits]
    return [*fits, replace(smoother, window=window.narrowed(factor))]


def _supported_window(fit: Smoother, model: WindowModel) -> Window:
    """Narrow a window that clearly oversmooths, as one that was given may.

    Return the widest whose leave-one-out error is within two standard errors of the
    least.
    """
    rows, windows = model.training.validation.fine, [fit.window]
    if model.choice.correlation:  # leaving one out would chase such noise
        return fit.window

    def losses(window: Window) -> Array:
        trial = replace(fit, keys=rows.keys, window=window)
        residuals = trial.predict(rows.queries) - rows.targets
        return (residuals**2).sum(axis=1)

    by_window = [losses(fit.window)]
    while len(windows) < 8:
        narrower = losses(window := windows[-1].narrowed(_UNDERSMOOTHING))
        if not rows.shares @ narrower < rows.shares @ by_window[-1]:
            break
        windows.append(window)
        by_window.append(narrower)
    excess = np.array(by_window) - by_window[-1]
    mean = excess @ rows.shares
    error = np.linalg.norm((excess - mean[:, None]) * rows.shares, axis=1)
    return windows[int(np.argmax(mean <= 2 * error))]
