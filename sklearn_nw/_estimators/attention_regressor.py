"""The regressor with learned heads."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import Tags, column_or_1d

from .._tables.targets import read_numbers, require_target
from .._utils.arrays import Array
from .._utils.threads import job
from .._utils.validation import check_choice
from .base import Estimator
from .heads import HEADS_LIMITS, cheap_attributes, feature_importances, fit_heads
from .persistence import all_or_nothing
from .quantiles import interval_levels, quantiles_at


class AttentionRegressor(RegressorMixin, Estimator):
    """A smooth trend, plus multi-head attention over its training residuals.

    ::

        a(q) = mean over heads of softmax(-|e(q) - e(x_i)|)
        f(q) = g(q) + sum_i a_i(q) (y_i - g(x_i))

    The trend g and each head's embedding e are learned. It needs no tuning, scaling or
    encoding, and within the training period a prediction points to the rows behind it.
    If no training target is negative, no prediction or interval is. If the rows lie in
    clumps, a query far from them, such as a new subject's, moves to a trend learned
    across the clumps.

    Parameters
    ----------
    n_heads : int, default=4
        How many heads are learned. Each leaves out one fold of the rows, which
        validates it. A single head leaves out a fifth.
    loss : {"squared_error", "poisson"}, default="squared_error"
        ``"poisson"`` is for a target that is never negative, such as a count or a cost.
        It predicts a positive mean, on which the features act as factors.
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
        lower the prediction, -1 if it may never raise it, and else 0. This holds for
        every query. Such a feature has a curve of its own, no interactions, and no part
        in the similarity of rows. Such a date has no calendar and no forecast.
    random_state : int, RandomState or None, default=0
        Seeds the starts, the batches and the folds. The model does not depend on
        ``n_jobs``.
    n_jobs : int, default=None
        The number of threads. None is one, and -1 is all cores.
    verbose : int, default=0
        1 prints each call's progress, with the time left.

    Attributes
    ----------
    n_iter_ : int
        The steps that each head took.
    n_features_in_ : int
        The number of features seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had string column names.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from sklearn_nw import AttentionRegressor
    >>> X, y = make_friedman1(600, noise=1, random_state=0)
    >>> AttentionRegressor().fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.9
    True
    """

    __module__ = "sklearn_nw"
    __dir__ = cheap_attributes
    _limits = HEADS_LIMITS
    feature_importances_ = property(feature_importances)

    def __init__(
        self,
        n_heads: int = 4,
        *,
        loss: str = "squared_error",
        max_iter: int | str = "auto",
        categorical_features: Any = "auto",
        period: dict[Any, Any] | None = None,
        time_feature: Any = "auto",
        monotonic_cst: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_heads = n_heads
        self.loss = loss
        self.max_iter = max_iter
        self.categorical_features = categorical_features
        self.period = period
        self.time_feature = time_feature
        self.monotonic_cst = monotonic_cst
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
    ) -> AttentionRegressor:
        """Store a copy of the rows, and learn the trend and the heads.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            Numbers, dates, categories and gaps, as they are.
        y : array-like of shape (n_samples,)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights, whose scale does not matter. The exception is a
            frequency table, with one row for each pair of x and outcome: give its true
            counts.
        groups : array-like of shape (n_samples,), default=None
            Each row's subject. Rows with the same label are left out together.

        Returns
        -------
        self : AttentionRegressor
        """
        require_target(self, y)
        y, weights = read_numbers(X, y, sample_weight)
        if y[0].size > 1:
            raise ValueError(
                f"y has {y[0].size} targets, and AttentionRegressor learns one. Wrap "
                "it in MultiOutputRegressor, or use NadarayaWatsonRegressor."
            )
        values = column_or_1d(y, warn=True)[:, None]
        loss = check_choice("loss", self.loss, ("squared_error", "poisson"))
        used = values[weights > 0]
        if loss == "poisson" and (used.min() < 0 or not used.any()):
            raise ValueError(
                "loss='poisson' needs a y that is never negative, and not all 0. Use "
                "loss='squared_error'."
            )
        fit_heads(self, X, values, weights, groups, loss)
        return self

    def predict(self, X: ArrayLike) -> Array:
        """Estimate the mean of y: the trend, plus attention on its residuals.

        A query that is later than the last row of its series gets a forecast, by
        exponential smoothing. That levels off at a horizon as long as the series.

        Parameters
        ----------
        X : array-like or data frame of shape (n_queries, n_features)
            The queries.

        Returns
        -------
        y : ndarray of shape (n_queries,)
        """
        return self._estimates(X)[:, 0]

    @job
    def predict_trend(self, X: ArrayLike) -> Array:
        """Return the trend alone, with its interactions. It extrapolates only in time.

        Parameters
        ----------
        X : array-like or data frame of shape (n_queries, n_features)
            The queries.

        Returns
        -------
        g : ndarray of shape (n_queries,)
        """
        model = self._fitted_model()
        queries = model.queries(self._queries(X))
        return self._like_y(model.trend(queries))

    def predict_interval(
        self,
        X: ArrayLike,
        coverage: float = 0.9,
        sample_weight: ArrayLike | None = None,
    ) -> Array:
        """Bound a new y, by the quantiles that leave equal shares below and above.

        Parameters
        ----------
        X : array-like or data frame of shape (n_queries, n_features)
            The queries.
        coverage : float, default=0.9
            The share of cases that the interval should hold.
        sample_weight : array-like of shape (n_queries,), default=None
            The queries' own weights, such as exposures, on the scale of those in
            ``fit``. None is that of a typical training row near each.

        Returns
        -------
        interval : ndarray of shape (n_queries, 2)
        """
        return self.predict_quantiles(X, interval_levels(coverage), sample_weight)

    @job
    def predict_quantiles(
        self, X: ArrayLike, quantiles: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Array:
        """Estimate quantiles of y, which follow the noise's size and its skew.

        They spread as a query lies further from the training rows, or after them.

        Parameters
        ----------
        X : array-like or data frame of shape (n_queries, n_features)
            The queries.
        quantiles : float or array-like of shape (n_quantiles,)
            Levels strictly between 0 and 1. A single number drops the last axis.
        sample_weight : array-like of shape (n_queries,), default=None
            The queries' own weights, such as exposures, on the scale of those in
            ``fit``. None is that of a typical training row near each.

        Returns
        -------
        y : ndarray of shape (n_queries, n_quantiles)
            With 2-D y the second axis is the target. Quantiles never cross.
        """
        return quantiles_at(self, X, quantiles, sample_weight)

    def score(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the R² of ``predict``. It reads y as ``fit`` does."""
        return super().score(X, *read_numbers(X, y, sample_weight))

    @job
    def loo_predict(self) -> Array:
        """Predict each training row without itself or its group.

        A row is answered by the one head that did not learn from it, so the errors are
        a little larger than those on new rows. With ``n_heads=1``, only a fifth of the
        rows have such a head, and the errors of the others are too small.

        Returns
        -------
        y : ndarray of shape (n_samples,)
        """
        return self._fitted_model().loo_predict()[:, 0]
