"""The classifier with learned heads."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from .._tables.targets import require_target
from .._utils.arrays import Array
from .._utils.threads import job
from .._utils.validation import check_fits_in_memory
from .base import Estimator
from .classes import accuracy, fit_classes, probabilities
from .heads import HEADS_LIMITS, cheap_attributes, feature_importances, fit_heads
from .persistence import all_or_nothing


class AttentionClassifier(ClassifierMixin, Estimator):
    """:class:`AttentionRegressor` on class indicators, with calibrated probabilities.

    The trend, the attention on its residuals and the attention on each class's rows are
    combined by the factors that give the least log loss on rows that were held out. Far
    beyond the data, the probabilities tend to the base rates.

    Parameters
    ----------
    n_heads : int, default=4
        How many heads are learned. Each leaves out one fold of the rows, which
        validates it. A single head leaves out a fifth.
    max_iter : int or "auto", default="auto"
        The steps that each head takes. ``"auto"`` is 35 + √rows, up to 200.
    categorical_features : "auto", array-like or None, default="auto"
        Indices, names or a mask of the categories. ``"auto"`` takes a frame's
        category and boolean columns, and text that holds no numbers or dates.
    period : dict, default=None
        Maps a feature's index or name to the period at which it repeats.
    time_feature : "auto", int, str or None, default="auto"
        The index or name of the feature that says when a row happened: a date, or a
        number such as a year. ``"auto"`` takes the date column that predicts best, if
        any. A query later than its series gets a forecast; with seasons, for a date.
    monotonic_cst : array-like of shape (n_features,), dict or None, default=None
        For each feature, or in a dict by name or index: 1 if a higher value may never
        lower the second class's probability, -1 if it may never raise it, and else 0.
        This holds for every query. Such a feature has a curve of its own, no
        interactions, and no part in the similarity of rows. Such a date has no calendar
        and no forecast. It needs two classes.
    class_weight : dict, "balanced" or None, default=None
        A factor on the weights of each class's rows, as in scikit-learn.
    random_state : int, RandomState or None, default=0
        Seeds the starts, the batches and the folds. The model does not depend on
        ``n_jobs``.
    n_jobs : int, default=None
        The number of threads. None is one, and -1 is all cores.
    verbose : int, default=0
        1 prints each call's progress, with the time left.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    n_iter_ : int
        The steps that each head took.
    n_features_in_ : int
        The number of features seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had string column names.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_nw import AttentionClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> AttentionClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    __module__ = "sklearn_nw"
    __dir__ = cheap_attributes
    _limits = HEADS_LIMITS
    feature_importances_ = property(feature_importances)
    classes_: Array

    def __init__(
        self,
        n_heads: int = 4,
        *,
        max_iter: int | str = "auto",
        categorical_features: Any = "auto",
        period: dict[Any, Any] | None = None,
        time_feature: Any = "auto",
        monotonic_cst: Any = None,
        class_weight: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_heads = n_heads
        self.max_iter = max_iter
        self.categorical_features = categorical_features
        self.period = period
        self.time_feature = time_feature
        self.monotonic_cst = monotonic_cst
        self.class_weight = class_weight
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    @all_or_nothing
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> AttentionClassifier:
        """Store a copy of the rows, and learn the trend and the heads.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            Numbers, dates, categories and gaps, as they are.
        y : array-like of shape (n_samples,)
            The labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights, whose scale does not matter. The exception is a
            frequency table, with one row for each pair of x and outcome: give its true
            counts.
        groups : array-like of shape (n_samples,), default=None
            Each row's subject. Rows with the same label are left out together.

        Returns
        -------
        self : AttentionClassifier
        """
        require_target(self, y)
        codes, weights = fit_classes(self, X, y, sample_weight)
        shape = len(codes), len(self.classes_)
        check_fits_in_memory(
            "A matrix of class indicators", shape, 12, "Use NadarayaWatsonClassifier."
        )
        fit_heads(self, X, np.eye(shape[1])[codes], weights, groups, loss="log")
        return self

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
        return probabilities(self._estimates(X))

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

    def score(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the accuracy of ``predict``. It reads y as ``fit`` does."""
        return accuracy(self, X, y, sample_weight)

    @job
    def loo_predict(self) -> Array:
        """Classify each training row without itself or its group, with no refit.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
        """
        shares = self._fitted_model().loo_predict()
        return self.classes_[probabilities(shares).argmax(axis=1)]

    @job
    def predict_trend(self, X: ArrayLike) -> Array:
        """Return each class's trend. Rows sum to 1, but may leave [0, 1].

        Parameters
        ----------
        X : array-like or data frame of shape (n_queries, n_features)
            The queries.

        Returns
        -------
        g : ndarray of shape (n_queries, n_classes)
        """
        model = self._fitted_model()
        queries = model.queries(self._queries(X))
        return self._like_y(model.trend(queries))
