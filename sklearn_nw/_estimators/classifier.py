"""The classifier."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from .._tables.classes import MOST_INDICATED, class_columns
from .._tables.targets import require_target
from .._utils.arrays import Array
from .._utils.threads import job
from .._utils.validation import check_levels, is_named
from .base import Estimator
from .classes import accuracy, fit_classes, probabilities
from .persistence import all_or_nothing
from .rows import read_rows
from .window import WINDOW_LIMITS, bands_at, fit_window, settings_of, with_input_tags


class NadarayaWatsonClassifier(ClassifierMixin, Estimator):
    """Kernel classification: each class's share of the attention weights.

    ::

        P(class | q) = sum of a_i over the rows of that class

    With a learned bandwidth, some attention goes to all the rows, so that a query far
    from them gets the base rates and no chance is far below 1 / n. Where the
    rows seem to be those of subjects, a new subject's query gets a window of its own.
    The arguments mean what they do in :class:`NadarayaWatsonRegressor`.

    Parameters
    ----------
    kernel : str or callable, default="gaussian"
        How weight falls with distance.
    bandwidth : float, array-like, mapping or str, default="loo"
        The window's width. Learned ones minimise the leave-one-out log loss.
    adjust : float, default=1.0
        A factor on the widths that were learned or came from a rule.
    n_neighbors : int, default=None
        Only this many nearest keys get weight.
    span : int, float or "loo", default=None
        The count or share of rows that each window reaches.
    metric : str or callable, default="euclidean"
        The distance.
    metric_params : dict, default=None
        Keyword arguments of the metric.
    categorical_features : "auto", array-like or None, default="auto"
        The columns that hold categories.
    period : dict, default=None
        The period of each cyclic feature, by index or name.
    time_feature : "auto", int, str or None, default="auto"
        The index or name of the feature that says when a row happened: a date, or a
        number such as a year. ``"auto"`` takes the date column that predicts best, if
        any. ``summary`` then has a ``forward_score``.
    class_weight : dict, "balanced" or None, default=None
        A factor on the weights of each class's rows, as in scikit-learn.
    on_empty : {"nearest", "mean", "raise"}, default="nearest"
        The answer when no key has weight.
    algorithm : {"auto", "brute", "matmul", "tree", "series"}, default="auto"
        How the sums are computed.
    n_jobs : int, default=None
        The number of threads.
    verbose : int, default=0
        1 prints each call's progress, with the time left.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    bandwidth_ : float or ndarray of shape (n_features,)
        The bandwidth in use.
    span_ : int, float or None
        The span in use.
    algorithm_ : str
        The engine that predicts at the training rows. ``"auto"`` chooses one for each
        call, by its size.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's robust standard deviation divided by its bandwidth, scaled to sum
        to 1. Only where bandwidths were learned per feature.
    n_features_in_ : int
        The number of features seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had string column names.

    Examples
    --------
    >>> from sklearn_nw import NadarayaWatsonClassifier
    >>> model = NadarayaWatsonClassifier(bandwidth=1.0).fit([[0], [1]], ["no", "yes"])
    >>> model.predict_proba([[0]]).round(3)
    array([[0.622, 0.378]])
    """

    __module__ = "sklearn_nw"
    _limits = WINDOW_LIMITS
    classes_: Array

    def __init__(
        self,
        kernel: Any = "gaussian",
        bandwidth: Any = "loo",
        *,
        adjust: float = 1.0,
        n_neighbors: int | None = None,
        span: int | float | str | None = None,
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        categorical_features: Any = "auto",
        period: dict[Any, Any] | None = None,
        time_feature: Any = "auto",
        class_weight: Any = None,
        on_empty: str = "nearest",
        algorithm: str = "auto",
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.kernel = kernel
        self.bandwidth = bandwidth
        self.adjust = adjust
        self.n_neighbors = n_neighbors
        self.span = span
        self.metric = metric
        self.metric_params = metric_params
        self.categorical_features = categorical_features
        self.period = period
        self.time_feature = time_feature
        self.class_weight = class_weight
        self.on_empty = on_empty
        self.algorithm = algorithm
        self.n_jobs = n_jobs
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        return with_input_tags(self, super().__sklearn_tags__())

    @all_or_nothing
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> NadarayaWatsonClassifier:
        """Store a copy of the rows and choose the bandwidth.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The keys; with ``metric="precomputed"``, their square matrix of distances.
        y : array-like of shape (n_samples,)
            The labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights, whose scale does not matter. The exception is a
            frequency table, with one row for each pair of x and outcome: give its true
            counts.
        groups : array-like of shape (n_samples,), default=None
            Each row's subject, such as a patient. Rows with the same label are left out
            together, so that widths, ``loo_predict`` and intervals suit new subjects.

        Returns
        -------
        self : NadarayaWatsonClassifier
        """
        require_target(self, y)
        if is_named(self.on_empty, "nan"):
            raise ValueError(
                "on_empty='nan' gives no class. Use 'nearest', 'mean' or 'raise'."
            )
        codes, weights = fit_classes(self, X, y, sample_weight)
        labels = codes if len(self.classes_) > MOST_INDICATED else None
        values, settings = class_columns(codes), settings_of(self, classes=True)
        training, coding = read_rows(self, X, values, weights, groups, settings)
        fit_window(self, replace(training, labels=labels), coding, 0.0, flat=False)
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
    def predict_interval(self, X: ArrayLike, coverage: float = 0.9) -> Array:
        """Bound each class's probability at each query.

        Parameters
        ----------
        X : array-like or data frame of shape (n_queries, n_features)
            The queries.
        coverage : float, default=0.9
            The share of cases that each confidence interval should hold.

        Returns
        -------
        interval : ndarray of shape (n_queries, n_classes, 2)
            The lower and upper ends, within 0 and 1, in the order of ``classes_``.
        """
        level = float(check_levels("coverage", coverage, most_axes=0))
        with bands_at(self, X) as bands:
            return bands.class_interval(probabilities(bands.estimates), level)
