"""Quantiles of a new y. A prediction interval is two of them.

    quantile = estimate + size of the noise near the query × quantile of the scores

This is locally weighted conformal prediction (Lei et al., 2018). The scores' shape
changes with the estimate: a low expected count can hardly be missed from below. So
their quantiles are taken in overlapping bands of the estimate, and interpolated.

That serves a query like the training rows. One with gaps, far from those rows, or later
than them, is judged by rows that were held out in the same way.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from .._training.model import Model, cached
from .._utils.arrays import Array, weighted_quantiles
from .._utils.threads import Workers
from .._utils.validation import warn_unreliable
from .._weights.keys import Queries
from .drift import drift
from .gaps import gap_effects
from .later import noise_left_later, with_later
from .noise import noise
from .remote import USUAL_LEVELS, towards_strangers

_MATTERS = 1.1
"""Gaps that raise the error by less than this factor keep the local size and shape."""

_COMMON, _NEAR = 0.05, 0.05
"""A value that this share of the rows have takes the quantiles that come within this
share of the noise's size."""


def quantiles(model: Model, X: Any, levels: Array, workers: Workers) -> Array:
    """Return them in the shape (queries, targets, levels)."""
    # A quantile moves in steps, so (1 - 0.9) / 2 must not fall just short of 0.05.
    n_levels, levels = len(levels), np.r_[levels.round(14), USUAL_LEVELS]
    queries, local = model.queries(X), noise(model, workers)
    estimates, places, gain, remoteness = model.outlook(
        queries, local.learned.trend, workers
    )
    widened = _conformal_levels(levels, local.learned.n_scores)
    tails = _score_quantiles(model, workers)(tuple(widened))
    offsets = np.empty((*estimates.shape, len(levels)))
    for target, bands in enumerate(local.learned.bands):
        for k, by_band in enumerate(tails[target].T):
            offsets[:, target, k] = np.interp(estimates[:, target], bands, by_band)
    sizes = (gain * local.size(Queries(places), workers))[:, :, None]
    offsets *= sizes * noise_left_later(model, X, workers)
    # What a missing feature would have explained is noise to a query that lacks it.
    for gap in gap_effects(model, queries, workers):
        if gap.growth.max() > _MATTERS:
            offsets[gap.rows] = weighted_quantiles(gap.misses, gap.shares, levels).T
    offsets = towards_strangers(model, estimates, remoteness, levels, offsets, workers)
    offsets += drift(model, queries, levels, workers)
    offsets = with_later(model, X, estimates, levels, offsets, workers)[:, :, :n_levels]
    # An estimate far below the floor must not leave the interval without width.
    lowest = np.minimum(model.least, [bands[0] for bands in local.learned.bands])
    centres = np.maximum(estimates, lowest)[:, :, None]
    ends = np.maximum(centres + offsets, model.least[:, None])
    # Where most claims are 0, a lower end of 0.001 would miss them all.
    for target, common in enumerate(_common_values(model, workers)):
        if len(common):
            own = ends[:, target]
            nearest = common[((common[1:] + common[:-1]) / 2).searchsorted(own)]
            np.copyto(own, nearest, where=abs(own - nearest) < _NEAR * sizes[:, target])
    return ends


@cached
def _common_values(model: Model, workers: Workers) -> list[Array]:
    """Return each target's values that many rows share, in order."""
    keys, common = model.training.validation_keys, []
    rows = model.training.row_of_validation_key
    for column in model.training.values_of(rows).T:
        values, which = np.unique(column, return_inverse=True)
        shared = np.bincount(which, keys.exclusion.draws) > 1.5
        shares = np.bincount(which, keys.keys.weights) / keys.keys.weights.sum()
        common.append(values[shared & (shares >= _COMMON)])
    return common


def _conformal_levels(levels: Array, n_scores: float) -> Array:
    """Move the levels away from the median, to make room for the query's own score."""
    widened = 0.5 + (levels - 0.5) * (1 + 1 / n_scores)
    if np.abs(widened[: -len(USUAL_LEVELS)] - 0.5).max() > 0.5 + 1e-12:
        warn_unreliable(
            f"{n_scores:.0f} independent rows cannot calibrate a coverage above "
            f"{n_scores / (n_scores + 1):.3f}, nor quantiles beyond that interval's "
            "ends. Ask for less."
        )
    return widened.clip(0, 1)


@cached
def _score_quantiles(model: Model, workers: Workers) -> Callable[[tuple], list[Array]]:
    """Return the map from levels to each target's (bands, levels) quantiles."""
    rows = noise(model, workers).learned

    def of_target(
        scores: Array, estimates: Array, bands: Array, levels: Array
    ) -> Array:
        hats = (np.interp(estimates, bands, hat) for hat in np.eye(len(bands)))
        return np.array(
            [weighted_quantiles(scores, h * rows.weights, levels) for h in hats]
        )

    @lru_cache(maxsize=32)
    def at(levels: tuple) -> list[Array]:
        columns = zip(rows.scores.T, rows.estimates.T, rows.bands)
        return [of_target(*column, np.array(levels)) for column in columns]

    return at
