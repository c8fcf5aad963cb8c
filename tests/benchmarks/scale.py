"""Large problems and small calls, beside their fastest peers."""

import fastlpr
import numpy as np
import torch
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestRegressor
from sklearn.neighbors import KNeighborsRegressor, RadiusNeighborsRegressor

from sklearn_nw import smooth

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

PEAKS = []


def timed(work, model, X, y, Q):
    """Time a fit and predict, and note its peak memory."""
    data = (X.nbytes + y.nbytes + Q.nbytes) / 1e6
    PEAKS.append(
        (work, round(megabytes(fit_predict, model, X, y, Q)), round(10 * data + 200))
    )
    return seconds(fit_predict, model, X, y, Q)


def with_fastlpr(X, y, Q, h):
    # Its bandwidth is in standard deviations of X. Accuracy 0 is its binned mode:
    # the NUFFT modes of version 1.0.1 stop with a dtype error.
    options = {"order": 0, "calc_dof": False, "accuracy": 0}
    fit = fastlpr.cv_fastlpr(X, y, [[h / X.std()]], options)
    return fastlpr.fastlpr_predict(fit, Q)


def one_feature():
    rng = np.random.default_rng(0)
    X, Q = rng.uniform(0, 5, (2, 1_000_000, 1))
    y = 2 * np.sin(X[:, 0]) + X[:, 0] + rng.normal(size=len(X))
    knn = seconds(fit_predict, KNeighborsRegressor(5, n_jobs=-1), X, y, Q)
    work = "A million rows, d = 1, given bandwidth"
    ours = timed(work, regressor(bandwidth=0.03), X, y, Q)
    race(work, "KNN", ours, knn)
    race(work, "fastlpr", ours, seconds(with_fastlpr, X, y, Q, 0.03))
    work = "A million rows, d = 1, default bandwidth"
    race(work, "KNN", timed(work, regressor(), X, y, Q), knn)

    def error(bandwidth):
        fit = fit_predict(regressor(bandwidth=bandwidth), X, y, Q)
        return np.mean((fit - 2 * np.sin(Q[:, 0]) - Q[:, 0]) ** 2)

    return error("loo") / min(map(error, np.geomspace(0.005, 0.1, 25)))


def two_features():
    rng = np.random.default_rng(0)
    X, Q = rng.random((2, 200_000, 2))
    y, h = rng.normal(size=len(X)), np.sqrt(50 / np.pi / len(X))
    work = "200,000 rows, d = 2, 50 keys a window"
    theirs = seconds(fit_predict, RadiusNeighborsRegressor(h, n_jobs=-1), X, y, Q)
    race(
        work,
        "radius neighbours",
        timed(work, regressor("epanechnikov", h), X, y, Q),
        theirs,
    )


def eight_features():
    X, y = make_friedman1(100_000, 8, noise=1, random_state=0)
    work = "Default fit, 100,000 rows, d = 8"
    ours = timed(work, regressor(), X, y, X[:1])
    race(
        work, "random forest", ours, seconds(RandomForestRegressor(n_jobs=-1).fit, X, y)
    )
    race(work, "10,000 rows", ours, seconds(regressor().fit, X[:10_000], y[:10_000]))


def fused_attention(X, y, Q, h):
    """The same sum: the keys' norms enter as one more feature."""
    keys = np.c_[X, -0.5 * (X**2).sum(axis=1)]
    values = np.zeros_like(keys)  # the fused kernel wants values as wide as keys
    values[:, 0] = y
    arrays = (np.c_[Q, np.ones(len(Q))], keys, values)
    tensors = [torch.from_numpy(array)[None, None] for array in arrays]
    return lambda: torch.nn.functional.scaled_dot_product_attention(
        *tensors, scale=h**-2
    )


def dense():
    for n_features in (8, 64):
        X, y, Q = noisy_sine(10_000, n_features)
        h, work = (
            0.3 * n_features**0.5,
            f"Dense Gaussian, 10,000 rows, d = {n_features}",
        )
        ours = timed(work, regressor(bandwidth=h), X, y, Q)
        race(work, "PyTorch", ours, seconds(fused_attention(X, y, Q, h)))


def small_calls():
    X, y, Q = noisy_sine(1000, 4)
    ours, theirs = (
        seconds(model.fit(X, y).predict, Q[:1], repeat=300)
        for model in (regressor(), KNeighborsRegressor())
    )
    race("One query, 1,000 keys", "KNN, one thread", ours, theirs)
    x, Y = np.arange(200), np.random.default_rng(0).normal(size=(200, 10_000))
    loop = seconds(lambda: [smooth(x, y, bandwidth=3) for y in Y.T])
    race(
        "`smooth`, 10,000 curves",
        "a loop",
        seconds(lambda: smooth(x, Y, bandwidth=3)),
        loop,
    )


def main():
    race_header()
    excess = one_feature()
    two_features()
    eight_features()
    dense()
    small_calls()
    header("Work", "Peak (MB)", "10 × data + 200 MB")
    for peak in PEAKS:
        row(*peak)
    print(f"\nA million rows: squared error of the default / of the best: {excess:.2f}")
