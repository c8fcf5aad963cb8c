"""Reaching through a pipeline or a search, to the estimator and its features."""

from __future__ import annotations

from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._estimators.base import Estimator
from .._utils.arrays import Array
from .._utils.validation import check_count


def unwrap(estimator: Any) -> tuple[list[Any], Any]:
    """Return the transformers before this package's estimator, and that estimator."""
    if isinstance(estimator, FrozenEstimator):
        return unwrap(estimator.estimator)
    if hasattr(estimator, "best_estimator_"):
        return unwrap(estimator.best_estimator_)
    if isinstance(estimator, Pipeline):
        inner, final = unwrap(estimator[-1])
        steps = [
            step
            for _, step in estimator.steps[:-1]
            if step not in (None, "passthrough")
        ]
        return steps + inner, final
    if not isinstance(estimator, Estimator):
        raise ValueError(
            "estimator must be a regressor or classifier of sklearn_nw, or a fitted "
            f"pipeline or search that ends in one; got {type(estimator).__name__}."
        )
    check_is_fitted(estimator)
    return [], estimator


def transformed(steps: list[Any], X: Any) -> Any:
    for step in steps:
        X = step.transform(X)
    return X


def names_after(steps: list[Any], model: Any) -> list[str] | None:
    """Return the names of the model's features, unless nothing names them."""
    names = getattr(model, "feature_names_in_", None)
    if names is None:
        try:
            for step in steps:
                names = step.get_feature_names_out(names)
        except AttributeError:  # a step does not name its output
            return None
    return None if names is None else list(names)


def feature_names(steps: list[Any], model: Any) -> list[str]:
    return names_after(steps, model) or [f"x{j}" for j in range(model.n_features_in_)]


def chosen_target(model: Any, target: int) -> tuple[str, Array]:
    """Return what is predicted for a class or a column of y, and the training y."""
    y, classes = (
        model._fitted_model().training.targets,
        getattr(model, "classes_", None),
    )
    n_targets = y.shape[1] if classes is None else len(classes)
    if check_count("target", target, 0) >= n_targets:
        raise ValueError(
            f"target={target} is beyond the model's classes or columns of y. Give a "
            f"position below {n_targets}."
        )
    if classes is not None:
        return f"probability of {classes[target]}", classes[y]
    return "prediction" + f" of y{target}" * (n_targets > 1), y[:, target]
