"""Quantiles of a new y. A prediction interval is two of them.

    s(x)     = gain(x) local(x) √(w^-γ + floor)
    q(p)     = estimate(x) + s(x) × the held-out scores' quantile at level p
    e(p)²    = z(p)² (gap(x)² + remote(x)²) + horizon(x, p)²
    quantile = q(½) ± √((q(p) - q(½))² + e(p)²)

w is the query's relative weight, and z(p) the normal quantile. q is locally weighted
conformal prediction (Lei et al., 2018). e holds errors of the estimate: from missing
values, from distance to the rows, and from a later time. Those are as likely up as
down, so they spread the quantiles about the median, and do not share the skew of the
scores. For a later time, s is first reduced if its series' backtest shows less noise.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import ndtri

from .._training.model import Model
from .._utils.arrays import EPSILON, ROUNDING, Array
from .._utils.progress import stage
from .._utils.validation import warn_unreliable
from .exposure import EVEN
from .gaps import gap_errors
from .later import later_errors
from .noise import Noise, noise
from .remote import remote_errors


@stage(1, per_pass=0.5)
def quantiles(model: Model, X: Any, levels: Array, weights: Array | None) -> Array:
    """Return the (queries, targets, levels) quantiles of y at X, with weights w."""
    training, queries, noise_model = model.training, model.queries(X), noise(model)
    _warn_of_levels(levels, noise_model.n_scores)
    # A quantile moves in steps, so (1 - 0.9) / 2 must not fall just short of 0.05.
    # The median and the ends of a 90% interval are appended, for use below.
    n_asked, levels = len(levels), np.r_[levels.round(14), 0.5, 0.05, 0.95]
    # 1. The quantiles of the noise alone.
    estimates, _, gain = prediction = model.predict_with_distances(queries)
    local = noise_model.local(queries, estimates)
    factors = typical = noise_model.exposure.typical_factors
    if weights is not None:
        logs = np.log(weights) - local.log_weight
        _warn_of_weights(noise_model, weights, logs)
        factors = noise_model.exposure.factors(logs)
    scales = gain * local.size * factors
    centres = estimates.clip(*training.bounds)
    by_target = zip(noise_model.quantiles, centres.T, scales.T)
    ends = np.stack(
        [scores.of_y(at, scale, levels) for scores, at, scale in by_target], axis=1
    )

    # 2. The errors of the estimate, whose variances add to each end's distance.
    remote = remote_errors(model, queries, prediction, local.size)
    errors = np.hypot.reduce([*gap_errors(model, queries), remote])
    added = errors[:, :, None] * np.abs(ndtri(levels.clip(EPSILON, 1 - EPSILON)))
    # No weight reduces the horizon's error, so it is measured at a typical weight.
    half_width = (ends[..., -1] - ends[..., -2]) / 2 * typical / factors
    noise_factor, later = later_errors(model, X, estimates, half_width, levels)
    ends -= (1 - noise_factor[..., None]) * (ends - centres[..., None])
    added = np.hypot(added, later)
    spread = np.abs(ends - ends[..., [n_asked]])
    # In this form, an end that lies at a bound and gains nothing stays exactly there.
    ends += np.sign(levels - 0.5) * (np.hypot(spread, added) - spread)

    # 3. The bounds of y, which only a later estimate may have passed.
    past_bound = training.bounded(estimates, queries.points, training.bounds) - centres
    ends = ends[..., :n_asked].swapaxes(1, 2) + past_bound[:, None]
    return training.bounded(ends, queries.points, training.bounds).swapaxes(1, 2)


def _warn_of_levels(levels: Array, n_scores: float) -> None:
    """Warn of levels that ``n_scores`` conformal scores cannot calibrate."""
    if np.abs(2 * levels - 1).max() > (most := n_scores / (n_scores + 1)) + ROUNDING:
        warn_unreliable(
            f"{n_scores:.0f} independent rows cannot calibrate a coverage above "
            f"{most:.3f}, nor quantiles beyond that interval's ends. Ask for less."
        )


def _warn_of_weights(noise_model: Noise, weights: Array, logs: Array) -> None:
    """Warn of unusable weights. ``logs`` are relative to those of nearby rows."""
    if np.ptp(noise_model.exposure.log_quantiles) <= EVEN < np.abs(logs).max():
        warn_unreliable(
            "sample_weight changes nothing here: the rows in fit had one weight, or "
            "were a frequency table, and so cannot show how the noise falls with it. "
            "Give each row's exposure to fit too."
        )
    elif (untried := noise_model.exposure.is_untried(logs)).any():
        warn_unreliable(
            "sample_weight is far beyond the weights of like rows in fit for "
            f"{untried.sum()} queries, such as {weights[untried][0]:g} in row "
            f"{untried.argmax()}. Their noise is taken as that of the nearest weights "
            "there. Check that both are on one scale, or fit on such rows too."
        )
