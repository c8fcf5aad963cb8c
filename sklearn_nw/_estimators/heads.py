"""What the two estimators with learned heads share."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.utils import Tags, check_random_state

from .._heads.format_2 import from_format_2
from .._heads.learning import learn_heads
from .._heads.model import HeadsModel
from .._model.diagnostics import importances
from .._model.scoring import Scores
from .._model.settings import Settings
from .._utils.arrays import Array
from .._utils.threads import serial_blas
from .._utils.validation import check_count, is_named
from .explained import Explained


class HeadsEstimator(Explained):
    n_heads: int
    max_iter: int | str
    categorical_features: Any
    random_state: Any
    _model: HeadsModel
    _reads_order = True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _fit(
        self, X: Any, values: Array, sample_weight: Any, groups: Any, loss: str
    ) -> None:
        n_heads, n_steps = check_count("n_heads", self.n_heads), None
        if not is_named(self.max_iter, "auto"):
            n_steps = check_count("max_iter, unless 'auto',", self.max_iter)
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        settings = Settings(classes=loss == "log")
        training = self._read_rows(X, values, sample_weight, groups, settings)
        # A column that is constant but for its gaps still tells rows apart, and so does
        # an ordered label for each row.
        gaps = np.isnan(training.keys.points)
        ignored = (training.spread == 0) & (gaps.any(axis=0) == gaps.all(axis=0))
        ignored &= ["ranks" not in entry for entry in self._schema]
        choices = loss, n_heads, n_steps, seed, self._workers
        with serial_blas():
            self._model = learn_heads(training, ignored, self._schema, *choices)
        self.n_iter_ = self._model.fit["n_steps"]
        self._state.update(ignored=ignored, fit=self._model.fit)

    def _cv_scores(self) -> Scores:
        """The folds of ``fit`` gave them, unless it had none, as in format 2."""
        return Scores(*self._state["fit"].get("scores") or (np.nan, None))

    def _migrate_from_format_2(self) -> None:
        super()._migrate_from_format_2()
        if hasattr(self, "_state"):
            self._state = from_format_2(self._state)

    def _rebuild(self) -> HeadsModel:
        state, rows = self._state, self._stored_rows()
        return HeadsModel(rows, state["ignored"], state["fit"], state["calibration"])

    def _trend(self, X: Any) -> Array:
        points = self._queries(X)
        return self._model.trend(self._model.queries(points))

    def __dir__(self) -> list[str]:
        """A notebook reads every listed attribute, and importances take seconds."""
        known = getattr(getattr(self, "_model", None), "importances", None) is not None
        return [n for n in object.__dir__(self) if known or n != "feature_importances_"]

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the rise in leave-one-out error on shuffling it."""
        return importances(self._local_model, self._workers)[0]
