"""Cross-validated scores on the suite, beside KNN and tree ensembles."""

from functools import partial

import numpy as np
from sklearn import ensemble
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PowerTransformer

from sklearn_nw import (
    NadarayaWatsonClassifier,
    NadarayaWatsonProjection,
    NadarayaWatsonRegressor,
)

from .measure import header, row, score_table
from .suite import CLASSIFICATION, FOLDS, REGRESSION, scaled, score, tuned_knn


def compare(names, models):
    score_table(
        names, {title: partial(score, scaled(m)) for title, m in models.items()}
    )


def projected():
    return make_pipeline(NadarayaWatsonProjection(), NadarayaWatsonRegressor())


def diagonal_wave():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 8))
    y = np.sin(3 * X.sum(axis=1) / np.sqrt(8)) + rng.normal(0, 0.1, 1000)
    header("sin(3 t) across 8 features", "R²")
    row("default", cross_val_score(NadarayaWatsonRegressor(), X, y, cv=FOLDS).mean())
    row("projection", cross_val_score(projected(), X, y, cv=FOLDS).mean())


def main():
    regressors = {
        "default": NadarayaWatsonRegressor(),
        "`degree=1`": NadarayaWatsonRegressor(degree=1),
        "power transform, `degree=1`": make_pipeline(
            PowerTransformer(), NadarayaWatsonRegressor(degree=1)
        ),
        "projection": projected(),
        "tuned KNN": tuned_knn(KNeighborsRegressor()),
        "random forest": ensemble.RandomForestRegressor(random_state=0),
        "gradient boosting": ensemble.HistGradientBoostingRegressor(random_state=0),
    }
    compare(REGRESSION, regressors)
    classifiers = {
        "default": NadarayaWatsonClassifier(),
        "tuned KNN": tuned_knn(KNeighborsClassifier()),
        "random forest": ensemble.RandomForestClassifier(random_state=0),
    }
    compare(CLASSIFICATION, classifiers)
    diagonal_wave()
