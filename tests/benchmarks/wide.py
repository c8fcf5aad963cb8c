"""The Nadaraya-Watson defaults on the wide suite: beside KNN, and their own score."""

import warnings

import numpy as np
from joblib import Parallel, delayed
from scipy.stats import gmean
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import sklearn_nw as nw

from .measure import header, row
from .suite import tuned_knn
from .wide_suite import (
    CLASSES,
    REGRESSION,
    SUITES,
    has_classes,
    pooled_loss,
    wide_folds,
    wide_table,
)


def default(name):
    return (
        nw.NadarayaWatsonClassifier if has_classes(name) else nw.NadarayaWatsonRegressor
    )()


def knn(name):
    """Return tuned KNN, behind the filling, scaling and encoding that it needs."""
    days = FunctionTransformer(lambda dates: dates.astype("int64"))
    encoder = make_column_transformer(
        (
            make_pipeline(SimpleImputer(), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        (
            make_pipeline(days, StandardScaler()),
            make_column_selector(dtype_include="datetime"),
        ),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    if has_classes(name):
        search = tuned_knn(KNeighborsClassifier(), scoring="neg_log_loss")
    else:
        search = tuned_knn(KNeighborsRegressor(), scoring="neg_mean_squared_error")
    return make_pipeline(encoder, search)


def beside_knn(name):
    """Return the loss over KNN's, both accuracies, and what was warned of."""
    folds = wide_folds(name)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", nw.ReliabilityWarning)
        fits = [[m(name).fit(X, y) for X, y, _, _ in folds] for m in (default, knn)]
    ours, theirs = (pooled_loss(models, folds) for models in fits)
    scores = [
        np.mean([np.mean(m.predict(Q) == t) for m, (_, _, Q, t) in zip(models, folds)])
        for models in fits
    ]
    return ours / theirs, *scores, {str(w.message).split(":")[0] for w in caught}


def own_scores(name):
    """Return cv_score and loo_score on one half, less the score on the other."""
    X, Q, y, t = train_test_split(*wide_table(name), test_size=0.5, random_state=0)
    warnings.simplefilter("ignore", nw.ReliabilityWarning)
    model = default(name).fit(X, y)
    summary = model.summary()
    return np.array([summary.cv_score, summary.loo_score]) - model.score(Q, t)


def main():
    header("Tables", "Loss over KNN's", "Won", "Worst", "Accuracy, ours and KNN's")
    warned = {}
    for title, names in SUITES.items():
        ratios, ours, theirs, texts = zip(
            *Parallel(-1)(map(delayed(beside_knn), names))
        )
        warned |= {name: text for name, text in zip(names, texts) if text}
        row(
            title,
            gmean(ratios),
            f"{np.less(ratios, 1).sum()} of {len(names)}",
            f"{max(ratios):.2f}, {names[np.argmax(ratios)]}",
            f"{np.mean(ours):.3f}, {np.mean(theirs):.3f}" * has_classes(names[0]),
        )
    print(f"\nWarnings: {warned}")
    header("Less the held-out half's score", "Mean", "Mean size")
    names = [name for name in REGRESSION + CLASSES if len(wide_table(name)[1]) >= 1000]
    gaps = np.array(Parallel(-1)(map(delayed(own_scores), names)))
    for title, column in zip(["`cv_score`", "`loo_score`"], gaps.T):
        row(title, column.mean(), np.abs(column).mean())
