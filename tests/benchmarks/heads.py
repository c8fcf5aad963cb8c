"""The learned heads and the default on raw frames, beside gradient boosting."""

import warnings

import numpy as np
from catboost import CatBoostClassifier, CatBoostRegressor
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.metrics import log_loss, r2_score
from sklearn.model_selection import StratifiedKFold

import sklearn_nw as nw
from tests.formula import inside

from .measure import header, row
from .suite import (
    CLASSIFICATION,
    FOLDS,
    FURTHER,
    LARGE,
    REGRESSION,
    large_table,
    raw_table,
)

REGRESSORS = {
    "`AttentionRegressor`": nw.AttentionRegressor,
    "default": nw.NadarayaWatsonRegressor,
    "CatBoost": CatBoostRegressor,
    "`HistGradientBoosting`": HistGradientBoostingRegressor,
}
CLASSIFIERS = {
    "`AttentionClassifier`": nw.AttentionClassifier,
    "default": nw.NadarayaWatsonClassifier,
    "CatBoost": CatBoostClassifier,
    "`HistGradientBoosting`": HistGradientBoostingClassifier,
}


def prepared(kind, X, Q):
    """Return a model with its defaults, and the frames with text as it needs it."""
    text = [name for name in X if X[name].dtype.kind not in "biufM"]
    if not kind.__module__.startswith("sklearn_nw"):
        dates = {name: "int64" for name in X if X[name].dtype.kind == "M"}
        X, Q = X.astype(dates), Q.astype(dates)
    if kind in (CatBoostRegressor, CatBoostClassifier):
        model = kind(cat_features=text, verbose=0, allow_writing_files=False)
        return model, *(rows.fillna(dict.fromkeys(text, "missing")) for rows in (X, Q))
    if kind.__module__.startswith("sklearn."):
        return kind(random_state=0), *(
            rows.astype(dict.fromkeys(text, "category")) for rows in (X, Q)
        )
    return kind(), X, Q


def folds(name):
    X, y = raw_table(name)
    splitter = (
        StratifiedKFold(5, shuffle=True, random_state=0)
        if name in CLASSIFICATION
        else FOLDS
    )
    return [(X.iloc[a], y[a], X.iloc[b], y[b]) for a, b in splitter.split(X, y)]


def one_fold(kind, X, y, Q, t, intervals):
    """Return the accuracy and log loss, or R² and an interval's coverage and width."""
    model, X, Q = prepared(kind, X, Q)
    model.fit(X, y)
    answers = getattr(model, "predict_proba", model.predict)(Q)
    if answers.ndim == 2:
        hits = model.classes_[answers.argmax(axis=1)] == t
        return hits.mean(), log_loss(t, answers, labels=model.classes_), np.nan
    if not (intervals and hasattr(model, "predict_interval")):
        return r2_score(t, answers), np.nan, np.nan
    interval = model.predict_interval(Q)
    return (
        r2_score(t, answers),
        inside(t, interval).mean(),
        np.ptp(interval, axis=1).mean() / y.std(),
    )


def compare(title, names, kinds, split=folds, intervals=False):
    header(title, *kinds)
    results = []
    for name in names:
        results.append(
            [
                np.mean(
                    [one_fold(kind, *fold, intervals) for fold in split(name)], axis=0
                )
                for kind in kinds.values()
            ]
        )
        shown = "{0:.3f}, {1:.3f}" if kinds is CLASSIFIERS else "{0:.3f}"
        row(name, *(shown.format(*scores) for scores in results[-1]))
    means = np.mean(results, axis=0)
    row("**mean**", *(shown.format(*scores) for scores in means))
    if intervals:
        row(
            "90% interval: coverage, width / std",
            *(f"{m[1]:.3f}, {m[2]:.3f}" for m in means[:2]),
            "",
            "",
        )


def main():
    warnings.simplefilter("ignore", nw.ReliabilityWarning)
    compare("Small tables, R²", REGRESSION, REGRESSORS, intervals=True)
    compare("Further tables, R²", FURTHER, REGRESSORS)
    compare(
        "Large tables, R²",
        LARGE,
        REGRESSORS,
        lambda name: [large_table(name)],
    )
    compare(
        "Accuracy, log loss",
        [name for name in CLASSIFICATION if name != "digits"],
        CLASSIFIERS,
    )
