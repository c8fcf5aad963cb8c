"""The formulas written out, sharing no code with the package."""

import numpy as np

KERNELS = {
    "gaussian": lambda u: np.exp(-(u**2) / 2),
    "exponential": lambda u: np.exp(-u),
    "constant": lambda u: 1.0 + 0 * u,
    "boxcar": lambda u: 1.0 * (u < 1),
    "triangular": lambda u: (u < 1) * (1 - u),
    "epanechikov": lambda u: (u < 1) * (1 - u),
    "epanechnikov": lambda u: (u < 1) * (1 - u**2),
    "biweight": lambda u: (u < 1) * (1 - u**2) ** 2,
    "triweight": lambda u: (u < 1) * (1 - u**2) ** 3,
    "tricube": lambda u: (u < 1) * (1 - u**3) ** 3,
    "cosine": lambda u: (u < 1) * np.cos(np.pi * u / 2),
}


def column(*values):
    return np.array(values, dtype=float)[:, None]


def distances(Q, X, h):
    return np.linalg.norm((Q[:, None] - X) / h, axis=2)


def attention(u, kernel="gaussian", w=1.0):
    weights = w * KERNELS[kernel](u)
    return weights / weights.sum(axis=1, keepdims=True)


def with_sink(Q, X, labels, w, choice):
    """Return a classifier's probabilities under a learned Gaussian window."""
    (log_weight, least, even), overall = choice["sink"].values(), w / w.sum()
    kernel = np.exp(-(distances(Q, X, choice["bandwidth"]) ** 2) / 2)
    sunk = (kernel + np.exp(log_weight)) * overall
    weights = (1 - least) * sunk / sunk.sum(1)[:, None] + least * overall
    n_classes = labels.max() + 1
    return (1 - even) * weights @ np.eye(n_classes)[labels] + even / n_classes


def inside(y, interval):
    return (interval[:, 0] <= y) & (y <= interval[:, 1])


def refits(model, X, y, w=None):
    """Predict each row by literally fitting on all the others."""
    w = np.ones(len(y)) if w is None else w
    results = []
    for i in range(len(y)):
        others = np.arange(len(y)) != i
        results.append(model.fit(X[others], y[others], w[others]).predict(X[[i]])[0])
    return np.array(results)


def assert_agrees(actual, expected, y):
    """Assert the promised agreement: 1e-9 of the range of y."""
    np.testing.assert_allclose(
        actual, expected, rtol=0, atol=1e-9 * np.ptp(y), equal_nan=False
    )


def local_polynomial(Q, X, y, a, h, degree, alpha=0.0):
    """Solve each query's ridge regression on its own; ``h`` has a row per query."""
    results = []
    for q, weights, width in zip(Q, a, np.broadcast_to(h, Q.shape)):
        z = (X - q) / width
        if degree == 2:
            d = range(X.shape[1])
            z = np.c_[
                z, np.array([z[:, i] * z[:, j] for i in d for j in d if i <= j]).T
            ]
        root = np.sqrt(weights)
        ridge = np.sqrt(alpha * (weights**2).sum()) * np.eye(z.shape[1])
        design = np.r_[root[:, None] * (z - weights @ z), ridge]
        target = np.r_[root * (y - weights @ y), np.zeros(len(ridge))]
        slopes = np.linalg.lstsq(design, target, rcond=1e-9)[0]
        results.append(weights @ y - weights @ z @ slopes)
    return np.array(results)
