"""Quantiles of a new y. A prediction interval is two of them.

    scale(x)² = local(x)² (w^-γ + floor) + gap(x)² + remote(x)² + horizon(x)²
    quantile  = estimate(x) + scale(x) × quantile of the held-out scores

With the first term alone, this is locally weighted conformal prediction (Lei et al.,
2018). The other terms are errors of the estimate, which are as likely up as down. So
they spread the quantiles about the median, and do not share the skew of the scores.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import ndtri

from .._training.model import Model
from .._utils.arrays import EPSILON, Array
from .._utils.threads import Workers
from .._utils.validation import warn_unreliable
from .exposure import EVEN
from .gaps import gap_errors
from .later import later_errors
from .noise import Noise, noise
from .remote import remote_errors


def quantiles(
    model: Model, X: Any, levels: Array, weights: Array | None, workers: Workers
) -> Array:
    """Return them as (queries, targets, levels). ``weights`` are the queries'."""
    training, queries, fitted = model.training, model.queries(X), noise(model, workers)
    _warn_of_levels(levels, fitted.n_scores)
    # A quantile moves in steps, so (1 - 0.9) / 2 must not fall just short of 0.05.
    # The median and the ends of a 90% interval come last, for use below.
    levels = np.r_[levels.round(14), 0.5, 0.05, 0.95]
    estimates, _, gain = outlook = model.outlook(queries, workers.part(0.5))
    local = fitted.local(queries, workers.part(0.5), estimates)
    factors = usual = fitted.exposure.factors(fitted.exposure.logs[[2]])
    if weights is not None:
        logs = np.log(weights) - local.log_weight
        _warn_of_weights(fitted, weights, logs)
        factors = fitted.exposure.factors(logs)
    scales = gain * local.size * factors
    centres = estimates.clip(*training.bounds)
    each = zip(fitted.quantiles, centres.T, scales.T)
    ends = np.stack([own.of_y(at, scale, levels) for own, at, scale in each], axis=1)

    remote = remote_errors(model, queries, outlook, local.size, workers)
    errors = np.hypot.reduce([*gap_errors(model, queries, workers), remote])
    added = errors[:, :, None] * np.abs(ndtri(levels.clip(EPSILON, 1 - EPSILON)))
    # No weight takes away what a later date adds, so that goes by the usual weight.
    half = (ends[..., -1] - ends[..., -2]) / 2 * usual / factors
    kept, later = later_errors(model, X, estimates, half, levels, workers)
    ends -= (1 - kept[..., None]) * (ends - centres[..., None])
    added = np.hypot(added, later)
    spread = np.abs(ends - ends[..., [-3]])
    # In this form, an end that lies at a bound and gains nothing stays exactly there.
    ends += np.sign(levels - 0.5) * (np.hypot(spread, added) - spread)

    # A later estimate may have passed a bound.
    beyond = training.bounded(estimates, queries.points, training.bounds) - centres
    ends = ends[..., :-3].swapaxes(1, 2) + beyond[:, None]
    workers.finish()
    return training.bounded(ends, queries.points, training.bounds).swapaxes(1, 2)


def _warn_of_levels(levels: Array, n_scores: float) -> None:
    if np.abs(2 * levels - 1).max() > (most := n_scores / (n_scores + 1)) + 1e-12:
        warn_unreliable(
            f"{n_scores:.0f} independent rows cannot calibrate a coverage above "
            f"{most:.3f}, nor quantiles beyond that interval's ends. Ask for less."
        )


def _warn_of_weights(fitted: Noise, weights: Array, logs: Array) -> None:
    """Check the queries' weights, whose ``logs`` are relative to those of like rows."""
    if np.ptp(fitted.exposure.logs) <= EVEN < np.abs(logs).max():
        warn_unreliable(
            "sample_weight changes nothing here: the rows in fit had one weight, or "
            "were a tally, and so cannot show how the noise falls with it. Give each "
            "row's exposure to fit too."
        )
    elif (untried := fitted.exposure.is_untried(logs)).any():
        warn_unreliable(
            "sample_weight is far beyond the weights of like rows in fit for "
            f"{untried.sum()} queries, such as {weights[untried][0]:g} in row "
            f"{untried.argmax()}. Their noise is taken as that of the nearest weights "
            "there. Check that both are on one scale, or fit on such rows too."
        )
