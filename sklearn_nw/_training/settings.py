"""The arguments that shape a model, and the window that they ask for."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from .._metrics.base import Metric, OnFeatureSubset
from .._metrics.features import Category, Cycle, Kinds
from .._metrics.resolve import make_metric, minkowski_power
from .._metrics.similarity import SimilarityMetric, is_similarity
from .._smoothers.moments import SAFEGUARDS, Safeguards
from .._utils.arrays import Array
from .._weights.kernel_records import KERNELS, resolve_kernel
from .._weights.window import Window


@dataclass(frozen=True)
class Settings:
    """The arguments that shape a model."""

    kernel: Any = "gaussian"
    metric: Any = "euclidean"
    metric_params: dict[str, Any] = field(default_factory=dict)
    on_empty: str = "nearest"
    algorithm: str = "auto"
    classes: bool = False
    degree: int = 0
    n_neighbors: int | None = None
    span: int | float | None = None
    causal: bool = False
    robust_steps: int = 0
    categorical: list[int] = field(default_factory=list)
    periods: dict[int, float] = field(default_factory=dict)
    parametric: list[int] = field(default_factory=list)
    directions: dict[int, int] = field(default_factory=dict)
    """The features that may only raise the estimate (1), or only lower it (-1)."""
    safeguards: Safeguards = SAFEGUARDS

    @property
    def kinds(self) -> Kinds:
        """The class of each feature that is a category or a cycle, by position."""
        cycles = {j: partial(Cycle, period=p) for j, p in self.periods.items()}
        return {**dict.fromkeys(self.categorical, Category), **cycles}

    def of_features(self, used: Array) -> Settings:
        """Return the settings for X with only the features at these positions."""
        place = {j: i for i, j in enumerate(used.tolist())}
        return replace(
            self,
            categorical=[place[j] for j in self.categorical if j in place],
            periods={place[j]: p for j, p in self.periods.items() if j in place},
            parametric=[place[j] for j in self.parametric if j in place],
            directions={place[j]: d for j, d in self.directions.items() if j in place},
        )

    def measured(self, n_features: int) -> Array:
        """Return the positions of the features that the distance sees."""
        return np.delete(np.arange(n_features), self.parametric)


def make_window(settings: Settings, X: Any, weights: Array) -> Window:
    """Return the window that the settings ask for, at a bandwidth of 1."""
    metric: Metric
    power = minkowski_power(settings.metric, settings.metric_params)
    if settings.parametric and power is None:  # no width for each feature to set to inf
        seen = settings.measured(X.shape[1])
        window = make_window(settings.of_features(seen), X[:, seen], weights)
        return replace(window, metric=OnFeatureSubset(window.metric, seen))
    if is_similarity(settings.kernel):
        _check_similarity(settings)
        metric = SimilarityMetric(getattr(settings.kernel, "function", None))
        kernel = KERNELS["exponential"]
    else:
        kernel = resolve_kernel(settings.kernel)
        metric = make_metric(
            settings.metric, settings.metric_params, X, weights, settings.kinds
        )
    return Window(
        metric, kernel, 1.0, settings.n_neighbors, settings.span, settings.causal
    )


def _check_similarity(settings: Settings) -> None:
    in_use = {
        "metric": settings.metric != "euclidean",
        "metric_params": settings.metric_params,
        "span": settings.span,
        "degree": settings.degree,
        "period": settings.periods,
        "categorical_features": settings.categorical,
    }
    for name, used in in_use.items():
        if used:
            raise ValueError(
                f"{name} needs a distance, and kernel={settings.kernel!r} is a "
                "similarity. Leave it out, or use a distance kernel."
            )
