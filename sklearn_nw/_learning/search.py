"""The bandwidth search, from first guess to final width."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .._ground.arrays import Array, Bandwidth, ratio
from .._ground.geometry import Minkowski
from .._ground.profiles import CONSTANT, GAUSSIAN, KERNELS
from .._ground.threads import Workers
from .._ground.window import Window
from .._statistics.smoother import Smoother
from .factor import LogError, comb, factor_range, polish, scan
from .problem import Problem
from .ratios import learn_ratios

SUBSET = 4000
"""The most keys on which every pair is weighed."""


@dataclass(frozen=True)
class Search:
    """Learns the bandwidth of a window by leave-one-out error."""

    problem: Problem
    on_empty: str
    workers: Workers

    def shared(self, window: Window, spread: Array) -> float:
        """Learn one number."""
        guess = float(spread.max()) if window.geometry.per_feature else 1.0
        return float(self._final_width(replace(window, bandwidth=guess or 1.0)))

    def per_feature(self, window: Window, spread: Array) -> Array:
        """Learn the ratios with a Euclidean Gaussian, then the window's own width."""
        widths = np.where(spread > 0, spread, np.inf)
        if np.count_nonzero(spread) > 1:
            pilot = replace(self.problem.subset(SUBSET), geometry=Minkowski())
            gaussian = Window(pilot.geometry, GAUSSIAN, widths)
            bounds = factor_range(pilot, gaussian)
            if bounds is not None:
                log = scan(self.errors(pilot.probed(500), gaussian), *bounds, 0.6)
                # Where the weights are flat the gradient is too, so start short of it.
                start = widths * np.exp(min(log, 0.7))
                widths = learn_ratios(pilot, start, self.workers)
                same = (window.geometry, window.kernel) == (pilot.geometry, GAUSSIAN)
                if same and not window.ranked and len(self.problem.keys) <= SUBSET:
                    return widths
        return np.asarray(self._final_width(replace(window, bandwidth=widths)))

    def errors(self, problem: Problem, window: Window) -> LogError:
        # An empty window is scored by its fallback, or tiny bandwidths would win.
        on_empty = "nearest" if self.on_empty == "nearest" else "mean"

        def error(log: float) -> float:
            smoother = Smoother(problem.keys, window.widened(np.exp(log)), on_empty)
            value = problem.error(
                smoother.predict(problem.queries, self.workers.quiet())
            )
            self.workers.say(
                f"width x {np.exp(log):.4g}: leave-one-out error {value:.5f}"
            )
            return value

        return error

    def _final_width(self, window: Window) -> Bandwidth:
        if window.kernel is CONSTANT or window.span is not None:
            # A common factor has no effect here, so keep the Gaussian's.
            window = Window(window.geometry, GAUSSIAN, window.bandwidth)
        pilot = self.problem.subset(SUBSET)
        bounds = factor_range(pilot, window)
        if bounds is None:
            return window.bandwidth
        error = self.errors(pilot, window)
        n_keys = len(pilot.keys)
        if window.kernel.decay:
            step = 0.25 if n_keys <= 300 else 0.6
            log = polish(error, scan(error, *bounds, step), step, 0.01)
        else:
            # The boxcar's error is a staircase, whose dips can be very narrow.
            most = 600 if window.kernel is KERNELS["boxcar"] else 150
            log = comb(error, *bounds, budget=min(most, 30_000 // n_keys))
        return window.widened(float(np.exp(log))).bandwidth


def importances(spread: Array, bandwidth: Array) -> Array:
    """Return spread over bandwidth, summing to 1; even if no feature counts."""
    relevance = spread / bandwidth
    if not relevance.any():
        relevance = np.ones_like(relevance)
    return ratio(relevance, relevance.sum())
