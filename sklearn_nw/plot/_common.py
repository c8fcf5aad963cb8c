"""What the displays share: reaching through a pipeline, and getting axes."""

from __future__ import annotations

from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._estimators.base import KernelEstimator


def unwrap(estimator: Any) -> tuple[list[Any], KernelEstimator]:
    """Return the transformers before the kernel estimator, and that estimator."""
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
    if not isinstance(estimator, KernelEstimator):
        raise ValueError(
            "estimator must be a Nadaraya-Watson regressor or classifier, or a fitted "
            f"pipeline or search that ends in one; got {type(estimator).__name__}."
        )
    check_is_fitted(estimator)
    return [], estimator


def transformed(steps: list[Any], X: Any) -> Any:
    for step in steps:
        X = step.transform(X)
    return X


def plain(text: Any) -> str:
    """Keep matplotlib from reading what lies between dollar signs as a formula."""
    return str(text).replace("$", r"\$")


def new_axes(n_columns: int = 1) -> Any:
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError(
            "sklearn_nw.plot needs matplotlib: pip install matplotlib."
        ) from error
    size = (6.4, 4.0) if n_columns == 1 else (9.0, 3.6)
    return plt.subplots(1, n_columns, figsize=size, layout="constrained")[1]
