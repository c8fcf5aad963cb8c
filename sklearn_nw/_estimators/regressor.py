"""The regressor."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from .._tables.arguments import ticks_in
from .._tables.reading import names_of
from .._tables.targets import read_numbers, require_target
from .._training.settings import Settings
from .._utils.arrays import Array
from .._utils.progress import stage
from .._utils.threads import job
from .._utils.validation import (
    check_alpha,
    check_choice,
    check_count,
    check_levels,
    is_named,
)
from .base import Estimator
from .persistence import all_or_nothing
from .quantiles import interval_levels, quantiles_at
from .rows import read_rows
from .window import WINDOW_LIMITS, bands_at, fit_window, settings_of, with_input_tags


class NadarayaWatsonRegressor(RegressorMixin, Estimator):
    """Kernel regression: a mean of the targets, weighted by closeness to the query.

    ::

        u_i  = distance(q, x_i) / bandwidth
        a_i  = w_i K(u_i) / sum_j w_j K(u_j)
        f(q) = sum_i a_i y_i

    By default one bandwidth per feature is learned, so X needs no scaling.

    Parameters
    ----------
    kernel : str or callable, default="gaussian"
        The name of a function in :mod:`sklearn_nw.kernels`, or a callable from an
        array of scaled distances to non-negative weights. ``"dot_product"`` and
        :class:`~sklearn_nw.kernels.Similarity` weigh by similarity instead, with the
        squared bandwidth as the temperature.
    bandwidth : float, array-like, mapping or str, default="loo"
        A width in the units of X, or one per feature, where ``inf`` ignores a
        feature. ``"loo"`` learns one per feature by leave-one-out error, and
        ``"loo_shared"`` one for all. ``"scott"`` and ``"silverman"`` are rules of
        thumb. Metrics outside the Minkowski family take one number. For dates and
        durations give a ``timedelta``, text such as ``"30D"``, or a number of seconds.
        A mapping gives widths by name or index, and the others are learned.
        ``"correlated"`` learns the width of one feature along which the noise is
        correlated, as in a time series.
    adjust : float, default=1.0
        A factor on the widths that were learned or came from a rule; a given width is
        never altered. It scales a learned span too, but not a given one. This is what a
        grid search should vary.
    degree : {0, 1, 2}, default=0
        Fit a local constant, line or parabola. Degree 2 serves up to 12 features.
    alpha : float, "auto" or "loo", default="auto"
        The ridge on the local slopes; 0 is the textbook local polynomial. ``"auto"``
        is learned along with widths that leave-one-out learns. It is 0 beside a given
        width, a rule, ``"correlated"`` or ``parametric``. ``"loo"`` always learns it.
    parametric : array-like, default=None
        Indices, names or a mask of numeric features that enter the local line but not
        the distance, at ``degree=1``. ``predict_gradient`` then gives their
        coefficients, which vary with the other features. With ``metric="haversine"``
        this is geographically weighted regression. Any width given for them is ignored.
    robust_steps : int, default=0
        Weigh rows down by their residuals and refit, this many times, as LOWESS does.
        A learned width then resists outliers too.
    n_neighbors : int, default=None
        Only this many nearest keys get weight. Ties share the places left.
    span : int, float or "loo", default=None
        Let the window follow the density: ``u = 1`` at the k-th nearest key, where k
        is this count or this share of the rows. The bandwidth then sets only the
        features' relative scales. A float above 1 takes all rows and widens the radius
        by its root. ``"loo"`` learns a share.
    metric : str or callable, default="euclidean"
        Anything that :func:`scipy.spatial.distance.cdist` takes, ``"haversine"``
        (in radians), ``"nan_euclidean"`` or ``"precomputed"``. Gaps in X need
        ``"euclidean"`` or ``"nan_euclidean"``.
    metric_params : dict, default=None
        Keyword arguments of the metric. Those that depend on data are set in ``fit``.
    categorical_features : "auto", array-like or None, default="auto"
        Indices, names or a mask of the features whose cells differ by 0 or 1.
        ``"auto"`` takes a frame's category and boolean columns, and its labels.
    period : dict, default=None
        Maps a feature's index or name to the period at which its differences wrap.
    time_feature : "auto", int, str or None, default="auto"
        The index or name of the feature that says when a row happened: a date, or a
        number such as a year. ``"auto"`` takes the date column that predicts best, if
        any. Intervals for later queries are learned from forecasts of the past.
    on_empty : {"nearest", "mean", "nan", "raise"}, default="nearest"
        The answer when no key has weight. A Gaussian window is never empty.
    algorithm : {"auto", "brute", "matmul", "tree", "series"}, default="auto"
        How the sums are computed. All agree to 1e-9 of the range of y.
    n_jobs : int, default=None
        The number of threads. None is one, and -1 is all cores.
    verbose : int, default=0
        1 prints each call's progress, with the time left.

    Attributes
    ----------
    bandwidth_ : float or ndarray of shape (n_features,)
        The bandwidth in use. Passing it back as ``bandwidth``, and ``alpha_`` as
        ``alpha``, gives the same predictions. Intervals can then be narrower, since
        they no longer allow for the search. It is ``inf`` for parametric features.
    alpha_ : float
        The ridge in use.
    robustness_weights_ : ndarray of shape (n_samples,)
        With ``robust_steps``, each row's weight from 0 (an outlier) to 1. Several
        targets share the least of theirs.
    span_ : int, float or None
        The span in use.
    algorithm_ : str
        The engine that predicts at the training rows. ``"auto"`` chooses one for each
        call, by its size.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's robust standard deviation divided by its bandwidth, scaled to sum
        to 1. Only where bandwidths were learned per feature. It tells how narrow a
        window is; ``summary`` tells what a feature adds.
    n_features_in_ : int
        The number of features seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had string column names.

    Examples
    --------
    >>> from sklearn_nw import NadarayaWatsonRegressor
    >>> model = NadarayaWatsonRegressor(bandwidth=1.0).fit([[0], [1]], [0, 10])
    >>> model.predict([[0], [0.5], [1000]]).round(3)
    array([ 3.775,  5.   , 10.   ])
    """

    __module__ = "sklearn_nw"
    _limits = WINDOW_LIMITS
    _causal = False

    def __init__(
        self,
        kernel: Any = "gaussian",
        bandwidth: Any = "loo",
        *,
        adjust: float = 1.0,
        degree: int = 0,
        alpha: float | str = "auto",
        parametric: Any = None,
        robust_steps: int = 0,
        n_neighbors: int | None = None,
        span: int | float | str | None = None,
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        categorical_features: Any = "auto",
        period: dict[Any, Any] | None = None,
        time_feature: Any = "auto",
        on_empty: str = "nearest",
        algorithm: str = "auto",
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.kernel = kernel
        self.bandwidth = bandwidth
        self.adjust = adjust
        self.degree = degree
        self.alpha = alpha
        self.parametric = parametric
        self.robust_steps = robust_steps
        self.n_neighbors = n_neighbors
        self.span = span
        self.metric = metric
        self.metric_params = metric_params
        self.categorical_features = categorical_features
        self.period = period
        self.time_feature = time_feature
        self.on_empty = on_empty
        self.algorithm = algorithm
        self.n_jobs = n_jobs
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = with_input_tags(self, super().__sklearn_tags__())
        tags.target_tags.multi_output = True
        return tags

    @all_or_nothing
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> NadarayaWatsonRegressor:
        """Store a copy of the rows and choose the bandwidth.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The keys; with ``metric="precomputed"``, their square matrix of distances.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The values. All targets share the bandwidth.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights, whose scale does not matter. The exception is a
            frequency table, with one row for each pair of x and outcome: give its true
            counts.
        groups : array-like of shape (n_samples,), default=None
            Each row's subject, such as a patient. Rows with the same label are left out
            together, so that widths, ``loo_predict`` and intervals suit new subjects.

        Returns
        -------
        self : NadarayaWatsonRegressor
        """
        require_target(self, y)
        y, weights = read_numbers(X, y, sample_weight)
        values, alpha = y.reshape(len(y), -1), check_alpha(self.alpha)
        settings = self._polynomial_settings()
        training, coding = read_rows(self, X, values, weights, groups, settings)
        choice = fit_window(self, training, coding, alpha, flat=y.ndim == 1)
        self.alpha_ = choice.alpha
        if choice.robustness is not None:
            self.robustness_weights_ = choice.robustness.copy()
        return self

    def _polynomial_settings(self) -> Settings:
        check_choice("degree", self.degree, (0, 1, 2))
        if self.degree != 1 and self.parametric is not None:
            raise ValueError(
                f"parametric features enter a local line, and degree={self.degree} "
                "fits none. Use degree=1."
            )
        if is_named(self.metric, "precomputed") and self.parametric is not None:
            raise ValueError(
                "parametric needs features, and metric='precomputed' has only "
                "distances. Give the features, with a named or callable metric."
            )
        steps = check_count("robust_steps", self.robust_steps, 0)
        return settings_of(
            self, degree=int(self.degree), robust_steps=steps, causal=self._causal
        )

    @job
    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """Estimate the mean of y at each query.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            The queries.
        return_std : bool, default=False
            Also return the standard error of the estimate. It allows for ``groups``
            and ``sample_weight``, and leaves out the bias.

        Returns
        -------
        y : ndarray of shape (n_queries,) or (n_queries, n_targets)
        std : ndarray of the same shape, only with ``return_std``
        """
        if not return_std:
            return self._like_y(self._estimates(X))
        with bands_at(self, X) as bands:
            return self._like_y(bands.estimates), self._like_y(bands.standard_error())

    @job
    def predict_interval(
        self,
        X: ArrayLike,
        coverage: float = 0.9,
        kind: str = "prediction",
        sample_weight: ArrayLike | None = None,
    ) -> Array:
        """Return an interval for a new y, or for the mean of y, at each query.

        If no training target is negative, no end is, even where a local line predicts
        below 0. Nor does an end pass an extreme of y that many rows share.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            The queries.
        coverage : float, default=0.9
            The share of cases that the interval should hold.
        kind : {"prediction", "confidence", "simultaneous"}, default="prediction"
            A prediction interval is the two quantiles of y that leave equal shares
            below and above. A confidence interval bounds the mean, point by point, and
            allows for smoothing bias. A simultaneous band holds the mean at all the
            given queries at once, so it depends on which are given.
        sample_weight : array-like of shape (n_queries,), default=None
            The queries' own weights, such as exposures, on the scale of those in
            ``fit``. None is that of a typical training row near each. The mean does not
            depend on them, so only a prediction interval does.

        Returns
        -------
        interval : ndarray of shape (n_queries, 2) or (n_queries, n_targets, 2)
            The lower and upper ends.
        """
        kind = check_choice("kind", kind, ("prediction", "confidence", "simultaneous"))
        if kind == "prediction":
            return self.predict_quantiles(X, interval_levels(coverage), sample_weight)
        level = float(check_levels("coverage", coverage, most_axes=0))
        with bands_at(self, X) as bands:
            return self._like_y(
                bands.confidence_interval(level, kind == "simultaneous")
            )

    @job
    def predict_gradient(self, X: ArrayLike, return_std: bool = False) -> Any:
        """Return the derivative of ``predict`` along each feature.

        It needs a named kernel other than the boxcar, and a Minkowski or the haversine
        metric, without ``n_neighbors``. The coefficients of ``parametric`` features
        need none of that; where it is lacking, the other columns are NaN. Dates count
        in seconds, and a category's column is NaN.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            The queries.
        return_std : bool, default=False
            Also return each slope's standard error. It takes in the bias, and is
            ``inf`` for a coefficient that the window cannot identify.

        Returns
        -------
        gradient : ndarray of shape (n_queries, n_features)
            With 2-D y the second axis is the target.
        std : ndarray of the same shape, only with ``return_std``
        """
        model, ticks = self._fitted_model(), ticks_in(self._schema)
        with stage(0.5 if return_std else 1, per_pass=1):
            gradient = model.gradient(self._queries(X), names_of(self))
        slopes = self._like_y(gradient * ticks)
        if not return_std:
            return slopes
        with bands_at(self, X) as bands:
            return slopes, self._like_y(bands.slope_errors(gradient) * ticks)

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
        """Predict each training row without itself or its group, at ``bandwidth_``.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_targets)
        """
        return self._like_y(self._fitted_model().loo_predict())
