"""What the displays share: reaching through a pipeline, and getting axes."""

from __future__ import annotations

from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._estimators.explained import Explained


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
    if not isinstance(estimator, Explained):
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


def plain(text: Any) -> str:
    """Keep matplotlib from reading what lies between dollar signs as a formula."""
    return str(text).replace("$", r"\$")


def new_axes(n_columns: int = 1, n_rows: int = 1) -> Any:
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError(
            "sklearn_nw.plot needs matplotlib: pip install matplotlib."
        ) from error
    size = (6.4, 4.0) if n_columns == 1 else (6.0 + 1.5 * n_columns, 2.2 + 1.4 * n_rows)
    return plt.subplots(n_rows, n_columns, figsize=size, layout="constrained")[1]


def feature_names(steps: list[Any], model: Any) -> list[str]:
    names = getattr(model, "feature_names_in_", None)
    if names is None:
        try:
            for step in steps:
                names = step.get_feature_names_out(names)
        except AttributeError:  # a step does not name its output
            names = None
    return (
        [f"x{j}" for j in range(model.n_features_in_)] if names is None else list(names)
    )


def concise_dates(axis: Any) -> None:
    from matplotlib.dates import ConciseDateFormatter

    axis.set_major_formatter(ConciseDateFormatter(axis.get_major_locator()))
