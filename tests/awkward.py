"""Seeded data with the faults that real tables have and tidy samples lack."""

import numpy as np

COLUMNS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "discrete": lambda rng, n: rng.integers(0, 4, n) * 1.0,
    "skewed": lambda rng, n: rng.lognormal(0, 1.2, n),
    "rare": lambda rng, n: 1.0 * (np.arange(n) % 40 == 7),
    "clusters": lambda rng, n: rng.normal(size=n) + 300 * rng.integers(0, 2, n),
    "fill": lambda rng, n: np.where(np.arange(n) % 50 == 3, -9999, rng.normal(size=n)),
    "near-copies": lambda rng, n: rng.normal(size=n).round() + 1e-7 * rng.random(n),
}


def awkward(seed, n_rows=90, n_queries=25):
    """Return keys, targets and queries with one to four kinds of column."""
    rng, n = np.random.default_rng(seed), n_rows + n_queries
    kinds = rng.choice(list(COLUMNS), rng.integers(1, 5))
    X = np.column_stack([COLUMNS[kind](rng, n) for kind in kinds])
    y = np.sin(1.5 * X).sum(axis=1) + rng.normal(0, 0.2, n)
    return X[:n_rows], y[:n_rows], X[n_rows:]


def base_problem(seed=0):
    """The default scores about 0.87 here, and its 90% interval covers about 0.89."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (1000, 2))
    y = np.sin(2 * X[:, 0]) + X[:, 1] ** 2 / 2 + 0.3 * rng.normal(size=1000)
    return X[:500], y[:500], X[500:], y[500:]
