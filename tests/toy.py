"""A small table whose true mean is known, to which tests add one fault at a time."""

import numpy as np


def toy(seed, n_rows=600, n_features=5):
    """Return training rows and targets, then queries, their targets and true means."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows + 1000, n_features))
    mean = 10 + 2 * np.sin(X[:, 0]) + X[:, 1] + X[:, 0] * X[:, 2] / 2
    y = mean + rng.normal(0, 0.3, len(X))
    return X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:], mean[n_rows:]


def rms(values):
    return np.sqrt(np.mean(np.square(values)))
