"""What the two estimators with learned heads share."""

from __future__ import annotations

from typing import Any

from sklearn.utils import Tags, check_random_state

from .._explanation.importances import importances
from .._heads.learning import learn_heads
from .._heads.model import HeadsModel
from .._heads.special_days import on_special_days
from .._local.reliability import warn_if_summed, warn_if_wild
from .._tables.reading import full_schema
from .._training.rows import Training
from .._training.settings import Settings
from .._utils.arrays import Array
from .._utils.threads import serial_blas
from .._utils.validation import check_count, is_named
from .explained import Explained
from .limits import Limits
from .rows import RowsState


class HeadsEstimator(Explained):
    n_heads: int
    max_iter: int | str
    random_state: Any
    _model: HeadsModel
    _model_type = HeadsModel
    _limits = Limits(rows=20_000_000, columns=20_000, classes=1000)
    _reads_order = True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _fit(
        self, X: Any, values: Array, weights: Array, groups: Any, loss: str
    ) -> None:
        n_heads, n_steps = check_count("n_heads", self.n_heads), None
        if not is_named(self.max_iter, "auto"):
            n_steps = check_count("max_iter, unless 'auto',", self.max_iter)
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        settings = Settings(classes=loss == "log")
        training, coding = self._read_rows(X, values, weights, groups, settings)
        if training.settings.directions and values.shape[1] > 2:
            raise ValueError(
                f"monotonic_cst needs two classes, and y has {values.shape[1]}. Merge "
                "them into two, or use None."
            )
        choices = loss, n_heads, n_steps, seed, self._workers
        schema = full_schema(self, coding)
        warn_if_summed(training, schema[0]["label"])
        with serial_blas():
            model = learn_heads(training, schema, *choices)
        if loss == "squared_error":
            points = model.training.validation_keys.keys.points
            warn_if_wild(model.training, on_special_days(model.basis, points))
        self._model, self.n_iter_ = model, model.fit.n_steps
        self._state = RowsState(model.given, coding, not settings.classes, model.fit)

    @serial_blas()
    def _refit(self, training: Training) -> HeadsModel:
        fit = self._model.fit
        choices = fit.loss, len(fit.heads), fit.n_steps, 0, self._workers.quiet()
        return learn_heads(training, self._schema, *choices)

    def _trend(self, X: Any) -> Array:
        points = self._queries(X)
        return self._model.trend(self._model.queries(points), self._workers)

    def __dir__(self) -> list[str]:
        """A notebook reads every listed attribute, and importances take seconds."""
        known = hasattr(self, "_model") and importances.__name__ in self._model.cache
        return [n for n in object.__dir__(self) if known or n != "feature_importances_"]

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the rise in held-out error on shuffling it."""
        return importances(self._local_model(), self._workers)[0].copy()
