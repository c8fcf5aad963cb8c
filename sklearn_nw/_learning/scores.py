"""The leave-one-out error of a window as its width, and a polynomial's ridge, vary."""

from __future__ import annotations

from functools import cache

import numpy as np

from .._ground.threads import Workers
from .._ground.window import Window
from .._statistics.polynomial import LocalPolynomial
from .._statistics.smoother import Smoother
from .factor import walk
from .problem import Problem

LOG_ALPHA_RANGE = (np.log(1e-8), np.log(1e4))


def scored_fallback(on_empty: str) -> str:
    """An empty window is scored by its fallback, or tiny bandwidths would win."""
    return "nearest" if on_empty == "nearest" else "mean"


class Scorer:
    """Maps the logarithm of a factor on the bandwidth to the error there.

    With ``alpha=None`` each factor gets its best ridge.
    """

    def __init__(
        self,
        problem: Problem,
        window: Window,
        on_empty: str,
        workers: Workers,
        degree: int = 0,
        alpha: float | None = 0.0,
    ) -> None:
        self.problem, self.window, self.workers = problem, window, workers
        self.on_empty = scored_fallback(on_empty)
        self.degree, self.alpha = degree, alpha
        self._alphas: dict[float, float] = {}
        self._errors: dict[float, float] = {}
        self._log_alpha = 0.0

    def __call__(self, log: float) -> float:
        if log not in self._errors:
            window = self.window.widened(np.exp(log))
            self._errors[log], self._alphas[log] = self._score(window)
            self.workers.say(
                f"width x {np.exp(log):.4g}: "
                f"leave-one-out error {self._errors[log]:.5f}"
            )
        return self._errors[log]

    def best_alpha(self, log: float) -> float:
        if not self.degree:
            return 0.0
        self(log)
        return self._alphas[log]

    def _score(self, window: Window) -> tuple[float, float]:
        problem, workers = self.problem, self.workers.quiet()
        smoother = Smoother(problem.keys, window, self.on_empty)
        if not self.degree:
            return problem.error(smoother.predict(problem.queries, workers)), 0.0
        alpha = 1e-4 if self.alpha is None else self.alpha
        local = LocalPolynomial(
            problem.keys, window, self.on_empty, "auto", self.degree, alpha
        )
        if self.alpha is not None:
            return problem.error(local.predict(problem.queries, workers)), alpha
        moments, _ = local.solve(problem.queries, workers, tolerance=1e-5)
        empty = moments.empty
        if empty.any():
            moments.y[empty] = (
                smoother.predict(problem.queries.take(empty), workers) - local.level
            )

        @cache
        def error(log_alpha: float) -> float:
            inverse, _ = moments.inverse(np.exp(np.clip(log_alpha, *LOG_ALPHA_RANGE)))
            return problem.error(moments.estimate(inverse) + local.level)

        # Neighbouring widths want similar ridges, so each starts from the last.
        best = walk(error, self._log_alpha, 1.0, gain=1e-4)
        self._log_alpha = float(np.clip(best, -8.0, 4.0))
        return error(best), float(np.exp(np.clip(best, *LOG_ALPHA_RANGE)))
