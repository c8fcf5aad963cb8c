"""From checked rows and settings to a model."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._engines.dispatch import Dispatcher
from .._engines.polynomial_columns import QUADRATIC_LIMIT
from .._metrics.base import Metric
from .._metrics.features import Category, Cycle, Kinds
from .._metrics.resolve import make_metric
from .._metrics.similarity import SimilarityMetric, is_similarity
from .._selection.copies import copies_exclusion
from .._selection.search import Hyperparameters, Search
from .._selection.spread import robust_spread, rule_of_thumb
from .._selection.validation_set import ValidationSet
from .._smoothers.mean import Smoother
from .._smoothers.polynomial import LocalPolynomial
from .._utils.arrays import Array, Bandwidth, evenly_spaced
from .._utils.threads import Workers, serial_blas
from .._utils.validation import RULES, check_bandwidth
from .._weights.exclusion import Exclusion, LeaveSelfOut
from .._weights.kernel_records import KERNELS, resolve_kernel
from .._weights.keys import Keys, Queries, merge_rows, with_canonical_codes
from .._weights.window import Window


@dataclass(frozen=True)
class Settings:
    """The arguments that shape a model. These names are part of the pickle format."""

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
    categorical: list[int] = field(default_factory=list)
    periods: dict[int, float] = field(default_factory=dict)

    @property
    def kinds(self) -> Kinds:
        cycles = {j: partial(Cycle, period=p) for j, p in self.periods.items()}
        return {**dict.fromkeys(self.categorical, Category), **cycles}

    def of_features(self, used: Array) -> Settings:
        """Return the settings for X with only the features at these positions."""
        place = {j: i for i, j in enumerate(used.tolist())}
        categorical = [place[j] for j in self.categorical if j in place]
        periods = {place[j]: p for j, p in self.periods.items() if j in place}
        return replace(self, categorical=categorical, periods=periods)


def _window(settings: Settings, X: Any, weights: Array) -> Window:
    metric: Metric
    if is_similarity(settings.kernel):
        _check_similarity(settings)
        metric, kernel = (
            SimilarityMetric(getattr(settings.kernel, "function", None)),
            KERNELS["exponential"],
        )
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


class Training:
    """Training rows, merged into keys under the metric that the settings ask for."""

    def __init__(
        self,
        X: Any,
        values: Array,
        weights: Array,
        settings: Settings,
        heaviest: float | None = None,
        like: Array | None = None,
    ) -> None:
        """Take the rows.

        Shards must weigh alike. So they give the ``heaviest`` weight in any of them,
        and describe their features by the same rows ``like``.
        """
        self.settings, self.n_features = settings, X.shape[1]
        described = (X, weights) if like is None else (like, np.ones(len(like)))
        self.window = _window(settings, *described)
        self.metric = self.window.metric
        # A power of two keeps sums and squares in range and changes no ratio.
        scale = np.ldexp(1.0, 1 - np.frexp(heaviest or weights.max())[1])
        self._rows, self._scale = (X, values, weights), scale
        self.points = self.metric.key_points(X, weights > 0)
        self.weights = weights * scale
        self.keys, self.key_of_row = self._merge(values)
        """The key that each row was merged into, or -1 for a row without weight."""

    def _merge(self, values: Array) -> tuple[Keys, Array]:
        rows, categorical = (values, self.weights), self.settings.categorical
        if not categorical:
            return merge_rows(self.points, *rows)
        keys, key_of_row = merge_rows(
            with_canonical_codes(self.points, *rows, categorical), *rows
        )
        keys.points[key_of_row[self.weights > 0]] = self.points[self.weights > 0]
        return keys, key_of_row

    @cached_property
    def share_of_key(self) -> Array:
        """Each row's share of its key's weight."""
        return self.weights / self.keys.weights[self.key_of_row]

    @cached_property
    def squared_shares(self) -> Array:
        """The sum of those shares' squares, for each key."""
        return np.bincount(self.key_of_row + 1, self.share_of_key**2)[1:]

    def row_exclusion(self) -> Exclusion:
        """Return what each of the caller's rows leaves out in ``loo_predict``."""
        return LeaveSelfOut(self.key_of_row, 1.0 - self.share_of_key)

    @cached_property
    def validation(self) -> ValidationSet:
        whole = (self._rows[2] % 1 == 0).all()
        unit = self._scale if whole else 0.0
        classes = self.settings.classes
        spread = self.spread * (self.metric.has_slopes or not self.metric.is_distance)
        exclusion = copies_exclusion(self.keys, spread, unit, classes)
        return ValidationSet.of(self.keys, self.metric, exclusion, classes)

    @cached_property
    def spread(self) -> Array:
        return robust_spread(self.keys.points, self.settings.kinds)

    def without(self, ignored: Array) -> tuple[Training, Array]:
        """Drop features, so that they cannot even tell copies apart; say which stay."""
        if ignored.all() or not ignored.any():
            return self, np.arange(self.n_features)
        X, values, weights = self._rows
        used = np.flatnonzero(~ignored)
        return Training(
            X.take(used, axis=1), values, weights, self.settings.of_features(used)
        ), used

    def choose(
        self, bandwidth: Any, alpha: float | None, workers: Workers
    ) -> Hyperparameters:
        """Settle the ``bandwidth`` argument, and the ridge if it is None."""
        bandwidth = check_bandwidth(bandwidth, self.n_features, self.metric.per_feature)
        self._check_degree()
        self._try_out(1.0 if isinstance(bandwidth, str) else bandwidth)
        if not isinstance(bandwidth, str):
            return Hyperparameters(bandwidth, alpha or 0.0)
        if bandwidth in RULES:
            widths = rule_of_thumb(
                bandwidth, self.points[self.weights > 0], self.settings.kinds
            )
            return Hyperparameters(
                widths * self.window.kernel.width_factor(self.n_features), alpha or 0.0
            )
        with serial_blas():
            if bandwidth != "loo" or not self.metric.per_feature:
                return self.search(alpha, workers).shared()
            training, used = self.without(self.spread == 0)
            found = training.search(alpha, workers).per_feature()
        widths, importances = (
            np.full(self.n_features, np.inf),
            np.zeros(self.n_features),
        )
        widths[used], importances[used] = found.bandwidth, found.importances
        return Hyperparameters(widths, found.alpha, importances)

    def search(self, alpha: float | None, workers: Workers) -> Search:
        on_empty, degree = self.settings.on_empty, self.settings.degree
        return Search(
            self.validation.without_strays(degree),
            self.window,
            self.spread,
            on_empty,
            workers,
            degree,
            alpha,
        )

    def _check_degree(self) -> None:
        degree = self.settings.degree
        if degree and not self.metric.has_slopes:
            raise ValueError(
                f"degree={degree} fits slopes along features, and metric='precomputed' "
                "gives none. Use degree=0."
            )
        if degree == 2 and self.n_features > QUADRATIC_LIMIT:
            raise ValueError(
                f"degree=2 serves at most {QUADRATIC_LIMIT} features, and X has "
                f"{self.n_features}. Use degree=1, or fewer features."
            )

    def _try_out(self, bandwidth: Bandwidth) -> None:
        """Let an unfit algorithm, kernel or metric fail now, before a long search."""
        window = replace(self.window, bandwidth=bandwidth)
        Dispatcher(self.keys, window, self.settings.algorithm)
        few = self.keys.take(evenly_spaced(len(self.keys), 32))
        queries = Queries(self.metric.as_queries(few.points))
        window.weigh(queries, few, slice(0, len(few)))

    def smoother(self, choice: Hyperparameters) -> Smoother:
        settings = self.settings
        window = replace(self.window, bandwidth=choice.bandwidth)
        parts = self.keys, window, settings.on_empty, settings.algorithm
        if settings.degree:
            return LocalPolynomial(*parts, settings.degree, choice.alpha)
        return Smoother(*parts)
