"""The bandwidth search, from first guess to final width."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._engines.dispatch import Dispatcher
from .._ground.arrays import Array, Bandwidth
from .._ground.geometry import Minkowski
from .._ground.profiles import CONSTANT, GAUSSIAN, KERNELS
from .._ground.terms import Terms
from .._ground.threads import Workers
from .._ground.window import Window
from .factor import comb, factor_range, narrow, polish, scan
from .linear import learn_linear
from .problem import Problem
from .ratios import learn_ratios
from .scores import Scorer

SUBSET = 4000
"""The most keys on which every pair is weighed."""

_STEP = 0.6
"""The spacing of a scan, in the logarithm of the width."""

_CHEAP_ROW = 20_000
"""Nanoseconds a row, up to which every row is probed. It keeps the cost linear."""


def every_row_is_cheap(problem: Problem, window: Window) -> bool:
    cost = Dispatcher(problem.keys, window, "auto").cost(problem.queries, 2)
    return cost < _CHEAP_ROW * len(problem.keys)


class Choice(NamedTuple):
    """What a fit settles."""

    bandwidth: Bandwidth
    alpha: float = 0.0
    importances: Array | None = None


@dataclass(frozen=True)
class Search:
    """Learns a window's bandwidth, and the ridge if it is None, by leave-one-out."""

    problem: Problem
    window: Window
    spread: Array
    on_empty: str
    workers: Workers
    degree: int = 0
    alpha: float | None = 0.0

    def shared(self) -> Choice:
        """Learn one number."""
        guess = float(self.spread.max()) if self.window.geometry.per_feature else 1.0
        choice = self._against_all_rows(self._own_width(guess or 1.0))
        return choice._replace(bandwidth=float(choice.bandwidth))

    def per_feature(self) -> Choice:
        """Learn the ratios with a Euclidean Gaussian, then the window's own width."""
        choice, settled = Choice(np.where(self.spread > 0, self.spread, np.inf)), False
        if np.count_nonzero(self.spread) > 1:
            choice, settled = self._ratios(np.asarray(choice.bandwidth))
        if not settled:
            choice = self._own_width(choice.bandwidth)
        choice = self._against_all_rows(choice)
        relevance = self.spread / choice.bandwidth
        if not relevance.any():
            relevance = np.ones_like(relevance)
        return choice._replace(importances=relevance / relevance.sum())

    def _ratios(self, widths: Array) -> tuple[Choice, bool]:
        """Also return whether the model is the very one that they were learned on."""
        geometry = self.window.geometry
        assert isinstance(geometry, Minkowski)
        pilot = replace(self.problem.subset(SUBSET), geometry=geometry.euclidean())
        gaussian = Window(pilot.geometry, GAUSSIAN, widths)
        bounds = factor_range(pilot, gaussian)
        if bounds is None:
            return Choice(widths), False
        error = Scorer(pilot.probed(500), gaussian, self.on_empty, self.workers)
        # Where the weights are flat the gradient is too, so start short of there.
        start = widths * np.exp(min(scan(error, *bounds, _STEP), 0.7))
        choice, degree = Choice(learn_ratios(pilot, start, self.workers)), 0
        if self.degree and self.alpha is None:
            terms = self._terms(widths, 1)
            if terms.size < min(40, len(pilot.keys)) and not terms.chart.wraps:
                choice = self._linear_ratios(pilot, np.asarray(choice.bandwidth))
                degree = 1
        model = (geometry, self.window.kernel, self.degree)
        same = model == (pilot.geometry, GAUSSIAN, degree) and not self.window.ranked
        return choice, same

    def _linear_ratios(self, pilot: Problem, widths: Array) -> Choice:
        gaussian = Window(pilot.geometry, GAUSSIAN, widths)
        error = Scorer(
            pilot.probed(400), gaussian, self.on_empty, self.workers, 1, None
        )
        log = scan(error, 0.3, 1.5, _STEP)
        start, alpha = widths * np.exp(log), error.best_alpha(log)
        return Choice(
            *learn_linear(pilot.probed(1000), start, alpha, self.spread, self.workers)
        )

    def _terms(self, bandwidth: Bandwidth, degree: int) -> Terms:
        points = self.problem.subset(SUBSET).keys.points
        return Terms(points, self.window.geometry, bandwidth, degree)

    def _scorer(self, problem: Problem, bandwidth: Bandwidth) -> Scorer:
        if self.degree:  # each probe's moments are held while the ridge is chosen
            most = 2**21 // (1 + self._terms(bandwidth, self.degree).size) ** 2
            problem = problem.probed(min(len(problem.queries), max(most, 16)))
        window = replace(self.window, bandwidth=bandwidth)
        return Scorer(
            problem, window, self.on_empty, self.workers, self.degree, self.alpha
        )

    @property
    def _n_features(self) -> int:
        return max(int(np.count_nonzero(self.spread)), 1)

    @property
    def _factor_matters(self) -> bool:
        return self.window.kernel is not CONSTANT and self.window.span is None

    def _own_width(self, bandwidth: Bandwidth) -> Choice:
        """Find the common factor for the model's own kernel and degree, on a subset."""
        if self.degree or not self._factor_matters:
            plain = replace(self, window=self.window.gaussian(), degree=0, alpha=0.0)
            bandwidth = plain._own_width(bandwidth).bandwidth
        error = self._scorer(self.problem.subset(SUBSET), bandwidth)
        return self._choice(
            error, self._best_factor(error) if self._factor_matters else 0.0
        )

    def _choice(self, error: Scorer, log: float) -> Choice:
        alpha = error.best_alpha(log) if self.alpha is None else self.alpha
        return Choice(error.window.bandwidth * np.exp(log), alpha)

    def _against_all_rows(self, choice: Choice) -> Choice:
        """Narrow a width from the subset, with every row as a key."""
        problem, n_keys = self.problem, len(self.problem.keys)
        if n_keys <= SUBSET or np.isinf(choice.bandwidth).all():
            return choice
        error = self._scorer(problem.probed(SUBSET // 2), choice.bandwidth)
        bounds = factor_range(problem.subset(SUBSET), error.window)
        if bounds is None or not self._factor_matters:
            return self._choice(error, 0.0)
        log = narrow(error, bounds[0], np.log(n_keys / SUBSET), self._n_features)
        # Near its minimum the error is flat, so probe every row if that is cheap.
        if every_row_is_cheap(problem, error.window.widened(np.exp(log))):
            error = self._scorer(problem, choice.bandwidth)
        return self._choice(error, polish(error, log, _STEP / 2, precision=_STEP))

    def _best_factor(self, error: Scorer) -> float:
        window, n_keys = error.window, len(error.problem.keys)
        bounds = factor_range(error.problem, window)
        if bounds is None:
            return 0.0
        if self.degree:
            # A polynomial wants a wider window than the Gaussian mean that it is given.
            low = np.log(window.kernel.width_factor(self._n_features)) + 0.01
            return polish(error, scan(error, low, low + 2.3, _STEP), _STEP, 0.1)
        if window.kernel.decay:
            step = 0.25 if n_keys <= 300 else _STEP
            rough = error
            if n_keys > 1000:
                rough = self._scorer(error.problem.probed(1000), window.bandwidth)
            return polish(error, scan(rough, *bounds, step), step, 0.01)
        # The boxcar's error is a staircase, whose dips can be very narrow.
        most = 600 if window.kernel is KERNELS["boxcar"] else 150
        return comb(error, *bounds, budget=min(most, 30_000 // n_keys))
