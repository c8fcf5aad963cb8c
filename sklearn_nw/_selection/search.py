"""The bandwidth search, whose steps are in ``search_widths``."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._smoothers.classes import Sink
from .._utils.arrays import SUBSET, Array, Bandwidth
from .._utils.progress import stage
from .._utils.threads import Workload
from .._weights.kernel_records import GAUSSIAN
from .._weights.window import Window
from .line_search import GRID_STEP, line_search, refined
from .ratios import learn_ratios
from .width_error import LooCriterion, SpanCriterion


class Hyperparameters(NamedTuple):
    """The parameters of a window that ``fit`` was given or has learned."""

    bandwidth: Bandwidth
    alpha: float = 0.0
    importances: Array | None = None
    span: int | float | None = None
    correlation: tuple[float, Array] | None = None
    """The noise's correlation between neighbours, and its variance in each target."""
    robustness: Array | None = None
    """The robustness weight of each of the caller's rows."""
    sink: Sink | None = None
    factor: Bandwidth = 1.0
    """The ratio of these widths to those that the leave-one-out search found."""

    def widened(self, factor: Bandwidth) -> Hyperparameters:
        return self._replace(
            bandwidth=self.bandwidth * factor, factor=self.factor * factor
        )

    @property
    def ignored(self) -> Array:
        """The mask of the features with an infinite width."""
        return np.isinf(np.atleast_1d(self.bandwidth))

    def of_features(self, used: Array) -> Hyperparameters:
        """Return the choice for X with only the features at these positions."""
        if not isinstance(self.bandwidth, np.ndarray):
            return self
        return self._replace(bandwidth=self.bandwidth[used])


def search_widths(
    error: LooCriterion,
    spread: Array,
    given: dict[int, float] | None = None,
    shared: bool = False,
    n_keys: int = SUBSET,
) -> Hyperparameters:
    """Return the widths with the least error, and the ridge unless it is given.

    Each feature gets its own width, unless it is ``given`` or they are ``shared``.
    """
    n_rows = len(error.validation.keys)
    n_features = max(int(np.count_nonzero(spread)), 1)
    # 1. Start from the features' spreads, on a subset of ``n_keys`` keys.
    error = _at_first_guess(error, spread, given or {}, shared)
    pilot = replace(error, validation=error.validation.subset(n_keys))
    with Workload(n_rows, n_rows).compiling():
        choice = _search_subset(pilot, shared, n_features)
        if n_rows <= n_keys:
            return choice
        # 4. Narrow the window again, now that every row is a key.
        return _rescale_to_all_keys(error, pilot, choice, n_features)


@stage(0.5)
def _search_subset(
    pilot: LooCriterion, shared: bool, n_features: int
) -> Hyperparameters:
    window, widths = pilot.window, pilot.window.bandwidth
    # 2. Learn the ratios between the widths, by descent under a Euclidean Gaussian.
    if not shared and np.count_nonzero(np.isfinite(widths) & pilot.free) > 1:
        learned = learn_ratios(pilot)
        widths = np.where(pilot.free, learned.window.bandwidth, widths)
        plain = Window(window.metric.euclidean() or window.metric, GAUSSIAN, 1.0)
        if learned.degree == pilot.degree and replace(window, bandwidth=1.0) == plain:
            return Hyperparameters(widths, learned.alpha or 0.0)
    # 3. Any other kernel, metric or degree needs its own common factor on the widths.
    return _learn_factor(pilot.at(widths), n_features)


def _at_first_guess(
    error: LooCriterion, spread: Array, given: dict[int, float], shared: bool
) -> LooCriterion:
    """Return the error at the features' spreads, or at the ``given`` widths."""
    if not error.window.metric.per_feature:
        return error.at(1.0)
    if shared:
        return error.at(float(spread.max()) or 1.0)
    widths, free = np.where(spread > 0, spread, np.inf), np.ones(len(spread), bool)
    widths[list(given)], free[list(given)] = list(given.values()), False
    return replace(error.at(widths), free=free)


