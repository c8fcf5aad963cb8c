"""What the two estimators with learned heads share."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from .._heads.format_2 import from_format_2
from .._heads.learning import learn_heads
from .._heads.model import HeadsModel
from .._model.scoring import Scores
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
        self, X: Any, values: Array, sample_weight: Any, groups: Any, loss: str
    ) -> None:
        n_heads = check_count("n_heads", self.n_heads)
        n_steps = (
            None
            if is_named(self.max_iter, "auto")
            else check_count("max_iter, unless 'auto',", self.max_iter)
        )
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        X, schema = read_training(self, X, with_order=True)
        check_same_length(X, values)
        X, entries = _dense(X), full_schema(self, schema)
        periods = read_periods(self.period, entries, names_of(self))
        settings = Settings(
            classes=loss == "log", categorical=categories_in(entries), periods=periods
        )
        weights = check_sample_weight(sample_weight, len(values))
        training = Training(X, values, weights, settings, read_groups(groups, weights))
        # A column that is constant but for its gaps still tells rows apart, and so does
        # an ordered label for each row.
        gaps = np.isnan(training.keys.points)
        ignored = (training.spread == 0) & (gaps.any(axis=0) == gaps.all(axis=0))
        ignored &= ["ranks" not in entry for entry in entries]
        choices = loss, n_heads, n_steps, seed, self._workers
        with serial_blas():
            self._model = learn_heads(training, ignored, entries, *choices)
        self.n_iter_ = self._model.fit["n_steps"]
        self._state = {
            "X": X,
            "schema": schema,
            "values": values,
            "weights": weights,
            "groups": training.groups,
            "settings": dict(vars(settings)),
            "ignored": ignored,
            "fit": self._model.fit,
            "calibration": None,
        }

    def _cv_scores(self) -> Scores:
        """The folds of ``fit`` gave them, unless it had none, as in format 2."""
        return Scores(*self._state["fit"].get("scores") or (np.nan, None))

    def _migrate_from_format_2(self) -> None:
        super()._migrate_from_format_2()
        if hasattr(self, "_state"):
            self._state = from_format_2(self._state)

    def _rebuild(self) -> HeadsModel:
        state = self._state
        model = HeadsModel(self._stored_rows(), state["ignored"], state["fit"])
        model.calibration = state["calibration"]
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
