"""How the size and the shape of a row's miss change with its weight.

A rate over little exposure is noisy. The local size of the noise already holds what the
weights near a row add to it. So let v be the row's log weight, less their local mean:

    variance of its score ∝ exp(-power × v) + floor

The power is 0 for a survey's weights and 1 for exposures. The floor is the model's own
error, which no exposure averages away. A small count is skewed too, so the scores that
are left get bands along v. A row that is k times as heavy as those of the last band is
like the mean of k of them, and so its miss tends to a normal one.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.special import ndtri

from .._training.rows import Training
from .._utils.arrays import EPSILON, Array, ratio, sample
from .remote import with_added_error
from .tails import Tails, find_bands

POWERS, LUCK = np.arange(-4, 9) / 4, 6.0
"""Those that are tried, and the deviance by which one must beat 0."""

_FLOORS = (0.0, 0.1, 0.3, 1.0, 3.0, 10.0)

_MOST_ROWS = 20_000


@dataclass(frozen=True)
class Law:
    """One target's."""

    power: float
    floor: float
    least: float
    """That of ``-power × v``: no noise is less than some held-out rows showed."""
    bands: Array
    """The v at the middle of each."""

    def factors(self, logs: Array) -> Array:
        """Return those on the size of the noise."""
        return np.sqrt(np.exp((-self.power * logs).clip(self.least, 200)) + self.floor)


@dataclass(frozen=True)
class Exposure:
    """Some held-out rows. Identical ones are one key, but each has its own weight."""

    key_logs: Array
    """Each held-out key's mean log weight."""
    keys: Array
    """Each row's key."""
    logs: Array
    """Each row's v."""
    laws: tuple[Law, ...]
    picks_outcomes: bool
    """Whether the weights go with y, as after thinning out the zeros. Then no one
    weight is typical."""

    @property
    def matters(self) -> bool:
        return any(law.power or len(law.bands) > 1 for law in self.laws)

    def is_untried(self, logs: Array) -> Array:
        """Find the v that lie far beyond the rows', where no law goes on."""
        lighter = (logs < self.logs.min() - 1) & any(w.power <= 0 for w in self.laws)
        return lighter | (logs > self.logs.max() + 1)


class TailsByWeight:
    """One target's quantiles of a score, at any estimate and v."""

    def __init__(
        self, rows: Exposure, law: Law, scores: Array, estimates: Array, bands: Array
    ) -> None:
        """Take the keys' scores and estimates, and the bands along the latter."""
        left, self._law = scores[rows.keys] / law.factors(rows.logs), law
        places = [estimates[rows.keys], rows.logs]
        self._tails = Tails(left, np.ones(len(left)), places, [bands, law.bands])
        self._deviation, self._last = left.std(), rows.logs.max()
        if law.power > 0:
            self._last = law.bands[-1] if len(law.bands) > 1 else -law.least / law.power

    def at(self, places: list[Array], levels: Array) -> Array:
        logs = places[1][:, None]
        normal = self._deviation * ndtri(levels.clip(EPSILON, 1 - EPSILON))
        kept = np.exp((self._last - logs).clip(max=0))
        scores = kept * self._tails.at(places, levels) + (1 - kept) * normal
        return self._law.factors(logs) * scores


def uneven_rows(training: Training, chosen: Array) -> tuple[Array, Array] | None:
    """Return some validation keys' rows, as each one's key and its log weight.

    Return None if their weights are about even.
    """
    keys, _, exclusion, of_row = training.validation_keys
    places = np.full(len(keys) + 1, -1)
    places[chosen] = np.arange(len(chosen))
    rows = np.flatnonzero(places[of_row] >= 0)
    # In a tally, a row stands for several answers of one weight.
    answers = (exclusion.draws / keys.counts).clip(1)[of_row[rows]]
    logs, places = np.log(training.given_weights[rows] / answers), places[of_row[rows]]
    if np.ptp(logs) < 0.1:
        return None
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
    # Exposure changes the spread of the misses, and not their mean.
    along, centred = logs - logs.mean(), scores - scores.mean(axis=0)
    lengths = np.linalg.norm(along) * np.linalg.norm(centred, axis=0)
    picks = np.max(ratio(along @ centred, lengths) ** 2) > 0.04 + LUCK / n_scores
    laws = []
    for own, others in zip(scores.T, estimate_bands):
        law = _likeliest(logs, np.abs(own) + 1e-9, n_scores)
        bands = find_bands(logs, own / law.factors(logs), n_scores / len(others))
        laws.append(replace(law, bands=bands))
    return Exposure(key_logs, keys, logs, tuple(laws), bool(picks))


def _likeliest(logs: Array, sizes: Array, n_scores: float) -> Law:
    """Return the flat law, unless another is clearly likelier.

    The misses are taken as normal, since only the squares of a rare claim's fall with
    its exposure. If outliers drown those, they are taken as Laplace's.
    """
    laws = [Law(0.0, 0.0, 0.0, logs[:1])]
    for power, floor in product(POWERS[POWERS != 0].tolist(), _FLOORS):
        least = float(np.quantile(-power * logs, 0.01))
        laws.append(Law(power, floor, least, logs[:1]))
    factors = np.array([law.factors(logs) for law in laws])
    for exponent in (2, 1):
        left = (sizes / factors) ** exponent
        deviances = np.log(left.mean(axis=1)) + exponent * np.log(factors).mean(axis=1)
        best = deviances.argmin()
        # Luck gains more under heavy tails, by the relative variance of what is left.
        luck = LUCK * np.var(left[best] / left[best].mean())
        if 2 * n_scores * (deviances[0] - deviances[best]) > luck:
            return laws[best]
    return laws[0]


def with_own_noise(own: Array, pooled: Array, total: Array, levels: Array) -> Array:
    """Return the ``total`` offsets, with the ``pooled`` noise in them made ``own``.

    What a gap, a stranger or a later date adds does not fall with the weight. The
    ``USUAL_LEVELS`` come last and say how much that is, so that no quantiles cross.
    """
    before, after = (np.diff(each[..., -2:]) for each in (pooled, total))
    share = np.sqrt(1 - ratio(before, after).clip(max=1) ** 2) * (after > 0)
    added = share * (total - total[..., [-3]])
    return with_added_error(own, added, levels) + (total - pooled)[..., [-3]]
