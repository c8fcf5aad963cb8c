"""The bandwidth search, from first guess to final width."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._engines.dispatch import Dispatcher
from .._engines.polynomial_columns import Terms
from .._utils.arrays import Array, Bandwidth
from .._utils.threads import Workers
from .._weights.kernel_records import CONSTANT, GAUSSIAN, KERNELS
from .._weights.window import Window
from .line_search import (
    GRID_STEP,
    grid_search,
    refine_minimum,
    rescale_to_full_data,
    zoom_grid_search,
)
from .local_linear import learn_linear
from .loss import LogLoss
from .per_feature import learn_per_feature, widened_for_rare_values
from .starts import Descent, Starts
from .validation_set import ValidationSet
from .width_error import SpanError, WidthError, factor_range

SUBSET = 4000
"""The most keys on which every pair is weighed: one pass takes some 50 ms."""


_CHEAP_ROW = 20_000
"""Nanoseconds a row, up to which every row is held out. It keeps the cost linear."""


def every_row_is_cheap(validation: ValidationSet, window: Window) -> bool:
    cost = Dispatcher(validation.keys, window, "auto").cost(validation.queries, 2)
    return cost < _CHEAP_ROW * len(validation.keys)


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


@dataclass(frozen=True)
class Search:
    """Learns a window's bandwidth, and the ridge if it is None, by leave-one-out."""

    validation: ValidationSet
    window: Window
    spread: Array
    on_empty: str
    workers: Workers
    degree: int = 0
    alpha: float | None = 0.0
    pilot_size: int = SUBSET

    def shared(self) -> Hyperparameters:
        """Learn one number."""
        guess = float(self.spread.max()) if self.window.metric.per_feature else 1.0
        choice = self._against_all_rows(self._own_width(guess or 1.0))
        return choice._replace(bandwidth=float(choice.bandwidth))

    def per_feature(self) -> Hyperparameters:
        """Learn the ratios with a Euclidean Gaussian, then the window's own width."""
        choice = Hyperparameters(np.where(self.spread > 0, self.spread, np.inf))
        settled = False
        if np.count_nonzero(self.spread) > 1:
            choice, settled = self._ratios(np.asarray(choice.bandwidth))
        if not settled:
            choice = self._own_width(choice.bandwidth)
        if isinstance(self.validation.loss, LogLoss) and self._factor_matters:
            choice = self._widened_for_luck(choice, self.validation.loss.nat)
        choice = self._against_all_rows(choice)
        return self._with_importances(choice)

    def beside_given(self, given: dict[int, float]) -> Hyperparameters:
        """Learn the widths of the features that have none, in the same two stages."""
        widths, free = np.where(self.spread > 0, self.spread, np.inf), self.spread > 0
        fixed, metric = list(given), self.window.metric
        widths[fixed], free[fixed] = list(given.values()), False
        if free.sum() > 1:
            pilot = replace(
                self.validation.subset(self.pilot_size),
                metric=metric.euclidean() or metric,
            )
            factors = np.where(
                free, 1.0, self.window.kernel.width_factor(self._n_features)
            )
            gaussian = Window(pilot.metric, GAUSSIAN, widths / factors)
            error = WidthError(
                pilot.holding_out(500), gaussian, self.on_empty, self.workers
            )
            error.free = free
            start = np.asarray(
                error.window_at(grid_search(error, -6.0, 0.7, GRID_STEP)).bandwidth
            )
            start = np.where(
                free, widened_for_rare_values(self.validation, start), start
            )
            widths[free] = learn_per_feature(pilot, start, self.workers, free)[free]
        error = self._width_error(self._few_held_out(), widths)
        error.free = free
        log = grid_search(error, -3.0 if free.sum() > 1 else -7.0, 3.0, GRID_STEP)
        return self._with_importances(
            self._choice(error, refine_minimum(error, log, GRID_STEP, 0.05))
        )

    def _few_held_out(self) -> ValidationSet:
        """Keep every key, and hold out as many as make a pass take a moment."""
        return self.validation.holding_out(
            int(np.clip(4e6 // len(self.validation.keys), 300, 1000))
        )

    def ridge(self, bandwidth: Bandwidth) -> float:
        """Learn the ridge alone."""
        return self._width_error(
            self.validation.holding_out(self.pilot_size // 2), bandwidth
        ).best_alpha(0.0)

    def span(self, bandwidth: Bandwidth) -> Hyperparameters:
        """Learn the span, and the ridge with it."""
        error = self._width_error(self._few_held_out(), bandwidth, SpanError)
        if np.isnan(error(0.0)):  # no row can be predicted from another
            return Hyperparameters(bandwidth, self.alpha or 0.0, span=1.0)
        # The key on the edge has no weight, and the others must outnumber the terms.
        n_terms = self._terms(bandwidth, self.degree).size if self.degree else 0
        low = min(np.log((n_terms + 3) / self.validation.keys.n_rows), 0.0)
        log = grid_search(error, low + GRID_STEP, 2 * GRID_STEP, GRID_STEP)
        log = max(refine_minimum(error, log, GRID_STEP / 2, GRID_STEP), low)
        return self._choice(error, log)._replace(span=error.window_at(log).span)

    def _widened_for_luck(self, choice: Hyperparameters, nat: float) -> Hyperparameters:
        """Widen until the log loss is no lower than luck alone could have made it.

        Enough widths can part any classes. The windows then shrink until a new row that
        falls between them gets a share of 0 for its own. By Akaike's rule, each ratio
        that was tuned takes one nat off the rows' total loss.
        """
        pilot = self.validation.subset(self.pilot_size)
        error = self._width_error(pilot, choice.bandwidth)
        luck, log = nat * (self._n_features - 1) / pilot.n_draws, 0.0
        while log < 1 and error(log + 0.1) < luck:
            log += 0.1
        return self._choice(error, log)

    def _with_importances(self, choice: Hyperparameters) -> Hyperparameters:
        relevance = self.spread / choice.bandwidth
        if not relevance.any():
            relevance = np.ones_like(relevance)
        return choice._replace(importances=relevance / relevance.sum())

    def _ratios(self, widths: Array) -> tuple[Hyperparameters, bool]:
        """Also return whether the model is the very one that they were learned on."""
        metric = self.window.metric
        pilot = replace(
            self.validation.subset(self.pilot_size), metric=metric.euclidean() or metric
        )
        descent = Starts(pilot, self.on_empty, self.workers).best_descent(
            self.validation, self.spread
        )
        if descent is None:
            return Hyperparameters(widths), False
        choice, degree = Hyperparameters(descent.widths), 0
        if self.degree and self.alpha is None:
            terms = self._terms(widths, 1)
            # The descent sums terms² columns, which is too slow beyond 40 terms.
            if (
                terms.size < min(40, pilot.n_draws)
                and not terms.local_coordinates.wraps
            ):
                choice, degree = self._linear_ratios(descent), 1
        model = (metric, self.window.kernel, self.degree)
        same = model == (pilot.metric, GAUSSIAN, degree) and not self.window.ranked
        return choice, same

    def _linear_ratios(self, descent: Descent) -> Hyperparameters:
        pilot = descent.validation
        gaussian = Window(pilot.metric, GAUSSIAN, descent.widths)
        error = WidthError(
            pilot.holding_out(400), gaussian, self.on_empty, self.workers, 1, None
        )
        log = grid_search(error, 0.3, 1.5, GRID_STEP)
        start, alpha = descent.widths * np.exp(log), error.best_alpha(log)
        spread = np.where(self.spread > 0, descent.start, 0.0)
        return Hyperparameters(
            *learn_linear(pilot.holding_out(1000), start, alpha, spread, self.workers)
        )

    def _terms(self, bandwidth: Bandwidth, degree: int) -> Terms:
        points = self.validation.subset(self.pilot_size).keys.points
        return Terms(points, self.window.metric, bandwidth, degree)

    def _width_error(
        self,
        validation: ValidationSet,
        bandwidth: Bandwidth,
        kind: type[WidthError] = WidthError,
    ) -> WidthError:
        if self.degree:  # each query's moments are held while the ridge is chosen
            most = 2**21 // (1 + self._terms(bandwidth, self.degree).size) ** 2
            validation = validation.holding_out(
                min(len(validation.queries), max(most, 16))
            )
        window = replace(self.window, bandwidth=bandwidth)
        return kind(
            validation, window, self.on_empty, self.workers, self.degree, self.alpha
        )

    @property
    def _n_features(self) -> int:
        return max(int(np.count_nonzero(self.spread)), 1)

    @property
    def _factor_matters(self) -> bool:
        return self.window.kernel is not CONSTANT and self.window.span is None

    def _own_width(self, bandwidth: Bandwidth) -> Hyperparameters:
        """Find the common factor for the model's own kernel and degree, on a subset."""
        if self.degree or not self._factor_matters:
            plain = replace(self, window=self.window.gaussian(), degree=0, alpha=0.0)
            bandwidth = plain._own_width(bandwidth).bandwidth
        error = self._width_error(self.validation.subset(self.pilot_size), bandwidth)
        return self._choice(
            error, self._best_factor(error) if self._factor_matters else 0.0
        )

    def _choice(self, error: WidthError, log: float) -> Hyperparameters:
        alpha = error.best_alpha(log) if self.alpha is None else self.alpha
        return Hyperparameters(error.window_at(log).bandwidth, alpha)

    def _against_all_rows(self, choice: Hyperparameters) -> Hyperparameters:
        """Narrow a width from the subset, with every row as a key."""
        validation, n_keys = self.validation, len(self.validation.keys)
        if n_keys <= self.pilot_size or np.isinf(choice.bandwidth).all():
            return choice
        error = self._width_error(
            validation.holding_out(self.pilot_size // 2), choice.bandwidth
        )
        log = self.full_data_factor(error, n_keys)
        if log is None:
            return self._choice(error, 0.0)
        # Near its minimum the error is flat, so use every row if that is cheap.
        if every_row_is_cheap(validation, error.window.widened(np.exp(log))):
            error = self._width_error(validation, choice.bandwidth)
        return self._choice(
            error, refine_minimum(error, log, GRID_STEP / 2, precision=GRID_STEP)
        )

    def full_data_factor(self, error: WidthError, n_rows: int) -> float | None:
        """Return a log factor from the subset's width to all rows', if any matters."""
        bounds = factor_range(self.validation.subset(self.pilot_size), error.window)
        if bounds is None or not self._factor_matters:
            return None
        growth = np.log(n_rows / self.pilot_size)
        return rescale_to_full_data(error, bounds[0], growth, self._n_features)

    def _best_factor(self, error: WidthError) -> float:
        window, n_keys = error.window, len(error.validation.keys)
        bounds = factor_range(error.validation, window)
        if bounds is None:
            return 0.0
        if self.degree:
            # A polynomial wants a wider window than the Gaussian mean that it is given.
            low = np.log(window.kernel.width_factor(self._n_features)) + 0.01
            return refine_minimum(
                error, grid_search(error, low, low + 2.3, GRID_STEP), GRID_STEP, 0.1
            )
        if window.kernel.decay:
            step = 0.25 if n_keys <= 300 else GRID_STEP
            rough = error
            if n_keys > 1000:
                rough = self._width_error(
                    error.validation.holding_out(1000), window.bandwidth
                )
            return refine_minimum(error, grid_search(rough, *bounds, step), step, 0.01)
        # The boxcar's error is a staircase, whose dips can be very narrow.
        most = 600 if window.kernel is KERNELS["boxcar"] else 150
        return zoom_grid_search(error, *bounds, budget=min(most, 30_000 // n_keys))
