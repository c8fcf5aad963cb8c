"""Following what the forecast's trend leaves, with one level after another.

No one setting of a level is chosen. For each horizon, each counts by how well it did
from earlier origins. A row is forecast under the refit of the trend that lacked it.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._training.origins import Pairs, Timeline
from .._utils.arrays import Array, ratio
from .forecast import Level, raised, unit_of_level
from .levels import History, Horizons
from .series import Series


@dataclass(frozen=True)
class Past:
    """The rows that have a time, and the pairs by which forecasts of them are tried."""

    points: Array
    y: Array
    weights: Array
    line: Timeline
    folds: Array
    pairs: Pairs
    votes: Array
    """Each pair's say."""
    loss: str

    @cached_property
    def horizons(self) -> Horizons:
        return Horizons.of(self.line.clock)

    @cached_property
    def ahead(self) -> Array:
        return self.line.times[self.pairs.rows] - self.pairs.origins

    def follow(
        self, all_series: list[Series], means: Array
    ) -> tuple[tuple[Level, ...], Array]:
        """Return a level for each way to tell series apart, and the pairs' forecasts.

        ``means`` are the trend's, by row, refit and column. They are overwritten.
        """
        found, levels = means[self.pairs.rows, self.folds[self.pairs.rows]], []
        for series in all_series:
            history = History(series.numbers(self.points), self.line)
            shape = len(series.labels) + 1, len(self.horizons.knots), self.y.shape[1]
            at_end = np.zeros((2, *shape))
            for c, (y, by_refit) in enumerate(zip(self.y.T, np.moveaxis(means, 2, 0))):
                cells = [self._cells(history, y, own) for own in by_refit.T]
                settings, at_pairs = self._tried(history, cells, by_refit)
                found[:, c] = raised(found[:, c], at_pairs, self.loss)
                at_end[:, :-1, :, c] = history.last_states(*cells[-1]).mixed(settings)
                if series is not all_series[-1]:  # the next follows what this leaves
                    for own, each in zip(by_refit.T, cells):
                        own[:] = raised(own, history.now(*each, settings), self.loss)
            levels.append(Level(series, *at_end))
        return tuple(levels), found

    def _cells(self, history: History, y: Array, means: Array) -> tuple[Array, Array]:
        """Return each cell's Σ w z and Σ w, where z is the level that a row shows."""
        unit = unit_of_level(means, self.loss)
        masses = self.weights * ratio(unit, np.average(unit, weights=self.weights))
        return history.summed(masses * ratio(y - means, unit)), history.summed(masses)

    def _tried(
        self, history: History, cells: list[tuple[Array, Array]], means: Array
    ) -> tuple[Array, Array]:
        """Return each knot's weights on the settings, and the pairs' levels by them."""
        hats, damped = self.horizons.hats(self.ahead), self.horizons.damped(self.ahead)
        refits, errors, states = self.folds[self.pairs.rows], [], []
        for refit in np.unique(refits):
            some = refits == refit
            rows, origins = self.pairs.rows[some], self.pairs.origins[some]
            own = history.cell_of_row[rows]
            state = history.states(*cells[refit], history.series[own], origins)
            misses = state.forecasts(damped[some]) - ratio(*cells[refit])[own]
            say = self.votes[some] * unit_of_level(means[rows, refit], self.loss)
            errors.append(misses**2 @ (say[:, None] * hats[some]))
            states.append((some, state))
        settings = self._weighed(np.moveaxis(np.sum(errors, axis=0), -1, 0))
        at_pairs = np.empty(len(refits))
        for some, state in states:
            level, slope = state.mixed(settings)
            at_pairs[some] = np.vecdot(level + damped[some, None] * slope, hats[some])
        return settings, at_pairs

    def _weighed(self, errors: Array) -> Array:
        """Turn each knot's errors into weights. Settings are on the other axes.

        Origins that overlap are little evidence, so a long horizon averages more.
        """
        flat = errors.reshape(len(errors), -1) + 1e-300
        powers = np.minimum(0.7 * self.line.clock.span / self.horizons.knots, 20)
        weights = (flat.min(axis=1, keepdims=True) / flat) ** powers[:, None]
        return (weights / weights.sum(axis=1, keepdims=True)).reshape(errors.shape)
