"""Curves with correlated noise or outliers, for tests and benchmarks."""

import numpy as np
from scipy.signal import lfilter

from sklearn_nw import smooth

CURVES = {
    "smooth": lambda x: np.sin(2 * np.pi * x),
    "wiggly": lambda x: np.sin(10 * np.pi * x),
    "peaked": lambda x: x + 2 * np.exp(-(((x - 0.5) / 0.04) ** 2)),
}


def autoregressive(rng, rho, n, deviation=0.3):
    white = rng.normal(0, deviation * np.sqrt(1 - rho**2), n + 100)
    return lfilter([1], [1, -rho], white)[100:]


def errors_to_truth(x, y, truth, **settings):
    """Return the root mean squared error of `smooth`, then those of fixed widths."""
    widths = np.ptp(x) * np.geomspace(0.001, 0.3, 24)
    fits = [
        smooth(x, y, **settings),
        *(smooth(x, y, bandwidth=h, **settings) for h in widths),
    ]
    return np.sqrt(np.mean((np.array(fits) - truth) ** 2, axis=1))


def with_outliers(rng, y, size, share=0.1):
    """Return y with outliers, and which rows kept theirs."""
    clean = rng.random(len(y)) > share
    return np.where(clean, y, size * rng.normal(0.5, 1, len(y))), clean
