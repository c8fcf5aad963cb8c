"""Intervals for the heads, from their leave-one-out residuals.

The noise's size is smoothed over three signs of it: the prediction, the size of the
residuals that the query attends to, and an additive trend in that size.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from .._metrics.minkowski import Minkowski
from .._model.noise import Noise, calibrate_sizes
from .._selection.search import SUBSET
from .._selection.spread import robust_spread
from .._selection.validation_set import capped
from .._utils.arrays import Array, ratio
from .._utils.threads import Workers
from .._weights.kernel_records import GAUSSIAN
from .._weights.keys import Queries
from .._weights.window import Window
from .trend import Design, fit_ridge, random_folds

if TYPE_CHECKING:
    from .model import HeadsModel

_TUNED_PER_FEATURE = 1.0
"""How many free parameters a feature's embedding is worth, once pulled to its start."""

_FAINT = 0.12
"""A sign of the size that varies by less than this share of it is ignored."""

_WINDOW = Window(Minkowski(), GAUSSIAN, 1.0)


def _signs(
    model: HeadsModel, queries: Queries, size_trend: Array, workers: Workers
) -> Array:
    """Return the three signs, with the prediction first."""
    near = model.attend(
        queries, np.hstack([model.residuals, np.abs(model.residuals)]), workers
    )
    near[:, :1] += model.trend(queries)
    return np.hstack([near, model.basis.times(queries.points, size_trend)])


def calibrate_heads(model: HeadsModel, workers: Workers) -> dict[str, Any]:
    """Return the arguments of ``HeadsIntervals``, as plain data."""
    queries, keys, exclusion = model.held_out(SUBSET)
    if len(keys) < 2:
        raise ValueError(
            "The noise cannot be estimated from one distinct training row."
        )
    design = Design.of(model.basis)
    signs = _signs(model, queries, np.zeros((len(design.matrix), 1)), workers)
    residuals = keys.values - signs[:, :1]
    weights = capped(keys.weights / keys.weights.mean(), exclusion)
    sizes = ratio(np.abs(residuals), np.abs(residuals).mean())
    ridge = fit_ridge(
        model.basis.times(keys.points, design.matrix),
        sizes - np.average(sizes, axis=0, weights=weights),
        weights,
        design.groups,
        random_folds(exclusion, 0),
    )
    signs[:, 2:] = ridge.out_of_fold
    # A mean that leaves a row out falls as that row rises. Where a sign hardly varies,
    # the search would find only that.
    spread = robust_spread(signs, {})
    spread[1:] *= spread[1:] > _FAINT * np.array([np.abs(residuals).mean(), 1.0])
    keys = replace(keys, points=signs, values=np.abs(residuals))
    n_tuned = int(_TUNED_PER_FEATURE * len(model.basis.parts))
    n_subjects = (
        None if model.training.groups is None else len(np.unique(exclusion.units))
    )
    noise = calibrate_sizes(
        keys,
        residuals,
        exclusion,
        _WINDOW,
        spread,
        n_tuned,
        n_subjects,
        workers,
    )
    return {"size_trend": design.matrix @ ridge.coefficients, "noise": noise}


class HeadsIntervals:
    def __init__(
        self, model: HeadsModel, size_trend: Array, noise: dict[str, Any]
    ) -> None:
        self.model, self.size_trend = model, size_trend
        self.noise = Noise(_WINDOW, "auto", **noise)

    def _signs(self, X: Any, workers: Workers) -> Queries:
        return Queries(
            _signs(self.model, self.model.queries(X), self.size_trend, workers)
        )

    def prediction_interval(self, X: Any, coverage: float, workers: Workers) -> Array:
        signs = self._signs(X, workers)
        return signs.points[:, :1, None] + self.noise.ends(signs, coverage, workers)

    def quantiles(self, X: Any, levels: Array, workers: Workers) -> Array:
        signs = self._signs(X, workers)
        return signs.points[:, :1, None] + self.noise.quantiles(signs, levels, workers)
