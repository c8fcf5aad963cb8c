"""The quantiles of scores whose shape changes along some axes.

A low expected count can hardly be missed from below. So the quantiles are taken in
overlapping bands of each axis, and interpolated.
"""

from __future__ import annotations

from functools import lru_cache, reduce

import numpy as np
from scipy.stats import contingency

from .._utils.arrays import Array, weighted_quantiles

_BAND_ROWS, _MOST_BANDS = 80, 5
"""Each band has its own tails, and needs a few rows in each."""


def find_bands(places: Array, scores: Array, n_scores: float) -> Array:
    """Return the middles of some bands of the places, or one if their tails agree."""
    n = int(np.clip(n_scores // _BAND_ROWS, 1, _MOST_BANDS))
    marks = np.quantile(places, np.arange(1, 2 * n) / (2 * n), method="inverted_cdf")
    middles, edges = marks[::2], marks[1::2]
    parts = np.quantile(scores, [0.1, 0.5, 0.9]).searchsorted(scores)
    counts = contingency.crosstab(edges.searchsorted(places), parts).count
    agree = contingency.chi2_contingency(counts).pvalue > 0.001
    return middles[:1] if agree else np.unique(middles)


class Tails:
    """One target's. ``places`` and ``bands`` have an entry for each axis."""

    def __init__(
        self, scores: Array, weights: Array, places: list[Array], bands: list[Array]
    ) -> None:
        self._bands = bands

        @lru_cache(maxsize=32)
        def by_band(levels: tuple) -> Array:
            hats = self._hats(places).T
            # Two bands may hardly overlap. Then all the rows count as one.
            hats += (1 - hats.sum(axis=1, keepdims=True)).clip(0) / len(scores)
            at = np.array(levels)
            return np.array([weighted_quantiles(scores, h * weights, at) for h in hats])

        self._by_band = by_band

    def _hats(self, places: list[Array]) -> Array:
        """Return each place's shares in all the combinations of bands."""
        hats = np.ones((len(places[0]), 1))
        for along, bands in zip(places, self._bands):
            own = np.transpose([np.interp(along, bands, h) for h in np.eye(len(bands))])
            hats = (hats[:, :, None] * own[:, None]).reshape(len(hats), -1)
        return hats

    def at(self, places: list[Array], levels: Array) -> Array:
        """Return the (queries, levels) quantiles."""
        hats, by_band = self._hats(places), self._by_band(tuple(levels))
        # A matrix product could round two equal quantiles into crossing.
        return reduce(np.add, map(np.outer, hats.T, by_band))
