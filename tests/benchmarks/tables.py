"""Raw frames and gaps, on the regression suite."""

from functools import partial

import numpy as np
from sklearn.impute import KNNImputer
from sklearn.neighbors import KNeighborsRegressor

from sklearn_nw import NadarayaWatsonImputer, NadarayaWatsonRegressor

from .measure import score_table
from .suite import REGRESSION, raw_table, scaled, score, table, tuned_knn


def with_gaps(name):
    X, y = table(name)
    return np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X), y


def imputation_error(imputer, name):
    """Return the root mean squared error on the removed cells, standardised."""
    X, gapped = table(name)[0], with_gaps(name)[0]
    errors = imputer.fit_transform(gapped / X.std(axis=0)) - X / X.std(axis=0)
    return np.sqrt(np.mean(errors[np.isnan(gapped)] ** 2))


def main():
    default, knn = NadarayaWatsonRegressor(), tuned_knn(KNeighborsRegressor())
    columns = {
        "raw": partial(score, default, load=raw_table),
        "encoded": partial(score, scaled(default)),
        "raw, `degree=1`": partial(
            score, NadarayaWatsonRegressor(degree=1), load=raw_table
        ),
        "gaps": partial(score, default, load=with_gaps),
        "gaps, `degree=1`": partial(
            score, NadarayaWatsonRegressor(degree=1), load=with_gaps
        ),
        "gaps, `KNNImputer` + KNN": partial(
            score, scaled(KNNImputer(), knn), load=with_gaps
        ),
        "imputer's error": partial(imputation_error, NadarayaWatsonImputer(n_jobs=-1)),
        "`KNNImputer`'s error": partial(imputation_error, KNNImputer()),
    }
    score_table(REGRESSION, columns)
