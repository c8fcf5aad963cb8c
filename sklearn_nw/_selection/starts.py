"""Where the descent on per-feature widths starts, since it finds a local minimum.

Widths in proportion to the spreads serve most tables. Other starts are tried where the
spreads mislead: for distant clusters, a shared unit, or a rare flag that does matter.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._utils.arrays import Array
from .._utils.threads import Workers
from .._weights.kernel_records import GAUSSIAN
from .._weights.window import Window
from .line_search import GRID_STEP, grid_search
from .per_feature import learn_per_feature, widened_for_rare_values
from .spread import closed_gaps
from .validation_set import ValidationSet
from .width_error import WidthError, factor_range

_CLEARLY = 0.97
"""Another start must lower the error to this share, or its gain may be luck."""

_NOTHING_FOUND = 0.95
"""An error above this share of a constant's."""

_STEP_COST, _FEWEST_HELD_OUT = 4e8, 1400
"""A step of the descent holds out as many rows as fit into this many multiplications,
of which a weight takes 40. With fewer rows than that floor, the large tables lose
R²."""


class Descent(NamedTuple):
    error: float
    widths: Array
    start: Array
    validation: ValidationSet


@dataclass(frozen=True)
class Starts:
    pilot: ValidationSet
    on_empty: str
    workers: Workers

    def best_descent(self, all_rows: ValidationSet, spread: Array) -> Descent | None:
        """Return the best widths found, or None if no width can matter."""
        pilot, narrow = self.pilot, self._scaled(self.pilot, spread)
        if narrow is None:
            return None
        wide = widened_for_rare_values(all_rows, narrow)
        best = self._descend(pilot, wide)
        if closed := closed_gaps(pilot.keys.points, spread, pilot.metric.non_euclidean):
            drawn_in = pilot.with_points(closed[0])
            if (start := self._scaled(drawn_in, closed[1])) is not None:
                best = _better(
                    best,
                    self._descend(drawn_in, widened_for_rare_values(all_rows, start)),
                )
        if pilot.classes and best.error > _NOTHING_FOUND:
            # Until the useless features are out, the log loss can prefer a window so
            # wide that the descent sees no slope. So start below Scott's rule too.
            factor = 0.7 * pilot.n_draws ** (-1 / (np.count_nonzero(spread) + 4))
            start = np.where(spread > 0, factor * spread, np.inf)
            best = _better(best, self._descend(pilot, start))
        # These seldom win, so they must do so before any descent.
        starts: list[Array | None] = [narrow]
        if (wide > 2 * narrow).any():
            starts.append(np.where(wide > 2 * narrow, narrow, best.widths))
        if spread.max() > 2 * spread[spread > 0].min():
            starts.append(self._scaled(pilot, spread.max() * (spread > 0)))
        for start in (start for start in starts if start is not None):
            as_it_is = Descent(self._error(pilot, start)(0.0), start, start, pilot)
            if _better(best, as_it_is) is as_it_is:
                best = _better(as_it_is, self._descend(pilot, start))
        return best

    def _error(self, validation: ValidationSet, widths: Array) -> WidthError:
        gaussian = Window(validation.metric, GAUSSIAN, widths)
        return WidthError(
            validation.holding_out(500), gaussian, self.on_empty, self.workers
        )

    def _scaled(self, validation: ValidationSet, spread: Array) -> Array | None:
        """Return the best widths that are in proportion to ``spread``."""
        widths = np.where(spread > 0, spread, np.inf)
        error = self._error(validation, widths)
        bounds = factor_range(validation, error.window)
        # Where the weights are flat the gradient is too, so start short of there.
        return (
            None
            if bounds is None
            else widths * np.exp(min(grid_search(error, *bounds, GRID_STEP), 0.7))
        )

    def _descend(self, validation: ValidationSet, start: Array) -> Descent:
        kinds = validation.metric.non_euclidean.values()
        n_columns = len(start) + sum(kind.n_indicators or 16 for kind in kinds)
        affordable = int(_STEP_COST / len(validation.keys) / (n_columns + 40))
        few = validation.holding_out(max(affordable, _FEWEST_HELD_OUT))
        widths = learn_per_feature(few, start, self.workers)
        return Descent(self._error(self.pilot, widths)(0.0), widths, start, validation)


def _better(best: Descent, other: Descent) -> Descent:
    return other if other.error < _CLEARLY * best.error else best
