"""The heads beside gradient boosting, on the wide suite and on fresh tables."""

import time
import warnings

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor
from joblib import Parallel, delayed
from scipy.stats import gmean
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import mean_poisson_deviance

import sklearn_nw as nw
from tests.formula import inside
from tests.stored import stored

from .measure import header, row
from .peers import prepared
from .wide_suite import REGRESSION, SUITES, has_classes, pooled_loss, wide_folds


def run(kind, folds, **settings):
    """Return the fitted models, their pooled loss, and the CPU seconds of it all."""
    models, tests, start = [], [], time.process_time()
    for X, y, Q, t in folds:
        model, X, Q = prepared(kind, X, Q)
        models.append(model.set_params(**settings).fit(X, y))
        tests.append((X, y, Q, t))
    return models, pooled_loss(models, tests), time.process_time() - start


def own_loss(model, y):
    """Return the out-of-fold loss that ``summary()`` reports, as a mean over rows."""
    scores = stored(model)["fit"]["scores"]  # summary() costs the importances
    score, log_loss = scores["score"], scores["log_loss"]
    return (1 - score) * y.var() if log_loss is None else log_loss


def coverage_by_fifth(model, Q, t):
    held = inside(t, model.predict_interval(Q))
    return [held[rows].mean() for rows in np.array_split(model.predict(Q).argsort(), 5)]


def beside_catboost(name):
    warnings.simplefilter("ignore", nw.ReliabilityWarning)
    folds, classes = wide_folds(name), has_classes(name)
    models, loss, cpu = run(
        nw.AttentionClassifier if classes else nw.AttentionRegressor, folds
    )
    _, peer_loss, peer_cpu = run(
        CatBoostClassifier if classes else CatBoostRegressor, folds, thread_count=1
    )
    own = np.mean([own_loss(m, fold[1]) for m, fold in zip(models, folds)])
    found = {
        "table": name,
        "loss": loss / peer_loss,
        "cpu": cpu / peer_cpu,
        "own": (own + 0.01 if classes else np.sqrt(own)) / loss,
    }
    if name in REGRESSION and len(folds) == 1:  # it has over 2,500 rows
        found["seconds"] = run(nw.NadarayaWatsonRegressor, folds)[2], peer_cpu
    if not classes:
        fifths = [coverage_by_fifth(m, *fold[2:]) for m, fold in zip(models, folds)]
        found["fifths"] = np.mean(fifths, axis=0)
    return found


def compare(suites):
    names = [name for some in suites.values() for name in some]
    header("Table", "Loss over CatBoost's", "CPU time over CatBoost's")
    results = []
    for found in Parallel(-1, return_as="generator")(
        map(delayed(beside_catboost), names)
    ):
        row(found["table"], found["loss"], found["cpu"])
        results.append(found)
    results = pd.DataFrame(results).set_index("table")
    header("Tables", "Loss", "Won", "Worst", "CPU time", "Own loss over test loss")
    for title, some in suites.items():
        own = results.loc[some]
        row(
            title,
            gmean(own.loss),
            f"{(own.loss < 1).sum()} of {len(own)}",
            f"{own.loss.max():.2f}, {own.loss.idxmax()}",
            f"{gmean(own.cpu):.2f}",
            f"{gmean(own.own):.2f}",
        )
    header("Coverage of 90% intervals", "All", "Lowest fifth", 2, 3, 4, "Highest")
    for title, some in suites.items():
        if not has_classes(some[0]):
            fifths = np.mean(results.fifths[some].tolist(), axis=0)
            row(title, fifths.mean(), *fifths)
    ours, theirs = np.sum(results.seconds.dropna().tolist(), axis=0)
    header("Regression above 2,500 rows", "CPU time in all, over CatBoost's")
    row("`NadarayaWatsonRegressor`", ours / theirs)


def poisson_deviance(kind, name):
    deviances = []
    for X, y, Q, t in wide_folds(name):
        model, X, Q = prepared(kind, X, Q)
        means = model.set_params(loss="poisson").fit(X, y).predict(Q)
        deviances.append(mean_poisson_deviance(t, means))
    return np.mean(deviances)


def main():
    header("Poisson deviance", "`AttentionRegressor`", "`HistGradientBoosting`")
    kinds = nw.AttentionRegressor, HistGradientBoostingRegressor
    for name in ("NMES1988", "PhDPublications", "MedExp"):
        row(name, *(poisson_deviance(kind, name) for kind in kinds))
    compare(SUITES)
