"""How the two trends and the attention make one estimate. It is weighed out of fold.

Arrays have shape (rows, parts, value columns). The parts of ``trends`` are the additive
trend and the smooth one.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from .._selection.losses import Loss
from .._utils.arrays import Array

_SHARE_PULLS = np.array([15.0, 15.0, 4.0])
_FACTOR_PULLS = np.array([0.3, 0.5, 8.0, 8.0])
"""Towards the usual blend, in rows' worth of evidence. Small tables need them."""

_LUCK = 4.0
"""A gain in deviance that is two standard errors."""

_HANDFUL = 25
"""The usual factors suit many rows. At this many, the pull is towards half of them."""


def _between(parts: Array, smooth: float) -> Array:
    return (1 - smooth) * parts[:, 0] + smooth * parts[:, 1]


@dataclass(frozen=True)
class MeanBlend:
    """``f = g + attention on (y - g)``, where g lies between the two trends."""

    smooth: float = 0.6
    """The smooth trend's share of g."""
    local: float = 1.0
    """The heads' share of the attention. The rest is even, as a sink's is."""
    trust: float = 1.0
    """The factor that shrinks g to the mean, where it has fitted noise."""
    least: float = -np.inf
    least_share: float = 0.0
    """No estimate is below ``least``, plus this share of the smooth trend."""
    n_parts = 3

    def values(self, y: Array, trends: Array) -> Array:
        """Return what the keys hold: their residuals from each trend, and y."""
        return np.hstack([y[:, None] - trends, y[:, None]])

    def trend(self, trends: Array, overall: Array) -> Array:
        return (
            self.trust * _between(trends, self.smooth)
            + (1 - self.trust) * overall[..., 2, :]
        )

    def residuals(self, values: Array, mean: Array) -> Array:
        """Return those from g, given the mean of y."""
        plain = values[:, 2] - mean
        return self.trust * _between(values, self.smooth) + (1 - self.trust) * plain

    def mean_residual(self, overall: Array) -> Array:
        return self.residuals(overall[None], overall[2])

    def estimate(self, trends: Array, near: Array, overall: Array) -> Array:
        """Take the values' means under the heads' attention, and under an even one."""
        attended = self.local * near + (1 - self.local) * overall
        means = self.trend(trends, overall) + self.residuals(attended, overall[:, 2])
        return np.maximum(means, self.least + self.least_share * trends[:, 1])

    def learned(
        self, parts: tuple[Array, ...], y: Array, weights: Array, loss: Loss
    ) -> MeanBlend:
        usual = np.array([self.smooth, self.local, self.trust])
        n_rows = weights.sum() + 1e-9

        def at(shares: Array) -> MeanBlend:
            smooth, local, trust = shares.tolist()
            return replace(self, smooth=smooth, local=local, trust=trust)

        def deviance(shares: Array) -> float:
            losses = loss.deviance(at(shares).estimate(*parts), y)[:, 0] / 2
            return np.log(weights @ losses / n_rows + 1e-12)

        def objective(shares: Array) -> float:
            return deviance(shares) + _SHARE_PULLS @ (shares - usual) ** 2 / n_rows

        best = minimize(objective, usual, bounds=[(0, 1)] * 3, tol=1e-6).x
        # Luck alone lets tuned shares gain a little on the plain mean. A blend that
        # gains no more than that becomes the mean, and one that gains much stays.
        gain = n_rows * (deviance(best * [1, 0, 0]) - deviance(best))
        kept = 1 - (_LUCK / max(gain, _LUCK)) ** 3
        return at(best * [1, kept, kept])


@dataclass(frozen=True)
class ClassBlend:
    """The softmax of ``bias`` plus ``factors`` times four kinds of evidence.

    They are the additive trend, the attention on its residuals, the logarithm of the
    attention on each class's rows, and the logarithm of the smooth trend.
    """

    bias: Array | float = 0.0
    factors: tuple[float, ...] = (1.0, 1.0, 0.15, 0.6)
    least_shares: tuple[float, float] = (0.01, 1e-9)
    """Added before the logarithms, so a class with no row nearby stays possible."""
    smooth: float = 0.5
    """The smooth trend's share of the trend that is shown."""
    even_share: float = 0.0
    """The share that is spread evenly over the classes, as in Laplace's rule."""
    local, n_parts = 1.0, 2

    def values(self, y: Array, trends: Array) -> Array:
        return np.stack([y - trends[:, 0], y], axis=1)

    def trend(self, trends: Array, overall: Array) -> Array:
        return _between(trends, self.smooth)

    def mean_residual(self, overall: Array) -> Array:
        return overall[0]

    def _evidence(self, trends: Array, near: Array) -> Array:
        shares = np.stack([near[:, 1], trends[:, 1].clip(0)], axis=-1)
        return np.dstack([trends[:, 0], near[:, 0], np.log(shares + self.least_shares)])

    def estimate(self, trends: Array, near: Array, overall: Array) -> Array:
        logits = self.bias + self._evidence(trends, near) @ self.factors
        possible = overall[:, 1] > 0  # a class can have no weight
        shares = softmax(np.where(possible, logits, -np.inf), axis=1)
        even = possible / possible.sum(axis=1, keepdims=True)
        return (1 - self.even_share) * shares + self.even_share * even

    def learned(
        self, parts: tuple[Array, ...], y: Array, weights: Array, loss: Loss
    ) -> ClassBlend:
        trends, near, overall = parts
        # With nothing to go by, the logits are those of the base rates.
        rates = overall[:1, 1]
        neutral = self._evidence(
            np.stack([rates] * 2, 1), np.stack([0 * rates, rates], 1)
        )
        evidence = self._evidence(trends, near) - neutral
        n_rows = weights.sum()
        doubt = _HANDFUL / (n_rows + _HANDFUL)
        usual = np.array(self.factors) * (1 - doubt)

        def objective(factors: Array) -> tuple[float, Array]:
            logits = loss.link(rates) + evidence @ factors
            moves = factors - usual
            slopes = np.tensordot(weights[:, None] * loss.slope(logits, y), evidence, 2)
            log_loss = weights @ loss.value(logits, y).sum(axis=1) / 2
            pull = _FACTOR_PULLS @ moves**2
            return log_loss + pull, slopes / 2 + 2 * _FACTOR_PULLS * moves

        factors = minimize(objective, usual, jac=True, bounds=[(0, None)] * 4).x
        bias = loss.link(rates) - neutral @ factors
        # Laplace's two added rows fade as more rows calibrate the factors.
        even = float(doubt * 2 / (n_rows + 2))
        return replace(
            self, bias=bias[0], factors=tuple(factors.tolist()), even_share=even
        )


Blend = MeanBlend | ClassBlend
