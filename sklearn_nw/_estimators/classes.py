"""Reading y and answering with classes, for both classifiers."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score

from .._tables.classes import class_weighted, places_among, read_classes
from .._utils.arrays import TIE, Array


def fit_classes(
    estimator: Any, X: Any, y: Any, sample_weight: Any
) -> tuple[Array, Array]:
    """Set ``classes_``, and return each row's place in it and its weight."""
    estimator.classes_, codes, weights = read_classes(
        X, y, sample_weight, lambda n: estimator._limits.check("classes", n, estimator)
    )
    return codes, class_weighted(
        estimator.class_weight, estimator.classes_, codes, weights
    )


def accuracy(estimator: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """Return the accuracy, with y read as ``fit`` reads it."""
    best = estimator.predict_proba(X).argmax(axis=1)
    classes, codes, weights = read_classes(X, y, sample_weight)
    truth = places_among(estimator.classes_, classes, "y")[codes]
    return float(accuracy_score(truth, best, sample_weight=weights))


def probabilities(shares: Array) -> Array:
    """Undo rounding: put shares in [0, 1], and make near ties for first exact."""
    shares = shares.clip(0.0, None)
    top = shares.max(axis=1, keepdims=True)
    shares = np.where(shares > top - TIE, top, shares)
    return shares / shares.sum(axis=1, keepdims=True)