def _learn_factor(pilot: LooCriterion, n_features: int) -> Hyperparameters:
    """Return the widths times their best common factor, from a line search."""
    if pilot.degree or not pilot.factor_matters:
        mean = replace(pilot.of_mean(), window=pilot.window.gaussian())
        pilot = pilot.at(_learn_factor(mean, n_features).bandwidth)
    kernel, n_keys = pilot.window.kernel, len(pilot.validation.keys)
    if (bounds := pilot.factor_range()) is None:
        return Hyperparameters(*pilot.choice_at(0.0))
    (low, high), step, on_grid = bounds, GRID_STEP, pilot
    if pilot.degree:
        # A polynomial wants a wider window than the Gaussian mean that it starts from.
        low = np.log(kernel.width_factor(n_features)) + 0.01
        high = low + 2.3  # ten times as wide
        if pilot.window.parametric is not None:
            # That mean was of noisier values, so it may be too wide as well.
            low, on_grid = (
                low - 2 * GRID_STEP,
                replace(pilot, validation=pilot.validation.coarse),
            )
    elif kernel.decay:
        step = 0.25 if n_keys <= 300 else GRID_STEP  # few rows give narrower dips
        on_grid = replace(pilot, validation=pilot.validation.coarse)
    else:
        # A compact kernel's error is jagged, since keys enter the window one by one.
        n_trials = min(75, 15_000 / n_keys)
        step = min((high - low) / n_trials, 0.5)
        log, reach = line_search(pilot, low, high, step), step * max(n_trials / 20, 1)
        low, high, step = log - reach, log + reach, step / 4
    log = line_search(on_grid, low, high, step)
    log = line_search(pilot, log, log, step, precision=0.2 if pilot.degree else 0.01)
    return Hyperparameters(*pilot.choice_at(log))


def factor_for_more_rows(
    error: Callable[[float], float], low: float, log_growth: float, n_features: int
) -> float:
    """Return the log factor on a width, for ``exp(log_growth)`` times more rows.

    The best width shrinks as n^(-1/(d+4)), which gives the start. But more rows can
    show finer detail. So the width is divided by 3 until the error is 5% up, and an
    error that is 2% lower wins. Smaller changes are within the held-out sample's noise.
    """
    low, high = low - log_growth / n_features, -log_growth / (n_features + 4)
    return line_search(error, low, high, 1.1, gain=0.02, most_rise=1.05)


def _rescale_to_all_keys(
    error: LooCriterion, pilot: LooCriterion, choice: Hyperparameters, n_features: int
) -> Hyperparameters:
    """Return the choice of the ``pilot``, rescaled for all the keys of ``error``."""
    if choice.ignored.all():
        return choice
    every_row = error.at(choice.bandwidth).approximate()
    error = replace(every_row, validation=every_row.validation.fine)
    if (bounds := pilot.at(choice.bandwidth).factor_range()) is None:
        return Hyperparameters(*error.choice_at(0.0))
    growth = np.log(len(error.validation.keys) / len(pilot.validation.keys))
    log = factor_for_more_rows(error, bounds[0], growth, n_features)
    # Near its minimum the error is flat, so hold out every row if that is cheap.
    if every_row.validation.is_cheap(error.window_at(log)):
        error = every_row
    return Hyperparameters(*error.choice_at(refined(error, log)))


def search_span(error: LooCriterion) -> tuple[float, float]:
    """Return the best span at these widths, and the ridge unless it is given."""
    rows = error.validation.coarse
    error = SpanCriterion(rows, error.window, error.on_empty, error.degree, error.alpha)
    if np.isnan(error(0.0)):  # no row can be predicted from another
        return 1.0, error.alpha or 0.0
    # The key on the edge has no weight, and the others must outnumber the terms.
    n_terms = error.terms.size if error.degree else 0
    low = min(np.log((n_terms + 3) / rows.keys.n_rows), 0.0)
    log = line_search(error, low + GRID_STEP, 2 * GRID_STEP)
    log = max(refined(error, log), low)
    return float(np.exp(log)), error.choice_at(log)[1]
