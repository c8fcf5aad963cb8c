"""From checked rows and settings to a model."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._engines.dispatch import Dispatcher
from .._ground.arrays import Array, Bandwidth, thinned
from .._ground.checks import RULES, check_bandwidth
from .._ground.features import with_canonical_codes
from .._ground.geometry import Geometry
from .._ground.keys import Keys, Queries, merge_rows
from .._ground.metrics import make_geometry
from .._ground.profiles import KERNELS, resolve_kernel
from .._ground.similarity import Likeness, is_similarity
from .._ground.stored import StoredRows
from .._ground.terms import QUADRATIC_LIMIT
from .._ground.threads import Workers, serial_blas
from .._ground.window import Window
from .._statistics.polynomial import LocalPolynomial
from .._statistics.rows import Rows
from .._statistics.smoother import Smoother
from .problem import Problem, kept_shares
from .search import Choice, Search
from .spread import robust_spread, rule_of_thumb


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


def _window(settings: Settings, X: Any, weights: Array) -> Window:
    geometry: Geometry
    if is_similarity(settings.kernel):
        _check_similarity(settings)
        geometry, kernel = (
            Likeness(getattr(settings.kernel, "function", None)),
            KERNELS["exponential"],
        )
    else:
        kernel = resolve_kernel(settings.kernel)
        geometry = make_geometry(
            settings.metric,
            settings.metric_params,
            X,
            weights,
            settings.categorical,
            settings.periods,
        )
    return Window(
        geometry, kernel, 1.0, settings.n_neighbors, settings.span, settings.causal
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
    """Training rows, merged into keys under the geometry that the settings ask for."""

    def __init__(
        self,
        X: Any,
        values: Array,
        weights: Array,
        settings: Settings,
        heaviest: float | None = None,
    ) -> None:
        """Take the rows; for a shard, ``heaviest`` is the largest weight in any."""
        self.settings, self.n_features = settings, X.shape[1]
        self._kinds = settings.categorical, settings.periods
        self.window = _window(settings, X, weights)
        self.geometry = self.window.geometry
        if isinstance(self.geometry, StoredRows):
            X = self.geometry.key_points(weights > 0)
        # A power of two keeps sums and squares in range and changes no ratio.
        scale = np.ldexp(1.0, 1 - np.frexp(heaviest or weights.max())[1])
        self._given_weights, self._scale = weights, scale
        self.points, self.weights = X, weights * scale
        self.keys, self.key_of_row = self._merge(values)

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
    def problem(self) -> Problem:
        whole = (self._given_weights == np.floor(self._given_weights)).all()
        unit = self._scale if whole else 0.0
        classes = self.settings.classes
        return Problem.of(
            self.keys, self.geometry, kept_shares(self.keys, unit, classes), classes
        )

    @cached_property
    def spread(self) -> Array:
        return robust_spread(self.keys.points, *self._kinds)

    def choose(self, bandwidth: Any, alpha: float | None, workers: Workers) -> Choice:
        """Settle the ``bandwidth`` argument, and the ridge if it is None."""
        settings, window = self.settings, self.window
        bandwidth = check_bandwidth(
            bandwidth, self.n_features, self.geometry.per_feature
        )
        self._check_degree()
        self._try_out(1.0 if isinstance(bandwidth, str) else bandwidth)
        if not isinstance(bandwidth, str):
            return Choice(bandwidth, alpha or 0.0)
        if bandwidth in RULES:
            widths = rule_of_thumb(
                bandwidth, self.points[self.weights > 0], *self._kinds
            )
            return Choice(
                widths * window.kernel.width_factor(self.n_features), alpha or 0.0
            )
        search = Search(
            self.problem,
            window,
            self.spread,
            settings.on_empty,
            workers,
            settings.degree,
            alpha,
        )
        with serial_blas:
            if bandwidth == "loo" and self.geometry.per_feature:
                return search.per_feature()
            return search.shared()

    def _check_degree(self) -> None:
        degree = self.settings.degree
        if degree and not self.geometry.has_slopes:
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
        few = self.keys.take(thinned(len(self.keys), 32))
        queries = Queries(self.geometry.as_queries(few.points))
        window.weigh(queries, few, slice(0, len(few)))

    def rows(self, choice: Choice) -> Rows:
        settings = self.settings
        window = replace(self.window, bandwidth=choice.bandwidth)
        parts = self.keys, window, settings.on_empty, settings.algorithm
        smoother = Smoother(*parts)
        if settings.degree:
            smoother = LocalPolynomial(*parts, settings.degree, choice.alpha)
        return Rows(smoother, self.points, self.weights, self.key_of_row)
