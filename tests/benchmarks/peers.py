"""Gradient boosting, given a raw frame."""

import numpy as np
from catboost import CatBoostClassifier, CatBoostRegressor
from sklearn.model_selection import train_test_split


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


def boosted(kind, X, y, Q):
    model, X, Q = prepared(kind, X, Q)
    model.set_params(thread_count=1).fit(X, y)
    return getattr(model, "predict_proba", model.predict)(Q)


def conformal_catboost(X, y, Q):
    """Return 90% intervals by split conformal prediction, on a random fifth."""
    model, X, Q = prepared(CatBoostRegressor, X, Q)
    X, held, y, true = train_test_split(X, y, test_size=0.2, random_state=0)
    residuals = np.sort(
        np.abs(model.set_params(thread_count=1).fit(X, y).predict(held) - true)
    )
    half = residuals[min(int(np.ceil(0.9 * (len(residuals) + 1))), len(residuals)) - 1]
    return model.predict(Q)[:, None] + [-half, half]
