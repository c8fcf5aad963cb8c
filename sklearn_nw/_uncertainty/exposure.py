"""How the size and the shape of a row's miss change with its weight.

A rate over little exposure is noisy. The local size of the noise already holds what the
weights near a row add to it. So let v be the row's log weight, less their local mean:

    variance of its score ∝ exp(-power × v) + floor

The power is 0 for a survey's weights and 1 for exposures. The floor is the model's own
error, which no exposure averages away. A small count is skewed too, so the scores that
are left get bands along v.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from .._training.rows import Training
from .._utils.arrays import Array, ratio, sample
from .tails import Tails, find_bands

POWERS, LUCK = np.arange(-4, 9) / 4, 6.0
"""Those that are tried, and the deviance by which one must beat 0."""

_FLOORS = (0.0, 0.1, 0.3, 1.0, 3.0, 10.0)

_MOST_ROWS = 20_000


@dataclass(frozen=True)
class Exposure:
    """Some held-out rows. Identical ones are one key, but each has its own weight."""

    key_logs: Array
    """Each held-out key's mean log weight."""
    keys: Array
    """Each row's key."""
    logs: Array
    """Each row's v."""
    power: float
    floor: float
    bands: list[Array]
    """For each target, the v at the middle of each band."""
    picks_outcomes: bool
    """Whether the weights go with y, as after thinning out the zeros. Then no one
    weight is typical."""

    @property
    def matters(self) -> bool:
        return bool(self.power) or any(len(bands) > 1 for bands in self.bands)

    def factors(self, logs: Array) -> Array:
        """Return those on the size. None is less than some held-out rows showed."""
        terms = -self.power * logs.clip(-100, 100)
        least = np.quantile(-self.power * self.logs, 0.01)
        return np.sqrt(np.exp(terms.clip(least)) + self.floor)

    def tails(
        self, target: int, scores: Array, estimates: Array, bands: Array
    ) -> Tails:
        """Take the keys' scores and estimates, and the bands along the latter."""
        left = scores[self.keys] / self.factors(self.logs)
        places = [estimates[self.keys], self.logs]
        return Tails(left, np.ones(len(left)), places, [bands, self.bands[target]])


def rows_of(training: Training, chosen: Array) -> tuple[Array, Array]:
    """Return some validation keys' rows, as each one's key and its log weight."""
    keys, _, exclusion, of_row = training.validation_keys
    places = np.full(len(keys) + 1, -1)
    places[chosen] = np.arange(len(chosen))
    rows = np.flatnonzero(places[of_row] >= 0)
    # In a tally, a row stands for several answers of one weight.
    answers = (exclusion.draws / keys.counts).clip(1)[of_row[rows]]
    logs, places = np.log(training.given_weights[rows] / answers), places[of_row[rows]]
    order = np.lexsort([logs, places])
    return places[order], logs[order]


def learn_exposure(
    key_logs: Array,
    keys: Array,
    logs: Array,
    scores: Array,
    n_scores: float,
    estimate_bands: list[Array],
) -> Exposure:
    """Take the rows' keys and v, and the keys' scores, which are worth ``n_scores``."""
    few = sample(len(keys), _MOST_ROWS)
    keys, logs, scores = keys[few], logs[few].clip(-100, 100), scores[keys[few]]
    sizes, centred = np.abs(scores).mean(axis=1) + 1e-9, scores - scores.mean(axis=0)
    # Exposure changes the spread of the misses, and not their mean.
    along = logs - logs.mean()
    linked = ratio(
        along @ centred, np.linalg.norm(along) * np.linalg.norm(centred, axis=0)
    )
    picks = bool(np.abs(linked).max() ** 2 > 0.04 + LUCK / n_scores)
    flat = Exposure(key_logs, keys, logs, 0.0, 0.0, [], picks)

    def deviance(trial: Exposure) -> float:
        """Return that of exponential sizes, for each row."""
        factors = trial.factors(logs)
        return 2 * (np.log(np.mean(sizes / factors)) + np.log(factors).mean())

    trials = (replace(flat, power=p, floor=f) for p, f in product(POWERS, _FLOORS))
    best = min(trials, key=deviance)
    left = sizes / best.factors(logs)
    # Luck gains more under heavy tails, by the sizes' relative variance.
    if (
        n_scores * (deviance(flat) - deviance(best))
        < LUCK * left.var() / left.mean() ** 2
    ):
        best = flat
    bands = [
        find_bands(logs, own / best.factors(logs), n_scores / len(others))
        for own, others in zip(scores.T, estimate_bands)
    ]
    return replace(best, bands=bands)


def with_own_noise(own: Array, pooled: Array, total: Array, levels: Array) -> Array:
    """Return the ``total`` offsets, with the ``pooled`` noise in them made ``own``.

    What a gap, a stranger or a later date adds does not fall with the weight. The
    ``USUAL_LEVELS`` come last and say how much that is, so that no quantiles cross.
    """
    before, after = (np.diff(each[..., -2:]) for each in (pooled, total))
    share = np.sqrt(1 - ratio(before, after).clip(max=1) ** 2) * (after > 0)
    median, added = own[..., [-3]], share * (total - total[..., [-3]])
    spread = np.sign(levels - 0.5) * np.hypot(own - median, added)
    return median + (total - pooled)[..., [-3]] + spread
