"""Raw frames and gaps, on the regression suite."""

import warnings
from functools import partial

import numpy as np
from sklearn.impute import KNNImputer
from sklearn.neighbors import KNeighborsRegressor

from sklearn_nw import (
    NadarayaWatsonClassifier,
    NadarayaWatsonImputer,
    NadarayaWatsonRegressor,
    ReliabilityWarning,
)

from .measure import header, row, score_table
from .suite import (
    CLASSIFICATION,
    REGRESSION,
    raw_table,
    scaled,
    score,
    table,
    tuned_knn,
)


def with_gaps(name):
    X, y = table(name)
    return np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X), y


def imputation_error(imputer, name):
    """Return the root mean squared error on the removed cells, standardised."""
    X, gapped = table(name)[0], with_gaps(name)[0]
    errors = imputer.fit_transform(gapped / X.std(axis=0)) - X / X.std(axis=0)
    return np.sqrt(np.mean(errors[np.isnan(gapped)] ** 2))


def warns(name):
    kind = NadarayaWatsonRegressor if name in REGRESSION else NadarayaWatsonClassifier
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for load in (raw_table, table):
            X, y = load(name)
            kind().fit(X, y).predict(X)
    return any(warning.category is ReliabilityWarning for warning in caught)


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
    iris = table("iris")[0]
    gapped = iris.copy()
    gapped[::5, 2:] = np.nan
    header("iris without both petal columns in every fifth row", "Error (cm)")
    for imputer in (NadarayaWatsonImputer(), KNNImputer()):
        errors = (imputer.fit_transform(gapped) - iris)[::5, 2:]
        row(type(imputer).__name__, np.sqrt(np.mean(errors**2)))
    warned = [name for name in (*REGRESSION, *CLASSIFICATION) if warns(name)]
    print(f"\nTables with a ReliabilityWarning: {warned}")
