"""The bandwidth search. ``search_widths`` gives its steps, and the rest each do one."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._smoothers.classes import Sink
from .._utils.arrays import Array, Bandwidth
from .._weights.kernel_records import GAUSSIAN
from .._weights.window import Window
from .line_search import (
    GRID_STEP,
    grid_search,
    refine_minimum,
    rescale_to_full_data,
    zoom_grid_search,
)
from .ratios import learn_ratios
from .validation_set import SUBSET
from .width_error import SpanError, WidthError


class Hyperparameters(NamedTuple):
    """What a fit settles."""

    bandwidth: Bandwidth
    alpha: float = 0.0
    importances: Array | None = None
    span: int | float | None = None
    correlation: tuple[float, Array] | None = None
    """The noise's correlation between neighbours, and its variance in each target."""
    robustness: Array | None = None
    """The robustness weight of each of the caller's rows."""
    sink: Sink | None = None

    @property
    def ignored(self) -> Array:
        return np.isinf(np.atleast_1d(self.bandwidth))

    def of_features(self, used: Array) -> Hyperparameters:
        """Return the choice for X with only the features at these positions."""
        if not isinstance(self.bandwidth, np.ndarray):
            return self
        return self._replace(bandwidth=self.bandwidth[used])


def search_widths(
    error: WidthError,
    spread: Array,
    given: dict[int, float] | None = None,
    shared: bool = False,
    n_keys: int = SUBSET,
) -> Hyperparameters:
    """Return the widths, and the ridge if it is open, with the least error.

    Each feature gets its own width, unless it is ``given`` or they are ``shared``.
    """
    window, n_features = error.window, max(int(np.count_nonzero(spread)), 1)

    # 1. Guess that the widths are the features' spreads, and keep a subset of the keys.
    error = _at_first_guess(error, spread, given or {}, shared)
    workers = error.workers.for_pairs(len(error.validation.keys) ** 2)
    error = replace(error, workers=workers)
    pilot = replace(error, validation=error.validation.subset(n_keys))
    choice, settled = Hyperparameters(pilot.window.bandwidth), False

    # 2. Learn the ratios between the widths, by descent under a Euclidean Gaussian.
    if not shared and np.count_nonzero(np.isfinite(choice.bandwidth) & error.free) > 1:
        learned = learn_ratios(pilot)
        widths = np.where(error.free, learned.window.bandwidth, choice.bandwidth)
        choice = Hyperparameters(widths, learned.alpha or 0.0)
        plain = Window(window.metric.euclidean() or window.metric, GAUSSIAN, 1.0)
        same_degree = learned.degree == error.degree
        settled = same_degree and replace(window, bandwidth=1.0) == plain

    # 3. Find their common factor for the model's own kernel and degree.
    if not settled:
        choice = _learn_factor(pilot.at(choice.bandwidth), n_features)

    # 4. Narrow the window again, now that every row is a key.
    if len(error.validation.keys) > n_keys:
        choice = _rescale_to_all_keys(error, pilot, choice, n_features)
    return choice


def _at_first_guess(
    error: WidthError, spread: Array, given: dict[int, float], shared: bool
) -> WidthError:
    if not error.window.metric.per_feature:
        return error.at(1.0)
    if shared:
        return error.at(float(spread.max()) or 1.0)
    widths, free = np.where(spread > 0, spread, np.inf), np.ones(len(spread), bool)
    widths[list(given)], free[list(given)] = list(given.values()), False
    return replace(error.at(widths), free=free)


def _learn_factor(pilot: WidthError, n_features: int) -> Hyperparameters:
    if pilot.degree or not pilot.factor_matters:
        mean = replace(pilot.of_mean(), window=pilot.window.gaussian())
        pilot = pilot.at(_learn_factor(mean, n_features).bandwidth)
    kernel, n_keys = pilot.window.kernel, len(pilot.validation.keys)
    if (bounds := pilot.factor_range()) is None:
        log = 0.0
    elif pilot.degree:
        # A polynomial wants a wider window than the Gaussian mean that it starts from.
        low = np.log(kernel.width_factor(n_features)) + 0.01
        if pilot.window.parametric is None:
            log = grid_search(pilot, low, low + 2.3, GRID_STEP)
        else:  # that mean was of noisier values, so it may be too wide as well
            rough = replace(pilot, validation=pilot.validation.rough)
            log = grid_search(rough, low - 1.2, low + 2.3, GRID_STEP)
        log = refine_minimum(pilot, log, GRID_STEP)
    elif kernel.decay:
        step = 0.25 if n_keys <= 300 else GRID_STEP  # few rows give narrower dips
        rough = replace(pilot, validation=pilot.validation.rough)
        log = refine_minimum(pilot, grid_search(rough, *bounds, step), step, 0.01)
    else:
        # A compact kernel's error is jagged, since keys enter the window one by one.
        log = zoom_grid_search(pilot, *bounds, budget=min(150, 30_000 // n_keys))
    return Hyperparameters(*pilot.choice_at(log))


def _rescale_to_all_keys(
    error: WidthError, pilot: WidthError, choice: Hyperparameters, n_features: int
) -> Hyperparameters:
    if choice.ignored.all():
        return choice
    every_row = error.at(choice.bandwidth).roughly()
    error = replace(every_row, validation=every_row.validation.fine)
    if (bounds := pilot.at(choice.bandwidth).factor_range()) is None:
        return Hyperparameters(*error.choice_at(0.0))
    growth = np.log(len(error.validation.keys) / len(pilot.validation.keys))
    log = rescale_to_full_data(error, bounds[0], growth, n_features)
    # Near its minimum the error is flat, so hold out every row if that is cheap.
    if every_row.validation.is_cheap(error.window_at(log)):
        error = every_row
    log = refine_minimum(error, log, GRID_STEP / 2)
    return Hyperparameters(*error.choice_at(log))


def search_span(error: WidthError) -> tuple[float, float]:
    """Return the share of the rows, and the ridge if it is open, at these widths."""
    rows = error.validation.rough
    error = SpanError(
        rows, error.window, error.on_empty, error.workers, error.degree, error.alpha
    )
    if np.isnan(error(0.0)):  # no row can be predicted from another
        return 1.0, error.alpha or 0.0
    # The key on the edge has no weight, and the others must outnumber the terms.
    n_terms = error.terms.size if error.degree else 0
    low = min(np.log((n_terms + 3) / rows.keys.n_rows), 0.0)
    log = grid_search(error, low + GRID_STEP, 2 * GRID_STEP, GRID_STEP)
    log = max(refine_minimum(error, log, GRID_STEP / 2), low)
    return float(np.exp(log)), error.choice_at(log)[1]
