"""Rolling origins: every candidate forecasts the past, and is weighted by its loss.

    weight ∝ loss ^ (-min(n, 500) / 8)

in each series of n entries, where the loss is a geometric mean over horizons that
double. So no candidate is picked. A short series' log loss is shrunk to the mean of all
the series.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from scipy.special import softmax

from .._utils.arrays import ROUNDING, Array, group_means, ratio, runs
from .axis import Phases
from .panel import Panel, shrunk

_HISTORY, _REACH = 0.3, 0.35
"""As shares of a series: the past that an origin needs, and the longest horizon."""

_TARGETS, _FEWEST_TARGETS, _MOST_TARGETS = 30_000, 16, 500
"""The entries that are forecast: in all, and the bounds for one series."""

_SHARPNESS = 1 / 8
"""A likelihood would have 1/2, but the forecasts of one series overlap."""

_HALF_OWN = 30
"""With this many entries, a series' own log loss counts as much as the pooled one."""

_WORST = 5.0
"""The cap on a log loss beyond the best, so that an exact series affects no other."""


class RollingOrigins:
    """Pairs of an origin and a later target in one series. Both are entries."""

    def __init__(self, panel: Panel) -> None:
        self._panel, n_series = panel, len(panel.counts)
        starts = panel.first + (_HISTORY * (panel.counts - 1)).astype(int)
        most = np.clip(_TARGETS // n_series, _FEWEST_TARGETS, _MOST_TARGETS)
        spans = panel.last - starts
        counts = np.minimum(spans, most)
        series, ranks = runs(0 * counts, counts)
        # One from each of some equal stretches. Even gaps could keep to one phase.
        ages = (ranks + np.random.default_rng(0).random(most)[ranks]) / counts[series]
        targets = panel.last[series] - (ages * spans[series]).astype(int)
        steps = 2 ** np.arange(np.log2(panel.lengths.max()) + 1)[:, None]
        origins = (
            panel.positions.searchsorted(panel.positions[targets] - 0.9 * steps) - 1
        )
        reach = np.maximum(_REACH * panel.lengths[series], 1)
        tried = (origins >= starts[series]) & (steps <= reach)
        doublings, chosen = np.nonzero(tried)
        self.origins, self.targets = origins[tried], targets[chosen]
        self.horizons = panel.times[self.targets] - panel.times[self.origins]
        self._cells = doublings * n_series + series[chosen]
        self._n_cells = len(steps) * n_series

    def near_origins(self, cycle: Phases) -> Array:
        """Return the entry whose seasonal effect stands in for each target's.

        It is at the target's phase, in the first cycle after the origin, so its effect
        is as out of date as a forecast's. Within three cycles of the target, that
        effect depends on the target's y. There, the target's own leave-one-cycle-out
        effect serves.
        """
        n_cycles, at = self.horizons // cycle.length, self._panel.positions
        earlier = at.searchsorted(at[self.targets] - n_cycles * cycle.length - 0.5)
        same = cycle.phases[earlier] == cycle.phases[self.targets]
        return np.where(same & (n_cycles > 3), earlier, self.targets)

    def weigh(self, residuals: Iterable[Array], weights: Array, naive: Array) -> Array:
        """Return the (candidates, series) weights, from each candidate's residuals.

        The loss is Huber's, in its smooth form. It is quadratic up to the size of the
        ``naive`` residuals, which are those of repeating the value at the origin.
        """

        counts = self._panel.counts

        def means(values: Array | float) -> Array:
            """Return the weighted means of values, as (horizons, series)."""
            flat = group_means(self._cells, values, weights, self._n_cells)
            return flat.reshape(-1, len(counts))

        squares = means(naive**2).ravel()[self._cells] + ROUNDING**2
        bends = np.sqrt(squares)
        losses = (means(np.sqrt(r**2 + squares) - bends) for r in residuals)
        logs = np.array([np.log(loss + ROUNDING**2).sum(axis=0) for loss in losses])
        logs = ratio(logs - logs.min(axis=0), means(1).sum(axis=0)).clip(max=_WORST)
        logs = shrunk(logs, ((counts - 1) / _HALF_OWN) ** 2)
        return softmax(-_SHARPNESS * counts.clip(max=_MOST_TARGETS) * logs, 0)
