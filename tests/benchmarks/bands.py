"""How often confidence bands and standard errors hold the truth, over many samples."""

import warnings
from itertools import product

import numpy as np
from joblib import Parallel, delayed

import sklearn_nw as nw
from tests.formula import inside
from tests.known_truth import (
    CURVES,
    DESIGNS,
    GRID,
    NOISES,
    RATES,
    labels,
    sample,
    slope,
)

from .measure import header, row

N_SEEDS = 100


def over_seeds(trial, *arguments, n_seeds=None):
    def quietly(seed):
        warnings.simplefilter("ignore", nw.ReliabilityWarning)
        return trial(*arguments, seed)

    seeds = range(n_seeds or N_SEEDS)
    return np.mean(Parallel(-1)(map(delayed(quietly), seeds)), axis=0)


def of_curve(design, degree, curve, noise, seed):
    X, y, arguments = sample(design, curve, noise, seed)
    model = nw.NadarayaWatsonRegressor(degree=degree).fit(X, y, **arguments)
    each, whole = (
        model.predict_interval(GRID[:, None], 0.95, kind)
        for kind in ("confidence", "simultaneous")
    )
    truth, middle = CURVES[curve](GRID), GRID[15:-15:3]
    slopes, errors = model.predict_gradient(middle[:, None], return_std=True)
    residuals = slopes[:, 0] - slope(curve, middle)
    return [
        inside(truth, each).mean(),
        inside(truth, whole).all(),
        np.ptp(whole, axis=1).mean() / np.ptp(each, axis=1).mean(),
        np.mean(np.abs(residuals) <= 1.96 * errors[:, 0]),
    ]


def curves():
    bands = "Pointwise", "Simultaneous", "Its width / pointwise"
    header("Rows", "Degree", *bands, "Slope")
    for design, degree in product(DESIGNS, (0, 1)):
        cases = product(CURVES, NOISES)
        found = np.array(
            [over_seeds(of_curve, design, degree, *case) for case in cases]
        )
        ranges = (f"{c.mean():.3f} ({c.min():.2f} to {c.max():.2f})" for c in found.T)
        row(design, degree, *ranges)


def of_rate(rate, grouped, seed):
    X, y, arguments = labels(rate, seed, grouped)
    model = nw.NadarayaWatsonClassifier().fit(X, y, **arguments)
    band = model.predict_interval(GRID[:, None], 0.95)[:, 1]
    return inside(RATES[rate](GRID), band).mean()


def classes():
    header("The classifier's 95% band", *RATES)
    for title, grouped in {"Independent rows": False, "Subjects": True}.items():
        row(title, *(over_seeds(of_rate, rate, grouped) for rate in RATES))


def of_importances(estimator, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(200, 5))
    y = np.sin(1.5 * X[:, 0]) + X[:, 1] / 2 + 0.5 * rng.normal(size=200)
    model = estimator()
    summary = model.fit(X, y > 0 if hasattr(model, "predict_proba") else y).summary()
    clear = summary.importances > 2 * summary.importance_errors
    return clear[2:].mean(), clear[:2].mean()


def importances():
    header("Importance above two standard errors", "A useless feature", "A useful one")
    for family, task in product(
        ("NadarayaWatson", "Attention"), ("Regressor", "Classifier")
    ):
        row(
            f"`{family}{task}`", *over_seeds(of_importances, getattr(nw, family + task))
        )


def main():
    curves()
    classes()
    importances()
