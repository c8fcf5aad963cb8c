"""Quantiles of a new y. A prediction interval is two of them.

    quantile = estimate + size of the noise near the query × quantile of the scores

This is locally weighted conformal prediction (Lei et al., 2018). It serves a query like
the training rows. One with gaps, far from those rows, or later than them, is judged by
rows that were held out in the same way. Last, the noise follows the query's weight.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._training.model import Model, cached
from .._utils.arrays import Array, weighted_quantiles
from .._utils.threads import Workers
from .._utils.validation import warn_unreliable
from .._weights.keys import Queries
from .common_values import down_to_the_least, onto_common_values
from .drift import drift
from .exposure import TailsByWeight, with_own_noise
from .gaps import gap_effects
from .later import noise_left_later, with_later
from .noise import LocalMean, noise
from .remote import USUAL_LEVELS, towards_strangers
from .tails import Tails

_MATTERS = 1.1
"""Gaps that raise the error by less than this factor keep the local size and shape."""


def quantiles(
    model: Model, X: Any, levels: Array, weights: Array | None, workers: Workers
) -> Array:
    """Return them as (queries, targets, levels). ``weights`` are the queries'."""
    # A quantile moves in steps, so (1 - 0.9) / 2 must not fall just short of 0.05.
    n_levels, levels = len(levels), np.r_[levels.round(14), USUAL_LEVELS]
    queries, local = model.queries(X), noise(model, workers)
    estimates, places, gain, remoteness = model.outlook(
        queries, local.learned.trend, workers.part(0.5)
    )
    widened = _conformal_levels(levels, local.learned.n_scores)
    sizes = (gain * local.size(Queries(places), workers.part(0.5)))[:, :, None]
    left = sizes * noise_left_later(model, X, workers)
    pooled = left * _scores_at(_tails(model, workers), estimates, [], widened)
    offsets = pooled.copy()
    # What a missing feature would have explained is noise to a query that lacks it.
    for gap in gap_effects(model, queries, workers):
        if gap.growth.max() > _MATTERS:
            offsets[gap.rows] = weighted_quantiles(gap.misses, gap.shares, levels).T
    offsets = towards_strangers(model, estimates, remoteness, levels, offsets, workers)
    offsets += drift(model, queries, levels, workers)
    offsets = with_later(model, X, estimates, levels, offsets, workers)
    if (logs := _relative_logs(model, places, weights, workers)) is not None:
        own = _scores_at(_tails_by_weight(model, workers), estimates, [logs], widened)
        offsets = with_own_noise(left * own, pooled, offsets, levels)
    # An estimate far below the floor must not leave the interval without width.
    lowest = np.minimum(
        model.training.least, [bands[0] for bands in local.learned.bands]
    )
    centres = np.maximum(estimates, lowest)[:, :, None]
    ends = np.maximum(centres + offsets[:, :, :n_levels], model.training.least[:, None])
    ends = onto_common_values(model, ends, sizes, workers)
    ends = down_to_the_least(model, ends, estimates, logs, levels[:n_levels], workers)
    workers.finish()
    return ends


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


def _relative_logs(
    model: Model, places: Any, weights: Array | None, workers: Workers
) -> Array | None:
    """Return the queries' v, as ``Exposure`` has it; None where it changes nothing."""
    exposure = noise(model, workers).learned.exposure
    if weights is None:
        if exposure and exposure.matters and not exposure.picks_outcomes:
            return np.full(places.shape[0], np.median(exposure.logs))
        return None
    if not exposure:
        if np.abs(np.log(weights / model.training.given_weights.max())).max() > 0.1:
            warn_unreliable(
                "sample_weight changes nothing here: the rows in fit had one weight, "
                "or were a tally, and so cannot show how the noise falls with it. Give "
                "each row's exposure to fit too."
            )
        return None
    logs = np.log(weights) - _usual_logs(model, workers).at(Queries(places), workers)
    if (untried := exposure.is_untried(logs)).any():
        warn_unreliable(
            "sample_weight is far beyond the weights of like rows in fit for "
            f"{untried.sum()} queries, such as {weights[untried][0]:g} in row "
            f"{untried.argmax()}. Their noise is taken as that of the nearest weights "
            "there. Check that both are on one scale, or fit on such rows too."
        )
    return logs


@cached
def _usual_logs(model: Model, workers: Workers) -> LocalMean:
    rows = noise(model, workers).learned
    assert rows.exposure
    return LocalMean(model, rows, rows.exposure.key_logs)


def _scores_at(
    tails: Sequence[Tails | TailsByWeight],
    estimates: Array,
    further: list[Array],
    levels: Array,
) -> Array:
    each = [own.at([along, *further], levels) for own, along in zip(tails, estimates.T)]
    return np.stack(each, axis=1)


@cached
def _tails(model: Model, workers: Workers) -> list[Tails]:
    rows = noise(model, workers).learned
    columns = zip(rows.scores.T, rows.estimates.T, rows.bands)
    return [Tails(scores, rows.weights, [at], [bands]) for scores, at, bands in columns]


@cached
def _tails_by_weight(model: Model, workers: Workers) -> list[TailsByWeight]:
    rows = noise(model, workers).learned
    assert rows.exposure
    columns = zip(rows.exposure.laws, rows.scores.T, rows.estimates.T, rows.bands)
    return [TailsByWeight(rows.exposure, *each) for each in columns]
