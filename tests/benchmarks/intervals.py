"""Coverage of the intervals, and the pinball loss of the quantiles."""

from functools import cache, partial

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import mean_pinball_loss

from sklearn_nw.datasets import make_sine_trend
from tests.formula import inside

from .measure import header, regressor, row, score_table
from .suite import FOLDS, REGRESSION, table

LEVELS = [0.1, 0.5, 0.9]


def pinball(y, quantiles):
    return [
        mean_pinball_loss(y, q, alpha=level) for q, level in zip(quantiles.T, LEVELS)
    ]


@cache
def held_out(name, degree):
    """Return the coverage, then each level's loss; ``degree=None`` is boosting."""
    X, y = table(name)
    y = y / y.std()
    interval, quantiles = np.zeros((len(y), 2)), np.zeros((len(y), 3))
    for train, test in FOLDS.split(X):
        if degree is None:
            for i, level in enumerate(LEVELS):
                peer = HistGradientBoostingRegressor(loss="quantile", quantile=level)
                quantiles[test, i] = peer.fit(X[train], y[train]).predict(X[test])
        else:
            model = regressor(degree=degree).fit(X[train], y[train])
            interval[test] = model.predict_interval(X[test])
            quantiles[test] = model.predict_quantiles(X[test], LEVELS)
    return [inside(y, interval).mean(), *pinball(y, quantiles)]


def on_the_suite():
    def coverage(degree, name):
        return held_out(name, degree)[0]

    score_table(
        REGRESSION, {f"90% coverage, degree {d}": partial(coverage, d) for d in (0, 1)}
    )
    header("Mean pinball loss / std of y", *LEVELS)
    for title, degree in [
        ("default", 0),
        ("`degree=1`", 1),
        ("quantile boosting", None),
    ]:
        row(
            title, *np.mean([held_out(name, degree)[1:] for name in REGRESSION], axis=0)
        )


def growing_noise(degree, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 5, 6000)
    y = 2 * np.sin(x) + x + rng.normal(0, 0.1 + 0.18 * x)
    model = regressor(degree=degree).fit(x[:1000, None], y[:1000])
    interval = model.predict_interval(x[1000:, None])
    hits, third = inside(y[1000:], interval), (x[1000:] * 0.6).astype(int)
    constant = 2 * np.quantile(np.abs(y[:1000] - model.loo_predict()), 0.901)
    return [
        *(hits[third == i].mean() for i in range(3)),
        np.ptp(interval, axis=1).mean() / constant,
    ]


def confidence(degree, seed):
    grid = np.linspace(0, 5, 101)
    model = regressor(degree=degree).fit(*make_sine_trend(400, random_state=seed))
    interval = model.predict_interval(grid[:, None], 0.95, "confidence")
    return inside(2 * np.sin(grid) + grid, interval).mean()


def main():
    on_the_suite()
    header(
        "Degree",
        "First third",
        "Middle",
        "Last third",
        "Width / constant band",
        "95% confidence",
    )
    for degree in (0, 1):
        thirds = np.mean([growing_noise(degree, seed) for seed in range(20)], axis=0)
        row(degree, *thirds, np.mean([confidence(degree, seed) for seed in range(200)]))
