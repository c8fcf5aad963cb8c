"""local(x): a kernel mean of the held-out rows' absolute residuals.

It has widths of its own, since the noise varies unlike the mean. A query with gaps gets
the mean over the features that it has.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._engines.columns import WeightedColumns
from .._selection.search import search_widths
from .._selection.validation_set import ValidationSet
from .._selection.width_error import LooCriterion
from .._smoothers.mean import Smoother
from .._smoothers.robust import outlier_limit
from .._training.model import Model, cached
from .._utils.arrays import Array, Bandwidth, ratio
from .._weights.exclusion import Exclusion
from .._weights.keys import Keys, Queries

_PRIOR = 3.0
"""Each local mean is shrunk to the overall mean, which counts as this many rows."""

_PILOT = 1500
"""The rows that choose the widths. The noise needs less detail than the mean."""


class Residuals(NamedTuple):
    """The held-out rows, with one entry for each validation key among them."""

    positions: Array
    """The rows' sorted positions among the validation keys."""
    sizes: Keys
    """Keys whose values are the absolute residuals. Each draw weighs 1, however heavy
    its row is, since all residuals are equally informative of the noise."""
    exclusion: Exclusion
    estimates: Array
    targets: Array


@cached
def held_out_residuals(model: Model) -> Residuals:
    """Return the model's held-out rows, merged into validation keys."""
    keys, _, exclusion, of_row = model.training.validation_keys
    rows = model.held_out()
    positions, first = np.unique(of_row[rows.rows], return_index=True)
    keys, exclusion = keys.take(positions), exclusion.among(positions)
    if exclusion.draws.sum() < 2:
        raise ValueError(
            "The noise cannot be estimated from one distinct training row, or from "
            "one that is held out. Give more rows."
        )
    sizes, draws = abs(rows.residuals[first]), exclusion.draws.round()
    # Outliers keep their scores, so that intervals cover them, but set no scale.
    if model.training.settings.robust_steps:
        sizes = np.minimum(sizes, outlier_limit(sizes, draws))
    keys = Keys(keys.points, sizes, draws, draws)
    return Residuals(
        positions, keys, exclusion, rows.estimates[first], rows.targets[first]
    )


class NoiseWindow(NamedTuple):
    """The held-out keys' points in the model's ``NoiseSpace``, and the widths there."""

    points: Array
    trend: Array | None
    bandwidth: Bandwidth


@cached
def learn_noise_widths(model: Model) -> NoiseWindow:
    """Learn the widths of local(x), by the leave-one-out error of the sizes."""
    _, sizes, exclusion, estimates, _ = held_out_residuals(model)
    space = model.noise_space(sizes, estimates, exclusion.units)
    keys, window = replace(sizes, points=space.points), model.noise_window
    rows = ValidationSet.of(keys, window.metric, exclusion)
    error = LooCriterion(rows, window, "mean")
    widths = search_widths(error, space.spread, n_keys=_PILOT).bandwidth
    return NoiseWindow(space.points, space.trend, np.maximum(widths, space.least_width))


class Local(NamedTuple):
    """The local means over the held-out rows near each query."""

    size: Array
    """The mean absolute residual of each target."""
    log_weight: Array
    """The rows' mean log weight."""
    n_rows: Array
    """The effective number of rows behind the means, as a column."""


class LocalMeans:
    def __init__(
        self, model: Model, window: NoiseWindow, sizes: Keys, log_weights: Array
    ) -> None:
        self._unit, weights = sizes.values.max(axis=0), sizes.weights
        values = np.c_[ratio(sizes.values, self._unit), log_weights]
        self._overall = np.average(values, axis=0, weights=weights)
        # Each draw weighs 1, so the squares of a key's draws sum to its weight.
        self._columns = WeightedColumns(weights, values, WeightedColumns(weights))
        self._smoother = Smoother(
            Keys(window.points, values, weights, np.ones(len(values), np.intp)),
            replace(model.noise_window, bandwidth=window.bandwidth),
            "mean",
            "brute" if model.training.settings.algorithm == "brute" else "auto",
        )

    def at(self, queries: Queries) -> Local:
        """Return the means at queries in the model's ``NoiseSpace``."""

        def compute(smoother: Smoother, part: Queries) -> tuple[Array, Array]:
            sums = smoother.sums(part, self._columns).sums
            n_rows = ratio(np.ones(1), sums.mean_squares())
            return np.c_[n_rows, sums.means()], np.zeros(len(part), dtype=bool)

        n_rows, means = np.hsplit(self._smoother.with_fallback(queries, compute), [1])
        means += _PRIOR / (n_rows + _PRIOR) * (self._overall - means)
        return Local(self._unit * means[:, :-1].clip(0), means[:, -1], n_rows + _PRIOR)
