"""What the two estimators with learned heads share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from .._heads.learning import learn_heads
from .._heads.model import HeadsModel
from .._model.settings import Settings
from .._model.training import Training
from .._tables.arguments import read_periods
from .._tables.reading import full_schema, names_of, read_queries, read_training
from .._tables.schema import categories_in
from .._tables.targets import read_groups
from .._utils.arrays import Array
from .._utils.threads import serial_blas
from .._utils.validation import (
    check_count,
    check_fits_in_memory,
    check_same_length,
    check_sample_weight,
    is_named,
)
from .explained import Explained


class HeadsEstimator(Explained):
    n_heads: int
    max_iter: int | str
    categorical_features: Any
    period: Any
    random_state: Any
    _model: HeadsModel

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _fit(
        self, X: Any, values: Array, sample_weight: Any, groups: Any, classes: bool
    ) -> None:
        n_heads = check_count("n_heads", self.n_heads)
        n_steps = (
            None
            if is_named(self.max_iter, "auto")
            else check_count("max_iter, unless 'auto',", self.max_iter)
        )
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        X, schema = read_training(self, X)
        check_same_length(X, values)
        X, entries = _dense(X), full_schema(self, schema)
        periods = read_periods(self.period, entries, names_of(self))
        settings = Settings(
            classes=classes, categorical=categories_in(entries), periods=periods
        )
        weights = check_sample_weight(sample_weight, len(values))
        training = Training(X, values, weights, settings, read_groups(groups, weights))
        self._state = {
            "X": X,
            "schema": schema,
            "values": values,
            "weights": weights,
            "groups": training.groups,
            "settings": dict(vars(settings)),
            "calibration": None,
        }
        self._learn(training, n_heads, n_steps, seed)

    def _learn(
        self, training: Training, n_heads: int, n_steps: int | None, seed: int
    ) -> HeadsModel:
        # A column that is constant but for its gaps still tells rows apart.
        gaps = np.isnan(training.keys.points)
        ignored = (training.spread == 0) & (gaps.any(axis=0) == gaps.all(axis=0))
        with serial_blas():
            fit = learn_heads(
                training.without(ignored)[0], n_heads, n_steps, seed, self._workers
            )
        self._state.update(ignored=ignored, fit=fit)
        self._model, self.n_iter_ = self._model_on(training), fit["n_steps"]
        return self._model

    def _refitter(self) -> Callable[[Training], HeadsModel]:
        def refit(rows: Training) -> HeadsModel:
            twin = clone(self).set_params(verbose=0)
            twin._state = {}
            return twin._learn(rows, len(self._model.heads), self.n_iter_, seed=0)

        return refit

    def _model_on(self, training: Training) -> HeadsModel:
        return HeadsModel(training, self._state["ignored"], self._state["fit"])

    def _rebuild(self) -> HeadsModel:
        model = self._model_on(self._stored_rows())
        model.calibration = self._state["calibration"]
        return model

    def _queries(self, X: Any) -> Array:
        check_is_fitted(self)
        return _dense(read_queries(self, X, self._state["schema"]))

    def _trend(self, X: Any) -> Array:
        points = self._queries(X)
        return self._model.trend(self._model.queries(points))

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the rise in leave-one-out error on shuffling it."""
        check_is_fitted(self)
        return self._model.importances(self._workers).copy()


def _dense(X: Any) -> Array:
    if not sparse.issparse(X):
        return X
    check_fits_in_memory(
        "A dense copy of sparse X", X.shape, 3, "Reduce it first, as TruncatedSVD does."
    )
    return X.toarray()
