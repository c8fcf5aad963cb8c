"""Geographically weighted regression with a learned width, beside mgwr."""

import time

import numpy as np
from mgwr.gwr import GWR
from mgwr.sel_bw import Sel_BW
from threadpoolctl import threadpool_limits

from sklearn_nw import NadarayaWatsonRegressor
from tests.known_truth import places

from .measure import header, row


def ours(X, y, **settings):
    model = NadarayaWatsonRegressor(degree=1, parametric=[2, 3, 4], metric="haversine")
    return model.set_params(**settings).fit(X, y).predict_gradient(X)[:, 2:]


def theirs(X, y, **settings):
    data = np.degrees(X[:, 1::-1]), y[:, None], X[:, 2:]
    settings |= {"spherical": True, "n_jobs": 1}
    width = Sel_BW(*data, **settings).search()
    return GWR(*data, width, **settings).fit().params[:, 1:]


@threadpool_limits.wrap(1)
def main():
    X, y, truth = places(5000, 0)
    header("5,000 places", "Seconds", "Root mean squared error of the coefficients")
    for title, fit, settings in [
        ("Ours, Gaussian", ours, {}),
        ("mgwr, fixed Gaussian", theirs, {"kernel": "gaussian", "fixed": True}),
        (
            "Ours, `span='loo'` and biweight",
            ours,
            {"kernel": "biweight", "span": "loo"},
        ),
        ("mgwr, its default adaptive bisquare", theirs, {}),
    ]:
        start = time.perf_counter()
        error = np.sqrt(np.mean((fit(X, y, **settings) - truth) ** 2))
        row(title, time.perf_counter() - start, error)
