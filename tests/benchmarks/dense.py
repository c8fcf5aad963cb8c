"""Dense prediction and the default fit: agreement, speed and memory."""

import numpy as np
from kernelsmooth import KernelRegression
from scipy.spatial.distance import cdist
from sklearn.datasets import load_diabetes, make_friedman1
from sklearn.neighbors import KNeighborsRegressor
from statsmodels.nonparametric.kernel_regression import KernelReg

from sklearn_nw._engines.plan import ALGORITHMS
from tests import formula

from .measure import (
    fit_predict,
    header,
    megabytes,
    noisy_sine,
    race,
    race_header,
    regressor,
    row,
    seconds,
)
from .suite import tuned_knn


def textbook(X, y, Q, h):
    weights = np.exp(-cdist(Q, X, "sqeuclidean") / (2 * h**2))
    return weights / weights.sum(axis=1, keepdims=True) @ y


def agreement():
    header("Algorithm", "Kernels served", "Worst error / range of y")
    X, y, _ = noisy_sine(3000, 1)
    X += 1e9
    Q = X[:500] + 0.01
    for algorithm in ALGORITHMS:
        errors = []
        for kernel in formula.KERNELS:
            try:
                model = regressor(kernel, 0.2, algorithm=algorithm).fit(X, y)
            except ValueError:
                continue
            expected = formula.attention(formula.distances(Q, X, 0.2), kernel) @ y
            errors.append(np.abs(model.predict(Q) - expected).max() / np.ptp(y))
        row(algorithm, len(errors), f"{max(errors):.0e}")


def prediction():
    for n_features in (1, 8, 64):
        X, y, Q = noisy_sine(10_000, n_features)
        h = 0.3 * n_features**0.5
        ours = seconds(regressor(bandwidth=h).fit(X, y).predict, Q)
        work = f"Gaussian predict, 10,000 × 10,000, d = {n_features}"
        race(work, "textbook `cdist`", ours, seconds(textbook, X, y, Q, h))
        peer = KernelRegression(h, diag_cov=True)
        peer.fit(X, y)
        race(work, "kernelsmooth", ours, seconds(peer.predict, Q))


def fitting():
    X, y = load_diabetes(return_X_y=True)
    theirs = seconds(KernelReg, y, X, "c" * 10, "lc", "cv_ls")
    race("Default fit, diabetes", "statsmodels", seconds(regressor().fit, X, y), theirs)
    X, y = make_friedman1(2000, 10, noise=1, random_state=0)
    ours = seconds(regressor().fit, X, y)
    theirs = seconds(tuned_knn(KNeighborsRegressor(), n_jobs=-1).fit, X, y)
    race("Default fit, 2,000 rows, d = 10", "KNN grid search", ours, theirs)
    race(
        "The same with `degree=1`",
        "`degree=0`",
        seconds(regressor(degree=1).fit, X, y),
        ours,
    )


def main():
    agreement()
    race_header()
    prediction()
    fitting()
    X, y, Q = noisy_sine(100_000, 8)
    peak = megabytes(fit_predict, regressor(bandwidth=1), X, y, Q[:20_000])
    print(f"\nExtra memory, 100,000 keys and 20,000 queries, d = 8: {peak:.0f} MB")
