"""How close `algorithm="auto"` comes to the best engine."""

from contextlib import suppress
from itertools import product

import numpy as np
from scipy.special import gamma

from sklearn_nw._engines.plan import ALGORITHMS

from .measure import fit_predict, header, regressor, row, seconds


def times(kernel, n_rows, n_features, share):
    """Time each engine, with windows that hold a share of the unit cube."""
    rng = np.random.default_rng(0)
    X, Q = rng.random((2, n_rows, n_features))
    y = rng.normal(size=n_rows)
    h = (share * gamma(n_features / 2 + 1)) ** (1 / n_features) / np.sqrt(np.pi)
    h /= 2 if kernel == "gaussian" else 1
    models = {}
    for algorithm in ALGORITHMS:
        with suppress(ValueError):
            models[algorithm] = regressor(kernel, h, algorithm=algorithm).fit(X, y)
    # The engines take turns, so that a slow spell of the machine hits them all.
    rounds = [
        [
            seconds(fit_predict, model, X, y, Q, patience=0.1)
            for model in models.values()
        ]
        for _ in range(3)
    ]
    return dict(zip(models, np.min(rounds, axis=0).tolist()))


def main():
    grid = product(
        ["gaussian", "epanechnikov"],
        [300, 3000, 20_000],
        [1, 2, 4, 16],
        [1e-3, 0.03, 0.5],
    )
    cases = []
    for case in grid:
        result = times(*case)
        auto = result.pop("auto")
        cases.append((auto / min(result.values()), *case, min(result, key=result.get)))
    header("Auto / best", "Kernel", "Rows", "Features", "Window's share", "Best")
    for case in sorted(cases, reverse=True)[:3]:
        row(*case)
    median = np.median([case[0] for case in cases])
    print(f"\nThe worst three of {len(cases)} cases. The median is {median:.2f}.")
