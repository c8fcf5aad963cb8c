"""The width of a curve whose noise is correlated along x.

Leave-one-out takes such noise for signal, since neighbours predict each other. Instead
the noise is modelled as autoregressive, with covariance C_ij = σ² ρ^|i - j| between the
i-th and j-th distinct x, and the width minimises Mallows' estimate of the error:

    Σ (y - S y)² + 2 tr(S C),        where S is the smoother matrix.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cache

import numpy as np

from .._metrics.minkowski import Minkowski
from .._smoothers.mean import Smoother
from .._smoothers.polynomial import LocalPolynomial
from .._utils.arrays import ratio, sample
from .._weights.kernel_records import GAUSSIAN
from .._weights.keys import Keys, Queries
from .._weights.window import Window
from .autoregression import autoregressive_noise, noise_model
from .line_search import line_search, refined
from .search import Hyperparameters

_FEWEST_POINTS = 12
"""Below this many distinct x, the correlation cannot be told from the curve."""

_MOST_CURVES = 32
"""The most targets that choose the shared width. More would hardly change it."""


def learn_correlated(keys: Keys, degree: int) -> Hyperparameters | None:
    """Return a Gaussian's width and the noise's model; None for too few points."""
    series = _mean_at_each_x(keys)
    x, n = series.points[:, 0], len(series)
    sizes = np.ptp(series.values, axis=0) if n else np.zeros(1)
    if n < _FEWEST_POINTS or not sizes.any():
        return None
    y = ratio(series.values - series.values[0], sizes)
    spreads = y.std(axis=0)
    y = ratio(y, spreads)
    used = np.flatnonzero(sizes)
    curves = y[:, used[sample(len(used), _MOST_CURVES)]]
    rho, variance = noise_model(x, curves)
    # For e drawn with covariance C, the mean of eᵀ S e is tr(S C). So the trace costs a
    # few more columns in the same sums.
    n_probes = int(np.clip(1e5 // n, 4, 64))
    probes = autoregressive_noise(rho, n, n_probes, np.random.default_rng(0))
    with_probes = replace(series, values=np.hstack([curves, probes]))
    shares = series.weights / series.weights.sum()

    @cache
    def error(log: float) -> float:
        window = Window(Minkowski(), GAUSSIAN, float(np.exp(log)))
        smoother = Smoother(with_probes, window)
        if degree:
            smoother = LocalPolynomial(with_probes, window, degree=degree)
        smoothed = smoother.predict(Queries(series.points))
        fits, smoothed_probes = np.hsplit(smoothed, [curves.shape[1]])
        trace = (shares @ (probes * smoothed_probes)).sum() / (shares @ probes**2).sum()
        return float((shares @ (curves - fits) ** 2).mean() + 2 * variance * trace)

    low, high = np.log(0.3 * np.quantile(np.diff(x), 0.3)), np.log(2 * (x[-1] - x[0]))
    log = refined(error, line_search(error, low, high))
    # Each target's share of the noise follows its own differences between neighbours.
    roughness = np.mean(np.diff(y, axis=0) ** 2, axis=0) / np.mean(
        np.diff(curves, axis=0) ** 2
    )
    variances = variance * roughness * (sizes * spreads) ** 2
    return Hyperparameters(
        np.exp([log]), importances=np.ones(1), correlation=(rho, variances)
    )


def _mean_at_each_x(keys: Keys) -> Keys:
    """Average tied rows, which have no order."""
    keys = keys.take(~np.isnan(keys.points[:, 0]))
    first = np.flatnonzero(np.diff(keys.points[:, 0], prepend=-np.inf))
    weights = np.add.reduceat(keys.weights, first)
    values = (
        np.add.reduceat(keys.values * keys.weights[:, None], first) / weights[:, None]
    )
    return Keys(keys.points[first], values, weights, np.ones_like(first))
