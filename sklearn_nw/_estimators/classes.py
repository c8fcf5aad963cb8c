"""What both classifiers answer, from their model's share for each class."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score

from .._tables.classes import class_weighted, places_among, read_classes
from .._utils.arrays import Array
from .explained import Explained


class ClassShares(ClassifierMixin, Explained):
    class_weight: Any
    classes_: Array

    def _read_classes(self, X: Any, y: Any, sample_weight: Any) -> tuple[Array, Array]:
        """Set ``classes_``, and return each row's place in it and its weight."""
        self.classes_, codes, weights = read_classes(
            X, y, sample_weight, lambda n: self._limits.check("classes", n, self)
        )
        return codes, class_weighted(self.class_weight, self.classes_, codes, weights)

    def score(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the accuracy of ``predict``. It reads y as ``fit`` does."""
        best = self.predict_proba(X).argmax(axis=1)
        classes, codes, weights = read_classes(X, y, sample_weight)
        truth = places_among(self.classes_, classes, "y")[codes]
        return float(accuracy_score(truth, best, sample_weight=weights))

    def predict_proba(self, X: ArrayLike) -> Array:
        """Estimate the probability of each class.

        Parameters
        ----------
        X : array-like or data frame of shape (n_queries, n_features)
            The queries.

        Returns
        -------
        probabilities : ndarray of shape (n_queries, n_classes)
            In the order of ``classes_``.
        """
        return self._shares(self._queries(X))

    def _shares(self, queries: Any) -> Array:
        return _probabilities(self._model.predict(queries, self._workers))

    def predict(self, X: ArrayLike) -> Array:
        """Return the most probable class; ties go to the first of ``classes_``.

        Parameters
        ----------
        X : array-like or data frame of shape (n_queries, n_features)
            The queries.

        Returns
        -------
        labels : ndarray of shape (n_queries,)
        """
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def loo_predict(self) -> Array:
        """Classify each training row without itself or its group, with no refit.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
        """
        shares = self._local_model().loo_predict(self._workers)
        return self.classes_[_probabilities(shares).argmax(axis=1)]


def _probabilities(shares: Array) -> Array:
    """Undo rounding: put shares in [0, 1], and make near ties for first exact."""
    shares = shares.clip(0.0, None)
    top = shares.max(axis=1, keepdims=True)
    shares = np.where(shares > top - 1e-12, top, shares)
    return shares / shares.sum(axis=1, keepdims=True)
