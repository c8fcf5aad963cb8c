"""Timing, memory and printing for the benchmarks."""

import time

import numpy as np

from sklearn_nw import NadarayaWatsonRegressor
from tests.memory import traced


def regressor(*args, **settings):
    return NadarayaWatsonRegressor(*args, n_jobs=-1, **settings)


def noisy_sine(n_rows, n_features, seed=0):
    """Return standard normal keys, targets that follow two features, and queries."""
    rng = np.random.default_rng(seed)
    X, Q = rng.normal(size=(2, n_rows, n_features))
    return X, np.sin(2 * X[:, 0]) + X[:, -1] + rng.normal(0, 0.3, n_rows), Q


def seconds(work, *args, repeat=5, patience=8.0):
    """Return the best of some runs, stopping early once ``patience`` is spent."""
    times = []
    while len(times) < repeat and sum(times) < patience:
        start = time.perf_counter()
        work(*args)
        times.append(time.perf_counter() - start)
    return min(times)


def megabytes(work, *args):
    """Return the peak of what Python and NumPy allocate during a call."""
    with traced() as memory:
        work(*args)
    return memory.peak / 1e6


def fit_predict(model, X, y, Q):
    return model.fit(X, y).predict(Q)


def header(*titles):
    print()
    row(*titles)
    print("|" + "---|" * len(titles))


def row(*cells):
    texts = [f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells]
    print("| " + " | ".join(texts) + " |", flush=True)


def race_header():
    header("Work", "Peer", "Ours (s)", "Peer (s)", "Peer / ours")


def race(work, peer, ours, theirs):
    row(work, peer, f"{ours:.3g}", f"{theirs:.3g}", f"{theirs / ours:.2f}")


def score_table(names, columns):
    """Print one row per table and the means; ``columns`` maps titles to scorers."""
    header("Table", *columns)
    scores = []
    for name in names:
        scores.append([float(scorer(name)) for scorer in columns.values()])
        row(name, *scores[-1])
    row("**mean**", *np.mean(scores, axis=0))
