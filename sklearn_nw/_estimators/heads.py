"""Fitting either estimator with learned heads."""

from __future__ import annotations

from typing import Any

from sklearn.utils import check_random_state

from .._explanation.importances import importances
from .._heads.learning import learn_heads
from .._heads.special_days import on_special_days
from .._local.reliability import warn_if_outliers, warn_if_summed
from .._tables.reading import full_schema
from .._training.settings import Settings
from .._utils.arrays import Array
from .._utils.validation import check_count, is_named
from .limits import SizeLimits
from .rows import read_rows
from .states import ModelState

HEADS_LIMITS = SizeLimits(rows=20_000_000, columns=20_000, classes=1000)


def fit_heads(
    estimator: Any, X: Any, values: Array, weights: Array, groups: Any, loss: str
) -> None:
    """Check the estimator's arguments, learn, and set its fitted attributes."""
    n_heads, n_steps = check_count("n_heads", estimator.n_heads), None
    if not is_named(estimator.max_iter, "auto"):
        n_steps = check_count("max_iter, unless 'auto',", estimator.max_iter)
    seed = check_random_state(estimator.random_state).randint(2**31 - 1)
    settings = Settings(classes=loss == "log")
    training, coding = read_rows(
        estimator, X, values, weights, groups, settings, with_order=True
    )
    if training.settings.directions and values.shape[1] > 2:
        raise ValueError(
            f"monotonic_cst needs two classes, and y has {values.shape[1]}. Merge "
            "them into two, or use None."
        )
    schema = full_schema(estimator, coding)
    warn_if_summed(training, schema[0]["label"])
    model = learn_heads(training, schema, loss, n_heads, n_steps, seed)
    if loss == "squared_error":
        points = model.training.validation_keys.keys.points
        warn_if_outliers(model.training, on_special_days(model.basis, points))
    estimator._state = ModelState(model, coding, not settings.classes)
    estimator.n_iter_ = model.fit.n_steps


def feature_importances(estimator: Any) -> Array:
    """Each feature's share of the rise in held-out error on shuffling it."""
    return importances(estimator._fitted_model())[0].copy()


def cheap_attributes(estimator: Any) -> list[str]:
    """List the attributes, without ``feature_importances_`` until it is computed.

    This is the estimators' ``__dir__``. A notebook reads every attribute that is
    listed, and the importances take seconds.
    """
    fitted, names = hasattr(estimator, "_state"), object.__dir__(estimator)
    known = fitted and importances.__name__ in estimator._state.model.cache
    return [name for name in names if known or name != "feature_importances_"]
