"""The quantiles of the held-out scores, whose shape changes with the estimate.

A count with a low mean has no long lower tail, and often is 0. That shape depends on
how many scales the estimate lies from the end of y:

    position = log(|estimate - end| / scale)

So each score is weighed by a kernel in that position. The chance that y is at a bound
falls with the position from that bound, and is found by isotonic regression.
"""

from __future__ import annotations

from functools import reduce

import numpy as np
from sklearn.isotonic import IsotonicRegression

from .._utils.arrays import FARTHEST, TIE, Array, ratio, weighted_quantiles
from ..kernels import triweight

_KNOTS = np.linspace(0.02, 0.98, 9)
"""The quantiles of the positions at which the kernel is placed."""

_LEAST_ROWS, _SPAN, _PRIOR = 400, 1 / 3, 20
"""A window holds at least that many rows and that share of them. The pooled scores
count in it as ``_PRIOR`` more rows."""

_LEAST_RADIUS = 0.3
"""An estimate that leaves a row out falls as that row rises. In a narrower window, the
position would reveal the residual."""


class ScoreQuantiles:
    """One target's conformal scores, from arrays over the held-out rows."""

    def __init__(
        self,
        targets: Array,
        estimates: Array,
        scales: Array,
        scores: Array,
        weights: Array,
        bounds: Array,
        n_scores: float,
    ) -> None:
        ends = np.array([targets.min(), targets.max()])
        self._end = ends[np.sum(targets == ends[:, None], axis=1).argmax()]
        self._bounds, self._n_scores = bounds, n_scores
        estimates, shares = estimates.clip(*ends), weights / weights.sum()
        self._chances = {}
        for side in np.flatnonzero(bounds == ends):
            positions = _positions(estimates, scales, bounds[side])
            curve = IsotonicRegression(y_max=0.5, increasing=False)
            curve.fit(positions, targets == bounds[side], shares)
            self._chances[side] = curve.X_thresholds_, curve.y_thresholds_
        positions = _positions(estimates, scales, self._end)
        self._knots = np.unique(weighted_quantiles(positions, shares, _KNOTS))
        distances = np.abs(positions[:, None] - self._knots)
        span = max(_SPAN, _LEAST_ROWS / n_scores)
        radii = weighted_quantiles(distances, shares, np.minimum(span, 1)) * max(
            span, 1
        )
        kernel = triweight(distances / radii.clip(_LEAST_RADIUS))
        kernel += _PRIOR / n_scores
        kernel *= shares[:, None] / (shares @ kernel)
        order = np.argsort(scores)
        self._scores, self._reached = (
            scores[order],
            kernel[order].cumsum(axis=0).T.copy(),
        )

    def of_y(self, estimates: Array, scales: Array, levels: Array) -> Array:
        """Return the (queries, levels) quantiles of y. The estimates are bounded."""
        positions, knots = _positions(estimates, scales, self._end), self._knots
        hats = np.array(
            [np.interp(positions, knots, hat) for hat in np.eye(len(knots))]
        )
        # Conformal levels lie further from the median, for the query's own score.
        widened = 0.5 + (1 + 1 / self._n_scores) * (levels - 0.5)
        ranks = [reached.searchsorted(widened - TIE) for reached in self._reached]
        at_knots = self._scores.take(ranks, mode="clip")
        # A matrix product could round two equal quantiles into crossing.
        scores = reduce(np.add, map(np.outer, hats, at_knots))
        ends = (estimates[:, None] + scales[:, None] * scores).clip(*self._bounds)
        for side, curve in self._chances.items():
            bound, tails = self._bounds[side], np.abs(side - levels)
            chances = np.interp(_positions(estimates, scales, bound), *curve)
            ends[tails < chances[:, None]] = bound
        return ends


def _positions(estimates: Array, scales: Array, end: float) -> Array:
    """Return ``log(|estimate - end| / scale)``, kept finite."""
    with np.errstate(over="ignore"):
        lengths = ratio(np.abs(estimates - end), scales)
    return np.log(lengths.clip(max=FARTHEST) + 0.01)
