"""Cross-validated scores on the suite, beside KNN and tree ensembles."""

from functools import partial

from sklearn import ensemble
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from sklearn_nw import NadarayaWatsonClassifier, NadarayaWatsonRegressor

from .measure import score_table
from .suite import CLASSIFICATION, REGRESSION, scaled, score, tuned_knn


def compare(names, models):
    score_table(
        names, {title: partial(score, scaled(m)) for title, m in models.items()}
    )


def main():
    regressors = {
        "default": NadarayaWatsonRegressor(),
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
