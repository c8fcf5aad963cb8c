"""The learned metric, as a transformer."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.validation import check_is_fitted, validate_data

from .._local.choosing import Request, choose
from .._selection.projection import learn_map
from .._tables.classes import class_columns, looks_like_classes, read_classes
from .._tables.columns import is_frame
from .._tables.reading import as_table, column_names, columns_of, is_numeric, names_of
from .._tables.schema import labels_of
from .._tables.targets import numbers_in, read_groups, read_numbers, require_target
from .._training.rows import Training
from .._training.settings import Settings
from .._utils.arrays import Array
from .._utils.validation import (
    check_choice,
    check_count,
    check_magnitude,
    name_column,
    refuse_masked,
)
from .limits import SizeLimits
from .persistence import all_or_nothing, get_state, set_state


class NadarayaWatsonProjection(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator
):
    """Learn the linear map of queries and keys under which smoothing works best.

    ::

        transform(X) = (X - mean_) @ components_.T

    The map minimises the leave-one-out error of a Gaussian kernel with
    ``bandwidth=1``, so it finds structure that lies across features. It starts from
    the per-feature bandwidths and is shrunk toward them.

    Parameters
    ----------
    n_components : int, default=None
        The number of output columns, strongest first. None keeps them all.
    target : {"auto", "regression", "classification"}, default="auto"
        How to read y. ``"auto"`` takes words, booleans, and whole numbers with at most
        20 values as classes.
    n_jobs : int, default=None
        The number of threads.
    verbose : int, default=0
        1 prints the progress of ``fit``, with the time left.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The map.
    mean_ : ndarray of shape (n_features,)
        The point that maps to the origin.
    n_features_in_ : int
        The number of features seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had string column names.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_nw import NadarayaWatsonProjection
    >>> NadarayaWatsonProjection(2).fit_transform(*load_iris(return_X_y=True)).shape
    (150, 2)
    """

    __module__ = "sklearn_nw"
    __getstate__, __setstate__ = get_state, set_state
    _limits = SizeLimits(columns=5000)
    __metadata_request__fit: ClassVar = {"groups": False}

    def __init__(
        self,
        n_components: int | None = None,
        *,
        target: str = "auto",
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.target = target
        self.n_jobs = n_jobs
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    @all_or_nothing
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> NadarayaWatsonProjection:
        """Learn the map.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Numbers, without gaps.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Targets or class labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights.
        groups : array-like of shape (n_samples,), default=None
            Each row's subject. Rows with the same label are left out together.

        Returns
        -------
        self : NadarayaWatsonProjection
        """
        require_target(self, y)
        points = self._points(X, reset=True)
        rank = self._rank(points.shape[1])
        values, weights, classes = self._read_target(y, sample_weight)
        check_consistent_length(points, values)
        settings, groups = Settings(classes=classes), read_groups(groups, weights)
        training = Training(points, values, weights, settings, groups)
        bandwidth = np.asarray(choose(training, Request()).bandwidth)
        self.components_ = learn_map(
            training.validation, training.spread, bandwidth, rank
        )
        # A mean that a fill value has dragged to 1e17 would round every row to itself.
        keys, reach = training.keys, 1e6 * training.spread
        middle = np.median(keys.points, axis=0)
        near = keys.points.clip(middle - reach, middle + reach)
        self.mean_ = np.average(near, axis=0, weights=keys.weights)
        return self

    def _rank(self, n_features: int) -> int:
        if self.n_components is None:
            return n_features
        if check_count("n_components", self.n_components) > n_features:
            raise ValueError(
                f"n_components={self.n_components} must be at most "
                f"n_features={n_features}."
            )
        return self.n_components

    def _read_target(self, y: Any, sample_weight: Any) -> tuple[Array, Array, bool]:
        choices = "auto", "regression", "classification"
        target = check_choice("target", self.target, choices)
        if target == "classification" or (target == "auto" and looks_like_classes(y)):
            _, codes, weights = read_classes(None, y, sample_weight)
            return class_columns(codes), weights, True
        numbers, weights = read_numbers(None, y, sample_weight)
        return numbers.reshape(len(numbers), -1), weights, False

    def _points(self, X: Any, reset: bool) -> Array:
        refuse_masked("X", X)
        X = as_table(X)
        validate_data(self, X, reset=reset, skip_check_array=True)
        if is_frame(X) and not is_numeric(X):
            labels = labels_of(column_names(X), X.shape[1])
            for column, label in zip(columns_of(X, labels), labels):
                if column.declared:
                    raise ValueError(
                        f"The projection maps numbers only. Encode {label}."
                    )
        points = numbers_in(X, "X", " The projection maps numbers only: encode labels.")
        if np.isnan(points).any():
            row, j = np.argwhere(np.isnan(points))[0]
            raise ValueError(
                f"X contains NaN or another gap, in row {row} of "
                f"{name_column(j, column_names(X))}, and the projection takes none. "
                "Drop the row, or impute it first."
            )
        check_magnitude(points, names_of(self))
        return np.ascontiguousarray(points)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def transform(self, X: ArrayLike) -> Array:
        """Map rows into the learned space.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        mapped : ndarray of shape (n_samples, n_components)
        """
        check_is_fitted(self)
        return (self._points(X, reset=False) - self.mean_) @ self.components_.T
