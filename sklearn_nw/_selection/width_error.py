"""The leave-one-out error of a window as its width, and a polynomial's ridge, vary."""

from __future__ import annotations

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from .._smoothers.mean import Smoother
from .._smoothers.polynomial import LocalPolynomial
from .._utils.arrays import evenly_spaced
from .._utils.threads import Workers
from .._weights.window import Window
from .line_search import step_downhill
from .validation_set import ValidationSet

LOG_ALPHA_RANGE = (np.log(1e-8), np.log(1e4))
"""From a ridge that is as good as none to one that leaves the mean."""


def factor_range(
    validation: ValidationSet, window: Window
) -> tuple[float, float] | None:
    """Return log factors at which windows hold the nearest key and all the keys.

    None means that no factor can matter.
    """
    queries = validation.queries.take(evenly_spaced(len(validation.queries), 48))
    u = window.distances(queries, validation.keys, slice(0, len(validation.keys)))
    if not window.metric.is_distance:
        u = np.sqrt(u - u.min(axis=1, keepdims=True, initial=1e300))
    u[(u <= 0) | np.isinf(u)] = np.nan
    u = u[~np.isnan(u).all(axis=1)]
    if not len(u):
        return None
    # From below most nearest keys, to where even the far ones weigh almost alike.
    near = np.quantile(np.nanmin(u, axis=1), 0.2)
    far = np.median(np.nanquantile(u, 0.95, axis=1, method="lower"))
    # The odd constants keep the grid off the distances themselves, where a compact
    # kernel would tip on a rounding error.
    if window.kernel.compact:
        return float(np.log(0.713 * near)), float(np.log(4.31 * far))
    width = min(window.kernel.width_factor(1), 1.0)
    return float(np.log(0.107 * near * width)), float(np.log(4.31 * far))


def scored_fallback(on_empty: str) -> str:
    """An empty window is scored by its fallback, or tiny bandwidths would win."""
    return "nearest" if on_empty == "nearest" else "mean"


class WidthError:
    """Maps the logarithm of a factor on the bandwidth to the error there.

    With ``alpha=None`` each factor gets its best ridge.
    """

    free: Any = True
    """Which features the factor applies to."""

    def __init__(
        self,
        validation: ValidationSet,
        window: Window,
        on_empty: str,
        workers: Workers,
        degree: int = 0,
        alpha: float | None = 0.0,
    ) -> None:
        self.validation, self.window, self.workers = validation, window, workers
        self.on_empty = scored_fallback(on_empty)
        self.degree, self.alpha = degree, alpha
        self._alphas: dict[float, float] = {}
        self._errors: dict[float, float] = {}
        self._log_alpha = 0.0

    def __call__(self, log: float) -> float:
        if log not in self._errors:
            window = self.window_at(log)
            self._errors[log], self._alphas[log] = self._score(window)
            self.workers.say(
                f"width x {np.exp(log):.4g}: "
                f"leave-one-out error {self._errors[log]:.5f}"
            )
        return self._errors[log]

    def window_at(self, log: float) -> Window:
        return self.window.widened(np.exp(log * self.free))

    def best_alpha(self, log: float) -> float:
        if not self.degree:
            return 0.0
        self(log)
        return self._alphas[log]

    def _score(self, window: Window) -> tuple[float, float]:
        validation, workers = self.validation, self.workers.quiet()
        smoother = Smoother(validation.keys, window, self.on_empty)
        if not self.degree:
            return validation.error(smoother.predict(validation.queries, workers)), 0.0
        alpha = 1e-4 if self.alpha is None else self.alpha
        local = LocalPolynomial(
            validation.keys, window, self.on_empty, "auto", self.degree, alpha
        )
        if self.alpha is not None:
            return validation.error(local.predict(validation.queries, workers)), alpha
        moments, _ = local.solve(validation.queries, workers, tolerance=1e-5)
        empty = moments.empty
        if empty.any():
            moments.y[empty] = (
                smoother.predict(validation.queries.take(empty), workers)
                - local.y_offset
            )

        @cache
        def error(log_alpha: float) -> float:
            inverse, _ = moments.inverse(np.exp(np.clip(log_alpha, *LOG_ALPHA_RANGE)))
            return validation.error(moments.estimate(inverse) + local.y_offset)

        # Neighbouring widths want similar ridges, so each starts from the last.
        best = step_downhill(error, self._log_alpha, 1.0, gain=1e-4)
        self._log_alpha = float(np.clip(best, -8.0, 4.0))
        return error(best), float(np.exp(np.clip(best, *LOG_ALPHA_RANGE)))


class SpanError(WidthError):
    """Maps the logarithm of the span, as a share of the rows, to the error there."""

    def window_at(self, log: float) -> Window:
        return replace(self.window, span=float(np.exp(log)))
