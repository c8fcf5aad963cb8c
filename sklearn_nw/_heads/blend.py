"""How the two trends and the attention make one estimate. It is weighed out of fold.

Arrays have shape (rows, 2, value columns). ``trends`` holds the additive trend and the
smooth one.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from .._selection.losses import Loss
from .._utils.arrays import Array

_SHARE_PULL, _FACTOR_PULLS = 15.0, np.array([0.3, 0.5, 8.0, 8.0])
"""Towards the usual blend, in rows' worth of evidence. Small tables need them."""


class _TwoTrends:
    smooth: float

    def trend(self, trends: Array) -> Array:
        return (1 - self.smooth) * trends[:, 0] + self.smooth * trends[:, 1]


@dataclass(frozen=True)
class MeanBlend(_TwoTrends):
    """``f = g + attention on (y - g)``, where g lies between the two trends."""

    smooth: float = 0.6
    """The smooth trend's share of g."""
    local: float = 1.0
    """The heads' share of the attention. The rest is even, as a sink's is."""
    least: float = -np.inf
    least_share: float = 0.0
    """No estimate is below ``least``, plus this share of the smooth trend."""

    def values(self, y: Array, trends: Array) -> Array:
        """Return what the keys hold."""
        return y[:, None] - trends

    def estimate(self, trends: Array, near: Array, overall: Array) -> Array:
        """Take the values' means under the heads' attention, and under an even one."""
        means = self.trend(trends + self.local * near + (1 - self.local) * overall)
        return np.maximum(means, self.least + self.least_share * trends[:, 1])

    def learned(
        self, parts: tuple[Array, ...], y: Array, weights: Array, loss: Loss
    ) -> MeanBlend:
        usual = np.array([self.smooth, self.local])

        def at(shares: Array) -> MeanBlend:
            return replace(self, smooth=float(shares[0]), local=float(shares[1]))

        def objective(shares: Array) -> float:
            losses = loss.value(loss.link(at(shares).estimate(*parts)), y)[:, 0] / 2
            n_rows = weights.sum() + 1e-9
            pull = _SHARE_PULL * np.sum((shares - usual) ** 2)
            return np.log(weights @ losses / n_rows + 1e-12) + pull / n_rows

        return at(minimize(objective, usual, bounds=[(0, 1)] * 2).x)


@dataclass(frozen=True)
class ClassBlend(_TwoTrends):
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
    local = 1.0

    def values(self, y: Array, trends: Array) -> Array:
        return np.stack([y - trends[:, 0], y], axis=1)

    def _evidence(self, trends: Array, near: Array) -> Array:
        shares = np.stack([near[:, 1], trends[:, 1].clip(0)], axis=-1)
        return np.dstack([trends[:, 0], near[:, 0], np.log(shares + self.least_shares)])

    def estimate(self, trends: Array, near: Array, overall: Array) -> Array:
        logits = self.bias + self._evidence(trends, near) @ self.factors
        possible = overall[:, 1] > 0  # a class can have no weight
        return softmax(np.where(possible, logits, -np.inf), axis=1)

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

        def objective(factors: Array) -> tuple[float, Array]:
            logits = loss.link(rates) + evidence @ factors
            moves = factors - self.factors
            slopes = np.tensordot(weights[:, None] * loss.slope(logits, y), evidence, 2)
            log_loss = weights @ loss.value(logits, y).sum(axis=1) / 2
            pull = _FACTOR_PULLS @ moves**2
            return log_loss + pull, slopes / 2 + 2 * _FACTOR_PULLS * moves

        factors = minimize(objective, self.factors, jac=True, bounds=[(0, None)] * 4).x
        bias = loss.link(rates) - neutral @ factors
        return replace(self, bias=bias[0], factors=tuple(factors.tolist()))


Blend = MeanBlend | ClassBlend
