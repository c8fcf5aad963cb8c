"""Fits with less bias than the model's own, on which confidence bands are centred."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._local.model import WindowModel
from .._smoothers.mean import Smoother
from .._smoothers.polynomial import LocalPolynomial
from .._training.model import cached
from .._utils.arrays import Array
from .._utils.threads import Workers
from .._weights.window import Window

# Up to this many features, a local parabola is steady enough to measure the bias.
_MOST_QUADRATIC = 3
# Bias goes as h², so this factor on the width leaves about a third of it.
_UNDERSMOOTHING = 0.6


@cached
def less_biased_fits(model: WindowModel, workers: Workers) -> list[Smoother]:
    """Return polynomials of higher degree, the highest first, then a narrower fit."""
    training, own = model.training, replace(model.smoother, on_empty="nearest")
    units = np.broadcast_to(own.window.term_units, training.n_features)
    fits: list[Smoother] = []
    few = training.metric.has_slopes and np.isfinite(units).sum() <= _MOST_QUADRATIC
    if few and not training.settings.classes:
        for degree in range(2, training.settings.degree, -1):
            parts = own.keys, own.window, "nearest", own.algorithm
            fits.append(LocalPolynomial(*parts, degree))
    window = _supported_window([*fits, own][0], model, workers)
    factor = _UNDERSMOOTHING
    if window.metric.per_feature and not window.ranked:
        # A window over all the rows would deny any trend that the search missed. So
        # their spread must be two widths at least.
        widths = np.linalg.norm(training.spread / window.bandwidth)
        factor = min(factor, float(widths) / 2 or 1.0)
    fits = [replace(fit, window=window) for fit in fits]
    return [*fits, replace(own, window=window.narrowed(factor))]


def _supported_window(fit: Smoother, model: WindowModel, workers: Workers) -> Window:
    """Narrow a window that clearly oversmooths, as one that was given may.

    Return the widest whose leave-one-out error is within luck of the least.
    """
    rows, windows = model.training.validation.fine, [fit.window]
    if model.choice.correlation:  # leaving one out would chase such noise
        return fit.window

    def losses(window: Window) -> Array:
        trial = replace(fit, keys=rows.keys, window=window)
        misses = trial.predict(rows.queries, workers.quiet()) - rows.targets
        return (misses**2).sum(axis=1)

    found = [losses(fit.window)]
    while len(windows) < 8:
        narrower = losses(window := windows[-1].narrowed(_UNDERSMOOTHING))
        if not rows.shares @ narrower < rows.shares @ found[-1]:
            break
        windows.append(window)
        found.append(narrower)
    excess = np.array(found) - found[-1]
    mean = excess @ rows.shares
    error = np.linalg.norm((excess - mean[:, None]) * rows.shares, axis=1)
    return windows[int(np.argmax(mean <= 2 * error))]
