"""Stacking the two trends and the attention into one estimate, out of fold.

Arrays have shape (rows, parts, value columns). The parts of ``trends`` are the additive
trend and the smooth one. ``near`` holds the means of the keys' values under the heads'
attention, and ``overall`` their means over all the keys.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.special import softmax

from .._selection.losses import Loss
from .._utils.arrays import NEGLIGIBLE, ROUNDING, TIE, Array

_SHARE_PENALTIES = np.array([15.0, 15.0, 4.0])
_FACTOR_PENALTIES = np.array([0.3, 0.5, 8.0, 8.0])
"""Ridge penalties toward the default blend, each as a number of rows."""

_CLEAR_GAIN = 4.0
"""A gain in deviance of two standard errors."""

_FEW_ROWS = 25
"""At this many rows, the penalty shrinks toward half the default factors."""


def _between(parts: Array, smooth: float) -> Array:
    """Return the mean of the two trends, with the share ``smooth`` on the second."""
    return (1 - smooth) * parts[:, 0] + smooth * parts[:, 1]


@dataclass(frozen=True)
class MeanBlend:
    """``f = g + attention on (y - g)``, where g lies between the two trends."""

    smooth: float = 0.6
    """The smooth trend's share of g."""
    local: float = 1.0
    """The heads' share of the attention. The rest is even, as a sink's is."""
    shrinkage: float = 1.0
    """The factor that shrinks g to the mean, where it has fitted noise."""
    least: float = -np.inf
    least_share: float = 0.0
    """No estimate is below ``least``, plus this share of the smooth trend."""
    n_parts = 3

    def values(self, y: Array, trends: Array) -> Array:
        """Return the keys' values: their residuals from each trend, and y."""
        return np.hstack([y[:, None] - trends, y[:, None]])

    def trend(self, trends: Array, overall: Array) -> Array:
        """Return g."""
        return (
            self.shrinkage * _between(trends, self.smooth)
            + (1 - self.shrinkage) * overall[..., 2, :]
        )

    def residuals(self, values: Array, mean: Array) -> Array:
        """Return the residuals from g, given the keys' values and the mean of y."""
        plain = values[:, 2] - mean
        return (
            self.shrinkage * _between(values, self.smooth)
            + (1 - self.shrinkage) * plain
        )

    def mean_residual(self, overall: Array) -> Array:
        """Return the mean of the keys' residuals from g."""
        return self.residuals(overall[None], overall[2])

    def estimate(self, trends: Array, near: Array, overall: Array) -> Array:
        """Return f, of shape (rows, value columns)."""
        attended = self.local * near + (1 - self.local) * overall
        means = self.trend(trends, overall) + self.residuals(attended, overall[:, 2])
        return np.maximum(means, self.least + self.least_share * trends[:, 1])

    def learned(
        self, parts: tuple[Array, ...], y: Array, weights: Array, loss: Loss
    ) -> MeanBlend:
        """Return the blend with the least penalised deviance on held-out rows."""
        default = np.array([self.smooth, self.local, self.shrinkage])
        n_rows = weights.sum() + ROUNDING

        def at(shares: Array) -> MeanBlend:
            smooth, local, shrinkage = shares.tolist()
            return replace(self, smooth=smooth, local=local, shrinkage=shrinkage)

        def deviance(shares: Array) -> float:
            losses = loss.deviance(at(shares).estimate(*parts), y)[:, 0] / 2
            return np.log(weights @ losses / n_rows + TIE)

        def objective(shares: Array) -> float:
            return (
                deviance(shares) + _SHARE_PENALTIES @ (shares - default) ** 2 / n_rows
            )

        best = minimize(objective, default, bounds=Bounds(0, 1), tol=NEGLIGIBLE).x
        # Tuned shares gain a little on the plain mean by chance. A blend that gains no
        # more than that is shrunk to the mean, and one that gains much stays.
        gain = n_rows * (deviance(best * [1, 0, 0]) - deviance(best))
        kept = 1 - (_CLEAR_GAIN / max(gain, _CLEAR_GAIN)) ** 3
        return at(best * [1, kept, kept])


@dataclass(frozen=True)
class ClassBlend:
    """The softmax of ``bias`` plus ``factors`` times four predictors.

    They are the additive trend, the attention on its residuals, the logarithm of the
    attention on each class's rows, and the logarithm of the smooth trend.
    """

    bias: Array | float = 0.0
    factors: tuple[float, ...] = (1.0, 1.0, 0.15, 0.6)
    least_shares: tuple[float, float] = (0.01, ROUNDING)
    """Added before the logarithms, so a class with no row nearby stays possible."""
    smooth: float = 0.5
    """The smooth trend's share of the trend that is shown."""
    even_share: float = 0.0
    """The share that is spread evenly over the classes, as in Laplace's rule."""
    local, n_parts = 1.0, 2

    def values(self, y: Array, trends: Array) -> Array:
        """Return the keys' values: their additive residuals, and their indicators."""
        return np.stack([y - trends[:, 0], y], axis=1)

    def trend(self, trends: Array, overall: Array) -> Array:
        return _between(trends, self.smooth)

    def mean_residual(self, overall: Array) -> Array:
        return overall[0]

    def _predictors(self, trends: Array, near: Array) -> Array:
        shares = np.stack([near[:, 1], trends[:, 1].clip(0)], axis=-1)
        return np.dstack([trends[:, 0], near[:, 0], np.log(shares + self.least_shares)])

    def estimate(self, trends: Array, near: Array, overall: Array) -> Array:
        logits = self.bias + self._predictors(trends, near) @ self.factors
        possible = overall[:, 1] > 0  # a class can have no weight
        shares = softmax(np.where(possible, logits, -np.inf), axis=1)
        even = possible / possible.sum(axis=1, keepdims=True)
        return (1 - self.even_share) * shares + self.even_share * even

    def learned(
        self, parts: tuple[Array, ...], y: Array, weights: Array, loss: Loss
    ) -> ClassBlend:
        """Return the blend with the least penalised log loss on held-out rows."""
        trends, near, overall = parts
        # With nothing to go by, the logits are those of the base rates.
        rates = overall[:1, 1]
        neutral = self._predictors(
            np.stack([rates] * 2, 1), np.stack([0 * rates, rates], 1)
        )
        predictors = self._predictors(trends, near) - neutral
        n_rows = weights.sum()
        prior_share = _FEW_ROWS / (n_rows + _FEW_ROWS)
        default = np.array(self.factors) * (1 - prior_share)

        def objective(factors: Array) -> tuple[float, Array]:
            logits = loss.link(rates) + predictors @ factors
            moves = factors - default
            slopes = np.tensordot(
                weights[:, None] * loss.slope(logits, y), predictors, 2
            )
            log_loss = weights @ loss.value(logits, y).sum(axis=1) / 2
            penalty = _FACTOR_PENALTIES @ moves**2
            return log_loss + penalty, slopes / 2 + 2 * _FACTOR_PENALTIES * moves

        factors = minimize(objective, default, jac=True, bounds=Bounds(0)).x
        bias = loss.link(rates) - neutral @ factors
        # Laplace's two added rows fade as more rows calibrate the factors.
        even = float(prior_share * 2 / (n_rows + 2))
        return replace(
            self, bias=bias[0], factors=tuple(factors.tolist()), even_share=even
        )


Blend = MeanBlend | ClassBlend
