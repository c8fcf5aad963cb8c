"""How the size of a row's residual changes with its weight.

A rate over little exposure is noisy. local(x) already holds what the weights near a row
add to its noise. So with w the row's weight over their geometric mean,

    variance of its residual ∝ w^-γ + floor

γ is 0 for a survey's weights and 1 for exposures or inverse variances. The floor is
what no exposure averages away, such as the model's own error. ``sample_weight`` does
not say which kind it holds, so the held-out residuals do.
"""

from __future__ import annotations

from itertools import product
from typing import NamedTuple

import numpy as np

from .._training.rows import Training
from .._utils.arrays import ROUNDING, Array, ratio

EVEN = 0.1
"""Log weights that differ by less than this are all alike."""

_POWERS, _FLOORS = np.transpose(
    [(0, 0), *product([1, 0.5, 1.5, 2, -0.5, -1], np.logspace(-4, 1, 21))]
)
"""The pairs of γ and the floor that are tried."""

_CRITICAL_VALUE = 6.0
"""The critical value of a likelihood-ratio test of one parameter, at about 1.5%."""


def log_weights(training: Training) -> tuple[Array, Array]:
    """Return the log weight of each row's draws, and each validation key's mean of it.

    In a frequency table, a row stands for several draws of one weight.
    """
    keys, _, exclusion, of_row = training.validation_keys
    draws = (exclusion.draws / keys.counts).clip(1)[of_row]
    logs = np.log(np.where(of_row >= 0, training.given_weights / draws, 1.0))
    return logs, np.bincount(of_row + 1, logs)[1:] / keys.counts


class Exposure(NamedTuple):
    """γ and the floor, each with an entry for each target."""

    power: Array
    floor: Array
    log_quantiles: Array
    """The quantiles of the held-out rows' log w at 0, 1%, 50%, 99% and 1."""

    @classmethod
    def of(cls, logs: Array, scores: Array, n_scores: float) -> Exposure:
        """Estimate both from the rows' log w and scores, worth ``n_scores`` draws."""
        quantiles = np.quantile(logs, [0, 0.01, 0.5, 0.99, 1])
        best = np.zeros(scores.shape[1], np.intp)
        # Exposure changes the spread of the residuals, and not their mean. Weights that
        # go with y, as after thinning out the zeros, only say how common a row is.
        along, centred = logs - logs.mean(), scores - scores.mean(axis=0)
        lengths = np.linalg.norm(along) * np.linalg.norm(centred, axis=0)
        unrelated = (
            ratio(along @ centred, lengths) ** 2 < 0.04 + _CRITICAL_VALUE / n_scores
        )
        for j in np.flatnonzero(unrelated & (np.ptp(logs) > EVEN)):
            factors = cls(_POWERS, _FLOORS, quantiles).factors(logs)
            best[j] = _likeliest(np.abs(scores[:, [j]]) + ROUNDING, factors, n_scores)
        return cls(_POWERS[best], _FLOORS[best], quantiles)

    def factors(self, logs: Array) -> Array:
        """Return the (rows, targets) factors on the scale, at some log w.

        No factor is lower than that at the 1% or 99% quantile of the rows' weights.
        """
        least = -np.outer(self.log_quantiles[[1, 3]], self.power).max(axis=0)
        exponents = -np.outer(logs, self.power)
        return np.sqrt(np.exp(exponents.clip(least, 200)) + self.floor)

    @property
    def typical_factors(self) -> Array:
        """The (1, targets) factors at the rows' median weight."""
        return self.factors(self.log_quantiles[[2]])

    def is_untried(self, logs: Array) -> Array:
        """Return the mask of the log w that lie far beyond those of the rows."""
        low, high = self.log_quantiles[[0, -1]]
        margin = 1 + (high - low) / 4
        return (logs > high + margin) | (logs < low - margin) & (self.power <= 0).any()


def _likeliest(sizes: Array, factors: Array, n_scores: float) -> int:
    """Return the position of the likeliest (γ, floor); 0 unless it clearly wins.

    The scores are first taken as normal, since only the squares of a rare claim's
    scores fall with its exposure. If outliers swamp that test, they are taken as
    Laplace.
    """
    for exponent in (2, 1):
        scaled = (sizes / factors) ** exponent
        deviances = np.log(scaled.mean(axis=0)) + exponent * np.log(factors).mean(
            axis=0
        )
        # Chance gains more under heavy tails, by the relative variance of what is left.
        likeliest = scaled[:, deviances.argmin()]
        chance = _CRITICAL_VALUE * np.var(likeliest / likeliest.mean()) / (2 * n_scores)
        # Two weights cannot tell γ from the floor, so γ = 1 counts as given.
        n_parameters = np.select([_POWERS == 0, _POWERS == 1], [0, 1], 1.5)
        if best := int(np.argmin(deviances + chance * n_parameters)):
            return best
    return 0
